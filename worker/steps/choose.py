"""A tuning job's last step: name the best trial."""

from sqlalchemy.orm import Session

from segserve.store import jobs, runs
from segserve.store.tables import Status, Step

from ..attempt import Attempt


def perform(attempt: Attempt) -> None:
    def store(session: Session, _step: Step) -> None:
        job = jobs.get(session, attempt.job_id)
        finished = (run for run in job.runs if run.step.status == Status.SUCCEEDED)
        best = max(finished, key=lambda run: runs.val_miou(run) or 0)
        job.result = {"best_run": best.id, "best_params": best.params, "best_recipe": best.recipe}
        if scores := runs.scores_of(job, "val", best.id):
            runs.record_scores(session, job.id, None, "val", scores.document)

    attempt.finish(store)
