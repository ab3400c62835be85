"""Options that several commands share."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from segcore.errors import InputError

if TYPE_CHECKING:
    from segserve.settings import Settings

Home = Annotated[Path | None, Option(help="Folder for all state. [env: SEGSERVE_HOME]")]
_SETTING_FLAGS = {
    "home": Home,
    "database_url": Annotated[str | None, Option(help="SQLAlchemy URL. [env: SEGSERVE_DATABASE_URL]")],
    "data_root": Annotated[
        Path | None,
        Option(help="Folder that holds the datasets; by default this one. [env: SEGSERVE_DATA_ROOT]"),
    ],
    "broker_url": Annotated[str | None, Option(help="Redis URL. [env: SEGSERVE_BROKER_URL]")],
    "device": Annotated[str | None, Option(help="auto, cpu or cuda. [env: SEGSERVE_DEVICE]")],
    "weights_dir": Annotated[
        Path | None, Option(help="Encoder weights, for offline hosts. [env: SEGSERVE_WEIGHTS_DIR]")
    ],
}
STORE_FLAGS = ("home", "database_url")
API_FLAGS = (*STORE_FLAGS, "data_root", "broker_url")
WORKER_FLAGS = (*API_FLAGS, "device", "weights_dir")

Host = Annotated[str, Option(help="Address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, help="Port to listen on; 0 picks a free one.")]

Url = Annotated[
    str | None,
    Option(envvar="SEGSERVE_URL", help="A service to use, with the key in SEGSERVE_API_KEY."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Folder = Annotated[
    str, Argument(metavar="FOLDER", help="A folder of labelled images, or a registered dataset's name.")
]
DatasetOptions = Annotated[
    list[str] | None,
    Option("--option", metavar="NAME=VALUE", help="Override what the scan detects, as in layout=coco."),
]
ModelRef = Annotated[str, Argument(metavar="MODEL", help="name, name:3 or name@alias.")]
Flip = Annotated[bool | None, Option(help="Average over flips of the image. By default, as the recipe says.")]
MinArea = Annotated[int, Option(min=0, help="Remove regions of fewer pixels than this.")]
JobId = Annotated[str, Argument(metavar="JOB", help="A job's id, as `segserve jobs` lists it.")]


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is JSON if it can be read as that, and text if not."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise InputError(f"{assignment!r} is not of the form NAME=VALUE")
        try:
            values[name] = json.loads(text, parse_constant=str)
        except ValueError:
            values[name] = text
    return values


def with_settings(flags: tuple[str, ...]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these flags, and hands it the settings that result as its first argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def run(**arguments: Any) -> None:
            command(load_settings(**{name: arguments.pop(name) for name in flags}), **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_SETTING_FLAGS[name]
            )
            for name in flags
        ]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        return run

    return decorate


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
