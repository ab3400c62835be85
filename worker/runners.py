"""Where a claimed step runs: heavy ones in a subprocess, light ones on a thread."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import nullcontext, suppress
from typing import Protocol

from segserve.backend import Backend
from segserve.logs import copying_log_to
from segserve.store.steps import Claim

from .attempt import Attempt
from .causes import OUT_OF_MEMORY, Death, memory_kills, noting_low_disk
from .steps import execute

_LOOKS_KEPT = 60
"""A large process takes seconds to die, but the kernel's kills of longer ago hit other processes."""


class Runner(Protocol):
    def has_ended(self, timeout_s: float) -> bool: ...

    def ask_to_stop(self) -> None: ...

    def close(self) -> Death | None:
        """End whatever is left. Gives the cause of death, or None if it was only told to stop."""


class ProcessRunner:
    def __init__(self, backend: Backend, claim: Claim, *, nice: int, gpu: str | None) -> None:
        assert claim.job_id is not None
        self._home, self._memory_kills = backend.home, deque([memory_kills()], _LOOKS_KEPT)
        environment = {name: value for name, value in os.environ.items() if name != "SEGSERVE_API_KEY"}
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1"} | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
        settings = backend.settings.model_dump(mode="json", exclude={"api_key"})
        with backend.home.job_log(claim.job_id).open("ab") as log:
            self._process = subprocess.Popen(
                # -P keeps the working directory, which is often the data root, off the import path.
                [sys.executable, "-P", "-u", "-m", "segserve.worker.child"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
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
        self._memory_kills.append(memory_kills())
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        return self._process.returncode is not None

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def close(self) -> Death | None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        self._orders.close()
        if code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            return None
        if code == -signal.SIGKILL and memory_kills() > self._memory_kills[0]:
            return Death(OUT_OF_MEMORY, for_want_of_memory=True)
        if code == -signal.SIGKILL:
            return Death("its process was killed, perhaps for want of memory; try a smaller batch or patch")
        return Death(noting_low_disk(f"its process ended with code {code}; see the job's log", self._home))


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

    def close(self) -> Death | None:
        # A thread cannot be killed, but without its lease it can store nothing.
        self._stop.set()
        return Death("its worker lost the database, or the disk that holds SEGSERVE_HOME is full")

    def _run(self, backend: Backend, claim: Claim | None) -> None:
        while claim:
            attempt = Attempt(backend, claim, self._stop)
            with copying_log_to(backend.home.job_log(claim.job_id)) if claim.job_id else nullcontext():
                execute(attempt)
            claim = attempt.following
