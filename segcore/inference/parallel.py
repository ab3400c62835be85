"""Spreading the array work of one large image over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 4


def map_on_cores(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    # OpenCV's count respects affinity and a container's quota, which Python's does not.
    threads = min(len(items), cv2.getNumThreads(), _MOST_THREADS)
    if threads <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
