"""A damaged checkpoint never loads, and the one before it takes its place."""

import random

import pytest
import torch

from segcore.errors import InputError
from segcore.training.checkpoint import RunState, load_checkpoint, save_checkpoint
from segcore.training.recipe import Recipe
from segcore.training.task import Plan


def save(path, step, resumed_from=None):
    state = RunState(plan=Plan(recipe=Recipe(), reasons={}, time_budget_s=None), step=step)
    tensors = {"trained": {"weight": torch.arange(50.0) + step, "count": torch.tensor(step)}}
    save_checkpoint(path, state, tensors, resumed_from)


def test_no_altered_byte_changes_what_is_loaded(tmp_path):
    path, draw = tmp_path / "checkpoint.safetensors", random.Random(0)
    save(path, 7)
    sound, (state, tensors), refused = path.read_bytes(), load_checkpoint(path), 0
    for at in range(len(sound)):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << draw.randrange(8)]) + sound[at + 1 :])
        try:
            found_state, found = load_checkpoint(path)
        except InputError:
            refused += 1
            continue
        assert found_state == state
        torch.testing.assert_close(found, tensors, rtol=0, atol=0)
    assert refused > 0.95 * len(sound)


def test_the_spare_is_the_checkpoint_before_even_if_an_earlier_attempt_wrote_it(tmp_path):
    first, second = (tmp_path / attempt / "checkpoint.safetensors" for attempt in "12")
    for step in (1, 2, 3):
        save(first, step)
    save(second, 4, resumed_from=first)
    assert load_checkpoint(second)[0].step == 4
    second.write_bytes(b"")
    assert load_checkpoint(second)[0].step == 3
    first.write_bytes(b"")
    assert load_checkpoint(first)[0].step == 2
    with pytest.raises(InputError, match="cannot be read"):
        load_checkpoint(second)
