"""Draw the small diagrams in the README and in docs/backends.md.

python scripts/draw_figures.py docs/images
"""

import sys
from pathlib import Path

import planner
from planner.errors import Source
from planner.formats.reading import read_model
from planner.solution.export import export

SUM = "state a: bool state b: bool state c: bool action stay reward 2 * a + b + 1.1 * c"
FIGURES = {
    "add": (SUM, {"backend": "add"}),
    "apricodd": (SUM, {"backend": "add", "approx": 0.02}),
    "aadd": (f"{SUM} + 0.1 * a * c", {"backend": "aadd"}),
    "madcap": (f"{SUM} + 0.1 * a * c", {"backend": "aadd", "approx": 0.02}),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    export(planner.solve(planner.load("machine"), horizon=10, approx=0.05), folder / "machine.png")
    for name, (text, options) in FIGURES.items():
        solution = planner.solve(
            read_model(Source(name, text)), horizon=1, keep_order=True, **options
        )
        export(solution, folder / f"{name}.png", "value")
