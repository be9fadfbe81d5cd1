"""Time APRICODD and MADCAP against exact backups on the same diagrams, and print a Markdown table.

A time is CPU seconds of solving on one thread, at horizon 10 and with `--approx 0.05`. A method is
not tried on larger sizes once it has taken five seconds.

python scripts/approx_diagrams.py
"""

import time

import planner

FAMILIES = {"sysadmin": ("n", [10, 12, 14, 15]), "traffic": ("length", [7, 9, 11, 13])}
METHODS = {
    "Exact `add`": {"backend": "add"},
    "`apricodd`": {"approx_method": "apricodd", "approx": 0.05},
    "Exact `aadd`": {"backend": "aadd"},
    "`madcap`": {"approx_method": "madcap", "approx": 0.05},
}
LONG = 5


def seconds(model: planner.Model, options: dict) -> float:
    started = time.process_time()
    assert planner.solve(model, horizon=10, threads=1, **options).summary["status"] == "solved"
    return time.process_time() - started


if __name__ == "__main__":
    seconds(planner.load("sysadmin"), METHODS["`madcap`"])  # loads the modules
    print("| Model |", " | ".join(METHODS), "|")
    print("|---" * (len(METHODS) + 1) + "|")
    for name, (parameter, sizes) in FAMILIES.items():
        times = dict.fromkeys(METHODS, 0.0)
        for size in sizes:
            model, cells = planner.load(name, **{parameter: size}), []
            for method, options in METHODS.items():
                if is_tried := times[method] < LONG:
                    times[method] = seconds(model, options)
                cells.append(f"{times[method]:.2f}" if is_tried else "")
            print(f"| `{name} --set {parameter}={size}` |", " | ".join(cells), "|", flush=True)
