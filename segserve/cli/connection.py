"""Finds a service for a command, or runs one for as long as the command needs it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from segcore.errors import InputError

from .options import load_settings

if TYPE_CHECKING:
    from segserve.client import Client
    from segserve.settings import Settings


@contextmanager
def connect(
    url: str | None, home: Path | None, *, queues: Sequence[str] = (), folder: Path | None = None
) -> Iterator["Client"]:
    """If a service has to be started, it gets workers for `queues` and may read `folder`."""
    from segserve.client import Client
    from segserve.owner import owner_key

    settings = load_settings(home=home)
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"{url!r} is not a URL; write it as in http://127.0.0.1:8000")
    # The owner's key belongs to this machine, and is never sent to another.
    if url and not settings.api_key and urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise InputError(f"set SEGSERVE_API_KEY to a key of the service at {url}")

    with ExitStack() as stack:
        if url is None:
            if folder and not folder.is_relative_to(settings.data_root):
                settings = load_settings(home=home, data_root=folder)
            url = stack.enter_context(_local_service(settings, queues))
        yield stack.enter_context(Client(url, owner_key(settings)))


@contextmanager
def _local_service(settings: "Settings", queues: Sequence[str]) -> Iterator[str]:
    """The service that holds the home if it takes guests; else one of this command's own, in its turn."""
    from segserve import launcher, tenancy
    from segserve.home import Home

    home = Home(settings.home)
    for tries in count():
        with tenancy.visiting(home) as address:
            if address:
                yield address
                return
        if tries == 1:
            _tell("Waiting for another segserve command to finish")
        with ExitStack() as stack, suppress(tenancy.HomeInUse):
            url, _ = stack.enter_context(launcher.embedded(settings, queues=queues))
            try:
                yield url
            finally:
                if not isinstance(sys.exception(), KeyboardInterrupt):
                    tenancy.see_guests_out(
                        home, lambda: _tell("Waiting for the commands that use this one's service")
                    )
            return


def _tell(message: str) -> None:
    if sys.stderr.isatty():
        print(f"{message}...", file=sys.stderr)
