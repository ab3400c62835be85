"""Listing, following and steering jobs."""

import sys
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from .connection import connect
from .options import AsJson, Home, JobId, Url
from .output import (
    amount,
    mious,
    moment,
    print_caveats,
    print_json,
    print_scores,
    print_table,
    progress_bar,
    say,
    score,
)

if TYPE_CHECKING:
    from segcore.metrics import Metrics
    from segserve.client import Client
    from segserve.replies import Job

# Other commands use the service while a job holds it, so it gets an infer worker too.
JOB_QUEUES = ("train", "data", "infer")
_PAGE = 100
_STAGES = {
    "scan": "Scanning",
    "prepare": "Splitting",
    "train": "Training",
    "publish": "Compiling and testing",
    "label": "Labelling",
}

app = Typer()


@app.callback(invoke_without_command=True)
def list_jobs(
    context: Context,
    limit: Annotated[int, Option(min=1, help="How many to list.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """List jobs, newest first; show, cancel or resume one."""
    if context.invoked_subcommand:
        return
    with connect(url, home) as client:
        jobs = list(islice(client.jobs(limit=str(min(limit, _PAGE)), brief=str(not as_json)), limit))
    if as_json:
        print_json(jobs)
    elif not jobs:
        say("No jobs yet. Start one with: segserve train FOLDER")
    else:
        headers = ["job", "created", "kind", "status", "dataset", "model", "val mIoU", "test mIoU"]
        print_table(headers, map(_job_row, jobs), text_columns=6)
        print_caveats(job.metrics for job in jobs)


@app.command()
def show(job_id: JobId, as_json: AsJson = False, url: Url = None, home: Home = None) -> None:
    """Show a job's runs and scores."""
    with connect(url, home) as client:
        print_job(client.job(job_id), as_json)


@app.command()
def logs(job_id: JobId, url: Url = None, home: Home = None) -> None:
    """Print a job's log."""
    with connect(url, home) as client:
        for line in client.logs(job_id).splitlines():
            say(line)


@app.command()
def cancel(job_id: JobId, as_json: AsJson = False, url: Url = None, home: Home = None) -> None:
    """Stop a job, keeping its checkpoints."""
    with connect(url, home) as client:
        print_job(client.cancel(job_id), as_json)


@app.command()
def resume(job_id: JobId, as_json: AsJson = False, url: Url = None, home: Home = None) -> None:
    """Continue a cancelled, failed or interrupted job, and wait for it."""
    with connect(url, home, queues=JOB_QUEUES) as client:
        if client.job(job_id).finished_at:
            client.resume(job_id)
        print_job(follow(client, job_id), as_json)


def compare(
    job_ids: Annotated[list[str], Argument(metavar="JOB...", help="Ids, as `segserve jobs` lists them.")],
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Put jobs side by side: size, time, latency and scores."""
    with connect(url, home) as client:
        rows = client.compare(job_ids)
    if as_json:
        print_json(rows)
        return
    print_table(
        [
            "job",
            "model",
            "recipe",
            "parameters",
            "training",
            "latency",
            "val mIoU",
            "val Dice",
            "test mIoU",
            "test Dice",
        ],
        (
            [
                *(row.job, row.model, row.preset),
                *(amount(row.parameters), amount(row.training_s, "s"), amount(row.latency_ms, "ms")),
                *map(score, (row.val_miou, row.val_dice, row.test_miou, row.test_dice)),
            ]
            for row in rows
        ),
        text_columns=3,
    )
    for row in rows:
        if row.note:
            say(f"{row.job}: {row.note}")


def follow(client: "Client", job_id: str) -> "Job":
    """Waits for a job under a progress bar. Ctrl-C cancels it."""
    from segserve.client import ServiceError

    try:
        with progress_bar() as show_progress:
            return client.wait_for_job(job_id, lambda job: show_progress(_activity(job), job.progress))
    except KeyboardInterrupt:
        with suppress(ServiceError):
            client.cancel(job_id)
            client.wait_for_job(job_id)
        print(f"Cancelled. To continue: segserve jobs resume {job_id}", file=sys.stderr)
        raise


def print_job(job: "Job", as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    say(
        f"job {job.id}: {_status(job)}"
        + (f" after {amount(job.seconds, 's')} of training" if job.seconds else "")
    )
    for line in filter(None, [job.error, *job.notes]):
        say(line)
    if len(job.runs) > 1:
        print()
        _print_runs(job)
    print_scores(job.metrics)
    if job.model:
        print(f"\nTry the model: segserve segment {job.model.ref} IMAGE")


def _print_runs(job: "Job") -> None:
    on_tags = any(run.metrics and run.metrics.tags for run in job.runs)

    def cells(metrics: "Metrics | None") -> tuple[float | None, ...]:
        if metrics is None:
            return None, None
        return (metrics.tags.precision, metrics.tags.recall) if metrics.tags else (metrics.miou, metrics.dice)

    measures = ("tag precision", "tag recall") if on_tags else ("val mIoU", "val Dice")
    print_table(
        ["trial" if job.kind == "tune" else "fold", "status", *measures, "time"],
        (
            [
                *(run.trial if run.fold is None else run.fold, run.status),
                *map(score, cells(run.metrics)),
                amount(run.seconds, "s"),
            ]
            for run in job.runs
        ),
        text_columns=2,
    )


def _activity(job: "Job") -> str:
    return "Waiting for a worker" if job.status == "queued" else _STAGES.get(job.stage or "", "Working")


def _status(job: "Job") -> str:
    if job.stage == "stop":
        return "stopping"
    return f"running, {job.progress:.0%}" if job.status == "running" else job.status


def _job_row(job: "Job") -> list[object]:
    return [
        job.id,
        moment(job.created_at),
        job.kind,
        _status(job),
        job.dataset,
        job.model and job.model.ref,
        *mious(job.metrics),
    ]
