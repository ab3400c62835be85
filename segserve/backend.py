"""What the API and the workers share: settings, files, the database and the broker."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy.orm import Session

from .home import Home
from .settings import Settings
from .store.database import Database
from .store.steps import take_announcements

if TYPE_CHECKING:
    from .queue import Broker


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = Home(settings.home)
        self.home.create()
        self.database = Database(settings.database_url or self.home.database_file)

    @cached_property
    def queue(self) -> "Broker":
        # Trainers seldom publish, and should not wait for Celery to load.
        from .queue import Broker

        return Broker(self.settings)

    def read(self) -> AbstractContextManager[Session]:
        return self.database.read()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Steps that it queued are published once it has committed."""
        with self.database.write() as session:
            yield session
        if announcements := take_announcements(session):
            self.queue.publish(announcements)

    def close(self) -> None:
        self.database.close()
