"""Shapes that all resources share."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from segcore.errors import InputError
from segserve.names import Text
from segserve.store.paging import Paging

ItemT = TypeVar("ItemT")


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ResponseBody(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Description(RequestBody):
    description: Text | None


class Page(ResponseBody, Generic[ItemT]):
    items: list[ItemT]
    next: str | None = None
    """Pass it as `cursor` for the next page."""


def page_of(items: Sequence[ItemT], paging: Paging) -> Page[ItemT]:
    """A page of a list that is already in memory."""
    if not (paging.cursor or "0").isdecimal():
        raise InputError("cursor must be the `next` of an earlier page of this list")
    start = int(paging.cursor or 0)
    end = start + paging.limit
    return Page(items=list(items[start:end]), next=str(end) if end < len(items) else None)
