"""The kinds of step. Each is a module with `perform(attempt)`, loaded when it is first needed."""

import logging
from contextlib import suppress
from importlib import import_module

from sqlalchemy.exc import OperationalError

from segcore.errors import InputError, Interrupted
from segserve.logs import log_ids
from segserve.store import flow
from segserve.store.steps import LeaseLost
from segserve.store.tables import Status

from ..attempt import Attempt
from ..causes import explain

logger = logging.getLogger(__name__)


def execute(attempt: Attempt) -> None:
    """Perform a claimed step and record how it ended. A lost database ends it as a crash does."""
    claim = attempt.claim
    log_ids.set({"job_id": claim.job_id or "none", claim.kind: claim.step_id})
    with suppress(LeaseLost):
        try:
            if attempt.stop.is_set():
                raise Interrupted
            import_module(f".{claim.kind}", __name__).perform(attempt)
        except Interrupted:
            logger.info("Stopped on request")
            attempt.write(flow.release_step)
        except (LeaseLost, OperationalError):
            raise
        except Exception as error:
            cause = explain(error, attempt.home)
            logger.error("Failed: %s", cause, exc_info=not isinstance(error, InputError))
            attempt.finish(status=Status.FAILED, error=cause)
