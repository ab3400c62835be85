"""Datasets: finding their layout, reading their labels, and splitting them."""

from .labels import flatten_labels, load_labels
from .merge import merge_datasets
from .scan import has_changed, scan_dataset
from .schema import (
    Dataset,
    DatasetClass,
    DatasetOptions,
    Finding,
    Fold,
    Labels,
    ObjectSizes,
    Sample,
    SplitPlan,
)
from .splits import plan_splits

__all__ = [
    "Dataset",
    "DatasetClass",
    "DatasetOptions",
    "Finding",
    "Fold",
    "Labels",
    "ObjectSizes",
    "Sample",
    "SplitPlan",
    "flatten_labels",
    "has_changed",
    "load_labels",
    "merge_datasets",
    "plan_splits",
    "scan_dataset",
]
