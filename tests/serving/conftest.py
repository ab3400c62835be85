import shutil
from contextlib import closing

import pytest

import segcore
from segcore.data import scan_dataset
from segcore.data.synthetic import write_shapes
from segserve.artifacts import keep_bundle
from segserve.backend import Backend
from segserve.settings import Settings
from segserve.store import models
from tests.services import unique
from tests.serving.models import write_model


@pytest.fixture(scope="session")
def engine_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("engines")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("bundle") / "shapes.segserve", members=2)


@pytest.fixture(scope="session")
def predictor(bundle, engine_dir):
    return segcore.load(bundle, device="cpu", engine_dir=engine_dir)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, count=16, test=0)
    return scan_dataset(folder)


@pytest.fixture
def install(predictor, engine_dir, tmp_path):
    """Adds a version as a job would, which is seconds quicker than an upload's checks."""

    def install(service, bundle=None, name=None, **fields):
        name, copy = name or unique("model"), service.home / "scratch" / unique("bundle")
        shutil.copy(bundle or write_model(tmp_path / "bundle", **fields), copy)
        shutil.copytree(engine_dir, service.home / "engines", dirs_exist_ok=True)
        with closing(Backend(Settings(**service.settings))) as backend, backend.write() as session:
            models.add_version(session, name, keep_bundle(backend.home, copy))
        return name

    return install
