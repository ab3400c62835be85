"""Tags alone must give good masks of generated shapes."""

import base64
import io
import json

import pycocotools.mask
import pytest
import torch
from PIL import Image

import segcore
from segcore.data.synthetic import draw_shapes
from segcore.errors import InputError, Interrupted
from segcore.inference.bundle import load_weights
from segcore.inference.evaluation import evaluate
from segcore.inference.formats import formats_of
from segcore.inference.onnx_export import export_onnx
from segcore.inference.options import PredictOptions
from segcore.inference.rendering import render
from segcore.training.publish import publish_model
from segcore.training.recipe import split_for
from segcore.training.run import train_run
from segcore.training.task import Observer

PRM = {"preset": "prm", "encoder": "resnet18.a1_in1k", "size": (192, 192), "flips": "none"}


def photo(shown):
    pixels, mask = draw_shapes((120, 90), 77, shown)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue(), mask


@pytest.fixture(scope="module")
def auto(publish):
    return publish({"pixels": 196 * 196, "flips": "none", "steps": 300, "epochs": 1})


@pytest.fixture(scope="module")
def prm(publish):
    return publish(PRM)


@pytest.fixture(scope="module", params=["auto", "prm"])
def model(request):
    published = request.getfixturevalue(request.param)
    return published, segcore.load(published.bundle, engine_dir=published.bundle.parent / "engines")


def test_masks_are_good_and_validation_says_that_it_saw_only_tags(model):
    published, _ = model
    assert published.test.miou > {"tags": 0.9, "prm": 0.45}[published.manifest.network.decoder]
    assert (published.val.miou, published.val.tags.precision, published.val.tags.recall) == (None, 1, 1)
    assert "unmeasured" in published.val.note
    assert published.manifest.metrics["float"]["val"] == published.val


def test_an_image_of_nothing_is_background(model):
    assert not model[1].predict(photo([])[0]).mask.any()


def test_only_the_automatic_model_is_compiled(model):
    published, predictor = model
    assert predictor.engine.name == {"tags": "openvino", "prm": "pytorch"}[published.manifest.network.decoder]


def test_activations_show_the_tag_and_where_it_lies(model):
    content, mask = photo([2])
    reply = json.loads(render(model[1], content, "activations").content)
    assert [(tag["name"], tag["present"]) for tag in reply["tags"]] == [("box", True), ("disc", False)]
    assert [one["name"] for one in reply["maps"]] == ["box", "box"]
    picture = Image.open(io.BytesIO(base64.b64decode(reply["maps"][0]["picture"].partition(",")[2])))
    assert picture.size == (reply["width"], reply["height"]) == (120, 90)
    assert mask[reply["peaks"][0]["y"], reply["peaks"][0]["x"]] == 2
    with pytest.raises(InputError, match="no options"):
        render(model[1], content, "activations", PredictOptions(flip=True))


def test_a_dataset_of_tags_gives_tag_scores(model, tagged):
    scores = evaluate(model[1], tagged, [sample.name for sample in tagged.samples[:8]]).metrics
    assert [(one.images, one.recall) for one in scores.tags.per_class] == [(4, 1), (4, 1)]


def test_only_prm_gives_instances_and_it_has_no_onnx_form(auto, prm, tmp_path):
    assert set(formats_of(prm.manifest)) - set(formats_of(auto.manifest)) == {"instances"}
    content, mask = photo([1, 2])
    predictor = segcore.load(prm.bundle)
    reply, painted = (
        json.loads(render(predictor, content, "instances").content),
        predictor.predict(content).mask,
    )
    ids = {one["name"]: one["id"] for one in reply["categories"]}
    for name, shape in ("disc", mask == 1), ("box", mask == 2):
        found = [one["segmentation"] for one in reply["annotations"] if one["category_id"] == ids[name]]
        covered = pycocotools.mask.decode(found).any(axis=2)
        assert covered[shape].mean() > 0.5
        assert covered[painted == ids[name]].mean() > 0.95
    with pytest.raises(InputError, match="backward pass"):
        export_onnx(prm.bundle, tmp_path / "model.onnx")


@pytest.mark.parametrize(("frozen_stride", "backbone_moves"), [(32, False), (0, True)])
def test_the_backbone_of_prm_trains_unless_frozen(make_task, frozen_stride, backbone_moves):
    recipe = PRM | {"size": (64, 64), "heads": 1, "epochs": 1, "frozen_stride": frozen_stride}
    first, second = (load_weights(train_run(make_task(recipe | {"steps": n})).bundle) for n in (1, 3))
    assert torch.equal(first["encoder.conv1.weight"], second["encoder.conv1.weight"]) != backbone_moves
    assert not any(name.startswith("decoder.heads.1") for name in first)


@pytest.mark.parametrize("recipe", [{"preset": "tiny"}, PRM], ids=["tiny", "prm"])
def test_a_resumed_run_ends_as_an_unbroken_one(make_task, recipe):
    class StopsHalfway(Observer):
        fraction = 0

        def progress(self, fraction):
            self.fraction = fraction

        def should_stop(self):
            return self.fraction > 0.5

        def checkpoint(self, path):
            self.saved = path

    recipe, observer = recipe | {"steps": 20, "epochs": 2}, StopsHalfway()
    with pytest.raises(Interrupted):
        train_run(make_task(recipe), observer)
    resumed, whole = (train_run(make_task(recipe, resume_from=path)) for path in (observer.saved, None))
    torch.testing.assert_close(load_weights(resumed.bundle), load_weights(whole.bundle), atol=0, rtol=0)


def test_folds_are_averaged_and_a_model_is_fine_tuned_with_its_classes_kept(make_task, tagged):
    tasks = [make_task({"preset": "tiny", "steps": 60}) for _ in range(2)]
    splits = split_for(tasks[0].recipe, tagged, folds=2, seed=0)
    results = [
        train_run(task.model_copy(update={"fold": fold}))
        for task, fold in zip(tasks, splits.folds, strict=True)
    ]
    published = publish_model(results, tagged, splits, output_dir=tasks[0].output_dir)
    assert [one.images for one in published.val.tags.per_class] == [48, 48]
    tuned = train_run(
        make_task({"preset": "tiny", "steps": 1, "learning_rate": 1e-9}, init_from=published.bundle)
    )
    before, after = (load_weights(one.bundle)["decoder.masks.weight"] for one in (published, tuned))
    assert before.any()
    torch.testing.assert_close(before, after)
