"""Starts the service as users do, as real processes on loopback, and shares it between tests."""

import functools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.programs import require_program

KEY = "the-key-of-the-test-suite"
QUEUES = ("train", "infer", "data")
TINY = {"preset": "tiny"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def wait_for(condition, timeout=280, explain=str):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s\n{explain()}"
        time.sleep(0.1)
    return value


def stop_process(process, number=signal.SIGTERM):
    process.send_signal(number)
    try:
        return process.wait(40)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


class Server:
    """A database or a broker on a free port, which can be stopped and started again."""

    stop_signal = signal.SIGTERM

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = subprocess.Popen(self.command, **self.options)
        wait_for(self.answers, 60)

    def stop(self):
        stop_process(self.process, self.stop_signal)


class Redis(Server):
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        program = require_program("redis-server", package="redis-server")
        self.command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.options = {"stdout": subprocess.DEVNULL, "cwd": tempfile.gettempdir()}

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self):
        programs = Path(require_program("initdb", package="postgresql")).resolve().parent
        self.port = free_port()
        self.url = f"postgresql://segserve@127.0.0.1:{self.port}/postgres"
        # Not under pytest's own folder, which only its owner may enter.
        self.folder = tempfile.mkdtemp(prefix="segserve-postgres-")
        self.options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("postgres")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.options |= {"user": user.pw_uid, "group": user.pw_gid}
        create = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "segserve",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(create, check=True, **self.options)
        self.command = [
            programs / "postgres",
            "-D",
            "data",
            "-F",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False

    def new_database(self):
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"


class Service:
    """A running segserve. `http` is a client that carries the key; `processes` are by role.

    Its processes start under the command `wrapper`, and with the further environment `variables`.
    """

    def __init__(self, folder, **settings):
        self.folder, self.port, self.key = Path(folder), free_port(), KEY
        self.settings = {
            "home": self.folder / "home",
            "data_root": self.folder / "data",
            "api_key": KEY,
        } | settings
        self.home, self.data_root = Path(self.settings["home"]), Path(self.settings["data_root"])
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_root.mkdir(exist_ok=True)
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {KEY}"}, timeout=120, trust_env=False
        )
        self.processes = {}
        self.wrapper, self.variables = [], {}

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SEGSERVE_")}
        settings = {f"SEGSERVE_{name.upper()}": str(value) for name, value in self.settings.items()}
        return inherited | settings | self.variables

    def start(self, role):
        """`serve`, `api`, or a queue's name, which may have a suffix: `train-2`."""
        queue = role.partition("-")[0]
        arguments = ["worker", "--queue", queue] if queue in QUEUES else [role, "--port", str(self.port)]
        with (self.folder / f"{role}.log").open("ab") as log:
            command = [*self.wrapper, sys.executable, "-m", "segserve", *arguments]
            self.processes[role] = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        return self.processes[role]

    def stop(self, role, number=signal.SIGTERM):
        return stop_process(self.processes.pop(role), number)

    def close(self):
        self.http.close()
        for process in self.processes.values():
            process.terminate()
        for role in list(self.processes):
            self.stop(role)

    def logs(self):
        return "\n".join(f"--- {log.name}\n{log.read_text()[-4000:]}" for log in self.folder.glob("*.log"))

    def wait_until_ready(self):
        """Until every worker that was started is at work."""

        def is_ready():
            assert all(process.poll() is None for process in self.processes.values()), self.logs()
            with suppress(httpx.TransportError):
                if (reply := self.http.get("/v1/workers")).is_success:
                    pids = {process.pid for role, process in self.processes.items() if role != "api"}
                    return pids <= {worker["pid"] for worker in reply.json()["items"]}
            return False

        wait_for(is_ready, explain=self.logs)

    def call(self, method, path, body=None, **options):
        """The JSON reply to a call that must succeed."""
        reply = self.http.request(method, path, json=body, **options)
        assert reply.is_success, f"{reply.status_code} {reply.text}\n{self.logs()}"
        return reply.json() if reply.content else None

    def get(self, path, /, **params):
        return self.call("GET", path, params=params or None)

    def wait_until(self, path, condition):
        """The resource at `path`, once it meets the condition."""
        return wait_for(
            lambda: found if condition(found := self.get(path)) else None,
            explain=lambda: f"{self.get(path)}\n{self.logs()}",
        )

    def scanned(self, name):
        return self.wait_until(f"/v1/datasets/{name}", lambda dataset: dataset["status"] != "scanning")

    def register(self, name, path=None, **options):
        self.call("POST", "/v1/datasets", {"name": name, "path": path or name, **options})
        return self.scanned(name)

    def add_shapes(self, **options):
        """Generate and register a small synthetic dataset. Its name is also its folder's."""
        from segcore.data.synthetic import write_shapes

        name = unique("shapes")
        write_shapes(self.data_root / name, **options)
        dataset = self.register(name)
        assert dataset["status"] == "ready", dataset["error"]
        return name

    def submit(self, **request):
        return self.call("POST", "/v1/jobs", request)["id"]

    def finished(self, job_id, status="succeeded"):
        job = self.wait_until(f"/v1/jobs/{job_id}", lambda job: job["finished_at"])
        log = self.http.get(f"/v1/jobs/{job_id}/logs").text
        assert job["status"] == status, f"{job['status']}: {job['error']}\n{log[-4000:]}\n{self.logs()}"
        return job

    def train(self, dataset, **request):
        """The finished job of a tiny model."""
        request = {
            "kind": "train",
            "dataset": dataset,
            "model_name": unique("model"),
            "recipe": TINY,
        } | request
        return self.finished(self.submit(**request))


@contextmanager
def running(service, roles=("serve",)):
    try:
        for role in roles:
            service.start(role)
        service.wait_until_ready()
        yield service
    finally:
        service.close()


def embedded_service(folder, **settings):
    """`segserve serve`, as a context manager. Settings go by their names in `Settings`."""
    return running(Service(folder, **settings))


@contextmanager
def distributed_service(folder, database_url, broker_url, roles=("api", *QUEUES), **settings):
    """The API and its workers as separate processes, over PostgreSQL and Redis."""
    from segserve.launcher import migrate
    from segserve.settings import Settings

    service = Service(folder, database_url=database_url, broker_url=broker_url, **settings)
    migrate(Settings(**service.settings))
    with running(service, roles):
        yield service


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    with embedded_service(tmp_path_factory.mktemp("embedded")) as service:
        yield service


@pytest.fixture(scope="session")
def distributed(tmp_path_factory, postgres, redis_server):
    folder = tmp_path_factory.mktemp("distributed")
    with distributed_service(folder, postgres.new_database(), redis_server.url) as service:
        yield service


@pytest.fixture(params=["embedded", "distributed"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def trained_on():
    """Gives a service's one shared training job, running it the first time that it is asked for."""
    return functools.cache(lambda service: service.train(service.add_shapes()))


@pytest.fixture
def trained_job(service, trained_on):
    """A finished job: job["dataset"] names a folder of shapes under `service.data_root`. Change neither."""
    return trained_on(service)


@pytest.fixture
def trained_model(trained_job):
    """The name of a tiny model on `service`."""
    return trained_job["model"]["name"]
