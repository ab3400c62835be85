import numpy as np
import pytest
import torch
from PIL import Image

from segcore.data import scan_dataset
from segcore.preprocessing import Preprocessing
from segcore.training.cache import SampleCache
from segcore.training.hardware import Hardware
from segcore.training.planner import plan_run
from segcore.training.resident_crops import ResidentCrops
from segcore.training.sampling import Sampler
from segcore.training.setup import build_parts


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """Masks of 0 and 2, whose images are white exactly where the mask is 2."""
    folder = tmp_path_factory.mktemp("blocks")
    random = np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for number in range(6):
        mask = np.kron(random.random((8, 12)) < 0.07, np.ones((16, 16), np.uint8))
        Image.fromarray(np.dstack([255 * mask] * 3)).save(folder / "images" / f"{number}.png")
        Image.fromarray(2 * mask).save(folder / "masks" / f"{number}.png")
    return scan_dataset(folder)


def batch_of(task, count=64, resident=False):
    hardware = Hardware("cpu", 1)
    parts = build_parts(task, plan_run(task, hardware).recipe, hardware, None)
    batches = ResidentCrops(parts.batches, parts.train, hardware) if resident else parts.batches
    images, targets = batches.finish(*map(torch.from_numpy, batches.cut(np.random.default_rng(0), count)))
    return images.mean(1).numpy(), targets.numpy()


def test_augmentation_invents_no_label_and_moves_labels_with_the_image(make_task, blocks):
    options = {"zoom": (0.3, 3), "flips": "all", "rotation": 180, "paste": 0.7, "mosaic": True}
    brightness, targets = batch_of(make_task(blocks, **options))
    # The ids 0 and 2 are outputs 0 and 1. A blended id of 1 would come out as 255.
    assert np.unique(targets).tolist() == [0, 1]
    assert ((brightness > 127) != targets).mean() < 0.003


@pytest.mark.parametrize("outputs", ["softmax", "sigmoid"])
@pytest.mark.parametrize("paste", [0, 0.7])
def test_crops_cut_on_the_device_are_those_cut_on_the_host(make_task, blocks, outputs, paste):
    options = {"zoom": (0.5, 3), "flips": "all", "rotation": 180, "mosaic": True}
    task = make_task(blocks, outputs=outputs, paste=paste, **options)
    (brightness, targets), (expected_brightness, expected) = batch_of(task, resident=True), batch_of(task)
    assert targets.shape == expected.shape
    assert expected.any()
    assert (targets != expected).mean() < 2e-4
    assert np.abs(brightness - expected_brightness).mean() < 0.1


def test_crops_are_placed_on_rare_classes(make_task, blocks):
    def share_with_foreground(foreground):
        _, targets = batch_of(make_task(blocks, scale=4, foreground=foreground), 128)
        return targets.any(axis=(1, 2)).mean()

    assert share_with_foreground(1) > share_with_foreground(0) + 0.2


def test_by_object_favours_small_objects_and_classes_that_have_many(tmp_path):
    mask = np.zeros((192, 192), np.uint8)
    mask[:64, :64], mask[:64, 128:] = 1, 2
    for left in range(0, 7 * 24, 24):
        mask[160:168, left : left + 8] = 1
    for name, array in {"images": np.dstack([100 * mask] * 3), "masks": mask}.items():
        (tmp_path / name).mkdir()
        Image.fromarray(array).save(tmp_path / name / "0.png")
        # An image that is not trained on, whose many objects must not count.
        Image.fromarray((array > 0)[::-1] * array.max()).save(tmp_path / name / "1.png")
    dataset = scan_dataset(tmp_path)
    cache = SampleCache(tmp_path / "cache", dataset, Preprocessing(scale=1))
    assert [one.class_objects for one in dataset.samples] == [{0: 1, 1: 8, 2: 1}, {0: 1, 2: 9}]

    def shares(by_object):
        sampler, random = Sampler(cache, dataset.samples[:1], by_object), np.random.default_rng(0)
        classes = [sampler.draw_class(random, 1) for _ in range(2000)]
        on_specks = [sampler.draw(random, 1)[1][1] > 0.5 for _ in range(2000)]
        return classes.count(1) / classes.count(2), np.mean(on_specks)

    # Eight objects against one; and seven specks of side 8 against a square of side 64.
    assert shares(by_object=True) == pytest.approx((2, 56 / 120), rel=0.2)
    assert shares(by_object=False) == pytest.approx((1, 448 / 4544), rel=0.3)


def test_a_class_of_weight_zero_is_ignored(make_task, blocks):
    _, targets = batch_of(make_task(blocks, class_weights={blocks.classes[1].name: 0}))
    assert np.unique(targets).tolist() == [0, 255]
