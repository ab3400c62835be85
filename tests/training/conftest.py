import itertools

import pytest

from segcore.data import Fold, scan_dataset
from segcore.data.synthetic import write_shapes
from segcore.training.task import RunTask


@pytest.fixture(scope="package")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder)
    return scan_dataset(folder)


@pytest.fixture
def make_task(shapes, tmp_path):
    """A short run on the shapes; keywords that a task lacks go to its recipe."""
    numbers = itertools.count()

    def make(dataset=shapes, **options):
        names = [sample.name for sample in dataset.samples if sample.split != "test"]
        fields = {name: options.pop(name) for name in RunTask.model_fields.keys() & options.keys()}
        defaults = {
            "fold": Fold(train=names[2:], val=names[:2]),
            "recipe": {"preset": "tiny", **options},
            "output_dir": tmp_path / f"run{next(numbers)}",
            "cache_dir": tmp_path / "cache",
        }
        return RunTask(dataset=dataset, **defaults | fields)

    return make
