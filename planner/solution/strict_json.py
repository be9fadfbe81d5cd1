"""JSON that every parser accepts: an infinite number is the string "inf" or "-inf"."""

import json
import math
from typing import Any


def dumps(document: Any, indent: int | None = 2) -> str:
    return json.dumps(_strict(document), indent=indent, allow_nan=False)


def _strict(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _strict(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_strict(value) for value in item]
    return str(item) if isinstance(item, float) and math.isinf(item) else item
