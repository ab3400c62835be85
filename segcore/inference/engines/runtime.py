"""OpenVINO, imported so that it sends no telemetry. Import it from here only."""

import sys
from functools import cache

# OpenVINO reports to an analytics host on import, unless this package is missing: then it uses a stub.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

__all__ = ["core", "ops", "ov"]


@cache
def core() -> ov.Core:
    return ov.Core()
