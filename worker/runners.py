"""Where a claimed step runs: heavy ones in a subprocess, light ones on a thread."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress
from typing import Protocol

from segserve.backend import Backend
from segserve.logs import copying_log_to
from segserve.store.steps import Claim

from .attempt import Attempt
from .steps import execute


class Runner(Protocol):
    def has_ended(self, timeout_s: float) -> bool: ...

    def ask_to_stop(self) -> None: ...

    def close(self) -> str | None:
        """End whatever is left. Gives the cause of death, or None if it was only told to stop."""


class ProcessRunner:
    def __init__(self, backend: Backend, claim: Claim, *, nice: int, gpu: str | None) -> None:
        assert claim.job_id is not None
        environment = {name: value for name, value in os.environ.items() if name != "SEGSERVE_API_KEY"}
        settings = backend.settings.model_dump(mode="json", exclude={"api_key"})
        with backend.home.job_log(claim.job_id).open("ab") as log:
            self._process = subprocess.Popen(
                # -P keeps the working directory, which is often the data root, off the import path.
                [sys.executable, "-P", "-u", "-m", "segserve.worker.child"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
                process_group=0,
                bufsize=0,
            )
        assert self._process.stdin is not None
        self._orders = self._process.stdin
        with suppress(BrokenPipeError):
            self._orders.write(
                json.dumps({"settings": settings, "claim": claim, "nice": nice}).encode() + b"\n"
            )

    def has_ended(self, timeout_s: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        return self._process.returncode is not None

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def close(self) -> str | None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        self._orders.close()
        if code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            return None
        if code == -signal.SIGKILL:
            return "its process was killed, perhaps for want of memory; try a smaller batch or patch"
        return f"its process ended with code {code}; the job's log may say why"


class ThreadRunner:
    def __init__(self, backend: Backend, claim: Claim) -> None:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(backend, claim), name=claim.kind, daemon=True)
        self._thread.start()

    def has_ended(self, timeout_s: float) -> bool:
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def ask_to_stop(self) -> None:
        self._stop.set()

    def close(self) -> str | None:
        # A thread cannot be killed, but without its lease it can store nothing.
        self._stop.set()
        return "its worker lost the database"

    def _run(self, backend: Backend, claim: Claim | None) -> None:
        while claim:
            attempt = Attempt(backend, claim, self._stop)
            with copying_log_to(backend.home.job_log(claim.job_id)) if claim.job_id else nullcontext():
                execute(attempt)
            claim = attempt.following
