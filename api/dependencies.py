"""What route functions ask for, as annotated aliases."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from sqlalchemy.orm import Session

from segserve.backend import Backend
from segserve.names import Name, Ref
from segserve.sample_index import SampleIndex
from segserve.scans import stored_samples
from segserve.store import datasets
from segserve.store.paging import Paging

ID_PATTERN = r"^[\w-]{1,64}$"
_PAGE_ITEMS, _PAGE_BYTES = 100, 128_000

NamePath = Annotated[Name, Path()]
RefPath = Annotated[Ref, Path()]
IdPath = Annotated[str, Path(pattern=ID_PATTERN)]


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


BackendDep = Annotated[Backend, Depends(_backend)]


def _session(backend: BackendDep) -> Iterator[Session]:
    with backend.read() as session:
        yield session


SessionDep = Annotated[Session, Depends(_session, scope="function")]
"""For reading. To write, use `with backend.write() as session`."""


async def _paging(
    limit: Annotated[
        int | None, Query(ge=1, le=1000, description="Without it, 100, or fewer if they are long.")
    ] = None,
    cursor: Annotated[str | None, Query(pattern=ID_PATTERN, description="An earlier page's `next`.")] = None,
) -> Paging:
    return Paging(limit, cursor) if limit else Paging(_PAGE_ITEMS, cursor, _PAGE_BYTES)


PagingDep = Annotated[Paging, Depends(_paging)]


def _samples(name: NamePath, backend: BackendDep) -> SampleIndex:
    with backend.read() as session:
        dataset = datasets.get(session, name)
    return stored_samples(backend.home, dataset)


SamplesDep = Annotated[SampleIndex, Depends(_samples)]
