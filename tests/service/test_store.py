"""Tables, leases and job states, on SQLite and on PostgreSQL."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from segserve.api.reconciler import reconcile
from sqlalchemy import event, text
from sqlalchemy.exc import IntegrityError

from segcore.errors import InputError
from segserve import housekeeping
from segserve.errors import Busy, Conflict, NotFound
from segserve.store import datasets, flow, jobs, models, runs, schema, steps
from segserve.store.steps import LeaseLost
from segserve.store.tables import Dataset, ModelVersion, Record, Status, Step
from tests.serving.models import manifest


def submit(session, kind="train", max_queued=10):
    request = {"kind": kind, "dataset": "cells"}
    return jobs.submit(session, request, idempotency_key=None, max_queued=max_queued)


def job_with_runs(backend, count, kind="train"):
    """The ids of a prepared job and of its queued runs."""
    with backend.write() as session:
        session.add(Dataset(name="cells", origin="mounted", status="ready"))
        job = submit(session, kind)
        for fold in range(count):
            runs.add(session, job, fold=fold)
        flow.end_step(session, job.steps[0], Status.SUCCEEDED)
        return job.id, [step.id for step in job.steps[1:]]


def claim(backend, step_id, lease_s=60):
    with backend.write() as session:
        return steps.claim(session, step_id, "a worker", lease_s)


def end(backend, step_id, status, error=None):
    with backend.write() as session:
        flow.end_step(session, session.get(Step, step_id), status, error)


def state_of(backend, job_id):
    with backend.read() as session:
        job = jobs.get(session, job_id)
        return job.status, job.error, [f"{step.kind} {step.status}" for step in job.steps[1:]]


def add_version(session, name="cells", job_id=None):
    described = manifest().model_dump(mode="json")
    return models.add_version(
        session, name, ModelVersion(manifest=described, size=1, sha256="", job_id=job_id)
    )


def test_the_migrations_build_exactly_the_tables(backend):
    with backend.database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, Record.metadata) == []


def test_a_claim_needs_nothing_that_sqlite_3_34_lacks(backend):
    _, (step_id,) = job_with_runs(backend, 1)
    statements = []
    event.listen(backend.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    assert claim(backend, step_id).attempt == 1
    assert "UPDATE" in str(statements) and "RETURNING" not in str(statements)


def test_a_database_from_a_later_release_is_refused(backend):
    with backend.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer segserve"):
        schema.upgrade(backend.database.engine)
    with pytest.raises(InputError, match="segserve migrate"):
        schema.require_current(backend.database.engine)


def test_one_of_many_racing_workers_claims_a_step(backend):
    _, [run] = job_with_runs(backend, 1)
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: claim(backend, run), range(8)))
    assert [won.attempt for won in claims if won] == [1]


def test_a_worker_that_outlived_its_lease_can_write_nothing(backend):
    _, [run] = job_with_runs(backend, 1)
    stale = claim(backend, run, lease_s=-1)
    reconcile(backend)
    current = claim(backend, run)
    reconcile(backend)
    with backend.write() as session:
        assert steps.fenced(session, current).attempt == 2
        with pytest.raises(LeaseLost):
            steps.fenced(session, stale)


def test_three_crashes_fail_the_job_and_it_can_be_resumed(backend):
    job_id, [run] = job_with_runs(backend, 1)
    for _ in range(3):
        assert claim(backend, run, lease_s=-1)
        reconcile(backend)
    status, error, _ = state_of(backend, job_id)
    assert status == "failed"
    assert "3 crashes" in error
    with backend.write() as session:
        jobs.resume(session, jobs.get(session, job_id))
    assert state_of(backend, job_id) == ("queued", None, ["train queued"])


def test_folds_that_end_together_queue_one_last_step(backend):
    job_id, folds = job_with_runs(backend, 5)
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda run: end(backend, run, Status.SUCCEEDED), folds))
    assert state_of(backend, job_id)[2] == ["train succeeded"] * 5 + ["publish queued"]


def test_a_failed_fold_stops_the_others_and_resuming_keeps_the_finished_ones(backend):
    job_id, [first, second, _] = job_with_runs(backend, 3)
    end(backend, first, Status.SUCCEEDED)
    end(backend, second, Status.FAILED, "a file is gone")
    assert state_of(backend, job_id)[:2] == ("failed", "a file is gone")
    with backend.write() as session:
        jobs.resume(session, jobs.get(session, job_id))
    assert state_of(backend, job_id)[2] == ["train succeeded", "train queued", "train queued"]


@pytest.mark.parametrize(("other", "outcome"), [(Status.SUCCEEDED, "choose"), (Status.FAILED, None)])
def test_tuning_fails_only_when_no_trial_succeeds(backend, other, outcome):
    job_id, [first, second] = job_with_runs(backend, 2, kind="tune")
    end(backend, first, Status.FAILED, "the loss is NaN")
    end(backend, second, other)
    status, error, step_states = state_of(backend, job_id)
    if outcome:
        assert step_states[-1] == "choose queued"
    else:
        assert status == "failed"
        assert "the loss is NaN" in error


def test_a_job_waits_for_its_scan_and_shares_its_failure(backend):
    with backend.write() as session:
        datasets.add(session, Dataset(name="cells", origin="mounted"))
        job = submit(session)
        assert (job.status, job.steps) == ("queued", [])
        [scan] = steps.with_status(session, Status.QUEUED)
    end(backend, scan.id, Status.FAILED, "no masks were found")
    status, error, _ = state_of(backend, job.id)
    assert status == "failed"
    assert "no masks were found" in error


def test_a_full_queue_refuses_more_jobs(backend):
    job_with_runs(backend, 1)
    with backend.write() as session, pytest.raises(Busy, match="SEGSERVE_MAX_QUEUED_JOBS"):
        submit(session, max_queued=1)


def test_epochs_repeated_after_a_resume_are_recorded_once(backend):
    job_id, [run] = job_with_runs(backend, 1)
    scores = {"step": 1, "seconds": 1, "learning_rate": 1, "val_loss": None, "miou": None, "dice": None}
    for epoch, loss in [(1, 0.9), (2, 0.8), (3, 0.7), (2, 0.5)]:
        with backend.write() as session:
            runs.record_epoch(session, run, {"epoch": epoch, "loss": loss, **scores})
    with backend.read() as session:
        assert [(row.epoch, row.loss) for row in runs.epochs_after(session, job_id, "")] == [
            (1, 0.9),
            (2, 0.5),
        ]


def test_a_job_makes_at_most_one_version(backend):
    job_id, _ = job_with_runs(backend, 1)
    with backend.write() as session:
        add_version(session, job_id=job_id)
    with pytest.raises(IntegrityError), backend.write() as session:
        add_version(session, job_id=job_id)


def test_references(backend):
    with backend.write() as session:
        for name in ("cells", "cells", "cells", "other"):
            add_version(session, name)
        assert models.resolve(session, "cells").number == 3
        models.set_alias(session, "cells", "production", 1)
        models.set_alias(session, "cells", "production", 2)
        numbers = {"cells": 2, "cells:1": 1, "cells@latest": 3, "cells@production": 2, "other": 1}
        assert {ref: models.resolve(session, ref).number for ref in numbers} == numbers
        for ref, cause in [("cells:0", "version 0"), ("other@production", "alias"), ("nothing", "no model")]:
            with pytest.raises(NotFound, match=cause):
                models.resolve(session, ref)


def test_an_aliased_version_stays_and_a_deleted_number_is_not_reused(backend):
    with backend.write() as session:
        add_version(session)
        models.set_alias(session, "cells", "staging", 1)
        with pytest.raises(Conflict, match="staging"):
            models.remove_version(session, models.resolve(session, "cells:1"))
        models.remove_alias(session, "cells", "staging")
    with backend.write() as session:
        models.remove_version(session, models.resolve(session, "cells:1"))
    with backend.write() as session:
        assert add_version(session).number == 2


def test_housekeeping_removes_only_old_orphans_and_the_oldest_cache_entries(backend):
    home = backend.home
    job_id, _ = job_with_runs(backend, 1)
    with backend.write() as session:
        bundle = home.bundle_file(add_version(session).id)
    kept = [bundle, home.job_log(job_id), home.cache / "recent"]
    orphans = [home.bundle_file("lost"), home.job_log("lost"), home.scratch / "upload", home.cache / "stale"]
    for age, path in enumerate([*kept, *orphans]):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(600))
        for entry in (path, path.parent):
            os.utime(entry, (time.time() - 2 * housekeeping.GRACE_S - age,) * 2)
    being_published = home.bundle_file("new")
    being_published.touch()
    backend.settings = backend.settings.model_copy(update={"max_cache_bytes": 1000})
    housekeeping.tidy(backend)
    assert all(path.exists() for path in [*kept, being_published])
    assert not any(path.exists() for path in orphans)
