"""JSON that every parser accepts: an infinite number is the string "inf" or "-inf"."""

import json
import math
from typing import Any


def dumps(document: Any, indent: int | None = 2) -> str:
    try:
        return json.dumps(document, indent=indent, allow_nan=False)
    except ValueError:
        return json.dumps(plain(document), indent=indent, allow_nan=False)


def plain(item: Any) -> Any:
    """The document as `json.loads` would give it back."""
    if isinstance(item, dict):
        return {key: plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [plain(value) for value in item]
    return str(item) if isinstance(item, float) and math.isinf(item) else item
