"""Runs a benchmark by name: python -m benchmarks [NAME] [ITS ARGUMENTS]."""

import importlib
import sys
from pathlib import Path

DEFAULT = "serving"


def main() -> None:
    names = sorted(
        file.stem
        for file in Path(__file__).parent.glob("[a-z]*.py")
        if "\ndef main(" in file.read_text(encoding="utf-8")
    )
    named = len(sys.argv) > 1 and not sys.argv[1].startswith("-")
    name = sys.argv.pop(1) if named else DEFAULT
    if name not in names:
        sys.exit(f"There is no benchmark named {name!r}. Choose from: {', '.join(names)}.")
    importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    main()
