"""Find the files in `grammars/`, and the place where what is built from them is kept."""

import os
import sys
from pathlib import Path

from planner.formats.bundled import PACKAGE


def grammar_text(grammar: str) -> str:
    return (PACKAGE / "grammars" / f"{grammar}.lark").read_text(encoding="utf-8")


def cache_file(name: str) -> Path | None:
    """Where to keep a parser's tables, which take longer to build than a small model to solve."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "planner"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder / f"{name}-{sys.implementation.cache_tag}"
