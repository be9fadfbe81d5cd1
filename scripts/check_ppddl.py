"""Check and time `planner solve` on the reference PPDDL files, and print a Markdown table.

python scripts/check_ppddl.py [PATTERN]

Each cell has the CPU seconds of the whole command. The problems with no reference value get 20 s.
"""

import csv
import math
import re
import sys
from pathlib import Path

from measure import SHARED, solve, timed

FOLDER = SHARED / "formats" / "ppddl"
COLUMNS = {
    "goal_probability": ("--objective", "probability"),
    "expected_steps": ("--objective", "steps"),
    "goal_within_40": ("--objective", "probability", "--horizon", 40),
    "reward_40": ("--objective", "reward", "--horizon", 40),
}


def cell(row: dict, column: str) -> str:
    files = [FOLDER / row[key] for key in ("domain", "problem") if row[key] != "-"]
    summary, seconds = timed(solve, *files, *COLUMNS[column])
    sign = -1 if column == "reward_40" and summary["sense"] == "minimize" else 1
    value, expected = sign * float(summary["value"]), float(row[column])
    is_right = math.isclose(value, expected, rel_tol=1e-6, abs_tol=1e-6)
    is_slow = seconds > (5 if int(row["states"]) <= 100_000 else 60)
    return f"{seconds:.1f}" + " SLOW" * is_slow + f" WRONG: {value}" * (not is_right)


def other(problem: Path) -> str:
    files = [*problem.parent.glob("domain.pddl"), problem]
    summary, seconds = timed(solve, *files, "--time-limit", 20)
    bounds = f"{float(summary['lower']):.8g} to {float(summary['upper']):.8g}"
    return f"{summary['parameters']['objective']}, {summary['status']}: {bounds}, in {seconds:.1f}"


if __name__ == "__main__":
    with (FOLDER / "suite.tsv").open() as file:
        rows = {row["problem"]: row for row in csv.DictReader(file, delimiter="\t")}
    print(f"| Problem | States | {' | '.join(COLUMNS)} |\n|{'---|' * (2 + len(COLUMNS))}")
    for path in sorted(FOLDER.glob("*/*.pddl")):
        name = str(path.relative_to(FOLDER))
        if path.stem != "domain" and re.search("".join(sys.argv[1:]), name):
            row = rows.get(name)
            cells = [row["states"], *[cell(row, c) for c in COLUMNS]] if row else ["", other(path)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
