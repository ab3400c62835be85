import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import segcore
from segcore.data import Fold, scan_dataset
from segcore.data.synthetic import draw_shapes
from segcore.errors import InputError, Interrupted
from segcore.half_precision import half_precision
from segcore.inference.bundle import load_network, load_weights
from segcore.inference.manifest import read_manifest
from segcore.inference.predictor import Predictor
from segcore.training import publish
from segcore.training.features import FeatureCache
from segcore.training.hardware import Hardware
from segcore.training.learner import Learner
from segcore.training.publish import publish_model
from segcore.training.recipe import Recipe, split_for
from segcore.training.run import train_run
from segcore.training.task import Observer

EVERY_AUGMENTATION = {
    "zoom": (0.5, 2),
    "flips": "all",
    "rotation": 30,
    "color": 0.5,
    "paste": 0.5,
    "mosaic": True,
}


class Recorder(Observer):
    def __init__(self, stop_after=None):
        self.stop_after, self.steps, self.epochs, self.saved = stop_after, 0, [], None

    def progress(self, fraction):
        self.steps += 1

    def epoch(self, record):
        self.epochs.append(record)

    def checkpoint(self, path):
        self.saved = path

    def should_stop(self):
        return self.steps == self.stop_after


def same_weights(first, second):
    one, other = load_weights(first.bundle), load_weights(second.bundle)
    return all(torch.equal(one[name], other[name]) for name in one)


def write_squares(folder, masks):
    """Images with a red and a green square that overlap; `masks(red, green)` gives the label files."""
    random = np.random.default_rng(0)
    for number in range(10):
        red, green = np.zeros((2, 96, 96), bool)
        x, y = random.integers(0, 45, 2)
        red[y : y + 30, x : x + 30] = green[y + 18 : y + 48, x + 18 : x + 48] = True
        pixels = random.integers(0, 60, (96, 96, 3)) + 180 * np.dstack([red, green, red & False])
        for name, array in {"images": pixels, **masks(red, green)}.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array.astype(np.uint8)).save(folder / name / f"{number}.png")
    return scan_dataset(folder)


def test_a_run_learns_and_reports(make_task):
    recorder = Recorder()
    result = train_run(make_task(steps=120), recorder)
    assert result.val.miou > 0.7
    assert [record.step for record in recorder.epochs] == [40, 80, 120]
    assert recorder.epochs[-1].loss < recorder.epochs[0].loss
    assert recorder.epochs[-1].miou == pytest.approx(result.val.miou, abs=0.01)
    pictures = {"curves.png", "confusion.png", "samples.png", "best_cases.png", "worst_cases.png"}
    assert result.artifacts.keys() == {*pictures, "val_scores.csv"}
    assert all(np.asarray(Image.open(result.artifacts[name])).std() > 5 for name in pictures)


def test_stated_steps_repeat_exactly_even_across_a_resume(make_task):
    options = {"steps": 9, "average": 0.3, "loss_stride": 2, **EVERY_AUGMENTATION}
    whole = train_run(make_task(**options))
    recorder = Recorder(stop_after=4)
    with pytest.raises(Interrupted):
        train_run(make_task(**options), recorder)
    recorder.stop_after = None
    resumed = train_run(make_task(**options, resume_from=recorder.saved), recorder)
    assert same_weights(whole, resumed)
    assert [record.epoch for record in recorder.epochs] == [1, 2, 3]
    assert not same_weights(whole, train_run(make_task(**options, seed=1)))


def test_a_damaged_checkpoint_restarts_the_run(make_task, tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"half a file")
    assert train_run(make_task(steps=3, resume_from=tmp_path / "checkpoint")).steps == 3


def test_a_budget_overrides_the_epochs_and_the_rate_still_falls_to_zero(make_task):
    recorder = Recorder()
    result = train_run(make_task(time_budget_s=2, views=1000), recorder)
    assert 1 <= result.steps < 1000
    assert recorder.epochs[-1].learning_rate == pytest.approx(0)


@pytest.mark.parametrize(("images", "batch"), [(3, 8), (5, 4), (1, 1)])
def test_any_count_of_images_fills_batches(make_task, shapes, images, batch):
    fold = Fold(train=[sample.name for sample in shapes.samples[:images]], val=[])
    result = train_run(make_task(fold=fold, batch=batch, views=1, epochs=2, depth=5))
    assert result.steps == 2 * -(-images // batch)
    assert result.val is None


def test_training_stops_early_and_keeps_the_best_epoch(make_task):
    recorder = Recorder()
    options = {"epochs": 20, "views": 2, "patience": 3, "min_gain": 1, "keep": "best", "learning_rate": 0.5}
    result = train_run(make_task(**options), recorder)
    assert len(recorder.epochs) == 4
    assert result.val.dice == pytest.approx(max(record.dice for record in recorder.epochs), abs=0.005)


def test_source_ids_reach_the_predictions(make_task, tmp_path):
    dataset = write_squares(tmp_path / "data", lambda red, green: {"masks": np.where(red, 2, 5 * green)})
    result = train_run(make_task(dataset, steps=40))
    mask = segcore.load(result.bundle).predict(dataset.image_path(dataset.samples[0])).mask
    assert np.unique(mask).tolist() == [0, 2, 5]


@pytest.mark.parametrize("outputs", ["sigmoid", "softmax"])
def test_overlapping_classes_train(make_task, tmp_path, outputs):
    dataset = write_squares(
        tmp_path / "data", lambda red, green: {"masks/red": 255 * red, "masks/green": 255 * green}
    )
    result = train_run(make_task(dataset, steps=80, outputs=outputs))
    # A softmax must give the shared sixth of each square to one class.
    assert result.val.miou > (0.85 if outputs == "sigmoid" else 0.6)
    assert result.val.aupr > 0.8


def test_fine_tuning_keeps_weights_and_appends_classes(make_task, shapes, tmp_path):
    parent = train_run(make_task(steps=3))
    dataset = write_squares(
        tmp_path / "data", lambda red, green: {"masks/red": 255 * red, "masks/green": 255 * green}
    )
    child = train_run(make_task(dataset, recipe={"steps": 1, "learning_rate": 1e-9}, init_from=parent.bundle))
    names = [info.name for info in read_manifest(child.bundle).classes]
    assert names == [*(info.name for info in shapes.classes), "green", "red"]
    inherited = load_weights(parent.bundle)["head.weight"]
    torch.testing.assert_close(load_weights(child.bundle)["head.weight"][: len(inherited)], inherited)


def test_a_model_that_standardises_segments_a_dim_image_and_passes_that_on(make_task):
    parent = train_run(make_task(steps=60, standardise=True))
    child = train_run(make_task(steps=1, learning_rate=1e-9, scale=1, init_from=parent.bundle))
    pixels, truth = draw_shapes(seed=1000)
    dim = (pixels * [0.5, 0.7, 0.6] + [60, 5, 20]).astype(np.uint8)
    for run in (parent, child):
        predictor = Predictor.from_network(load_network(run.bundle), read_manifest(run.bundle))
        assert (predictor.predict(dim).mask == truth).mean() > 0.95


def test_a_head_trains_on_frozen_tokens(make_task):
    options = {
        "encoder": "test_vit",
        "decoder": "tokens",
        "pixels": 160 * 160,
        "patch": 128,
        "learning_rate": 5e-3,
    }
    short, long = (train_run(make_task(steps=steps, **options)) for steps in (1, 60))
    assert long.val.miou > short.val.miou + 0.1
    name = "encoder.patch_embed.proj.weight"
    assert torch.equal(load_weights(short.bundle)[name], load_weights(long.bundle)[name])


def test_a_short_run_computes_only_the_features_that_it_draws(make_task):
    task = make_task(encoder="test_vit", decoder="tokens", pixels=160 * 160, steps=1, batch=2)
    train_run(task)
    computed = len(list(task.cache_dir.rglob("*.tokens-*")))
    assert 0 < computed <= 1 + len(task.fold.val) < len(task.fold.train)


def test_time_spent_on_features_does_not_move_the_schedule_on(make_task, monkeypatch):
    encode, monotonic, skipped = FeatureCache._encode, time.monotonic, [0]

    def slowly(self, pixels):
        skipped[0] += 600 * len(pixels) / (2 * len(task.dataset.samples))
        return encode(self, pixels)

    monkeypatch.setattr(FeatureCache, "_encode", slowly)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + skipped[0])
    options = {"encoder": "test_vit", "decoder": "tokens", "pixels": 160 * 160}
    task = make_task(time_budget_s=1000, steps=100, epochs=4, **options)
    epochs = []
    observer = Observer()
    observer.epoch = epochs.append
    assert train_run(task, observer).seconds > 250
    assert [epoch.step for epoch in epochs] == [25, 50, 75, 100]


def test_running_out_of_memory_halves_the_batch(make_task, monkeypatch):
    step = Learner.step

    def step_in_little_memory(self, inputs, *rest):
        if len(inputs) > 2:
            raise torch.OutOfMemoryError
        return step(self, inputs, *rest)

    monkeypatch.setattr(Learner, "step", step_in_little_memory)
    assert train_run(make_task(steps=2)).plan.recipe.batch == 2


def test_a_loss_that_turns_nan_fails_with_its_cause(make_task, monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *_: torch.tensor(float("nan")))
    with pytest.raises(InputError, match=r"NaN.*learning_rate"):
        train_run(make_task(steps=2))


def test_the_best_fold_is_served_and_all_are_kept(make_task, shapes, tmp_path):
    splits = split_for(Recipe(preset="tiny"), shapes, folds=2, seed=0)
    results = [
        train_run(make_task(fold=fold, steps=steps))
        for fold, steps in zip(splits.folds, (1, 50), strict=True)
    ]
    published = publish_model(results, shapes, splits, output_dir=tmp_path)
    assert (published.best, published.manifest.members) == (1, 2)
    assert same_weights(published, results[1])
    assert published.val.miou == pytest.approx((results[0].val.miou + results[1].val.miou) / 2)
    assert read_manifest(published.bundle).metrics["float"]["test"] == published.test


def test_a_decoder_with_global_pooling_trains_on_a_small_mosaic_batch(make_task):
    task = make_task(encoder="resnet10t", decoder="smp-deeplabv3plus", batch=4, mosaic=True, steps=2)
    assert train_run(task).steps == 2


def test_a_slow_first_image_is_not_the_reported_latency(tmp_path, monkeypatch):
    now, costs = [0.0], iter([2.0, *[0.02] * 10])

    def predict(_):
        now[0] += next(costs)

    monkeypatch.setattr(publish, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    (tmp_path / "image").touch()
    assert publish._latency_ms(SimpleNamespace(predict=predict), tmp_path / "image") == pytest.approx(20)


@pytest.mark.parametrize("flips", ["none", "horizontal", "all"])
def test_only_flips_that_were_trained_on_are_averaged(make_task, flips):
    result = train_run(make_task(steps=1, epochs=1, flips=flips, average_flips=True))
    assert read_manifest(result.bundle).averaged_flips == flips


def test_a_run_learns_in_a_gpu_s_half_precision_with_a_scaled_loss(make_task, monkeypatch):
    exact = train_run(make_task(steps=40, epochs=1))
    scaler = torch.amp.GradScaler("cpu", 4096.0)
    monkeypatch.setattr(Hardware, "autocast", lambda _: half_precision("cpu"))
    monkeypatch.setattr(torch.amp, "GradScaler", lambda *_, **__: scaler)
    half = train_run(make_task(steps=40, epochs=1))
    assert scaler.state_dict()["_growth_tracker"] > 30
    assert half.val.miou == pytest.approx(exact.val.miou, abs=0.1)
    assert half.val.miou > 0.6
