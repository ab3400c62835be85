"""Newest-first pages that stay right while rows come and go."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session
from sqlalchemy.orm.interfaces import ORMOption

from .tables import Record

RecordT = TypeVar("RecordT", bound=Record)


class Paging(NamedTuple):
    limit: int
    cursor: str | None


def page(
    session: Session,
    table: type[RecordT],
    paging: Paging,
    *conditions: ColumnElement[bool],
    loading: Sequence[ORMOption] = (),
) -> tuple[list[RecordT], str | None]:
    """A page of rows, and the cursor of the next one."""
    query = (
        select(table).options(*loading).where(*conditions).order_by(table.id.desc()).limit(paging.limit + 1)
    )
    if paging.cursor:
        query = query.where(table.id <= paging.cursor)
    rows = list(session.scalars(query))
    return rows[: paging.limit], rows[-1].id if len(rows) > paging.limit else None
