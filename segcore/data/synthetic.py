"""A small generated dataset, for the demo and for tests."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..images import Pixels, Size

CLASS_NAMES = ("background", "disc", "box")
_TINTS = {1: (215, 70, 60), 2: (60, 110, 220)}


def draw_shapes(
    size: Size = (96, 96), seed: int | tuple[int, ...] = 0, shown: Collection[int] = (1, 2)
) -> tuple[Pixels, Pixels]:
    """A red disc and a blue box, or those whose ids are `shown`, on a mottled ground; and their mask."""
    rng = np.random.default_rng(seed)
    width, height = size
    ground = rng.integers(70, 170, (5, 5, 1)) + rng.integers(-12, 12, (5, 5, 3))
    image = cv2.resize(ground.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    mask = np.zeros((height, width), np.uint8)
    for class_id, half in zip(_TINTS, rng.permutation(2), strict=True):
        radius = max(1, round(min(size) * rng.uniform(0.12, 0.22)))
        x, y = round(width * (half / 2 + rng.uniform(0.15, 0.35))), round(height * rng.uniform(0.2, 0.8))
        if class_id not in shown:
            continue
        if class_id == 1:
            cv2.circle(mask, (x, y), radius, (class_id,), cv2.FILLED)
        else:
            cv2.rectangle(mask, (x - radius, y - radius), (x + radius, y + radius), (class_id,), cv2.FILLED)
        image[mask == class_id] = _TINTS[class_id] + rng.integers(-20, 20, 3)
    return (image + rng.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8), mask


def write_shapes(
    folder: Path | str, *, count: int = 24, size: Size = (96, 96), seed: int = 0, test: int = 4
) -> None:
    """Write `count` pairs under images/ and masks/, and list the last `test` of them in test.txt."""
    folder = Path(folder)
    names = [f"synthetic_{number:03d}.png" for number in range(count)]

    def write(number: int) -> None:
        for subfolder, array in zip(("images", "masks"), draw_shapes(size, (seed, number)), strict=True):
            (folder / subfolder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / subfolder / names[number], compress_level=1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
    (folder / "classes.txt").write_text("\n".join(CLASS_NAMES) + "\n")
    if test:
        (folder / "test.txt").write_text("\n".join(names[-test:]) + "\n")


def write_tagged_shapes(folder: Path | str, *, count: int = 96, size: Size = (96, 96), seed: int = 1) -> None:
    """Write `count` images of either shape, both or neither under images/, and their tags in tags.csv."""
    images = Path(folder, "images")
    images.mkdir(parents=True, exist_ok=True)
    rows = ["image,tags"]
    for number in range(count):
        name, shown = f"synthetic_{number:03d}.png", [tag for tag in _TINTS if number & tag]
        Image.fromarray(draw_shapes(size, (seed, number), shown)[0]).save(images / name, compress_level=1)
        rows.append(f"{name},{' '.join(CLASS_NAMES[tag] for tag in shown)}")
    Path(folder, "tags.csv").write_text("\n".join(rows) + "\n")
