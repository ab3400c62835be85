"""Paths as sequences of words and numbers."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ..tree import fold

Tokens = tuple[str, ...]

_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_ORDINAL = re.compile(r"^(\d{1,2}|[A-Za-z])[.)]\s+")


def tokens(name: str) -> Tokens:
    """`IMG_007Mask` gives img, 7, mask."""
    found = _TOKEN.findall(fold(_CAMEL.sub(" ", name)))
    return tuple(token.lstrip("0") or "0" if token[0] == "0" else token for token in found)


def without_ordinal(name: str) -> str:
    """`2. Haemorrhages` gives `Haemorrhages`."""
    return _ORDINAL.sub("", name)


@lru_cache(maxsize=4096)
def folder_tokens(name: str) -> Tokens:
    return tokens(without_ordinal(name))


def common_start(names: Sequence[Sequence[str]]) -> int:
    """How many leading items all these share."""
    columns = enumerate(zip(*names, strict=False))
    return next((at for at, column in columns if len(set(column)) > 1), min(map(len, names)))
