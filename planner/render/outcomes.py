"""The words for the leaves of a piecewise diagram."""

from planner.diagrams.xadd.atoms import Terms, constant_of
from planner.diagrams.xadd.piecewise import Sum, is_unsolved
from planner.render.formulas import Formulas
from planner.render.labels import NO_ACTION_LABEL
from planner.solution.solution import Solution


def action_number(notes: tuple[Terms, ...]) -> int:
    return int(constant_of(notes[0]) or 0)


def outcome_labels(
    solution: Solution, what: str, diagram: Sum, index: int, separator: str = ", "
) -> list[str]:
    """For each leaf of one part: its formula, or its action with the formulas of its parameters."""
    part = diagram.parts[index]
    formulas = Formulas(part, solution.variables)

    def decision(notes: tuple[Terms, ...]) -> str:
        number = action_number(notes)
        if (name := solution.action_name(number)) is None:
            return NO_ACTION_LABEL
        controls = solution.controls[number]
        own = [controls[slot] for slot in diagram.slots[index]] if diagram.slots else controls
        settings = [formulas.setting(*pair) for pair in zip(own, notes[1:], strict=True)]
        if len(controls) > 1 or solution.is_optimum:
            settings = [f"{v.name} = {text}" for v, text in zip(own, settings, strict=True)]
        return " ".join(
            filter(None, ["" if solution.is_optimum else name, separator.join(settings)])
        )

    return [
        formulas.value(value) if what == "value" or is_unsolved(value) else decision(notes)
        for value, notes in part.leaves
    ]
