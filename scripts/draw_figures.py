"""Draw the small pictures in the README and the docs.

python scripts/draw_figures.py docs/images
"""

import sys
from pathlib import Path

import planner
from planner.formats.reading import read_model
from planner.render.export import export
from planner.render.plots import Series, plot
from planner.render.slices import Slice
from planner.runtime.errors import Source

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
    export(planner.solve(planner.load("tiger")), folder / "tiger.png")
    for name, (text, options) in FIGURES.items():
        solution = planner.solve(
            read_model(Source(name, text)), horizon=1, keep_order=True, **options
        )
        export(solution, folder / f"{name}.png", "value")
    export(planner.solve(planner.load("inventory"), horizon=10), folder / "inventory.png")
    rover = planner.load("rover")
    options = {"exact": {}, "--approx-step 0.05": {"approx_step": 0.05}}
    solutions = {label: planner.solve(rover, **each) for label, each in options.items()}
    series = [
        Series(f"{label}, {s.summary['value_nodes']} nodes", s, None)
        for label, s in solutions.items()
    ]
    (folder / "merging.png").write_bytes(
        plot(series, Slice.of(series[0].solution, [], [], {}), "value", "png")
    )
