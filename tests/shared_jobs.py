"""Finished jobs on the shared embedded service, each run when a test first asks for it. Change neither."""

import pytest

from tests.services import TINY

BRIEFLY = TINY | {"epochs": 1, "steps": 4}


@pytest.fixture(scope="session")
def tag_job(embedded):
    """Trained on tagged shapes, with no masks to score on."""
    from segcore.data.synthetic import write_tagged_shapes

    # The manual's examples use these names.
    write_tagged_shapes(embedded.data_root / "voc-tags", count=48)
    embedded.register("voc-tags")
    return embedded.train("voc-tags", model_name="voc")


@pytest.fixture(scope="session")
def tuning_job(embedded):
    dataset = embedded.add_shapes(count=8, test=0)
    return embedded.finished(embedded.submit(kind="tune", dataset=dataset, trials=2, recipe=BRIEFLY))
