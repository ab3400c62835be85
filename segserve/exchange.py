"""How an image reaches the infer worker and its reply comes back.

The Celery message carries a small request. The bytes travel beside it: in memory in the embedded service,
else in Redis keys that expire. An image is there for as long as its client waits, which tells the worker
whether the work is still wanted.
"""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import redis
import redis.asyncio
from pydantic import BaseModel
from pydantic_core import to_json
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError
from redis.retry import Retry

from segcore.inference.options import PredictOptions

from .backend import Backend
from .errors import Busy, Unavailable

SEGMENT_TASK = "segserve.segment"
_QUEUE = "infer"


class SegmentRequest(BaseModel):
    id: str
    version_id: str
    format: str
    options: PredictOptions


class Outcome(BaseModel):
    precision: str = ""
    milliseconds: dict[str, float] = {}
    error: str | None = None
    """The name of an exception class; the reply's content is then its message."""


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    content: bytes


class Exchange(ABC):
    """The coroutines are the API's side, and the plain methods the worker's."""

    @abstractmethod
    async def submit(self, request: SegmentRequest, image: bytes) -> None:
        """Queues the request. Submitting it again is harmless."""

    @abstractmethod
    async def reply(self, request_id: str, wait_s: float) -> Reply | None:
        """The reply, or None if it has not come in that time. A reply leaves nothing to withdraw."""

    @abstractmethod
    async def withdraw(self, request_id: str) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def image(self, request_id: str) -> bytes | None: ...

    @abstractmethod
    def is_wanted(self, request_id: str) -> bool: ...

    @abstractmethod
    def answer(self, request_id: str, reply: Reply) -> None: ...


def open_exchange(backend: Backend) -> Exchange:
    return MemoryExchange(backend) if backend.queue.is_memory else RedisExchange(backend)


class MemoryExchange(Exchange):
    # One for the process, like the queues of the memory broker itself.
    _waiting: ClassVar[dict[str, tuple[bytes, asyncio.Future[Reply]]]] = {}

    def __init__(self, backend: Backend) -> None:
        self._app = backend.queue.app

    async def submit(self, request: SegmentRequest, image: bytes) -> None:
        self._waiting.setdefault(request.id, (image, asyncio.get_running_loop().create_future()))
        self._app.send_task(
            SEGMENT_TASK, (request.model_dump_json(),), task_id=request.id, queue=_QUEUE, ignore_result=True
        )

    async def reply(self, request_id: str, wait_s: float) -> Reply | None:
        _, future = self._waiting[request_id]
        await asyncio.wait([future], timeout=wait_s)
        return self._waiting.pop(request_id)[1].result() if future.done() else None

    async def withdraw(self, request_id: str) -> None:
        self._waiting.pop(request_id, None)

    async def close(self) -> None:
        pass

    def image(self, request_id: str) -> bytes | None:
        waiting = self._waiting.get(request_id)
        return waiting[0] if waiting else None

    def is_wanted(self, request_id: str) -> bool:
        return request_id in self._waiting

    def answer(self, request_id: str, reply: Reply) -> None:
        if waiting := self._waiting.get(request_id):
            _, future = waiting
            future.get_loop().call_soon_threadsafe(
                lambda: None if future.done() else future.set_result(reply)
            )


class RedisExchange(Exchange):
    def __init__(self, backend: Backend) -> None:
        settings = backend.settings
        self._lifetime_ms = int(settings.segment_timeout_s * 1000) + 5000
        # Each waiting request holds a connection.
        options: dict[str, Any] = {
            "socket_timeout": 10,
            "socket_connect_timeout": 2,
            "max_connections": 2**16,
        }
        # One retry replaces a pooled connection that a restart of Redis has closed.
        self._redis = redis.Redis.from_url(settings.broker_url, retry=Retry(NoBackoff(), 1), **options)
        self._async_redis = redis.asyncio.Redis.from_url(
            settings.broker_url, retry=redis.asyncio.retry.Retry(NoBackoff(), 1), **options
        )

    async def submit(self, request: SegmentRequest, image: bytes) -> None:
        with _broker_errors():
            steps = self._async_redis.pipeline(transaction=False)
            steps.set(_image_key(request.id), image, px=self._lifetime_ms)
            steps.lpush(_QUEUE, _celery_message(request))
            _raise_refusal(await steps.execute(raise_on_error=False))

    async def reply(self, request_id: str, wait_s: float) -> Reply | None:
        with _broker_errors():
            # Answering deletes the image, so look for the image first: then a reply cannot slip between.
            steps = self._async_redis.pipeline(transaction=False)
            steps.exists(_image_key(request_id))
            steps.blpop([_reply_key(request_id)], wait_s)
            had_image, popped = await steps.execute()
        if popped is None:
            if not had_image:
                raise Unavailable("the broker lost this request, as when Redis restarts; send it again")
            return None
        outcome, _, content = popped[1].partition(b"\n")
        return Reply(Outcome.model_validate_json(outcome), content)

    async def withdraw(self, request_id: str) -> None:
        with suppress(redis.RedisError, OSError):  # The keys expire anyway.
            await self._async_redis.unlink(_image_key(request_id), _reply_key(request_id))

    async def close(self) -> None:
        await self._async_redis.aclose()
        self._redis.close()

    def image(self, request_id: str) -> bytes | None:
        image = self._redis.get(_image_key(request_id))
        return image if isinstance(image, bytes) else None

    def is_wanted(self, request_id: str) -> bool:
        return bool(self._redis.exists(_image_key(request_id)))

    def answer(self, request_id: str, reply: Reply) -> None:
        key = _reply_key(request_id)
        with _broker_errors():
            steps = self._redis.pipeline(transaction=False)
            steps.rpush(key, reply.outcome.model_dump_json().encode() + b"\n" + reply.content)
            steps.pexpire(key, self._lifetime_ms)
            steps.unlink(_image_key(request_id))
            _raise_refusal(steps.execute(raise_on_error=False))


def _raise_refusal(results: list[Any]) -> None:
    """To raise it, redis-py would first turn the whole command into text, at seconds for each photo."""
    for result in results:
        if isinstance(result, Exception):
            raise result


def _celery_message(request: SegmentRequest) -> bytes:
    """Celery's task protocol 2, in kombu's envelope for Redis.

    Celery's own publisher blocks, so it would need a thread and a round trip of its own.
    """
    return to_json(
        {
            "headers": {"lang": "py", "task": SEGMENT_TASK, "id": request.id},
            "body": to_json([[request.model_dump_json()], {}, {}]),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "properties": {
                "delivery_tag": uuid.uuid4(),
                "delivery_info": {"exchange": "", "routing_key": _QUEUE},
            },
        }
    )


def _image_key(request_id: str) -> str:
    return f"segserve:image:{request_id}"


def _reply_key(request_id: str) -> str:
    return f"segserve:reply:{request_id}"


@contextmanager
def _broker_errors() -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError as error:
        raise Busy("Redis has no room for this request now; retry, or raise its maxmemory") from error
    except (redis.RedisError, OSError) as error:
        raise Unavailable("the broker is unreachable; check Redis and SEGSERVE_BROKER_URL") from error
