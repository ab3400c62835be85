import pytest

import segcore
from segcore.data.synthetic import write_shapes


@pytest.fixture(scope="session")
def engine_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("engines")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    from tests.serving.models import write_model

    return write_model(tmp_path_factory.mktemp("bundle") / "shapes.segserve", members=2)


@pytest.fixture(scope="session")
def predictor(bundle, engine_dir):
    return segcore.load(bundle, device="cpu", engine_dir=engine_dir)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    from segcore.data import scan_dataset

    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, count=16, test=0)
    return scan_dataset(folder)
