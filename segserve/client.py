"""A typed client for the HTTP API."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx

from .replies import Comparison, Dataset, Job, Key, Model, NewKey, Reply, Version

ReplyT = TypeVar("ReplyT", bound=Reply)
File = str | PathLike[str]

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.3


class ServiceError(OSError):
    """A refusal, a failed scan or job, or no answer. The text names the cause."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        """The HTTP status of a refusal."""


class Client:
    """Keyword arguments named `fields` or `options` go into the request as they are."""

    def __init__(self, url: str, key: str, *, timeout: float = 300) -> None:
        self.url = url.rstrip("/")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx.Timeout(timeout, connect=10),
            # A proxy from the environment cannot reach this machine's loopback.
            mounts={"all://127.0.0.1": None, "all://localhost": None},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def add_dataset(self, name: str, path: str | None = None, **fields: Any) -> Dataset:
        """Registers a folder under the service's data root. `wait_for_dataset` gives its report."""
        return self._call(Dataset, "POST", "/v1/datasets", json={"name": name, "path": path, **fields})

    def upload_dataset(self, name: str, archive: File) -> Dataset:
        with Path(archive).open("rb") as file:
            return self._call(Dataset, "POST", _path("datasets", name, "upload"), content=file)

    def rescan_dataset(self, name: str, **options: Any) -> Dataset:
        return self._call(Dataset, "PATCH", _path("datasets", name), json=options)

    def dataset(self, name: str) -> Dataset:
        return self._call(Dataset, "GET", _path("datasets", name))

    def download_dataset(self, name: str, target: File) -> None:
        """Writes an uploaded or a model-labelled dataset as a zip file."""
        self._download(_path("datasets", name, "download"), target)

    def datasets(self) -> Iterator[Dataset]:
        return self._list(Dataset, "/v1/datasets")

    def wait_for_dataset(self, name: str, on_update: Callable[[Dataset], None] | None = None) -> Dataset:
        """Raises if the scan fails."""
        started = time.monotonic()
        while (dataset := self.dataset(name)).status == "scanning":
            if on_update:
                on_update(dataset)
            _pause(started)
        if dataset.status == "failed":
            raise ServiceError(f"dataset {name!r} cannot be read: {dataset.error}")
        return dataset

    def train(self, dataset: str, model_name: str, **fields: Any) -> Job:
        return self.submit("train", dataset=dataset, model_name=model_name, **fields)

    def label(self, model: str, name: str, **fields: Any) -> Job:
        """Saves the model's masks for its training images, or those of `dataset`, as the dataset `name`."""
        return self.submit("label", model=model, name=name, **fields)

    def submit(self, kind: Literal["train", "tune", "evaluate", "predict", "label"], **fields: Any) -> Job:
        return self._call(Job, "POST", "/v1/jobs", json={"kind": kind, **fields})

    def job(self, job_id: str) -> Job:
        return self._call(Job, "GET", _path("jobs", job_id))

    def jobs(self, **filters: str) -> Iterator[Job]:
        """Newest first. Filter by `status`, `kind` or `dataset`."""
        return self._list(Job, "/v1/jobs", **filters)

    def cancel(self, job_id: str) -> Job:
        return self._call(Job, "POST", _path("jobs", job_id, "cancel"))

    def resume(self, job_id: str) -> Job:
        return self._call(Job, "POST", _path("jobs", job_id, "resume"))

    def logs(self, job_id: str) -> str:
        path, text, offset = _path("jobs", job_id, "logs"), b"", "0"
        while (page := self.request("GET", path, params={"offset": offset})).content:
            text, offset = text + page.content, page.headers["X-Next-Offset"]
        return text.decode(errors="replace")

    def wait_for_job(self, job_id: str, on_update: Callable[[Job], None] | None = None) -> Job:
        """Raises unless the job succeeds."""
        started = time.monotonic()
        while (job := self.job(job_id)).finished_at is None:
            if on_update:
                on_update(job)
            _pause(started)
        if job.status != "succeeded":
            raise ServiceError(f"job {job_id} {job.status}" + (f": {job.error}" if job.error else ""))
        return job

    def compare(self, job_ids: Sequence[str]) -> list[Comparison]:
        return list(self._list(Comparison, "/v1/comparison", jobs=",".join(job_ids)))

    def model(self, ref: str) -> Version:
        return self._call(Version, "GET", _path("models", ref))

    def models(self) -> Iterator[Model]:
        return self._list(Model, "/v1/models")

    def versions(self, name: str) -> Iterator[Version]:
        return self._list(Version, _path("models", name, "versions"))

    def set_alias(self, name: str, alias: str, version: int) -> Version:
        return self._call(Version, "PUT", _path("models", name, "aliases", alias), json={"version": version})

    def segment(self, ref: str, image: bytes | File, *, format: str = "png", **options: Any) -> bytes:
        """The reply's body: by default a palette PNG of class ids."""
        content = image if isinstance(image, bytes) else Path(image).read_bytes()
        params = {"format": format} | {name: value for name, value in options.items() if value is not None}
        return self.request("POST", _path("models", ref, "segment"), params=params, content=content).content

    def export(self, ref: str, target: File, *, format: Literal["bundle", "onnx"] = "bundle") -> None:
        """Writes `target` whole or not at all."""
        self._download(_path("models", ref, format), target)

    def upload_model(self, name: str, bundle: File) -> Version:
        with Path(bundle).open("rb") as file:
            return self._call(Version, "POST", _path("models", name, "versions"), content=file)

    def keys(self) -> Iterator[Key]:
        return self._list(Key, "/v1/keys")

    def create_key(self, name: str, scope: Literal["predict", "train", "admin"]) -> NewKey:
        return self._call(NewKey, "POST", "/v1/keys", json={"name": name, "scope": scope})

    def revoke_key(self, name: str) -> None:
        self.request("DELETE", _path("keys", name))

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        """Any call of the API, with the arguments of `httpx.request`."""
        with self._open(method, path, **arguments) as response:
            response.read()
            return response

    @contextmanager
    def _open(self, method: str, path: str, **arguments: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, self.url + path, **arguments) as response:
                if not response.is_success:
                    response.read()
                    raise ServiceError(self._detail(response), response.status_code)
                yield response
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise ServiceError(f"no answer from {self.url} ({error}); is segserve running there?") from error

    def _download(self, path: str, target: File) -> None:
        partial = Path(f"{Path(target)}.partial")
        try:
            with self._open("GET", path) as response, partial.open("wb") as file:
                file.writelines(response.iter_bytes())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _detail(self, response: httpx.Response) -> str:
        if response.headers.get("content-type") == "application/problem+json":
            return str(response.json()["detail"])
        return (
            f"{self.url} answered {response.status_code} {response.reason_phrase}; is segserve running there?"
        )

    def _call(self, reply: type[ReplyT], method: str, path: str, **arguments: Any) -> ReplyT:
        return reply.model_validate_json(self.request(method, path, **arguments).content)

    def _list(self, reply: type[ReplyT], path: str, **params: str) -> Iterator[ReplyT]:
        while True:
            page = self.request("GET", path, params=params).json()
            yield from map(reply.model_validate, page["items"])
            if page["next"] is None:
                return
            params["cursor"] = page["next"]


def _pause(started: float) -> None:
    """Between polls. It adds little to a short wait, and a long one costs the service little."""
    time.sleep(min(_SHORTEST_PAUSE_S + (time.monotonic() - started) / 20, _LONGEST_PAUSE_S))


def _path(*parts: str) -> str:
    return "/".join(["/v1", *(quote(part, safe="") for part in parts)])
