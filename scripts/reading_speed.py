"""Time the reader of the language on generated files, in CPU seconds.

python scripts/reading_speed.py [MEGABYTES]
"""

import itertools
import random
import sys
import time

import planner
from planner.model.limits import allow_deep_nesting

rng = random.Random(0)
HEAD = "state up[0..999]: bool = true  state stock: int[0, 99] = 0  action wait  horizon 2\n"


def up() -> str:
    return f"up[{rng.randrange(1000)}]"


def tree(depth: int) -> str:
    if not depth:
        return f"bernoulli({rng.random():.4f})"
    return f"if {up()} then ({tree(depth - 1)}) else ({tree(depth - 1)})"


LINES = {
    "decision trees": lambda i: f"action a{i} {{\n  next {up()} ~ {tree(4)}\n}}\n",
    "rewards": lambda i: f"reward if {up()} and stock > {i % 99} then {rng.random():.4f} else 0\n",
    "named terms": lambda i: (
        f"let level{i} = max(stock - {i % 50}, 0) * {rng.random():.3f} + min(stock, {i % 20})\n"
    ),
    "lists": lambda i: f"param row{i} = [{', '.join(f'{rng.random():.5f}' for _ in range(100))}]\n",
}


def main() -> None:
    allow_deep_nesting()
    size = float(sys.argv[1]) * 1e6 if sys.argv[1:] else 1e6
    planner.parse(HEAD)
    for name, line in LINES.items():
        lines, length = [HEAD], 0
        for i in itertools.takewhile(lambda _: length < size, itertools.count()):  # noqa: B023
            lines.append(line(i))
            length += len(lines[-1])
        started = time.process_time()
        planner.parse("".join(lines))
        print(f"{name}: {length / 1e6 / (time.process_time() - started):.2f} MB/s", flush=True)


if __name__ == "__main__":
    main()
