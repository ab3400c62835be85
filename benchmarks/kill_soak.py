"""Jobs under random `kill -9` of the trainer, the workers and the API, over PostgreSQL and Redis.

Every job is the same, with stated steps, so each must end with the very scores of an undisturbed one.
"""

import argparse
import math
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from typing import Any

import httpx
import psutil

from segserve.home import Home
from tests.services import TINY, Postgres, Redis, Service, distributed_service, wait_for

EPOCHS = 4
RECIPE = TINY | {"epochs": EPOCHS, "steps": 24, "depth": 2, "width": 8, "batch": 4}
VICTIMS = {"trainer": 8, "train": 3, "api": 5, "data": 4}
"""How often each is drawn. `train` and `data` are workers."""
PHASES = {"planning": "", "loading": "", "training": "Training on", "finishing": f'"epoch":{EPOCHS}'}
"""What a trainer logs as each begins. Finishing is the last checkpoint, the report and the version."""
PLANNING_S = 0.05
POLL_S = 0.04


class Soak:
    """Time in a phase is the trainer's processor time, so that kills spread over it on a busy host too."""

    def __init__(self, service: Service, seed: int) -> None:
        self.service, self.draw = service, random.Random(seed)
        self.dataset = service.add_shapes(count=8, test=2, size=(64, 64))
        self.lengths = {"planning": PLANNING_S}
        self.kills: Counter[str] = Counter()
        self.phases: Counter[str] = Counter()
        self.resumed = 0
        self._trainer: psutil.Process | None = None

    def call(self, method: str, path: str, **options: Any) -> Any:
        """As a client would: again and again until the API is back."""

        def reply() -> httpx.Response | None:
            with suppress(httpx.TransportError):
                return self.service.http.request(method, path, **options)
            return None

        return wait_for(reply, explain=self.service.logs).raise_for_status().json()

    def submit(self, name: str) -> str:
        request = {"dataset": self.dataset, "model_name": name, "recipe": RECIPE}
        return str(self.call("POST", "/v1/jobs", json=request, headers={"Idempotency-Key": name})["id"])

    def run_undisturbed(self, name: str) -> str:
        """Notes how long each phase lasts."""
        job_id, marks = self.submit(name), []
        for phase in list(PHASES)[1:]:
            assert self.reach(job_id, phase, 0)
            marks.append(last := self.clock())
        while now := self.clock():
            last = now
            time.sleep(POLL_S)
        for phase, start, end in zip(list(PHASES)[1:], marks, [*marks[1:], last], strict=True):
            self.lengths[phase] = end - start
        return job_id

    def run_job(self, name: str, kills: int) -> None:
        job_id, skipped = self.submit(name), 0
        # Loading takes most of a tiny job's time, so a phase is drawn first, and then a moment in it.
        for phase in sorted(self.draw.choices(list(PHASES), k=kills), key=list(PHASES).index):
            victims = {name: n for name, n in VICTIMS.items() if (name, phase) != ("trainer", "planning")}
            [victim] = self.draw.choices(list(victims), list(victims.values()))
            seconds = self.draw.uniform(0, self.lengths[phase])
            if self.reach(job_id, phase, seconds, skipped) and self.kill(victim):
                self.kills[victim] += 1
                self.phases[phase] += 1
                skipped = len(self.log(job_id)) if victim in ("trainer", "train") else skipped
        assert self.submit(name) == job_id
        while (job := self.ended(job_id))["status"] != "succeeded":
            assert "crashes in a row" in job["error"], job["error"]
            self.call("POST", f"/v1/jobs/{job_id}/resume")
            self.resumed += 1
        wait_for(lambda: self.trainer() is None, 60, lambda: "a trainer outlived its job")

    def reach(self, job_id: str, phase: str, seconds: float, skipped: int = 0) -> bool:
        """Waits until so far into a phase, going by the log after `skipped`. False if the job ends first."""
        if phase == "planning":
            time.sleep(seconds)
            return True
        began = math.inf
        for turn in count(1):
            if (now := self.clock()) and PHASES[phase] in self.log(job_id)[skipped:]:
                began = min(began, now)
                if now >= began + seconds:
                    return True
            elif turn % 25 == 0 and self.call("GET", f"/v1/jobs/{job_id}")["finished_at"]:
                break
            time.sleep(POLL_S)
        return False

    def ended(self, job_id: str) -> Any:
        def job_if_ended() -> Any:
            time.sleep(0.4)
            job = self.call("GET", f"/v1/jobs/{job_id}")
            return job["finished_at"] and job

        return wait_for(job_if_ended, 900, self.service.logs)

    def log(self, job_id: str) -> str:
        path = Home(self.service.home).job_log(job_id)
        return path.read_text() if path.exists() else ""

    def trainer(self) -> psutil.Process | None:
        if not (self._trainer and is_alive(self._trainer)):
            children = psutil.Process(self.service.processes["train"].pid).children()
            self._trainer = next(filter(is_alive, children), None)
        return self._trainer

    def clock(self) -> float:
        with suppress(psutil.NoSuchProcess):
            if trainer := self.trainer():
                return float(sum(trainer.cpu_times()[:2]))
        return 0

    def kill(self, victim: str) -> bool:
        trainer = self.trainer()
        if victim != "trainer":
            self.service.stop(victim, signal.SIGKILL)
            self.service.start(victim)
        elif trainer:
            try:
                trainer.kill()
            except psutil.NoSuchProcess:
                return False
        if trainer and victim in ("trainer", "train"):
            wait_for(lambda: not is_alive(trainer), 60, lambda: "a trainer outlived its worker")
        return victim != "trainer" or trainer is not None

    def outcome(self, job_id: str) -> dict[str, Any]:
        job = self.call("GET", f"/v1/jobs/{job_id}")
        runs = [self.call("GET", f"/v1/runs/{run['id']}") for run in job["runs"]]
        return {
            "status": job["status"],
            "versions": len(self.call("GET", f"/v1/models/{job['model']['name']}/versions")["items"]),
            "epochs": [(epoch["epoch"], epoch["step"]) for run in runs for epoch in run["history"]],
            "scores": [job["metrics"][split]["miou"] for split in ("val", "test")],
        }


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments, started, done = parser.parse_args(), time.monotonic(), 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as database,
        Redis() as broker,
        distributed_service(folder, database.url, broker.url, ("api", "data", "train"), lease_s=4) as service,
    ):
        soak = Soak(service, arguments.seed)
        soak.run_undisturbed("warm-up")
        expected = soak.outcome(soak.run_undisturbed("undisturbed"))
        assert (expected["versions"], len(expected["epochs"])) == (1, EPOCHS), expected
        print(f"undisturbed: {expected}; phases, in seconds: {soak.lengths}", flush=True)
        while (owed := arguments.kills - soak.kills.total()) > 0 or done < arguments.jobs:
            # A kill that finds its job finished is made up for on a later one.
            soak.run_job(f"job-{done}", kills=max(1, math.ceil(owed / max(1, arguments.jobs - done))))
            done += 1
            print(f"{done} jobs, {soak.kills.total()} kills, {time.monotonic() - started:.0f} s", flush=True)
        jobs = soak.call("GET", "/v1/jobs", params={"limit": 1000})["items"][:-2]
        wrong = {job["id"]: found for job in jobs if (found := soak.outcome(job["id"])) != expected}
    print(f"kills by victim: {dict(soak.kills)}\nkills by phase: {dict(soak.phases)}")
    print(f"jobs sent: {done}; listed: {len(jobs)}; unlike the undisturbed one: {wrong or 0}")
    print(f"resumed after three crashes in a row: {soak.resumed}")
    sys.exit(0 if len(jobs) == done and not wrong else "The soak failed.")


if __name__ == "__main__":
    main()
