"""The whole path in one go, on generated data and in a throwaway home."""

import tempfile
from pathlib import Path

from PIL import Image

from segcore.data.synthetic import draw_shapes, write_shapes

from . import launcher
from .client import Client
from .settings import MEMORY_BROKER, Settings

_SIZE = (320, 240)
_RECIPE = {"preset": "tiny", "epochs": 6}


def run_demo(output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    write_shapes(output / "shapes", count=40, size=_SIZE, test=8)
    print(f"1. Drew 40 synthetic images of discs and boxes, with masks, in {output / 'shapes'}", flush=True)

    with tempfile.TemporaryDirectory(prefix="segserve-demo-") as home:
        settings = Settings(home=Path(home), data_root=output, database_url=None, broker_url=MEMORY_BROKER)
        with launcher.embedded(settings) as (url, key), Client(url, key) as client:
            print(f"2. Started the service at {url}", flush=True)
            _train(client)
            _segment(client, output)
    print("The service has stopped. To use your own images, run `make serve` or `segserve train FOLDER`.")


def _train(client: Client) -> None:
    client.add_dataset("synthetic-shapes", "shapes")
    names = ", ".join(info.name for info in client.wait_for_dataset("synthetic-shapes").classes)
    print(f"3. POST /v1/datasets found the classes: {names}. Training a tiny network...", flush=True)
    test = client.wait_for_job(client.train("synthetic-shapes", "shapes", recipe=_RECIPE).id).metrics.test
    assert test is not None
    print(f"4. POST /v1/jobs made a model with mIoU {test.miou:.3f} on 8 synthetic test images", flush=True)


def _segment(client: Client, output: Path) -> None:
    image, overlay = output / "new.png", output / "overlay.jpg"
    Image.fromarray(draw_shapes(_SIZE, seed=(1, 1))[0]).save(image)
    overlay.write_bytes(client.segment("shapes", image, format="overlay"))
    print(f"5. POST /v1/models/shapes/segment on a new image. The overlay is {overlay.resolve()}", flush=True)
