import pytest

from segserve import Client, ServiceError
from tests.services import unique


@pytest.fixture
def client(embedded):
    with Client(embedded.url, embedded.key) as client:
        yield client


def test_a_refusal_carries_its_status_and_cause(client):
    with pytest.raises(ServiceError, match="no dataset 'absent'") as refusal:
        client.dataset("absent")
    assert refusal.value.status == 404


def test_a_failed_scan_raises(client, embedded):
    name = unique("empty")
    (embedded.data_root / name).mkdir()
    client.add_dataset(name, name)
    with pytest.raises(ServiceError, match="cannot be read"):
        client.wait_for_dataset(name)


def test_lists_follow_every_page(client, job):
    for _ in range(2):
        client.cancel(client.train(job["dataset"], "never", recipe="tiny").id)
    one_by_one = [one.id for one in client.jobs(dataset=job["dataset"], limit="1")]
    assert len(one_by_one) >= 3
    assert one_by_one == [one.id for one in client.jobs(dataset=job["dataset"])]


def test_a_failed_export_leaves_the_old_file(client, tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(ServiceError):
        client.export("absent", tmp_path / "model")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_log_is_read_whole(client, embedded, job):
    assert client.logs(job["id"]) == embedded.http.get(f"/v1/jobs/{job['id']}/logs").text != ""
