"""The training loop: steps, epochs, checkpoints and the clock."""

import logging
import math
import time
from contextlib import closing

import torch

from segcore.errors import InputError, Interrupted, is_out_of_memory
from segcore.training.checkpoint import RunState, Tensors, save_checkpoint
from segcore.training.course import Course
from segcore.training.feed import batches_from
from segcore.training.learner import rate_factor
from segcore.training.task import BATCH_TOO_LARGE, EpochRecord, Observer, RunTask

logger = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 30
"""Going back to the spare checkpoint then repeats a minute at most."""
_CACHING_SHARE = 0.7
_LEAST_TRAINING_SHARE = 0.25
"""However long setting up and validating take, this much of the budget goes to steps."""


class Loop:
    def __init__(
        self,
        task: RunTask,
        course: Course,
        state: RunState,
        saved: Tensors,
        observer: Observer,
        started: float,
    ) -> None:
        self._task, self._course, self._state, self._observer = task, course, state, observer
        self._parts = parts = course.parts
        self._origin = started - state.seconds
        self._recipe, self._budget = state.plan.recipe, state.plan.time_budget_s
        self._best = saved.get("best", {})
        self._saved_at = state.seconds
        self._loss = torch.tensor(float(state.epoch_loss), device=parts.hardware.device)
        if saved:
            parts.learner.restore(saved)
        if task.batch_limit and self._recipe.batch > task.batch_limit:
            self._lower_batch(task.batch_limit)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def run(self) -> None:
        """Trains to the end of the schedule, and leaves the weights to be served in the network."""
        state = self._state
        self._course.fill_cache(
            self._goes_on_caching, self._origin + _CACHING_SHARE * (self._budget or math.inf)
        )
        self._course.take_setup_seconds()
        # Setting up again after a resume must not pass for training, and move the schedule on.
        state.setup_seconds = (state.setup_seconds or 0) + self.seconds - state.seconds
        while state.progress < 1:
            try:
                self._train()
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                self._lower_batch(self._recipe.batch // 2)
        self._checkpoint()
        learner = self._parts.learner
        for module in {learner.trained, learner.averaged}:
            module.load_state_dict(self._best or learner.averaged.state_dict())
        learner.network.eval()

    def _goes_on_caching(self) -> bool:
        if self._budget:
            self._report_progress()
        return not self._observer.should_stop()

    def _report_progress(self) -> None:
        """Setting up counts by its share of the budget, since computing features can take most of it."""
        state = self._state
        setup = self.seconds if state.setup_seconds is None else state.setup_seconds
        share = min(setup / (self._budget or math.inf), 1 - _LEAST_TRAINING_SHARE)
        self._observer.progress(1 - (1 - share) * (1 - state.progress))

    def _train(self) -> None:
        state, recipe = self._state, self._recipe
        with closing(batches_from(self._parts, state.step, recipe.batch, self._task.seed)) as batches:
            while state.progress < 1:
                if self._observer.should_stop():
                    self._checkpoint()
                    raise Interrupted
                self._loss += self._parts.learner.step(*next(batches), state.progress, state.advance)
                state.step += 1
                self._book_setup()
                progress = max(state.progress, self._progress(state.step))
                state.progress, state.advance = progress, progress - state.progress
                self._report_progress()
                if progress >= (len(state.history) + 1) / recipe.epochs:
                    self._end_epoch()
                if self.seconds - self._saved_at > _CHECKPOINT_SECONDS:
                    self._checkpoint()

    def _book_setup(self) -> float:
        seconds = self._course.take_setup_seconds()
        self._state.setup_seconds = (self._state.setup_seconds or 0) + seconds
        return seconds

    def _progress(self, step: int) -> float:
        """Stated steps or the time, whichever runs out first; with neither, the epochs."""
        state, recipe = self._state, self._recipe
        steps = recipe.steps or math.inf
        if not self._budget:
            steps = recipe.steps or recipe.epochs * math.ceil(
                recipe.views * len(self._parts.train) / recipe.batch
            )
            return min(1.0, step / steps)
        setup = state.setup_seconds or 0
        allowed = max(self._budget - setup - state.closing_seconds, _LEAST_TRAINING_SHARE * self._budget)
        return min(1.0, max(step / steps, (self.seconds - setup) / allowed))

    def _end_epoch(self) -> None:
        state, recipe = self._state, self._recipe
        record = EpochRecord(
            epoch=len(state.history) + 1,
            step=state.step,
            seconds=self.seconds,
            loss=self._finite_loss() / (state.step - (state.history[-1].step if state.history else 0)),
            learning_rate=recipe.learning_rate * rate_factor(recipe, state.progress),
        )
        self._loss.zero_()
        if self._parts.val:
            verdict = self._course.validate(self._task.output_dir)
            record.val_loss, record.miou, record.dice = (
                verdict.loss,
                verdict.metrics.miou,
                verdict.metrics.dice,
            )
            self._follow_dice(record.epoch, verdict.merit)
        validation_seconds = self.seconds - record.seconds - self._book_setup()
        if self._budget and not state.history and state.progress < 1:
            state.closing_seconds = self._course.closing_seconds(validation_seconds)
        state.history.append(record)
        logger.info("Epoch %s", record.model_dump_json(exclude_none=True))
        self._observer.epoch(record)

    def _follow_dice(self, epoch: int, dice: float) -> None:
        state, recipe = self._state, self._recipe
        if dice > state.best_dice and recipe.keep == "best":
            state.best_dice = dice
            self._best = {
                name: value.clone() for name, value in self._parts.learner.averaged.state_dict().items()
            }
        if dice > state.last_gain_dice and dice >= state.last_gain_dice + recipe.min_gain:
            state.last_gain_epoch, state.last_gain_dice = epoch, dice
        elif recipe.patience and epoch - state.last_gain_epoch >= recipe.patience:
            logger.info("Stopping early: validation Dice has not gained in %d epochs.", recipe.patience)
            state.progress = 1

    def _finite_loss(self) -> float:
        if not math.isfinite(loss := float(self._loss)):
            raise InputError(
                f"The loss became NaN by step {self._state.step}. Train with a lower learning_rate."
            )
        return loss

    def _lower_batch(self, batch: int) -> None:
        if not batch:
            raise InputError("Out of memory with a batch of 1. Choose a smaller patch or a smaller network.")
        self._recipe.batch = self._parts.manifest.recipe["batch"] = batch
        self._state.plan.reasons["batch"] = BATCH_TOO_LARGE
        logger.warning("Out of memory: going on with a batch of %d.", self._recipe.batch)
        self._observer.planned(self._state.plan)

    def _checkpoint(self) -> None:
        path = self._task.output_dir / "checkpoint.safetensors"
        self._state.epoch_loss = self._finite_loss()
        self._state.seconds = self._saved_at = self.seconds
        tensors = self._parts.learner.state() | {"best": self._best}
        save_checkpoint(path, self._state, tensors, self._task.resume_from)
        self._observer.checkpoint(path)
