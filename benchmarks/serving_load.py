"""A light HTTP client for the serving benchmarks: it shares the machine with the server that it times."""

import http.client
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

_BOUNDARY = "0f4a7c1e9b2d48e6a3c5"


@dataclass(frozen=True)
class Answer:
    status: int
    content: bytes
    milliseconds: float
    stages: dict[str, float]
    precision: str


class Connection:
    def __init__(self, url: str, key: str = "") -> None:
        self._http = http.client.HTTPConnection(urlsplit(url).netloc, timeout=300)
        self._headers = {
            "Authorization": f"Bearer {key}",
            "Content-Type": f"multipart/form-data; boundary={_BOUNDARY}",
        }

    def post(self, path: str, image: bytes) -> Answer:
        opening = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="image"\r\n\r\n'
        body = b"".join([opening.encode(), image, f"\r\n--{_BOUNDARY}--\r\n".encode()])
        started = time.perf_counter()
        self._http.request("POST", path, body, self._headers)
        response = self._http.getresponse()
        content = response.read()
        milliseconds = (time.perf_counter() - started) * 1000
        timings = [
            part.split(";dur=") for part in response.getheader("Server-Timing", "").split(", ") if part
        ]
        stages = {stage: float(value) for stage, value in timings}
        return Answer(
            response.status, content, milliseconds, stages, response.getheader("X-Precision", "float")
        )

    def succeed(self, path: str, image: bytes) -> Answer:
        answer = self.post(path, image)
        if answer.status != 200:
            raise RuntimeError(f"{path} answered {answer.status}: {answer.content[:500]!r}")
        return answer

    def close(self) -> None:
        self._http.close()


@dataclass(frozen=True)
class Target:
    url: str
    path: str
    key: str = ""

    def one_at_a_time(self, images: Sequence[bytes], count: int, warm_up: int = 2) -> list[Answer]:
        with closing(Connection(self.url, self.key)) as connection:
            chosen = itertools.islice(itertools.cycle(images), warm_up + count)
            return [connection.succeed(self.path, image) for image in chosen][warm_up:]

    def per_second(self, images: Sequence[bytes], count: int, clients: int = 8) -> float:
        def send(connection: Connection, number: int) -> None:
            connection.succeed(self.path, images[number % len(images)])

        return count / run_clients(self.url, self.key, clients, count, send)


def run_clients(
    url: str, key: str, clients: int, count: int, send: Callable[[Connection, int], None]
) -> float:
    """Shares `count` calls of `send` between clients that each wait for their reply. Gives the seconds."""
    numbers = iter(range(count))

    def client() -> None:
        with closing(Connection(url, key)) as connection:
            for number in numbers:
                send(connection, number)

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        for running in [pool.submit(client) for _ in range(clients)]:
            running.result()
    return time.perf_counter() - started


def median_ms(answers: Sequence[Answer]) -> float:
    return statistics.median(answer.milliseconds for answer in answers)
