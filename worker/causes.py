"""Why a step failed or its process died, in words that name the mend."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from segcore.errors import InputError, is_out_of_memory
from segserve.errors import DISK_FULL, is_disk_full
from segserve.home import Home

OUT_OF_MEMORY = "it ran out of memory; give the worker more, or choose a smaller patch or network"

_MAX_ERROR_LENGTH = 4000
_LOW_DISK_BYTES = 16 * 2**20


class Death(NamedTuple):
    cause: str
    for_want_of_memory: bool = False


def explain(error: Exception, home: Home) -> str:
    if isinstance(error, InputError):
        cause = str(error)
    elif is_disk_full(error):
        cause = DISK_FULL
    elif is_out_of_memory(error):
        cause = OUT_OF_MEMORY
    else:
        cause = noting_low_disk(f"{type(error).__name__}: {error}", home)
    # Databases refuse NUL characters and the surrogates of undecodable file names.
    return cause.replace("\0", "").encode(errors="backslashreplace").decode()[:_MAX_ERROR_LENGTH]


def noting_low_disk(cause: str, home: Home) -> str:
    """Some libraries report a short write without its reason, and a dying process reports nothing."""
    with suppress(OSError):
        if shutil.disk_usage(home.root).free < _LOW_DISK_BYTES:
            return f"{DISK_FULL} ({cause})"
    return cause


def memory_kills() -> int:
    """How many processes Linux has killed for want of memory, whether the host's or a container's."""
    with suppress(OSError):
        if counted := re.search(r"(?m)^oom_kill (\d+)$", Path("/proc/vmstat").read_text()):
            return int(counted[1])
    return 0
