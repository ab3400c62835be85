import pytest

from segcore.data import scan_dataset
from segcore.data.synthetic import write_shapes, write_tagged_shapes
from segcore.training.publish import publish_model
from segcore.training.recipe import Recipe, split_for
from segcore.training.run import train_run
from segcore.training.task import RunTask


@pytest.fixture(scope="package")
def tagged(tmp_path_factory):
    write_tagged_shapes(folder := tmp_path_factory.mktemp("tagged"))
    return scan_dataset(folder)


@pytest.fixture(scope="package")
def masked(tmp_path_factory):
    write_shapes(folder := tmp_path_factory.mktemp("masked"), count=8, test=0)
    return scan_dataset(folder)


@pytest.fixture(scope="package")
def make_task(tagged, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def make(recipe, **fields):
        fold = split_for(Recipe.model_validate(recipe), tagged, folds=None, seed=0).folds[0]
        folder = tmp_path_factory.mktemp("run")
        return RunTask(dataset=tagged, fold=fold, recipe=recipe, output_dir=folder, cache_dir=cache, **fields)

    return make


@pytest.fixture(scope="package")
def publish(make_task, tagged, masked):
    """Trains on the tags, and scores on other images' masks."""

    def run(recipe):
        task = make_task(recipe)
        splits = split_for(task.recipe, tagged, folds=None, seed=0, test_dataset=masked)
        return publish_model(
            [train_run(task)], tagged, splits, test_dataset=masked, output_dir=task.output_dir
        )

    return run
