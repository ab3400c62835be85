"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from segcore.errors import InputError

if TYPE_CHECKING:
    from segserve.settings import Settings

Home = Annotated[Path | None, Option(help="Folder for all state. [env: SEGSERVE_HOME]")]
DataRoot = Annotated[
    Path | None,
    Option(help="Folder that holds the datasets; by default this one. [env: SEGSERVE_DATA_ROOT]"),
]
DatabaseUrl = Annotated[str | None, Option(help="SQLAlchemy URL. [env: SEGSERVE_DATABASE_URL]")]
BrokerUrl = Annotated[str | None, Option(help="Redis URL. [env: SEGSERVE_BROKER_URL]")]
Device = Annotated[str | None, Option(help="auto, cpu or cuda. [env: SEGSERVE_DEVICE]")]
WeightsDir = Annotated[
    Path | None, Option(help="Encoder weights, for offline hosts. [env: SEGSERVE_WEIGHTS_DIR]")
]
Host = Annotated[str, Option(help="Address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, help="Port to listen on; 0 picks a free one.")]


def load_settings(**flags: Any) -> "Settings":
    """Settings from the environment, overridden by the flags that were given."""
    from pydantic import ValidationError

    from segserve.settings import Settings

    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        faults = (
            "_".join(["SEGSERVE", *map(str, fault["loc"])]).upper() + f": {fault['msg']}"
            for fault in error.errors()
        )
        raise InputError("; ".join(faults)) from None
