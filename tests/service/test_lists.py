"""Lists and event streams cost a fixed number of queries, however much they cover."""

import asyncio
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
from segserve.api.schemas.jobs import JobOut
from segserve.api.schemas.models import ModelOut
from segserve.api.watching import JobWatch
from sqlalchemy import event

from benchmarks.scale_home import add_queued, fill
from segserve.backend import Backend
from segserve.settings import Settings
from segserve.store import jobs, models, schema
from segserve.store.paging import Paging


@contextmanager
def counting_queries(backend):
    statements = []

    def record(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(backend.database.engine, "before_cursor_execute", record)
    yield statements
    event.remove(backend.database.engine, "before_cursor_execute", record)


@pytest.mark.parametrize("brief", [False, True])
def test_a_page_of_jobs_takes_one_query_for_each_table(backend, brief):
    fill(backend, jobs=12, epochs=2, versions=2)
    with backend.read() as session, counting_queries(backend) as statements:
        rows, _ = jobs.find(session, Paging(100, None), status=None, kind=None, dataset=None, brief=brief)
        listed = [JobOut.of(row, brief=brief) for row in rows]
    assert len(statements) == (6 if brief else 7)
    with backend.read() as session:
        whole = [JobOut.of(jobs.get(session, job.id)) for job in listed]
    if brief:
        for job in whole:
            job.artifacts, job.result.suspect_labels = [], []
            for metrics in (job.metrics.val, job.metrics.test, job.runs[0].metrics):
                metrics.per_class, metrics.confusion = [], None
    assert listed == whole


@pytest.mark.parametrize("brief", [False, True])
def test_sqlite_works_no_harder_for_a_page_among_ten_times_the_jobs(tmp_path, brief):
    def instructions(count):
        ticks = []
        with closing(Backend(Settings(home=tmp_path / str(count)))) as backend:
            schema.upgrade(backend.database.engine)
            fill(backend, jobs=count, epochs=1, versions=1)
            with backend.read() as session:
                session.connection().connection.set_progress_handler(lambda: ticks.append(1), 1)
                rows, _ = jobs.find(
                    session, Paging(20, None), status=None, kind=None, dataset=None, brief=brief
                )
                assert len([JobOut.of(row, brief=brief) for row in rows]) == 20
        return len(ticks)

    assert 0 < instructions(300) < 1.1 * instructions(30)


@pytest.mark.parametrize("most_bytes", [1, 30_000, None])
def test_pages_that_end_by_size_still_list_everything_once(backend, most_bytes):
    filled = fill(backend, jobs=20, epochs=1, versions=2)
    queued = add_queued(backend, 3)
    pages, cursor = [], None
    with backend.read() as session:
        while cursor or not pages:
            paging = Paging(10, cursor, most_bytes)
            rows, cursor = jobs.find(session, paging, status=None, kind=None, dataset=None)
            pages.append([row.id for row in rows])
    assert [job for page in pages for job in page] == sorted([*filled.many_classes, *filled.usual, *queued])[
        ::-1
    ]
    lengths = [len(page) for page in pages]
    if most_bytes is None:
        assert lengths == [10, 10, 3]
    else:
        assert lengths[-2:] == [1, 1]
        assert (lengths[1] > 1) == (most_bytes > 1)


def test_a_list_of_models_has_mean_scores_and_reads_no_manifest(backend):
    fill(backend, jobs=8, epochs=1, versions=4)
    with backend.read() as session:
        with counting_queries(backend) as statements:
            listed = {row.name: ModelOut.of(row) for row in models.find(session, Paging(100, None))[0]}
        manifest = models.resolve(session, "many").manifest
    assert len(statements) == 4
    assert "manifest" not in "".join(statements)
    version = listed["many"].versions[0]
    assert (version.class_count, version.metrics.test.miou) == (
        150,
        manifest["metrics"]["float"]["test"]["miou"],
    )


def test_one_query_serves_all_streams_until_a_job_changes(backend):
    ids, watch = add_queued(backend, 20), JobWatch(backend)

    async def look():
        since = time.monotonic()
        return await asyncio.gather(*(watch.look(job_id, since=since) for job_id in ids))

    async def follow():
        first = await look()
        with counting_queries(backend) as statements:
            assert await look() == first
        assert len(statements) == 1
        with backend.write() as session:
            jobs.cancel(session, jobs.get(session, ids[0]))
            session.delete(jobs.get(session, ids[1]))
        cancelled, deleted, *others = await look()
        assert (cancelled.is_finished, deleted, others) == (True, None, first[2:])

    with ExitStack() as stack:
        for job_id in ids:
            stack.enter_context(watch.following(job_id))
        asyncio.run(follow())
