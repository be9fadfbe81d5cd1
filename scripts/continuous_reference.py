"""Time the suite of .cmdp files against the Java solver's recorded CPU time, as a Markdown table.

python scripts/continuous_reference.py
"""

import csv
from pathlib import Path
from statistics import geometric_mean

from measure import SHARED, solve

FOLDER = SHARED / "continuous"

if __name__ == "__main__":
    ratios: dict[str, list[float]] = {"exact": [], "robust": [], "approximate": []}
    print(
        "| File | Horizon | Java, s | planner, s | Ratio | Nodes (Java) | MB |\n" + "|---" * 7 + "|"
    )
    for row in csv.DictReader((FOLDER / "suite.tsv").read_text().splitlines(), delimiter="\t"):
        is_exact = row["approx"] == "0"
        options = ["--horizon", row["horizon"], "--approx-step", row["approx"]]
        summary = solve(FOLDER / "cmdp" / row["file"], *options, repeats=3)
        seconds = summary["seconds"]["solve"]
        ratio = float(row["java_cpu_s"].lstrip(">")) / seconds
        ratios[
            "robust" if "stoch/" in row["file"] else "exact" if is_exact else "approximate"
        ].append(ratio)
        name = Path(row["file"]).stem + ", 5% a step" * (not is_exact)
        nodes = f"{summary['value_nodes']} ({row['nodes']})"
        cells = name, row["horizon"], row["java_cpu_s"], f"{seconds:.3f}", f"{ratio:.0f}", nodes
        print(f"| {' | '.join(cells)} | {summary['peak_memory_mb']:.0f} |")
    for kind, each in ratios.items():
        print(f"{kind}: geometric mean {geometric_mean(each):.0f}, least {min(each):.0f}")
