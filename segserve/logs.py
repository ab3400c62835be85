"""Log lines, as text or JSON, that carry the id of the request or job they belong to."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

log_ids: ContextVar[dict[str, str] | None] = ContextVar("log_ids", default=None)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        ids = "".join(f" {name}={value}" for name, value in (log_ids.get() or {}).items())
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname}{ids} {record.message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | (log_ids.get() or {}))


def configure_logging(log_format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("segcore", "segserve"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def copying_log_to(path: Path) -> Iterator[None]:
    """Also append what this thread logs to a file."""
    thread = threading.get_ident()
    with closing(logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")) as handler:
        handler.setFormatter(TextFormatter())
        handler.addFilter(lambda record: record.thread == thread)
        logging.root.addHandler(handler)
        try:
            yield
        finally:
            logging.root.removeHandler(handler)
