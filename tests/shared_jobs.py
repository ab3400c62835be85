"""Finished jobs on the shared embedded service, each run when a test first asks for it. Change neither."""

import pytest

from tests.services import TINY, unique

BRIEFLY = TINY | {"epochs": 1, "steps": 4}


@pytest.fixture(scope="session")
def tag_job(embedded):
    """Trained on tagged shapes, with no masks to score on."""
    from segcore.data.synthetic import write_tagged_shapes

    name = unique("tagged")
    write_tagged_shapes(embedded.data_root / name, count=48)
    embedded.register(name)
    return embedded.train(name)


@pytest.fixture(scope="session")
def tuning_job(embedded):
    dataset = embedded.add_shapes(count=8, test=0)
    return embedded.finished(embedded.submit(kind="tune", dataset=dataset, trials=2, recipe=BRIEFLY))
