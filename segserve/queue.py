"""The Celery queues. A step's message carries only its id, and may be lost or repeated."""

import logging
import ssl
from collections.abc import Iterable
from typing import Literal, get_args

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from .errors import Unavailable
from .memory_broker import WaitingTransport
from .settings import MEMORY_BROKER, Settings

logger = logging.getLogger(__name__)

QueueName = Literal["train", "infer", "data"]
QUEUES: tuple[QueueName, ...] = get_args(QueueName)
STEP_TASK = "segserve.step"
_BROKER_ERRORS = (OperationalError, RedisError, OSError)
_REDIS_OPTIONS = {
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
    "max_retries": 0,
    # Otherwise taking a message is also a write, which a full Redis refuses, and the worker exits.
    "ack_emulation": False,
}


def celery_app(settings: Settings) -> Celery:
    app = Celery("segserve", set_as_current=False, fixups=[])
    in_memory = settings.broker_url == MEMORY_BROKER
    # kombu warns of a URL without a host.
    url = f"{MEMORY_BROKER}localhost" if in_memory else settings.broker_url
    # Otherwise another program's CELERY_RESULT_BACKEND and CELERY_BROKER_URL would be obeyed.
    app.backend_cls = "disabled"
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        broker_url=url,
        # Left to itself, kombu accepts any certificate. Options in the URL take the place of these.
        broker_use_ssl=url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_transport=WaitingTransport if in_memory else None,
        broker_transport_options={} if in_memory else _REDIS_OPTIONS,
        broker_channel_error_retry=True,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        accept_content=["json"],
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
    )
    return app


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.app = celery_app(settings)
        self.is_memory = settings.broker_url == MEMORY_BROKER

    def publish(self, steps: Iterable[tuple[str, str]]) -> None:
        """Announce (step id, queue) pairs. A failure is not fatal: the reconciler announces them again."""
        try:
            for step_id, queue in steps:
                self.app.send_task(STEP_TASK, (step_id,), queue=queue, retry=False)
        except _BROKER_ERRORS as error:
            logger.warning("The broker is unreachable, so queued work waits for it: %s", error)

    def depth(self, queue: str) -> int:
        """The number of messages that no worker has taken yet."""
        try:
            with self.app.connection_for_write() as connection:
                return int(connection.default_channel.queue_declare(queue).message_count)
        except _BROKER_ERRORS as error:
            raise Unavailable("the broker is unreachable; check Redis and SEGSERVE_BROKER_URL") from error
