"""Settings, read from `SEGSERVE_*` environment variables unless given."""

from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MEMORY_BROKER = "memory://"
MEBIBYTE = 1024**2
GIBIBYTE = 1024**3


def _split_commas(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _check_broker_url(url: str) -> str:
    """Celery and redis-py both read it, and each trips over what only the other knows."""
    try:
        parts = urlsplit(url)
        is_plain = parts.port != 0 and ";" not in url and "@" not in parts.path
    except ValueError:
        is_plain = False
    if not is_plain:
        raise ValueError("write redis://:PASSWORD@HOST:PORT/NUMBER, and percent-encode the password")
    if not all(name.startswith("ssl_") for name, _ in parse_qsl(parts.query)):
        raise ValueError("only ssl_ options may follow the ?; the database's number goes after the last /")
    return url


BrokerUrl = Annotated[str, Field(pattern=r"^(memory|rediss?)://"), AfterValidator(_check_broker_url)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEGSERVE_", env_ignore_empty=True, frozen=True)

    home: Folder = Path("~/.segserve")
    """All state: the SQLite database, scans, checkpoints, artifacts and models."""
    data_root: Folder = Field(default_factory=Path.cwd)
    """Mounted datasets, only ever read."""
    api_key: SecretStr | None = None
    database_url: str | None = Field(default=None, repr=False)
    broker_url: BrokerUrl = Field(default=MEMORY_BROKER, repr=False)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    weights_dir: Folder | None = None

    allowed_hosts: CommaList = []
    """Names that clients may reach the API by, beside localhost, IP addresses and this host's name."""
    cors_origins: CommaList = []
    log_format: str = Field(default="text", pattern=r"^(text|json)$")

    lease_s: PositiveFloat = 30
    """How long a worker may be silent before its work goes to another."""
    shutdown_grace_s: PositiveFloat = 20
    """How long a trainer has to save a checkpoint when its worker stops."""

    max_json_bytes: PositiveInt = MEBIBYTE
    max_image_bytes: PositiveInt = 256 * MEBIBYTE
    max_upload_bytes: PositiveInt = 20 * GIBIBYTE
    max_queued_jobs: PositiveInt = 1000
    max_queued_requests: PositiveInt = 256
    max_queued_bytes: PositiveInt = 512 * MEBIBYTE
    max_loaded_models: PositiveInt = 4
    segment_timeout_s: PositiveFloat = 60
    max_cache_bytes: PositiveInt = 20 * GIBIBYTE
