"""Jobs side by side."""

import csv
import io
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from segcore.inference.evaluation import as_text_cell
from segserve.store import jobs as stored_jobs

from ..dependencies import SessionDep
from ..schemas.common import Page
from ..schemas.comparison import ComparisonRow

router = APIRouter(prefix="/v1", tags=["jobs"])


@router.get("/comparison", response_model=Page[ComparisonRow], responses={200: {"content": {"text/csv": {}}}})
def compare_jobs(
    session: SessionDep,
    jobs: Annotated[str, Query(pattern=r"^[\w-]+(,[\w-]+){0,99}$", description="Job ids, joined by commas.")],
    format: Literal["json", "csv"] = "json",
) -> Page[ComparisonRow] | Response:
    """Parameters, training time, latency and scores, one row for each job."""
    ids = jobs.split(",")
    found = {job.id: job for job in stored_jobs.get_all(session, ids, brief=True)}
    rows = [ComparisonRow.of(found.get(job_id) or stored_jobs.get(session, job_id)) for job_id in ids]
    if format == "json":
        return Page(items=rows)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(ComparisonRow.model_fields)
    for row in rows:
        writer.writerow(as_text_cell(cell) if isinstance(cell, str) else cell for _, cell in row)
    headers = {"Content-Disposition": 'attachment; filename="comparison.csv"'}
    return Response(text.getvalue(), media_type="text/csv", headers=headers)
