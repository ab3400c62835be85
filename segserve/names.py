"""What users may call things, and how they refer to a model version."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from segcore.errors import InputError

_NAME = r"[A-Za-z0-9_][A-Za-z0-9._-]{0,99}"
_REF = re.compile(rf"(?P<name>{_NAME})(?::(?P<number>[0-9]{{1,9}})|@(?P<alias>{_NAME}))?")


class ModelRef(NamedTuple):
    name: str
    number: int | None
    alias: str | None


def parse_ref(ref: str) -> ModelRef:
    match = _REF.fullmatch(ref)
    if not match:
        raise InputError(f"{ref[:120]!r} is not a model reference; write name, name:3 or name@alias")
    return ModelRef(match["name"], int(match["number"]) if match["number"] else None, match["alias"])


def _check_ref(ref: str) -> str:
    parse_ref(ref)
    return ref


def _check_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise InputError(
            f"{name[:120]!r} is not a valid name; use up to 100 letters, digits, '.', '_' and '-', "
            "and do not start with '.' or '-'"
        )
    return name


def _check_text(text: str) -> str:
    if "\0" in text:
        raise InputError("text cannot hold a NUL character; remove it")
    return text


Name = Annotated[str, AfterValidator(_check_name), Field(json_schema_extra={"pattern": f"^{_NAME}$"})]
Ref = Annotated[
    str,
    AfterValidator(_check_ref),
    Field(description="`name:3`, `name@alias`, `name@latest`, or `name`: production, else the latest"),
]
Text = Annotated[str, Field(max_length=4096), AfterValidator(_check_text)]
