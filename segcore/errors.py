"""Errors that callers are expected to handle."""

import re

_NO_MEMORY = re.compile(
    r"out of memory|can(no|')t allocate memory|insufficient memory|bad_alloc|could not create a primitive$",
    re.IGNORECASE,
)


class InputError(ValueError):
    """A fault that the user can mend. The message names the cause and the mend."""


class Interrupted(Exception):
    """Work stopped on request, after saving what is needed to resume it."""


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch, oneDNN and OpenCV report a failed allocation only in the text of a general error."""
    return type(error).__name__.endswith("MemoryError") or (
        not isinstance(error, InputError) and _NO_MEMORY.search(str(error)) is not None
    )
