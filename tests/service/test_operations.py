"""Starting, watching, backing up and checking a service."""

import hashlib
import stat
import subprocess
import sys
import tarfile

import httpx
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families
from segserve.worker.devices import reserve_gpu
from sqlalchemy import make_url

from segcore.errors import InputError
from segserve import launcher
from segserve.backup import restore_backup, write_backup
from segserve.doctor import run_checks
from segserve.settings import Settings
from tests.services import free_port


def client_of(url, key):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False)


def failed_checks(settings):
    return {check.name: check.detail for check in run_checks(settings) if not check.ok}


def test_the_api_loads_without_torch():
    program = "import sys, segserve.api.app, segserve.worker.app; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_readiness_workers_and_metrics(service, trained_job):
    assert service.get("/readyz")["workers"] == {"train": 1, "infer": 1, "data": 1}
    assert sorted(worker["queue"] for worker in service.get("/v1/workers")["items"]) == [
        "data",
        "infer",
        "train",
    ]
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert values["segserve_runs", "succeeded"] >= 1
    assert values["segserve_queue_depth", "train"] == 0
    assert values["segserve_request_seconds_count", "create_job", "202"] >= 1


def test_operation_ids_are_unique_function_names(embedded):
    paths = embedded.get("/openapi.json")["paths"]
    ids = [operation["operationId"] for operations in paths.values() for operation in operations.values()]
    assert len(ids) == len(set(ids))
    assert paths["/v1/jobs"]["post"]["operationId"] == "create_job"


def test_a_home_has_one_service_which_leaves_its_address(embedded, tmp_path):
    settings = Settings(**embedded.settings)
    assert launcher.running_address(settings) == embedded.url
    with pytest.raises(InputError, match="already running"), launcher.embedded(settings):
        pass
    elsewhere = Settings(home=tmp_path)
    with pytest.raises(InputError, match="--port"), launcher.embedded(elsewhere, embedded.port):
        pass
    (tmp_path / "address").write_text("left by a service that was killed")
    assert launcher.running_address(elsewhere) is None


def test_separate_processes_refuse_the_memory_broker(tmp_path):
    with pytest.raises(InputError, match="SEGSERVE_BROKER_URL"):
        launcher.run_worker(Settings(home=tmp_path), "train")
    with pytest.raises(InputError, match="SEGSERVE_BROKER_URL"):
        launcher.run_api(Settings(home=tmp_path), "127.0.0.1", 0)


def test_a_generated_key_is_private_and_lasts_and_named_sites_may_call(tmp_path):
    page = "https://viewer.example"
    settings = Settings(home=tmp_path / "home", allowed_hosts="one.example, two.example", cors_origins=page)
    with launcher.embedded(settings, queues=()) as (url, key), client_of(url, key) as client:
        reply = client.get("/v1/jobs", headers={"Host": "two.example", "Origin": page}).raise_for_status()
        assert reply.headers["access-control-allow-origin"] == page
    assert url.startswith("http://127.0.0.1:")
    assert launcher.owner_key(settings) == key
    assert stat.S_IMODE((settings.home / "owner.key").stat().st_mode) == 0o600


def test_each_train_worker_reserves_a_gpu_of_its_own(tmp_path):
    gpus = ["GPU-a", "GPU-b"]
    with reserve_gpu(gpus, tmp_path) as first, reserve_gpu(gpus, tmp_path) as second:
        assert [first, second] == gpus
        with pytest.raises(InputError, match="all 2 GPUs"), reserve_gpu(gpus, tmp_path):
            pass
    with reserve_gpu(gpus, tmp_path) as again, reserve_gpu([], tmp_path) as none:
        assert (again, none) == ("GPU-a", None)


def test_a_backup_of_a_running_service_restores_onto_the_other_database(
    service, trained_job, postgres, tmp_path
):
    archive, job_path = tmp_path / "backup.tar", f"/v1/jobs/{trained_job['id']}"
    write_backup(Settings(**service.settings), archive)
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    other_kind = None if "database_url" in service.settings else postgres.new_database()
    settings = Settings(home=tmp_path / "home", database_url=other_kind, device="cpu")

    bundle = service.http.get(f"/v1/models/{trained_job['model']['name']}/bundle").content
    (tmp_path / "damaged.tar").write_bytes(archive.read_bytes().replace(bundle, bundle[::-1]))
    with pytest.raises(InputError, match="checksum"):
        restore_backup(settings, tmp_path / "damaged.tar")
    restore_backup(settings, archive)
    with pytest.raises(InputError, match="holds data already"):
        restore_backup(settings, archive)

    with launcher.embedded(settings, queues=()) as (url, key), client_of(url, key) as client:
        assert client.get(job_path).json() == service.get(job_path)
        assert client.get(f"/v1/models/{trained_job['model']['name']}/bundle").content == bundle
        artifact = trained_job["artifacts"][0]
        assert hashlib.sha256(client.get(artifact["url"]).content).hexdigest() == artifact["sha256"]
    assert "stored files" not in failed_checks(settings)
    next((settings.home / "models").iterdir()).write_bytes(b"altered")
    assert "restore a backup" in failed_checks(settings)["stored files"]


def test_a_home_s_name_is_never_read_as_a_url(tmp_path):
    first, second = (Settings(home=tmp_path / name) for name in ("a%20b", "why?"))
    launcher.migrate(first)
    write_backup(first, tmp_path / "first.tar")
    restore_backup(second, tmp_path / "first.tar")
    write_backup(second, tmp_path / "second.tar")
    with tarfile.open(tmp_path / "second.tar") as archive:
        assert "segserve.db" in archive.getnames()
    assert {path.name for path in tmp_path.iterdir()} == {"a%20b", "why?", "first.tar", "second.tar"}


def test_a_database_that_an_earlier_release_left_outside_its_home_is_not_replaced(tmp_path):
    settings = Settings(home=tmp_path / "why?")
    launcher.migrate(Settings(home=settings.home, database_url=f"sqlite:///{settings.home}/segserve.db"))
    with pytest.raises(InputError, match=r"why; move it to .*segserve\.db"):
        launcher.migrate(settings)
    (tmp_path / "why").rename(settings.home / "segserve.db")
    launcher.migrate(settings)


def test_a_role_that_may_not_create_tables_is_told_so(postgres, tmp_path):
    url = make_url(postgres.new_database())
    with psycopg.connect(url.set(drivername="postgresql").render_as_string(False), autocommit=True) as owner:
        owner.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE guest LOGIN PASSWORD 'guest'")
    as_guest = url.set(username="guest", password="guest").render_as_string(False)
    with pytest.raises(InputError, match=r"permission denied.*SEGSERVE_DATABASE_URL"):
        launcher.migrate(Settings(home=tmp_path, database_url=as_guest))


def test_a_backup_cannot_write_outside_its_home(tmp_path):
    with tarfile.open(tmp_path / "backup.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../../escaped"))
    with pytest.raises(InputError, match="not a segserve backup"):
        restore_backup(Settings(home=tmp_path / "home"), tmp_path / "backup.tar")
    assert not (tmp_path / "escaped").exists()


def test_the_doctor_names_what_is_unreachable(distributed, tmp_path):
    assert not {"database", "broker", "data root"} & set(
        failed_checks(Settings(**distributed.settings, device="cpu"))
    )
    nowhere = f"127.0.0.1:{free_port()}"
    urls = {"database_url": f"postgresql://{nowhere}/none", "broker_url": f"redis://{nowhere}"}
    failed = failed_checks(Settings(home=tmp_path, data_root=tmp_path / "absent", device="cpu", **urls))
    assert "SEGSERVE_DATABASE_URL" in failed["database"]
    assert "SEGSERVE_BROKER_URL" in failed["broker"]
    assert "SEGSERVE_DATA_ROOT" in failed["data root"]
