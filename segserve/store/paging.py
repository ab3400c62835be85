"""Newest-first pages that stay right while rows come and go."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Text, cast, func, literal, select
from sqlalchemy.orm import InstrumentedAttribute, Session
from sqlalchemy.orm.interfaces import ORMOption

from .base import Json
from .tables import Record

RecordT = TypeVar("RecordT", bound=Record)
_ROWS_AT_ONCE = 8


class Paging(NamedTuple):
    limit: int
    cursor: str | None
    most_bytes: int | None = None
    """Of stored documents. A page then ends early, though never before its first row."""


def page(
    session: Session,
    table: type[RecordT],
    paging: Paging,
    *conditions: ColumnElement[bool],
    loading: Sequence[ORMOption] = (),
    size: ColumnElement[int] | None = None,
) -> tuple[list[RecordT], str | None]:
    """A page of rows, and the cursor of the next one. `size` gives the bytes of a row's documents."""
    sized = literal(0) if size is None or paging.most_bytes is None else func.coalesce(size, 0)
    query = select(table.id, sized).where(*conditions).order_by(table.id.desc()).limit(paging.limit + 1)
    if paging.cursor:
        query = query.where(table.id <= paging.cursor)
    ids, total, cursor = list[str](), 0, None
    # Few at a time, so that the database measures no documents far past the page's end.
    with session.execute(query, execution_options={"yield_per": _ROWS_AT_ONCE}) as found:
        for row_id, row_bytes in found:
            total += row_bytes
            if len(ids) == paging.limit or (ids and total > (paging.most_bytes or 0)):
                cursor = row_id
                break
            ids.append(row_id)
    rows = select(table).options(*loading).where(table.id.in_(ids)).order_by(table.id.desc())
    return list(session.scalars(rows)), cursor


def length_of(document: InstrumentedAttribute[Json]) -> ColumnElement[int]:
    return func.length(cast(document, Text))
