"""Past each limit comes a clear refusal, from a service with little memory and processor time to spare."""

import io
import json
import resource
import struct
import zipfile
import zlib

import numpy as np
import psutil
import pytest

from segcore.data.archives import MAX_ENTRIES
from segcore.data.tree import MAX_ANNOTATION_BYTES, MAX_YAML_BYTES
from segcore.inference.archive import MANIFEST, MAX_JSON_BYTES
from tests.data.trees import photo, truth, write, write_pairs
from tests.service.refusals import assert_refused
from tests.services import embedded_service, unique
from tests.stored.homes import NEWEST, unpack

SPARE_BYTES = 200 * 2**20
SPARE_SECONDS = 15


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """With a model to send images to, and with the threads and libraries of a first scan loaded."""
    folder = tmp_path_factory.mktemp("capped")
    unpack(NEWEST, folder)
    with embedded_service(folder, max_queued_jobs=1, log_format="json") as service:
        service.add_shapes(count=4, test=0)
        yield service


@pytest.fixture
def capped(started):
    """Past these caps, allocations fail and the kernel ends the process."""
    process = psutil.Process(started.processes["serve"].pid)
    caps = {
        resource.RLIMIT_DATA: process.memory_info().data + SPARE_BYTES,
        resource.RLIMIT_CPU: int(sum(process.cpu_times()[:2])) + SPARE_SECONDS,
    }
    for kind, cap in caps.items():
        process.rlimit(kind, (cap, resource.RLIM_INFINITY))
    yield started
    assert started.http.get("/healthz").is_success


def png_header(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000)))


def zip_directory(entries, unpacked_bytes=0):
    """All that is read of an archive before it is refused: the list of its entries."""
    entry = struct.pack("<4s6H3I5H2I", b"PK\1\2", 20, 20, 0, 8, 0, 0, 0, 0, unpacked_bytes, 7, *[0] * 6)
    directory = b"".join(entry + b"%07d" % number for number in range(entries))
    return directory + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 0, 0, len(directory), 0, 0)


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


@pytest.mark.parametrize(
    ("image", "status", "cause"),
    [
        (png_header(12_300), 413, "150 megapixels"),
        (png_header(2**31 - 1), 413, "150 megapixels"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", 422, "use one of JPEG"),
    ],
    ids=["pixels", "absurd", "format"],
)
def test_images(capped, image, status, cause):
    assert_refused(capped.http.post("/v1/models/shapes/segment", content=image), status, cause)


def test_bodies(capped):
    def post(content):
        return capped.http.post("/v1/jobs", content=content, headers={"Content-Type": "application/json"})

    assert_refused(post(b" " * (2**20 + 1)), 413, "SEGSERVE_MAX_JSON_BYTES")
    assert post(b"[" * 2**20).status_code in (400, 422)
    assert_refused(post(b'{"dataset": %s}' % (b"[" * 500 + b"]" * 500)), 422)


def test_archives(capped):
    def upload(content):
        return capped.http.post("/v1/datasets/packed/upload", content=content)

    assert_refused(upload(zip_directory(MAX_ENTRIES + 1)), 413, "more than 500,000 entries")
    assert_refused(upload(zip_directory(6, unpacked_bytes=2**32 - 2)), 413, "unpacks to over")


def test_bundles(capped):
    def upload(content):
        return capped.http.post("/v1/models/packed/versions", content=content)

    assert_refused(upload(zip_directory(MAX_ENTRIES)), 422, "more than 100 entries")
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr(MANIFEST, bytes(MAX_JSON_BYTES + 1))
    assert_refused(upload(bundle.getvalue()), 422, "manifest.json", "is over")


@pytest.mark.parametrize(
    ("name", "start", "size", "cause"),
    [
        ("a.json", b'{"images": [', MAX_ANNOTATION_BYTES + 1, "larger than 512 MB"),
        ("a.json", b'{"images": ' + b"[" * 10**6, None, "recursion limit"),
        ("classes.yaml", b"names: " + b"[" * 2000, None, "not valid YAML"),
        ("classes.yaml", b"names: [", MAX_YAML_BYTES + 1, "larger than 1 MB"),
    ],
    ids=["size", "nesting", "yaml nesting", "yaml size"],
)
def test_annotations(capped, name, start, size, cause):
    folder = write_pairs(capped.data_root / unique("annotated"), [truth(0)])
    sparse(folder / name, start, size or len(start))
    options = {"class_file": name} if name.endswith("yaml") else {}
    assert cause in capped.register(folder.name, **options)["error"]


def test_a_whole_slide_is_left_out_without_being_read(capped):
    folder = write_pairs(capped.data_root / unique("slide"), [truth(0), truth(1)])
    sparse(folder / "images" / "1.png", png_header(100_000), 8 * 2**30)
    dataset = capped.register(folder.name)
    [finding] = [one for one in dataset["findings"] if "150 megapixels" in one["message"]]
    assert (dataset["samples"], finding["files"]) == (1, ["images/1.png"])


def test_classes(capped):
    mask = np.arange(300, dtype=np.uint16).reshape(15, 20).repeat(4, 0).repeat(4, 1)
    folder = write_pairs(capped.data_root / unique("classes"), [mask])
    assert "ids end at 254" in capped.register(folder.name, encoding="index")["error"]


def test_a_pattern_that_would_never_finish(capped):
    name = f"{'frame' * 12}.png"
    folder = write(capped.data_root / unique("slow"), {f"images/{name}": photo(0), f"masks/{name}": truth(0)})
    assert "takes too long" in capped.register(folder.name, group_regex=r"(\w|\w\w|[a-z]+)+\d\.")["error"]


@pytest.mark.parametrize(
    "excess",
    [
        {"recipe": {"batch": 1025}},
        {"recipe": {"patch": 4097}},
        {"recipe": {"size": [64, 4097]}},
        {"recipe": {"width": 520}},
        {"recipe": {"epochs": 10_001}},
        {"recipe": {"steps": 10**7 + 1}},
        {"folds": 21},
        {"time_budget_s": 30 * 86_400 + 1},
    ],
    ids=json.dumps,
)
def test_recipes(capped, excess):
    reply = capped.http.post("/v1/jobs", json={"dataset": "shapes", "model_name": "large"} | excess)
    assert_refused(reply, 422, *excess.get("recipe", excess), "less than or equal to")


def test_queued_jobs_and_the_ids_in_the_log(capped):
    job = {"dataset": "shapes", "model_name": "queued", "recipe": "tiny"}
    replies = [capped.http.post("/v1/jobs", json=job) for _ in range(3)]
    accepted = [reply.json()["id"] for reply in replies if reply.is_success]
    capped.wait_until(f"/v1/jobs/{accepted[0]}", lambda job: job["runs"])
    for job_id in reversed(accepted):
        capped.call("POST", f"/v1/jobs/{job_id}/cancel")
    refusal = next(reply for reply in replies if not reply.is_success)
    assert_refused(refusal, 429, "SEGSERVE_MAX_QUEUED_JOBS")

    lines = (capped.folder / "serve.log").read_text().splitlines()
    records = [json.loads(line) for line in lines if line.startswith("{")]
    [logged] = [one for one in records if one.get("request_id") == refusal.headers["x-request-id"]]
    assert "429" in logged["message"]
    assert any(one.get("job_id") == accepted[0] for one in records)
