"""Stores a home of the installed release, for later ones to open: python -m tests.stored.make_home

It holds an uploaded dataset, a model with an alias, a named key, and a job that was cancelled in mid-run.
"""

import json
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from segcore.data.synthetic import write_shapes
from tests.services import TINY, embedded_service

SMALL = TINY | {"depth": 2, "width": 8}
LARGEST_PICTURE = 30_000
STAND_IN = b"/srv/segserve"


def use(service):
    folder, shapes = service.folder, service.data_root / "shapes"
    write_shapes(shapes, count=10, size=(64, 64), test=2)
    packed = Path(shutil.make_archive(service.data_root / "packed", "zip", shapes))
    service.call("POST", "/v1/datasets/shapes/upload", content=packed.read_bytes())
    trained = service.train("shapes", model_name="shapes", recipe=SMALL | {"steps": 90})
    service.call("PUT", "/v1/models/shapes/aliases/production", {"version": 1})
    image = shutil.copy(shapes / "images" / "synthetic_009.png", folder / "image.png").read_bytes()
    mask = service.http.post("/v1/models/shapes/segment", content=image).raise_for_status()
    (folder / "mask.png").write_bytes(mask.content)

    recipe = SMALL | {"steps": 120, "epochs": 6}
    paused = service.submit(dataset="shapes", model_name="shapes", recipe=recipe)
    service.wait_until(f"/v1/jobs/{paused}", lambda job: job["progress"] > 0.5)
    service.call("POST", f"/v1/jobs/{paused}/cancel")
    service.finished(paused, "cancelled")

    paths = ["/v1/datasets/shapes", "/v1/models/shapes@production"]
    paths += [f"/v1/jobs/{trained['id']}", f"/v1/runs/{trained['runs'][0]['id']}"]
    return {
        "key": service.call("POST", "/v1/keys", {"name": "viewer", "scope": "predict"})["key"],
        "paused_job": paused,
        "replies": {path: service.get(path) for path in paths},
    }


def tidy(folder, answers):
    """Drop what is rebuilt when missing, the large pictures, and whatever tells of this machine."""
    home = folder / "home"
    for name in ("cache", "engines", "scratch"):
        shutil.rmtree(home / name, ignore_errors=True)
    for index in home.glob("datasets/*/*.index"):
        index.unlink()
    with closing(sqlite3.connect(home / "segserve.db", isolation_level=None)) as database:
        for picture in home.glob("jobs/**/*.png"):
            if picture.stat().st_size > LARGEST_PICTURE:
                database.execute("DELETE FROM artifacts WHERE path = ?", [str(picture.relative_to(home))])
                picture.unlink()
        database.executescript("DELETE FROM logins; VACUUM;")
    for path in (*home.rglob("*.json"), *home.rglob("log.txt")):
        path.write_bytes(path.read_bytes().replace(bytes(home), STAND_IN))
    for path in filter(Path.is_file, home.rglob("*")):
        assert bytes(folder) not in path.read_bytes(), path
    for reply in answers["replies"].values():
        if "artifacts" in reply:
            reply["artifacts"] = [one for one in reply["artifacts"] if one["size"] <= LARGEST_PICTURE]
    (folder / "answers.json").write_text(json.dumps(answers))


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        with embedded_service(folder) as service:
            answers = use(service)
        tidy(folder, answers)
        with tarfile.open(Path(__file__).with_name(f"{version('segserve')}.tar.xz"), "x:xz") as archive:
            for name in ("home", "answers.json", "image.png", "mask.png"):
                archive.add(folder / name, name, filter=anonymous)


if __name__ == "__main__":
    main()
