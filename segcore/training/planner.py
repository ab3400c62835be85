"""Settles what a recipe leaves open, and keeps the reason for each choice."""

import re
from typing import Any

from segcore.errors import InputError
from segcore.inference.manifest import Manifest
from segcore.training import mask_planner
from segcore.training.hardware import Hardware
from segcore.training.recipe import PREPROCESSING_FIELDS, SIZE_FIELDS, Recipe, overridden
from segcore.training.task import Plan, RunTask
from segcore.weak import planner as tag_planner

_NAMES_A_SIDE = re.compile(r"(?<![a-z])(left|right)(?![a-z])", re.IGNORECASE)


def plan_run(task: RunTask, hardware: Hardware, parent: Manifest | None = None) -> Plan:
    """`parent` is the model being fine-tuned: its network and preprocessing are kept."""
    stated, reasons, budget = task.recipe.stated(task.dataset), {}, task.time_budget_s
    from_tags, is_auto = task.dataset.kind == "tags", task.recipe.preset == "auto"
    planner = tag_planner if from_tags else mask_planner
    seconds = budget or planner.default_seconds(task, hardware)
    if not budget and is_auto and not {"steps", "epochs"} & stated.keys():
        budget = seconds
        reasons["time_budget_s"] = f"No budget was given; {seconds // 60} minutes suit this data and machine."
    if parent:
        if parent.network.learns_from_tags != from_tags:
            raise InputError("A model is fine-tuned on the kind of labels that trained it: tags, or masks.")
        inherited = _inherited(parent, keep_size=not any(stated.get(name) for name in SIZE_FIELDS))
        stated = overridden(stated, inherited)
        reasons |= dict.fromkeys(inherited, "Kept from the model that is fine-tuned.")

    choices = list(planner.choices(task, hardware, seconds, stated))
    if is_auto and any(_NAMES_A_SIDE.search(info.name) for info in task.dataset.classes):
        choices.append(
            ({"flips": "none", "rotation": 0}, "Classes are named for a side, which a flip would swap.")
        )
    if budget and "epochs" not in task.recipe.model_fields_set:
        stated.pop("epochs", None)
        choices.append(
            ({"epochs": min(max(round(budget / 60), 4), 10)}, "The time is cut into this many epochs.")
        )
    chosen: dict[str, Any] = {}
    for settings, reason in choices:
        chosen = overridden(chosen, settings)
        reasons |= {name: reason for name in settings if name not in stated}
    recipe = Recipe(**dict(Recipe()) | overridden(chosen, stated))
    return Plan(recipe=recipe, reasons=reasons, time_budget_s=budget)


def _inherited(parent: Manifest, *, keep_size: bool) -> dict[str, Any]:
    settings = parent.network.model_dump() | {"outputs": "sigmoid" if parent.overlapping else "softmax"}
    return settings | parent.preprocessing.model_dump(
        include=PREPROCESSING_FIELDS if keep_size else {"standardise"}
    )
