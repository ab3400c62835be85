"""Refusals that have an HTTP status of their own. Any other `InputError` is a 422."""

import errno
import os

from segcore.errors import InputError

DISK_FULL = "the disk that holds SEGSERVE_HOME is full; free some space and try again"


class Unauthorized(InputError):
    """No valid key came with the request."""


class Forbidden(InputError):
    """The caller may not do this."""


class NotFound(InputError):
    """The named resource does not exist."""


class Conflict(InputError):
    """The request is sound, but the resource's state rules it out."""


class TooLarge(InputError):
    """The request is past a size limit."""


class Busy(InputError):
    """A queue is full; the same request may succeed later."""


class Unavailable(InputError):
    """A part of the service that the request needs is not running."""


def is_disk_full(error: Exception) -> bool:
    """By the text, because libraries in Rust and C++ pass on nothing else."""
    texts = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full"
    return any(text in str(error) for text in texts)
