"""A run's result as SQL keeps it, with paths relative to the home."""

from segcore.training.task import RunResult
from segserve.home import Home
from segserve.store.base import Json
from segserve.store.tables import Run


def dump_result(home: Home, result: RunResult) -> Json:
    return result.model_dump(mode="json", exclude={"artifacts"}) | {"bundle": home.relative(result.bundle)}


def load_result(home: Home, run: Run) -> RunResult:
    result = RunResult.model_validate(run.result)
    result.bundle = home.root / result.bundle
    return result
