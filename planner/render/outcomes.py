"""The words for the leaves of a piecewise diagram, and for actions that are drawn."""

from collections.abc import Sequence

from planner.diagrams.xadd.piecewise import PiecewiseSum, is_unsolved
from planner.diagrams.xadd.polynomial import Polynomial, constant_of
from planner.formats.formulas import Formulas
from planner.formats.labels import NO_ACTION_LABEL, condition, lottery_label
from planner.solution.solution import Optimum, Solution


def action_number(annotations: tuple[Polynomial, ...]) -> int:
    return int(constant_of(annotations[0]) or 0)


def outcome_labels(
    solution: Solution, what: str, diagram: PiecewiseSum, index: int, separator: str = ", "
) -> list[str]:
    """For each leaf of one part: its formula, or its action with the formulas of its parameters."""
    part = diagram.parts[index]
    formulas = Formulas(part, solution.variables)

    def decision(annotations: tuple[Polynomial, ...]) -> str:
        number = action_number(annotations)
        if (name := solution.action_name(number)) is None:
            return NO_ACTION_LABEL
        parameters = solution.action_parameters[number]
        own = [parameters[slot] for slot in diagram.slots[index]] if diagram.slots else parameters
        settings = [formulas.setting(*pair) for pair in zip(own, annotations[1:], strict=True)]
        if len(parameters) > 1 or isinstance(solution, Optimum):
            settings = [f"{v.name} = {text}" for v, text in zip(own, settings, strict=True)]
        return " ".join(
            filter(None, ["" if isinstance(solution, Optimum) else name, separator.join(settings)])
        )

    return [
        formulas.value(value) if what == "value" or is_unsolved(value) else decision(annotations)
        for value, annotations in part.leaves
    ]


def lottery_lines(solution: Solution) -> list[str]:
    """A line for each state in which the policy draws its action."""

    def line(row: Sequence[int]) -> str:
        tests = [condition(v, [place]) for v, place in zip(solution.variables, row, strict=True)]
        return f"if {' and '.join(tests)}: {lottery_label(solution.lottery(row))}"

    return list(map(line, getattr(solution.policy, "lotteries", ())))
