"""A second stop signal, at the worst moment of the first, does not hang a worker."""

import sqlite3
from contextlib import closing

from segserve.launcher import migrate
from segserve.settings import Settings
from tests.services import Redis, Service, wait_for

# Python runs this at start-up. Event.set calls notify_all while it holds its lock.
SECOND_SIGNAL = """
import os, signal, threading
notify_all, armed = threading.Condition.notify_all, os.path.join(os.path.dirname(__file__), "armed")

def interrupted(condition):
    if os.path.exists(armed):
        os.remove(armed)
        signal.raise_signal(signal.SIGTERM)
    notify_all(condition)

threading.Condition.notify_all = interrupted
"""


def test_a_signal_that_comes_while_the_first_holds_a_lock_is_harmless(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SECOND_SIGNAL)
    with Redis() as broker, closing(Service(tmp_path, broker_url=broker.url)) as service:
        service.variables = {"PYTHONPATH": str(tmp_path)}
        migrate(Settings(**service.settings))
        service.start("data")
        with closing(sqlite3.connect(service.home / "segserve.db")) as database:
            wait_for(lambda: database.execute("SELECT id FROM workers").fetchall(), explain=service.logs)
        (tmp_path / "armed").touch()
        assert service.stop("data") == 0
        assert not (tmp_path / "armed").exists()
        assert "did not stop by itself" not in service.logs()
