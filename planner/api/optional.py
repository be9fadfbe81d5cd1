"""Libraries that only some functions need."""

import importlib
from typing import Any

from planner.runtime.errors import InputError


def optional(name: str, purpose: str) -> Any:
    """The module of this name. If it is not installed, the error says how to get it."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"{purpose} needs {name}; install it with 'pip install {name}'") from None
