"""Finds a service for a command, or runs one for as long as the command needs it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from segcore.errors import InputError

from .options import load_settings

if TYPE_CHECKING:
    from segserve.client import Client


@contextmanager
def connect(
    url: str | None, home: Path | None, *, queues: Sequence[str] = (), folder: Path | None = None
) -> Iterator["Client"]:
    """If a service has to be started, it gets workers for `queues` and may read `folder`."""
    from segserve import launcher
    from segserve.client import Client

    settings = load_settings(home=home)
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"{url!r} is not a URL; write it as in http://127.0.0.1:8000")
    # The owner's key belongs to this machine, and is never sent to another.
    if url and not settings.api_key and urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise InputError(f"set SEGSERVE_API_KEY to a key of the service at {url}")

    with ExitStack() as stack:
        url = url or launcher.running_address(settings)
        if url is None:
            if folder and not folder.is_relative_to(settings.data_root):
                settings = load_settings(home=home, data_root=folder)
            url, _ = stack.enter_context(launcher.embedded(settings, queues=queues))
        yield stack.enter_context(Client(url, launcher.owner_key(settings)))
