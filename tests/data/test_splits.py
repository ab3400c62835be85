import cv2
import numpy as np
import pytest

from segcore.data import Dataset, DatasetClass, Sample, plan_splits
from segcore.data.duplicates import signature, similar_pairs
from segcore.errors import InputError
from tests.data.trees import found, named, photo, scan, truth, write, write_pairs


def textured(seed, size=(128, 96)):
    return cv2.resize(np.random.default_rng(seed).integers(30, 255, (24, 32, 3), np.uint8), size)


def made_up(tags, groups=None):
    samples = [
        Sample(name=str(n), size=(1, 1), tags=own, group=str(groups[n] if groups else n))
        for n, own in enumerate(tags)
    ]
    return Dataset(
        root=".",
        classes=[DatasetClass(id=n, name=f"c{n}", color="#000000") for n in range(4)],
        samples=samples,
    )


@pytest.mark.parametrize(
    "options", [{"group_regex": r"(p\d)/"}, {"group_by_folder": True}, {"group_file": "patients.csv"}]
)
def test_no_patient_or_copy_is_on_both_sides(tmp_path, options):
    names = {f"p{n // 3}/{n}.png": n for n in range(18)} | {"extra/renamed.png": 0}
    for name, n in names.items():
        write(tmp_path, {f"images/{name}": photo(n), f"masks/{name}": truth(n)})
    write(tmp_path, {"patients.csv": "Patient;File\n" + "\n".join(f"P{n // 3};{n}.png" for n in range(18))})
    dataset = scan(tmp_path, **options)
    folds = plan_splits(dataset, folds=3).folds
    assert sorted(name for fold in folds for name in fold.val) == sorted(f"images/{name}" for name in names)
    for fold in folds:
        train, val = ({names[name[7:]] // 3 for name in side} for side in (fold.train, fold.val))
        assert (len(train), len(val), train & val) == (4, 2, set())
    with pytest.raises(InputError, match="7 folds need 7 groups, but the 19 images form only 6"):
        plan_splits(dataset, folds=7)


def test_a_training_copy_of_a_held_out_image_is_left_out(tmp_path):
    masks = [truth(n, (128, 96)) for n in (0, 1, 2, 3, 4, 0, 1)]
    write_pairs(tmp_path, masks, {"test.txt": "0", "val.txt": "1"})
    write(tmp_path, {f"images/{n}.png": textured(n % 5) for n in range(6)} | {"images/6.jpg": textured(1)})
    (tmp_path / "images/6.png").unlink()
    dataset = scan(tmp_path)
    plan = plan_splits(dataset)
    assert plan.left_out == ["images/5.png", "images/6.jpg"]
    assert (plan.test, plan.folds[0].val, len(plan.folds[0].train)) == (["images/0.png"], ["images/1.png"], 3)
    assert len(named(dataset, "split_leak")) == 4
    other = scan(write_pairs(tmp_path / ".other", masks[2:3], {"images/0.png": textured(2)}))
    assert "images/2.png" in plan_splits(dataset, test_dataset=other).left_out


def test_a_fixed_cameras_pictures_are_not_copies_of_each_other(tmp_path):
    for n in range(6):
        image, mask = textured(0), np.zeros((96, 128), np.uint8)
        image[9 : 11 + n, 9:12], mask[9 : 11 + n, 9:12] = 0, 255
        write(tmp_path, {f"images/{n}.png": image, f"masks/{n}.png": mask, "test.txt": "0"})
    assert plan_splits(scan(tmp_path)).left_out == []


def test_a_video_is_cut_into_contiguous_blocks(tmp_path):
    for n in range(40):
        frame = textured(0, (256, 192))
        write(
            tmp_path, {f"images/f{n}.png": np.roll(frame, n, axis=1), f"masks/f{n}.png": truth(n, (256, 192))}
        )
    dataset = scan(tmp_path)
    assert found(dataset, "video")
    assert [sample.group for sample in dataset.samples] == [f"images/f{n // 4 * 4}.png" for n in range(40)]
    assert len({sample.group for sample in scan(tmp_path, group_duplicates=False).samples}) == 40


def test_near_copies_are_found_in_a_set_too_large_to_compare_in_full():
    rng = np.random.default_rng(0)
    pictures = [textured(n, (64, 64)) for n in range(2500)]
    pictures += [
        (picture + rng.normal(0, 5, picture.shape)).clip(0, 255).astype(np.uint8) for picture in pictures[:50]
    ]
    samples = [
        Sample(name=str(n), size=(64, 64), digest=str(n), signature=signature(p))
        for n, p in enumerate(pictures)
    ]
    left, right, _ = similar_pairs(samples)
    assert (left.tolist(), right.tolist()) == (list(range(50)), list(range(2500, 2550)))


@pytest.mark.parametrize("seed", range(8))
def test_the_hold_out_is_near_its_fraction_and_shares_out_rare_classes(seed):
    # Class 1 is in five lone images, class 2 mostly in one group, and class 3 in a single image.
    tags = [[0, 1]] * 5 + [[0, 2]] * 10 + [[0, 3]] + [[0]] * 64
    groups = [*range(5), *["shot"] * 8, *range(13, 16), *(f"g{n // 4}" for n in range(64))]
    val = {int(name) for name in plan_splits(made_up(tags, groups), seed=seed).folds[0].val}
    assert 15 <= len(val) <= 17
    assert 1 <= len(val & set(range(5))) <= 2
    assert val & {13, 14}
    assert not val & {5, 15}


def test_folds_spread_a_rare_class():
    for fold in plan_splits(made_up([[0, 1]] * 5 + [[0]] * 45), folds=5).folds:
        assert (len(fold.val), sum(int(name) < 5 for name in fold.val)) == (10, 1)


@pytest.mark.parametrize("folds", [None, 3])
def test_splits_follow_the_seed(folds):
    dataset = made_up([[0]] * 30)
    plans = [plan_splits(dataset, folds=folds, seed=seed) for seed in (1, 1, 2)]
    assert plans[0] == plans[1] != plans[2]


def test_a_set_declared_all_validation_trains_only_when_overridden(tmp_path):
    write_pairs(tmp_path, [truth(n) for n in range(5)], {"val.txt": "0\n1\n2\n3\n4"})
    with pytest.raises(InputError, match=r'declares 5 as val.*"ignore_splits": true'):
        plan_splits(scan(tmp_path))
    fold = plan_splits(scan(tmp_path, ignore_splits=True)).folds[0]
    assert (len(fold.train), len(fold.val)) == (4, 1)
