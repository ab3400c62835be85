"""Samples and uploads, over HTTP."""

import io
import json
import stat
import zipfile

import numpy as np
import pytest
from PIL import Image

from segcore.data.archives import ArchiveTooLarge, unpack_zip
from tests.data.trees import binary, photo, truth, write, write_pairs
from tests.services import unique


def zipped(entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def picture(service, url, **params):
    reply = service.http.get(url, params=params)
    assert reply.is_success, reply.text
    return np.asarray(Image.open(io.BytesIO(reply.content)))


def test_an_upload_is_scanned_browsed_and_deleted(service, tmp_path):
    write_pairs(tmp_path / "été", [truth(n) for n in range(5)], {"test.txt": "4"})
    entries = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*.*")}
    name, before = unique("upload"), set(service.home.glob("datasets/*"))
    url, options = f"/v1/datasets/{name}", {"options": json.dumps({"rename": {"1": "disc"}})}
    assert service.http.post(f"{url}/upload", content=zipped(entries), params=options).status_code == 202
    assert service.scanned(name)["classes"][1]["name"] == "disc"
    assert service.http.post(f"{url}/upload", content=zipped(entries)).status_code == 409

    first = service.get(f"{url}/samples", limit=3)
    assert [item["id"] for item in service.get(f"{url}/samples", cursor=first["next"])["items"]] == [3, 4]
    (sample,) = service.get(f"{url}/samples", split="test", class_id=1)["items"]
    assert (sample["name"], sample) == ("été/images/4.png", service.get(f"{url}/samples/4"))
    np.testing.assert_array_equal(picture(service, sample["mask_url"]), truth(4))
    image, overlay = (picture(service, sample[key]).astype(int) for key in ("image_url", "overlay_url"))
    assert np.abs(image - photo(4)).mean() < 8
    assert np.abs(overlay - image)[truth(4) > 0].mean() > 3 * np.abs(overlay - image)[truth(4) == 0].mean()
    for key in ("image_url", "mask_url", "overlay_url"):
        assert picture(service, sample[key], size=32).shape[:2] == (24, 32)
    assert service.http.get(f"{url}/samples/5/image").status_code == 404

    service.call("DELETE", url)
    assert set(service.home.glob("datasets/*")) == before


def test_overlapping_classes_can_be_fetched_one_by_one(embedded):
    name = unique("overlap")
    for n in range(2):
        write(
            embedded.data_root / name,
            {f"images/{n}.png": photo(n), f"all/{n}.png": truth(n) > 0, f"disc/{n}.png": binary(n)},
        )
    embedded.register(name)
    url = f"/v1/datasets/{name}/samples/0/mask"
    np.testing.assert_array_equal(picture(embedded, url), np.array([0, 2, 1])[truth(0)])
    np.testing.assert_array_equal(picture(embedded, url, class_id=1) == 1, truth(0) > 0)


def link():
    entry = zipfile.ZipInfo("images/a.png")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (b"not a zip", "{}", "not a whole zip file"),
        (zipped({"__MACOSX/._a": "x"}), "{}", "holds no files"),
        (zipped({"a.png": "x", "../b.png": "x"}), "{}", "leads outside"),
        (zipped({"a\\..\\..\\b.png": "x"}), "{}", "leads outside"),
        (zipped({link(): "../b.png"}), "{}", "is a link"),
        (zipped({"a": "x", "a/b": "x"}), "{}", "cannot be unpacked"),
        (zipped({"a.png": "x"}), "{", "JSON"),
        (zipped({"a.png": "x"}), '{"layout": "nope"}', "unknown layout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_and_leaves_nothing(embedded, body, options, message):
    name, before = unique("bad"), set(embedded.home.glob("datasets/*"))
    reply = embedded.http.post(f"/v1/datasets/{name}/upload", content=body, params={"options": options})
    assert (reply.status_code, message in reply.json()["detail"]) == (422, True), reply.text
    assert embedded.http.get(f"/v1/datasets/{name}").status_code == 404
    assert set(embedded.home.glob("datasets/*")) == before
    assert not list(embedded.home.glob("scratch/tmp*"))


@pytest.mark.parametrize("limits", [{"max_bytes": 1999}, {"max_bytes": 2000, "max_entries": 1}])
def test_archives_are_limited_before_anything_is_written(tmp_path, limits):
    write(tmp_path, {"a.zip": zipped({"a": bytes(1000), "b": bytes(1000)})})
    with pytest.raises(ArchiveTooLarge):
        unpack_zip(tmp_path / "a.zip", tmp_path / "out", **limits)
    assert not list(tmp_path.glob("out/*"))
