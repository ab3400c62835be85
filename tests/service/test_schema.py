"""Requests that Schemathesis makes from the OpenAPI schema, valid or not, never meet a server error.

SEGSERVE_TEST_ROUNDS sets how many are made for each call, and adds the boundary values of every field.
"""

import os
import subprocess
import sys

from segserve import launcher
from segserve.backup import restore_backup, write_backup
from segserve.settings import Settings
from tests.stored.homes import NEWEST, unpack

ROUNDS = os.environ.get("SEGSERVE_TEST_ROUNDS")


def configuration(answers):
    """Names that exist, so that requests get past the look-up. A finished job's event stream ends."""
    job = next(reply for path, reply in answers["replies"].items() if path.startswith("/v1/jobs/"))
    existing = {
        r"^(GET|PATCH) /v1/datasets/|/aliases/|^GET .*/versions": {"name": "shapes", "sample_id": 0},
        r"^\w+ /v1/models/\{ref\}(/segment|/bundle)?$": {"ref": "shapes"},
        r"^(GET|PATCH|POST) /v1/jobs/": {"id": job["id"]},
        r"/v1/runs/": {"id": job["runs"][0]["id"]},
        r"/v1/artifacts/": {"id": job["artifacts"][0]["id"]},
    }
    return "".join(
        f"[[operations]]\ninclude-name-regex = '{calls}'\nexclude-method = 'DELETE'\n"
        + "".join(f"parameters.'path.{name}' = {value!r}\n" for name, value in values.items())
        for calls, values in existing.items()
    )


def test_no_request_meets_a_server_error(tmp_path, postgres):
    answers, stored = unpack(NEWEST, tmp_path), Settings(home=tmp_path / "home")
    (tmp_path / "schemathesis.toml").write_text(configuration(answers))
    (tmp_path / "data").mkdir()
    # PostgreSQL refuses more than SQLite does, such as NUL characters and large integers.
    settings = Settings(
        home=tmp_path / "moved",
        data_root=tmp_path / "data",
        database_url=postgres.new_database(),
        segment_timeout_s=200,
    )
    launcher.migrate(stored)
    write_backup(stored, tmp_path / "backup.tar")
    restore_backup(settings, tmp_path / "backup.tar")
    # With no train worker, the jobs that it submits only wait.
    with launcher.embedded(settings, queues=("data", "infer")) as (url, key):
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--seed", "0"]
        command += ["--header", f"Authorization: Bearer {key}", "--checks", "not_a_server_error"]
        command += ["--phases", "coverage,fuzzing" if ROUNDS else "fuzzing", "--max-examples", ROUNDS or "4"]
        command += ["--request-timeout", "200", "--no-shrink", "--suppress-health-check", "all"]
        report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(report.stdout, report.stderr)
    assert report.returncode == 0
