"""Masks from tags alone: trained on voc-tags and scored on voc-masks, and lesions from tagged tiles."""

import csv
import io
import statistics
import tempfile
import time
import zipfile
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

import segcore
from benchmarks.data import real_data
from benchmarks.jobs import finished, mounted, row, run_cases
from segcore.data import load_labels, scan_dataset
from segcore.images import decode_image
from segserve import Client

_PHOTO = (500, 375)
_TILE, _SHRUNK_TILE = 712, 224
_DARKEST_TILE = 20
_SMALLEST_OBJECT = 100


def automatic(client: Client) -> None:
    _report(client, _train_on_photos(client, "auto", time_budget_s=900))


def prm(client: Client) -> None:
    for heads in (1, 2):
        # Mirrored images would double the features to compute.
        recipe = {"preset": "prm", "heads": heads, "flips": "none"}
        _report(client, _train_on_photos(client, f"prm-{heads}", recipe=recipe))


def proposals(client: Client) -> None:
    """Needs the model of the case prm."""
    with tempfile.TemporaryDirectory() as folder:
        client.export("prm-2", bundle := Path(folder, "prm.segserve"))
        predictor = segcore.load(bundle, device="cpu")
    engine: Any = predictor.explainer()
    dataset, best, counts = scan_dataset(real_data() / "voc-masks"), [], []
    for sample in dataset.samples:
        pixels = predictor.prepare(dataset.image_path(sample))[0]
        with torch.no_grad():
            found = engine.plain.proposals(engine.as_input(pixels))
        labels = cv2.resize(
            load_labels(dataset, sample), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        objects = []
        for tag in set(sample.tags) - {0}:
            count, regions = cv2.connectedComponents((labels == tag).view(np.uint8))
            objects += [one for at in range(1, count) if (one := regions == at).sum() >= _SMALLEST_OBJECT]
        areas, *shared = found.sums(np.stack([labels != 255, *objects]).astype(np.float32)).T
        best += [(part / (areas + one.sum() - part)).max() for part, one in zip(shared, objects, strict=True)]
        counts.append(len(areas))
    print(f"mean best IoU {np.mean(best):.3f} over {len(best)} regions, {np.mean(counts):.0f} proposals")


def lesions(client: Client) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_tagged_tiles(archive := Path(folder, "tiles.zip"))
        client.upload_dataset("tiles", archive)
    client.wait_for_dataset("tiles")
    client.rescan_dataset("tiles", group_regex=r"eye\d+")
    print(f"{client.wait_for_dataset('tiles').samples} tiles", flush=True)
    recipe = {"scale": _SHRUNK_TILE / _TILE, "window": _SHRUNK_TILE, "flips": "none", "zoom": (1, 1)}
    tiles = finished(
        client, kind="train", dataset="tiles", model_name="lesions", recipe=recipe, time_budget_s=900
    )
    images = finished(
        client, kind="evaluate", model="lesions", dataset=mounted(client, "idrid"), split="test"
    )
    pixels = images["result"]["images"] * 4288 * 2848
    tags = {one["name"]: one["aupr"] for one in tiles["metrics"]["val"]["tags"]["per_class"]}
    row("class", "tag AUPR, validation tiles", "pixel AUPR", "by chance", "IoU", "precision", "recall")
    for one in images["metrics"]["test"]["per_class"][1:]:
        chance = f"{one['pixels'] / pixels:.4f}"
        row(one["name"], tags[one["name"]], one["aupr"], chance, one["iou"], one["precision"], one["recall"])


def _train_on_photos(client: Client, name: str, **request: Any) -> Any:
    datasets = {"dataset": mounted(client, "voc-tags"), "test_dataset": mounted(client, "voc-masks")}
    return finished(client, kind="train", model_name=name, **datasets, **request)


def _report(client: Client, job: Any) -> None:
    name, test, tags = job["model"]["name"], job["metrics"]["test"], job["metrics"]["val"]["tags"]
    print(
        f"{name}: mIoU {test['miou']:.4f}, pixel accuracy {test['pixel_accuracy']:.4f}; validation tags: "
        f"precision {tags['precision']:.3f}, recall {tags['recall']:.3f}; trained in {job['seconds']:.0f} s, "
        f"then {job['result']['seconds']}; {job['result']['precision']}"
    )
    row(*(f"{one['name']} {one['iou']:.3f}" for one in test["per_class"]))
    dataset = scan_dataset(real_data() / "voc-masks")
    seconds = []
    for sample in [sample for sample in dataset.samples if sample.size == _PHOTO][:11]:
        started = time.perf_counter()
        client.segment(name, dataset.image_path(sample))
        seconds.append(time.perf_counter() - started)
    print(
        f"a photo over HTTP: median {statistics.median(seconds[1:]):.2f} s, longest {max(seconds[1:]):.2f} s"
    )


def _write_tagged_tiles(path: Path) -> None:
    """IDRiD's training images in tiles, each tagged with the classes that its masks show."""
    dataset = scan_dataset(real_data() / "idrid")
    table = csv.writer(tags := io.StringIO())
    table.writerow(["image", *(info.name for info in dataset.classes[1:])])
    with zipfile.ZipFile(path, "w") as archive:
        for number, sample in enumerate(one for one in dataset.samples if one.split != "test"):
            pixels, labels = decode_image(dataset.image_path(sample)).pixels, load_labels(dataset, sample)
            for top, left in product(*(range(0, side - _TILE + 1, _TILE) for side in pixels.shape[:2])):
                rows, columns = slice(top, top + _TILE), slice(left, left + _TILE)
                if pixels[rows, columns].mean() > _DARKEST_TILE:
                    name = f"images/eye{number}_{top}_{left}.jpg"
                    tile = cv2.cvtColor(pixels[rows, columns], cv2.COLOR_RGB2BGR)
                    archive.writestr(name, cv2.imencode(".jpg", tile)[1].tobytes())
                    table.writerow([name, *(labels[:, rows, columns] == 1).any((1, 2)).astype(int)])
        archive.writestr("tags.csv", tags.getvalue())


def main() -> None:
    run_cases(__doc__, {"auto": automatic, "prm": prm, "proposals": proposals, "lesions": lesions})
