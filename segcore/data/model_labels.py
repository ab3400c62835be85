"""The mark of labels that a model made. It is a file in the dataset, so it travels with every copy."""

from collections.abc import Iterable

from .schema import Dataset, Finding, Sample
from .tree import Tree, name_of

MARK_FILE = "model-labelled.json"
AGREEMENT = (
    "These masks are model-labelled: scores on them measure agreement with a model, not with the truth."
)

_CODE = "model_labelled"


def report_mark(tree: Tree) -> None:
    if marks := [path for path in tree.files if name_of(path) == MARK_FILE]:
        tree.report("warning", _CODE, AGREEMENT, marks)


def marks_of(dataset: Dataset) -> list[Finding]:
    return [item for item in dataset.findings if item.code == _CODE]


def agreement_note(dataset: Dataset, samples: Iterable[Sample]) -> str | None:
    """What must be said of a score on these samples, if a model labelled any of them."""
    one_of_each_source = {sample.source: sample for sample in samples}.values()
    return AGREEMENT if any(marks_of(dataset.origin(sample)) for sample in one_of_each_source) else None
