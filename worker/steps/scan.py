"""Scanning a dataset."""

from sqlalchemy.orm import Session

from segserve.scans import report_of, write_scan
from segserve.store import datasets
from segserve.store.tables import Step

from .. import scanning
from ..attempt import Attempt


def perform(attempt: Attempt) -> None:
    row = attempt.write(lambda _session, step: step.dataset)
    assert row is not None
    scan = scanning.scan(attempt.backend, row, attempt.progress_or_stop)
    scan_file = write_scan(attempt.home, row.id, scan)

    def store(_session: Session, step: Step) -> None:
        assert step.dataset is not None
        datasets.store_scan(step.dataset, scan_file, report_of(scan))

    attempt.finish(store)
