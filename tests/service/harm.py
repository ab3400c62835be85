"""A training job to do harm to."""

from contextlib import suppress

import psutil

from tests.services import TINY, wait_for

STEPS_PER_EPOCH = 8


class Training:
    """A job of many short epochs."""

    def __init__(self, service, epochs, **settings):
        self.service, self.name, self.epochs = service, service.add_shapes(), epochs
        recipe = TINY | {"epochs": epochs, "steps": epochs * STEPS_PER_EPOCH} | settings
        self.steps = recipe["steps"]
        self.id = service.submit(dataset=self.name, model_name=self.name, recipe=recipe)

    def run(self):
        job = self.service.get(f"/v1/jobs/{self.id}")
        assert not job["finished_at"], (job["error"], self.service.logs())
        return job["runs"][0] if job["runs"] else {"attempt": 0}

    def log(self):
        return self.service.http.get(f"/v1/jobs/{self.id}/logs").text

    def trainer(self, role, attempt):
        """The process of this attempt, once it has recorded an epoch."""
        wait_for(lambda: self.run()["attempt"] == attempt, explain=self.service.logs)
        before = self.run()["seconds"]
        wait_for(lambda: self.run()["seconds"] != before, explain=self.log)
        [process] = psutil.Process(self.service.processes[role].pid).children()
        return process

    def assert_fails(self, *words):
        error = self.service.finished(self.id, "failed")["error"]
        assert all(word in error for word in words), error
        assert self.service.http.get(f"/v1/models/{self.name}").status_code == 404

    def resume(self):
        self.service.call("POST", f"/v1/jobs/{self.id}/resume")

    def assert_ends_whole(self, attempts):
        job = self.service.finished(self.id)
        run = self.service.get(f"/v1/runs/{job['runs'][0]['id']}")
        assert run["attempt"] == attempts
        assert [epoch["epoch"] for epoch in run["history"]] == list(range(1, self.epochs + 1))
        assert run["history"][-1]["step"] == run["steps"] == self.steps
        assert len(self.service.get(f"/v1/models/{self.name}/versions")["items"]) == 1
        return run


def wait_until_gone(process):
    def is_gone():
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(is_gone, 20)
