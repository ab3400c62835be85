"""One training run, from a task to a float bundle with its validation scores."""

import logging
import time

from segcore.errors import InputError
from segcore.inference.bundle import BUNDLE_SUFFIX, write_bundle
from segcore.inference.manifest import read_manifest
from segcore.training.checkpoint import RunState, Tensors, load_checkpoint
from segcore.training.hardware import detect_hardware, tune_process
from segcore.training.loop import Loop
from segcore.training.mask_course import MaskCourse
from segcore.training.planner import plan_run
from segcore.training.task import Observer, RunResult, RunTask
from segcore.weak.course import TagCourse

logger = logging.getLogger(__name__)


def train_run(task: RunTask, observer: Observer | None = None) -> RunResult:
    started = time.monotonic()
    observer = observer or Observer()
    task.output_dir.mkdir(parents=True, exist_ok=True)
    hardware = detect_hardware(task.device)
    tune_process(hardware)
    parent = read_manifest(task.init_from) if task.init_from else None
    state, saved = _resumed(task) or (RunState(plan=plan_run(task, hardware, parent)), {})
    observer.planned(state.plan)
    logger.info("Training on %s from step %d: %s", hardware.device, state.step, state.plan.model_dump_json())

    new_course = TagCourse if task.dataset.kind == "tags" else MaskCourse
    course = new_course(task, state.plan.recipe, hardware, parent)
    loop = Loop(task, course, state, saved, observer, started)
    loop.run()

    network, manifest = course.parts.learner.network, course.parts.manifest
    report = course.report(task.output_dir, state.history)
    if report.val:
        manifest.metrics = {"float": {"val": report.val}}
    bundle = task.output_dir / f"run{BUNDLE_SUFFIX}"
    write_bundle(bundle, manifest, [network.state_dict()])
    return RunResult(
        plan=state.plan,
        bundle=bundle,
        val=report.val,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        seconds=loop.seconds,
        steps=state.step,
        artifacts=report.artifacts,
        image_scores=report.image_scores,
    )


def _resumed(task: RunTask) -> tuple[RunState, Tensors] | None:
    if task.resume_from is None:
        return None
    try:
        return load_checkpoint(task.resume_from)
    except InputError as error:
        logger.warning("%s. Training starts again from the beginning.", error)
        return None
