import os

import pytest

pytest_plugins = ["tests.services", "tests.shared_jobs"]

if "PYTEST_XDIST_WORKER" in os.environ:
    # Trainers that each spin on every core would stall one another.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    """The folder of real datasets, which is not part of the repository."""
    folder = pytestconfig.rootpath / os.environ.get("SEGSERVE_TEST_DATA", "../shared/data")
    if not folder.is_dir():
        pytest.skip(f"no real datasets at {folder}; set SEGSERVE_TEST_DATA to their folder")
    return folder.resolve()
