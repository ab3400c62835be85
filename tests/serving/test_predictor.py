import csv

import numpy as np
import pytest
import torch
from PIL import Image

from segcore.classes import ClassInfo
from segcore.errors import InputError
from segcore.inference.bundle import load_network
from segcore.inference.evaluation import evaluate
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.networks import build_network
from tests.serving.models import CLASSES, SPEC, as_file, colour_predictor, manifest, scene, trained_network


@pytest.mark.parametrize("size", [(350, 525), (33, 47), (1, 1), (2000, 3)])
def test_the_mask_has_the_image_s_size(predictor, size):
    assert predictor.predict(as_file(scene(size)[0])).mask.shape == size[::-1]


def test_bytes_paths_and_pixels_give_the_same_true_mask(predictor, tmp_path):
    pixels, truth = scene((300, 200))
    (path := tmp_path / "scene.png").write_bytes(as_file(pixels))
    masks = [predictor.predict(image).mask for image in (pixels, path, str(path), path.read_bytes())]
    assert all(np.array_equal(masks[0], mask) for mask in masks)
    assert (masks[0] == truth).mean() > 0.97


def test_a_turned_photo_is_segmented_upright(predictor):
    pixels, truth = scene((400, 800))
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (predictor.predict(as_file(np.rot90(pixels), "JPEG", exif=exif)).mask == truth).mean() > 0.97


@pytest.mark.parametrize(
    "pixels", [np.zeros((8, 8), np.uint8), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8)]
)
def test_other_arrays_are_refused(predictor, pixels):
    with pytest.raises(InputError, match="uint8 RGB"):
        predictor.predict(pixels)


def test_validating_leaves_a_training_network_as_it_was():
    network = build_network(SPEC, 3)
    network.encoder.eval()
    modes = [module.training for module in network.modules()]
    weights = {name: values.clone() for name, values in network.state_dict().items()}
    Predictor.from_network(network, manifest()).predict(scene()[0])
    assert [module.training for module in network.modules()] == modes
    assert all(torch.equal(values, weights[name]) for name, values in network.state_dict().items())


def test_flip_averaging_treats_both_sides_alike(predictor):
    pixels, flip = scene()[0], PredictOptions(flip=True)

    def asymmetry(options):
        mirrored = predictor.predict(pixels[:, ::-1], options).probabilities[..., ::-1]
        return np.abs(predictor.predict(pixels, options).probabilities.astype(int) - mirrored).max()

    assert asymmetry(flip) <= 1 < asymmetry(None)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_model_s_own_flips_are_averaged_unless_turned_off(predictor, axis):
    pixels = scene()[0]
    averaging = Predictor(predictor.manifest.model_copy(update={"averaged_flips": "all"}), predictor.engine)

    def asymmetry(options):
        flipped = np.flip(averaging.predict(np.flip(pixels, axis), options).probabilities, axis + 1)
        return np.abs(averaging.predict(pixels, options).probabilities.astype(int) - flipped).max()

    assert asymmetry(None) <= 1 < asymmetry(PredictOptions(flip=False))
    single = averaging.predict(pixels, PredictOptions(flip=False))
    assert np.array_equal(single.probabilities, predictor.predict(pixels).probabilities)


def test_the_ensemble_averages_the_logits_of_its_members(predictor, bundle):
    pixels = scene()[0]
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].float()
    with torch.no_grad():
        expected = ((load_network(bundle, 0)(batch) + load_network(bundle, 1)(batch)) / 2).softmax(1)[0] * 255
    both = predictor.predict(pixels, PredictOptions(ensemble=True)).coarse_probabilities
    assert np.abs(both - expected.numpy()).max() < 0.6
    assert not np.array_equal(both, predictor.predict(pixels).coarse_probabilities)


def test_thresholds_come_from_the_request_then_the_model():
    ramp = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(1, 256, 3)
    predictor = colour_predictor(overlapping=True, thresholds=[0.5, 0.9])

    def areas(**thresholds):
        return predictor.predict(ramp, PredictOptions(thresholds=thresholds)).planes.sum((1, 2)).tolist()

    assert areas() == [128, 93]
    assert areas(disc=0.1) == [163, 93]
    assert areas(**{"5": 0.5}) == [128, 128]


def test_a_temperature_softens_probabilities_and_thresholds_follow_them():
    ramp = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(1, 256, 3)
    predictor = colour_predictor(overlapping=True, temperature=2)
    prediction = predictor.predict(ramp, PredictOptions(thresholds={"box": 0.9}))
    expected = 255 / (1 + np.exp(-(np.arange(256) - 127.5) / 32))
    assert np.abs(prediction.probabilities[0, 0] - expected).max() <= 2
    assert prediction.planes.sum((1, 2)).tolist() == [128, (expected > 0.9 * 255).sum()]


def test_a_specks_probabilities_are_as_wide_as_its_mask():
    image = np.full((64, 64, 3), 40, np.uint8)
    image[24:32, 24:32] = 170
    prediction = colour_predictor(overlapping=True, stride=8).predict(image)
    assert prediction.planes.any()
    assert (prediction.probabilities > 127).sum() == pytest.approx(prediction.planes.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("overlapping", "options", "message"),
    [
        (False, {"ensemble": True}, "single network"),
        (False, {"thresholds": {"disc": 0.3}}, "overlapping"),
        (True, {"thresholds": {"dish": 0.3}}, "Choose from: disc, box"),
    ],
)
def test_options_that_do_not_fit_the_model_are_refused(overlapping, options, message):
    with pytest.raises(InputError, match=message):
        colour_predictor(overlapping=overlapping).predict(scene()[0], PredictOptions(**options))


def test_small_regions_join_what_surrounds_them():
    image = np.zeros((20, 40, 3), np.uint8)
    image[:, :20, 1] = image[:, 20:, 2] = 200
    clean = colour_predictor().predict(image).mask
    image[5:7, 5:7], image[10:13, 30:33] = (0, 0, 255), (255, 0, 0)
    kept = colour_predictor().predict(image, PredictOptions(min_area=9)).mask
    assert (kept != clean).sum() == (kept == 0).sum() == 9
    assert np.array_equal(colour_predictor().predict(image, PredictOptions(min_area=10)).mask, clean)
    assert set(np.unique(colour_predictor().predict(image, PredictOptions(min_area=10**6)).mask)) == {0, 2, 5}


def test_small_regions_leave_their_own_plane_only():
    image = np.zeros((20, 20, 3), np.uint8)
    image[:10, :, 0] = image[2:4, 2:4, 1] = 255
    planes = colour_predictor(overlapping=True).predict(image, PredictOptions(min_area=5)).planes
    assert planes.sum((1, 2)).tolist() == [200, 0]


def test_evaluation_matches_classes_by_name(predictor, shapes, tmp_path):
    names = [sample.name for sample in shapes.samples]
    fractions = []
    evaluation = evaluate(predictor, shapes, names, progress=fractions.append)
    assert [info.id for info in shapes.classes] == [0, 1, 2]
    assert [(entry.id, entry.iou > 0.85) for entry in evaluation.metrics.per_class] == [
        (0, True),
        (2, True),
        (5, True),
    ]
    assert fractions[-1] == 1

    evaluation.per_image["=1+1.png"] = evaluation.metrics
    evaluation.write_csv(tmp_path / "scores.csv")
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [row["image"] for row in rows] == [*names, "'=1+1.png"]
    assert float(rows[0]["iou box"]) == pytest.approx(
        evaluation.per_image[names[0]].per_class[2].iou, abs=1e-4
    )


def test_evaluation_names_the_classes_that_the_model_lacks(shapes):
    def renamed(*names):
        classes = [
            ClassInfo(**info.model_dump() | {"name": n}) for info, n in zip(CLASSES, names, strict=True)
        ]
        return Predictor.from_network(trained_network(), manifest(classes=classes))

    names = [shapes.samples[0].name]
    assert evaluate(renamed("_background_", "Disc", "cube"), shapes, names).unknown_classes == ["box"]
    with pytest.raises(InputError, match="none of the dataset's classes"):
        evaluate(renamed("background", "cat", "dog"), shapes, names)
