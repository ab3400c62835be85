"""The owner's key: the configured one, or one generated into a private file."""

import os
import tempfile
from contextlib import suppress

from .home import Home
from .settings import Settings


def owner_key(settings: Settings) -> str:
    if settings.api_key:
        return settings.api_key.get_secret_value()
    home = Home(settings.home)
    if not home.key_file.exists():
        from .store.keys import new_secret

        home.create()
        # Linking a finished file means that processes which start together all read the same key.
        with tempfile.NamedTemporaryFile("w", dir=home.root) as draft, suppress(FileExistsError):
            print(new_secret(), file=draft, flush=True)
            os.fsync(draft.fileno())
            home.key_file.hardlink_to(draft.name)
    return home.key_file.read_text().strip()
