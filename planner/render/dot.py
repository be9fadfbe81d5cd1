"""Write the DOT language, and have Graphviz render it."""

import shutil
import subprocess
from functools import lru_cache

from planner.runtime.errors import InputError

PICTURES = ("svg", "png", "pdf")
INK = "#333333"

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
_PNG_DPI = 150
_LONGEST = 2000  # characters of a label, of up to 5 bytes each; Graphviz refuses 16,384 bytes


class Dot:
    """A directed graph. Nodes have plain ids, and users' names appear only as quoted text."""

    def __init__(self, **attributes: str) -> None:
        self._lines = ["digraph {"]
        self.add("graph", fontname="Helvetica", fontcolor=INK, pad="0.15", **attributes)
        self.add("node", fontname="Helvetica", fontsize="12", color=INK, height="0.36")
        self.add("edge", fontname="Helvetica", fontsize="11", color=INK, arrowsize="0.6")

    def add(self, subject: str, **attributes: str) -> None:
        settings = ", ".join([f"{key}={_quoted(value)}" for key, value in attributes.items()])
        self._lines.append(f"  {subject} [{settings}]")

    def node(self, name: str, label: str, shape: str, colour: str, **attributes: str) -> None:
        """Add a node that is filled with this colour."""
        self.add(
            name, label=label, shape=shape, **{"style": "filled", "fillcolor": colour} | attributes
        )

    def side_by_side(self, nodes: list[str]) -> None:
        self._lines.append(f"  {{ rank=same; {'; '.join(nodes)} }}")

    def text(self) -> str:
        return "\n".join([*self._lines, "}\n"])


@lru_cache(1024)  # as most attributes recur
def _quoted(text: str) -> str:
    text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}... ({len(text):,} characters)"
    return f'"{text.translate(_ESCAPES)}"'


def render(dot: str, kind: str) -> bytes:
    """The graph as a file of that kind: `dot`, or one of `PICTURES`."""
    if kind == "dot":
        return dot.encode()
    if not shutil.which("dot"):
        raise InputError(
            f"a .{kind} file needs Graphviz: install it with 'apt install graphviz' or "
            "'brew install graphviz', or write a .dot file"
        )
    command = ["dot", f"-T{kind}", *([f"-Gdpi={_PNG_DPI}"] if kind == "png" else [])]
    done = subprocess.run(command, input=dot.encode(), capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
