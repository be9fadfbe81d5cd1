"""Run `mmap` and `ssat` on the reference files, check them, and print Markdown tables.

python scripts/search_reference.py [PATTERN] [OPTION ...]
"""

import csv
import json
import math
import re
import sys

from measure import SHARED, command

FOLDER = SHARED / "inference"
REFERENCE = json.loads((FOLDER / "reference.json").read_text())
PATTERN, OPTIONS = [*sys.argv[1:2], ""][0], sys.argv[2:]


def recorded(peer: str) -> dict[str, dict[str, str]]:
    rows = csv.DictReader((FOLDER / "peers.tsv").read_text().splitlines(), delimiter="\t")
    return {row["instance"]: row for row in rows if row["peer_algorithm"].startswith(peer)}


def gap(lower: float, upper: float) -> str:
    return "no solution" if lower == -math.inf < upper else f"{upper - lower:.2f}"


def marginal_map(name: str, known: dict, peer: dict[str, str]) -> str:
    stem = FOLDER / "data" / "uai" / name
    files = f"{stem}.uai", "--query-file", f"{stem}.query", "--evidence-file", f"{stem}.evid"
    found = command("mmap", *files, "--time-limit", 10, *OPTIONS)
    lower, upper = (float(found[key]) * math.log(10) for key in ("log10_lower", "log10_upper"))
    exact = -math.inf if known.get("ln_value") is None else known["ln_value"]
    assert lower <= known.get("ln_upper", exact) + 1e-8, found
    assert upper >= known.get("ln_lower", exact) - 1e-8, found
    ours = f"proved in {found['seconds']['solve']:.2f} s" if found["proved"] else gap(lower, upper)
    ends = float(peer["lower"] or "-inf"), float(peer["upper"] or "inf")
    theirs = f"proved in {peer['cpu_s']} s" if peer["status"] == "solved" else gap(*ends)
    return f"{lower:.4f} | {upper:.4f} | {ours} | {theirs}"


def stochastic_sat(name: str, known: dict, peer: dict[str, str]) -> str:
    found = command(
        "ssat", FOLDER / "data" / "ssat" / f"{name}.sdimacs", "--time-limit", 30, *OPTIONS
    )
    assert found["lower"] - 1e-9 <= known["probability"] <= found["upper"] + 1e-9, found
    ours = f"{found['seconds']['solve']:.3f}" if found["proved"] else "over 30"
    theirs = peer["cpu_s"] if peer["status"] == "solved" else "over 30"
    return f"{found['lower']:.9g} | {ours} | {theirs}"


if __name__ == "__main__":
    for key, row, peer, header in [
        (
            "marginal_map",
            marginal_map,
            "Merlin-2017 AAOBF i=14",
            "ln lower | ln upper | Gap | AAOBF",
        ),
        ("ssat", stochastic_sat, "SharpSSAT", "Probability | planner, s | SharpSSAT, s"),
    ]:
        print(f"\n| File | {header} |\n|---|{'---|' * (header.count('|') + 1)}")
        for name, known in REFERENCE[key]["instances"].items():
            if re.search(PATTERN, f"{key} {name}"):
                print(f"| {name} | {row(name, known, recorded(peer)[name])} |", flush=True)
