"""10,000 requests from 32 clients over three models: no failure, no mixed-up reply, and flat memory."""

import argparse
import sys
from collections import Counter

import cv2
import numpy as np
import psutil

from benchmarks.serving_load import Connection, run_clients
from benchmarks.serving_setup import SETUPS, running, target, upload
from segcore.data.synthetic import draw_shapes
from tests.services import TINY, Service

CLIENTS = 32
ROUNDS = 10
MAX_GROWTH = 0.05
RECIPES = {
    "whole": TINY,
    "int8": TINY | {"precision": "int8"},
    "windows": TINY | {"scale": 0.5, "window": 128, "outputs": "sigmoid"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--only", nargs="+", choices=SETUPS, default=SETUPS)
    arguments = parser.parse_args()
    with running("embedded", real=False) as service:
        shapes = service.add_shapes()
        for seed, (name, recipe) in enumerate(RECIPES.items()):
            service.train(shapes, model_name=name, recipe=recipe, seed=seed)
        bundles = {name: service.http.get(f"/v1/models/{name}/bundle").content for name in RECIPES}
    passed = True
    for setup in arguments.only:
        with running(setup, real=False) as service:
            for name, bundle in bundles.items():
                upload(service, name, bundle)
            passed &= _soak(setup, service, arguments.requests)
    sys.exit(0 if passed else "The soak failed.")


def _soak(setup: str, service: Service, requests: int) -> bool:
    # Each image has a size of its own, so that no two cases have the same reply.
    scenes = (draw_shapes((200 + 3 * seed, 260 - seed), seed)[0] for seed in range(67))
    images = [cv2.imencode(".jpg", np.ascontiguousarray(pixels[..., ::-1]))[1].tobytes() for pixels in scenes]
    cases = [
        (server.path, image, answer.content)
        for server in (target(service, name) for name in RECIPES)
        for image, answer in zip(images, server.one_at_a_time(images, len(images), warm_up=0), strict=True)
    ]
    assert len({expected for _, _, expected in cases}) == len(cases)
    outcomes: list[str] = []

    def send(connection: Connection, number: int) -> None:
        path, image, expected = cases[number * 68 % len(cases)]
        answer = connection.post(path, image)
        is_right = answer.status == 200 and answer.content == expected
        outcomes.append("right" if is_right else f"wrong, status {answer.status}")

    seconds, megabytes = 0.0, []
    for _ in range(ROUNDS):
        seconds += run_clients(service.url, service.key, CLIENTS, requests // ROUNDS, send)
        processes = [psutil.Process(process.pid) for process in service.processes.values()]
        megabytes.append(round(sum(process.memory_info().rss for process in processes) / 1e6))
    growth = megabytes[-1] / megabytes[1] - 1
    print(
        f"{setup}: {dict(Counter(outcomes))} in {seconds:.0f} s, {len(outcomes) / seconds:.0f} a second",
        flush=True,
    )
    print(f"  resident MB after each tenth: {megabytes}; {growth:+.1%} since the second")
    return set(outcomes) == {"right"} and growth < MAX_GROWTH
