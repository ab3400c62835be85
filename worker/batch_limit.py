"""A trainer that the kernel kills cannot lower its own batch, so its supervisor does, in the run's plan."""

from sqlalchemy.orm import Session

from segcore.training.task import BATCH_TOO_LARGE
from segserve.store.tables import Run, Step


def halve_batch(session: Session, step: Step) -> bool:
    """False if the step has no batch left to halve."""
    run = session.get(Run, step.id)
    if not run or not run.plan or run.plan["recipe"]["batch"] == 1:
        return False
    run.plan = run.plan | {
        "recipe": run.plan["recipe"] | {"batch": run.plan["recipe"]["batch"] // 2},
        "reasons": run.plan["reasons"] | {"batch": BATCH_TOO_LARGE},
    }
    return True


def batch_limit(run: Run) -> int | None:
    if run.plan and run.plan["reasons"].get("batch") == BATCH_TOO_LARGE:
        return int(run.plan["recipe"]["batch"])
    return None
