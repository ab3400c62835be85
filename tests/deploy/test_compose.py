"""Runs what docker-compose.yml says as plain processes, since tests cannot count on a Docker engine."""

import io
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import psycopg
import pytest
import yaml
from PIL import Image
from psycopg import sql

from segcore.data.synthetic import draw_shapes, write_shapes
from segserve import Client
from tests.programs import require_program
from tests.services import Postgres, free_port, stop_process, wait_for


def read_services(path, replacements=None):
    """The services with no variable set, after textual replacements made in one pass."""
    text = re.sub(
        r"\$\$|\$\{\w+:-(.*?)\}", lambda match: "$" if match[1] is None else match[1], path.read_text()
    )
    if replacements:
        text = re.sub("|".join(map(re.escape, replacements)), lambda match: str(replacements[match[0]]), text)
    return yaml.safe_load(text)["services"]


@pytest.fixture
def compose_file(pytestconfig):
    return pytestconfig.rootpath / "docker-compose.yml"


def test_only_the_api_is_published_and_on_loopback(compose_file):
    published = {name: one["ports"] for name, one in read_services(compose_file).items() if "ports" in one}
    assert published == {"api": ["127.0.0.1:8000:8000"]}


def test_datasets_are_mounted_read_only(compose_file):
    volumes = {volume for one in read_services(compose_file).values() for volume in one["volumes"]}
    assert {volume for volume in volumes if volume.split(":")[1] == "/data"} == {"./datasets:/data:ro"}


def test_gpus_go_to_the_workers_that_run_networks(compose_file):
    overrides = read_services(compose_file.with_name("docker-compose.gpu.yml"))
    services = read_services(compose_file)
    assert {services[name]["command"][-1] for name in overrides} == {"train", "infer"}


def set_up_as_the_image_does(postgres, environment):
    password = Path(environment["POSTGRES_PASSWORD_FILE"]).read_text().strip()
    user, database = (sql.Identifier(environment[name]) for name in ("POSTGRES_USER", "POSTGRES_DB"))
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(sql.SQL("ALTER USER {} PASSWORD {}").format(user, password))
        connection.execute(sql.SQL("CREATE DATABASE {}").format(database))
        Path(postgres.folder, "data", "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        connection.execute("SELECT pg_reload_conf()")


class Stack:
    """Each service's command, environment and health check, with local paths and free loopback ports."""

    def __init__(self, compose_file, folder, postgres):
        self.folder, self.postgres, self.port, redis_port = folder, postgres, free_port(), free_port()
        volumes = {f"/{name}": folder / name for name in ("secrets", "state", "data")}
        for volume in volumes.values():
            volume.mkdir()
        addresses = {
            "@postgres:": "@127.0.0.1:",
            "@redis:": "@127.0.0.1:",
            "0.0.0.0": "127.0.0.1",
            "redis-server": "redis-server --bind 127.0.0.1",
            "5432": postgres.port,
            "6379": redis_port,
            "8000": self.port,
        }
        self.services = read_services(compose_file, volumes | addresses)
        programs = [sys.executable, require_program("pg_isready", package="postgresql")]
        self.path = os.pathsep.join(
            [*(str(Path(program).parent) for program in programs), os.environ["PATH"]]
        )

    def options(self, name):
        environment = {key: value or "" for key, value in self.services[name].get("environment", {}).items()}
        return {"env": {"PATH": self.path, **environment}, "cwd": self.folder}

    def execute(self, name, *command):
        return subprocess.run(command, capture_output=True, text=True, **self.options(name))

    def is_healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        return self.execute(name, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *command).returncode == 0

    def up(self, cleanup):
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            service = self.services[name]
            for needed, waiting in needs[name].items():
                if waiting["condition"] == "service_healthy":
                    wait_for(lambda needed=needed: self.is_healthy(needed))
            command = service.get("entrypoint", []) + service.get("command", [])
            if name == "postgres":
                set_up_as_the_image_does(self.postgres, service["environment"])
            elif "healthcheck" in service:
                cleanup.callback(stop_process, subprocess.Popen(command, **self.options(name)))
            else:
                subprocess.run(command, check=True, **self.options(name))


def test_the_services_train_and_segment_together(compose_file, tmp_path):
    require_program("redis-server", package="redis-server")
    with Postgres() as postgres, ExitStack() as cleanup:
        stack = Stack(compose_file, tmp_path, postgres)
        stack.up(cleanup)
        wait_for(lambda: stack.is_healthy("api"))
        assert stack.is_healthy("worker-infer")

        write_shapes(tmp_path / "data" / "shapes")
        key = stack.execute("api", "segserve", "keys", "show").stdout
        image, truth = draw_shapes(seed=(9, 9))
        Image.fromarray(image).save(tmp_path / "new.png")
        with Client(f"http://127.0.0.1:{stack.port}", key) as client:
            client.add_dataset("shapes", "shapes")
            client.wait_for_job(client.train("shapes", "shapes", recipe="tiny").id)
            mask = np.asarray(Image.open(io.BytesIO(client.segment("shapes", tmp_path / "new.png"))))
        assert (mask == truth).mean() > 0.9
        assert "shapes:1" in stack.execute("api", "segserve", "models").stdout

        secrets = (tmp_path / "secrets" / "env").read_text()
        stack.execute("secrets", *stack.services["secrets"]["command"]).check_returncode()
        assert (tmp_path / "secrets" / "env").read_text() == secrets
        assert not (tmp_path / "state" / "segserve.db").exists()
