"""One embedded service holds a home at a time. Commands join it as guests, or wait for their turn.

Everything here is a `flock`, which ends with its process, so a killed service leaves nothing to clear up.
"""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from segcore.errors import InputError

from .home import Home

_PATIENCE_S = 10


class HomeInUse(InputError):
    """Another process holds the home."""


@contextmanager
def holding(home: Home) -> Iterator[None]:
    """Waits a while for a holder that takes no guests, as it is only starting or will soon be done."""
    home.create()
    deadline = time.monotonic() + _PATIENCE_S
    with home.lock_file.open("a") as file:
        while not _try_lock(file, fcntl.LOCK_EX):
            if running_address(home) or time.monotonic() > deadline:
                raise HomeInUse(
                    f"segserve is already running on {home.root}; stop it, or choose another SEGSERVE_HOME"
                )
            time.sleep(0.05)
        yield


@contextmanager
def inviting(home: Home, url: str) -> Iterator[None]:
    """Leaves the service's address for guests. It counts only while it is locked."""
    draft = home.address_file.with_suffix(".new")
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(url, end="", file=file, flush=True)
        draft.replace(home.address_file)
        try:
            yield
        finally:
            home.address_file.unlink(missing_ok=True)


def running_address(home: Home) -> str | None:
    with suppress(FileNotFoundError), home.address_file.open() as file:
        if not _try_lock(file, fcntl.LOCK_SH):
            return file.read()
    return None


@contextmanager
def visiting(home: Home) -> Iterator[str | None]:
    """The address of the service that holds the home, if it takes guests."""
    home.create()
    with home.guests_file.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield running_address(home)


def see_guests_out(home: Home, on_waiting: Callable[[], None]) -> None:
    """Returns once the last guest has left, and admits no more."""
    with home.guests_file.open("a+") as file:
        if not _try_lock(file, fcntl.LOCK_EX):
            on_waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        home.address_file.unlink(missing_ok=True)


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
