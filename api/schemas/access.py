"""Keys and console sessions."""

from datetime import datetime
from typing import Self

from pydantic import ConfigDict, model_validator

from segserve.names import Name, Text
from segserve.store.keys import Scope

from .common import RequestBody, ResponseBody


class NewKey(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "viewer-app", "scope": "predict"}]})

    name: Name
    scope: Scope


class KeyOut(ResponseBody):
    name: str
    scope: Scope
    created_at: datetime


class CreatedKey(KeyOut):
    key: str
    """Shown only here: the service keeps just its digest."""


class Credentials(RequestBody):
    token: Text | None = None
    """The one-time token in the link that `segserve serve` prints."""
    key: Text | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.token is None) == (self.key is None):
            raise ValueError("give either token or key")
        return self


class CallerOut(ResponseBody):
    name: str
    scope: Scope
