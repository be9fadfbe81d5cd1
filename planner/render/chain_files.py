"""Write the Markov chain of a policy as CSV, or for PRISM and Storm."""

import math
from collections.abc import Iterator
from typing import Any

from planner.formats.columns import own_names
from planner.formats.csv_files import csv_text
from planner.formats.prism.writer import identifier
from planner.formats.spelling import decimal
from planner.model.variables import Kind, Variable, show
from planner.rules.markov_chain import MarkovChain
from planner.rules.names import STEPS_TO_GO
from planner.runtime.errors import InputError
from planner.solution.interfaces import NO_ACTION
from planner.solution.solution import Solution


def _moves(chain: MarkovChain, node: int) -> list[tuple[int, float]]:
    entries = slice(*chain.moves.indptr[node : node + 2])
    return list(
        zip(chain.moves.indices[entries].tolist(), chain.moves.data[entries].tolist(), strict=True)
    )


def chain_to_csv(solution: Solution, chain: MarkovChain) -> str:
    """A row for each move. The rows that come from no state give the initial state's distribution."""
    names = [variable.name for variable in solution.variables]
    paid = "cost" if solution.minimizes else "reward"
    steps, *added = own_names([STEPS_TO_GO, "action", paid, "probability"], names)
    is_timed = not solution.is_stationary
    states = [
        [v.domain.values[n] for v, n in zip(solution.variables, row, strict=True)]
        for row in chain.states.tolist()
    ]
    nowhere = [None] * len(names)

    def rows() -> Iterator[list[Any]]:
        for node, chance in enumerate(chain.first.tolist()):
            yield [*nowhere, *[None] * (2 + is_timed), chance, *states[node]]
        for node, action in enumerate(chain.actions.tolist()):
            head = [*states[node], *[int(x) for x in chain.steps_to_go[node : node + is_timed]]]
            head += [solution.action_name(action), solution.shown(float(chain.rewards[node]))]
            for target, chance in _moves(chain, node) or [(-1, 1.0)] * (action != NO_ACTION):
                yield [*head, chance, *(states[target] if target >= 0 else nowhere)]

    return csv_text([*names, *[steps] * is_timed, *added, *[f"{name}'" for name in names]], rows())


def chain_to_prism(solution: Solution, chain: MarkovChain) -> str:
    """A DTMC that keeps the model's variables beside the node's number, for use in properties."""
    if not all(map(math.isfinite, chain.rewards)):
        raise InputError("PRISM has no infinite rewards; write a .csv file")
    variables, count = solution.variables, len(chain.actions)
    names = [identifier("s", n, variable.name) for n, variable in enumerate(variables)]
    texts = [_values(variable) for variable in variables]
    rows = [[each[n] for each, n in zip(texts, row, strict=True)] for row in chain.states.tolist()]
    is_drawn = len(chain.first) > 1

    def step(source: int, moves: list[tuple[int, float]]) -> str:
        updates = []
        for target, chance in moves:
            changed = zip(
                names, rows[max(0, source)], rows[target if target < count else source], strict=True
            )
            settings = [
                f"(node'={target})",
                *[f"({name}'={new})" for name, old, new in changed if old != new],
            ]
            updates.append(f"{decimal(chance)}:{'&'.join(settings)}")
        return f"  [] node={source} -> {' + '.join(updates)};"

    lines = [f"// The Markov chain of a policy for {solution.summary['model']!r}."]
    lines += ["// An added first step, from node -1, draws the initial state."] * is_drawn
    lines.append('// The reward of a step is "gains" less "costs". Neither is discounted.')
    for name, variable in zip(names, variables, strict=True):
        if variable.domain.kind not in (Kind.BOOL, Kind.INT):
            lines.append(
                f"// {name} counts from 0 through {', '.join(repr(show(x)) for x in variable.domain.values)}."
            )
    lines += ["dtmc", "", "module chain", f"  node : [-1..{count}] init {-is_drawn};"]
    for name, variable, own, first in zip(names, variables, texts, rows[0], strict=True):
        is_boolean = variable.domain.kind is Kind.BOOL
        kind = "bool" if is_boolean else f"[{min(map(int, own))}..{max(map(int, own))}]"
        lines.append(f"  {name} : {kind} init {first};")
    lines += [step(-1, list(enumerate(chain.first.tolist())))] * is_drawn
    lines += [step(node, _moves(chain, node) or [(count, 1.0)]) for node in range(count)]
    lines += [f"  [] node={count} -> true;", "endmodule", "", f'label "ended" = node={count};']
    for title, sign in [("gains", 1), ("costs", -1)]:
        amounts = enumerate((sign * chain.rewards).tolist())
        paid = [f"  node={node} : {decimal(x)};" for node, x in amounts if x > 0]
        lines += ["", f'rewards "{title}"', *(paid or ["  true : 0;"]), "endrewards"]
    return "\n".join([*lines, ""])


def _values(variable: Variable) -> list[str]:
    """Booleans and integers keep their values, and others are numbered."""
    is_kept = variable.domain.kind in (Kind.BOOL, Kind.INT)
    return [show(x if is_kept else n) for n, x in enumerate(variable.domain.values)]
