"""Make a picture with matplotlib, in the style that all our plots share."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

_STYLE = {"font.size": 9, "axes.titlesize": 10, "svg.fonttype": "none"}


def styled(has_formulas: bool = False) -> AbstractContextManager[None]:
    """What is drawn inside has our style, and shows users' names as plain text."""
    style: Any = _STYLE | {"text.parse_math": has_formulas}
    return mpl.rc_context(style)


def picture(
    draw: Callable[[Figure], object],
    kind: str,
    size: tuple[float, float] = (6, 3.6),
    has_formulas: bool = False,
    **options: Any,
) -> bytes:
    """The content of a file of this kind. Users' names are plain text unless it `has_formulas`,
    which the ticks of a logarithmic axis need. The options are those of `Figure.savefig`."""
    with styled(has_formulas):
        draw(figure := Figure(figsize=size, layout="constrained"))
        figure.savefig(content := io.BytesIO(), format=kind, **{"dpi": 150} | options)
    return content.getvalue()
