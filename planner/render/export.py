"""Write a policy or a value function to a file, whose extension picks the form."""

import warnings
from contextlib import suppress
from pathlib import Path

from planner.render import dot, drawing, listings, terms
from planner.render.graph_drawing import graph_to_csv, graph_to_dot, graph_to_rules
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.files import kind_of, write_file
from planner.solution.factored import GreedyPolicy
from planner.solution.graph import PolicyGraph
from planner.solution.solution import Solution

DRAWINGS = ("dot", *dot.PICTURES)

_MOST_NODES_OF_A_POLICY = 30  # a larger one does not fit on a screen


def write_drawing(path: Path, text: str) -> None:
    """Write DOT text as it is, or as the picture that the file's extension names."""
    write_file(path, dot.render(text, kind_of(path, DRAWINGS)))


def export(
    solution: Solution, path: Path, what: str, steps_to_go: int | None, depth: int | None
) -> None:
    """`what` is "policy", "value" or "terms". `depth` cuts a drawing, or a policy graph in any
    form. A factored solution that is too large for the form that is asked is written as terms."""
    kind, policy = kind_of(path, [*DRAWINGS, "txt", "csv", "policy"]), solution.policy
    if kind == "policy" and (what == "terms" or not isinstance(policy, PolicyGraph)):
        raise InputError("a .policy file holds the alpha vectors of a model with observations")
    if what == "terms":
        text = _terms(solution, kind, steps_to_go, depth)
    elif isinstance(policy, PolicyGraph):
        if what != "policy" or steps_to_go is not None:
            raise InputError(
                "with observations, export writes the policy from the first belief, so it takes "
                "neither --what value nor --steps-to-go; query gives the value of any belief"
            )
        if kind == "policy":
            from planner.pomdp.writing.policy import policy_text

            text = policy_text(solution)
        else:
            write = {"csv": graph_to_csv, "txt": graph_to_rules}.get(kind, graph_to_dot)
            text = write(policy, solution.actions, depth)
    elif (
        what == "policy"
        and kind in DRAWINGS
        and not depth
        and (short := _simplified(solution, steps_to_go))
    ):
        text = short
    else:
        try:
            text = _whole(solution, what, kind, steps_to_go, depth)
        except InputError:
            if not isinstance(policy, GreedyPolicy):
                raise
            text = _terms(solution, kind, steps_to_go, depth)  # which refuses wrong steps again
            form = {"csv": "a row for each state", "txt": "a list of cases"}.get(kind, "a diagram")
            note = f"the {what} is too large for {form}, so {path} holds its local terms"
            warnings.warn(note, ModelWarning, stacklevel=1)
    write_file(path, dot.render(text, kind) if kind in DRAWINGS else text.encode())


def export_rule(solution: Solution, path: Path, rule: str) -> None:
    from planner.render.rule_drawing import rule_to_dot

    write_drawing(path, rule_to_dot(solution, rule))


def export_chain(solution: Solution, path: Path, rule: str | None) -> None:
    """Write the Markov chain that the saved policy induces, or that a rule does."""
    from planner.render import chain_files
    from planner.rules.explanation import ready_for_rules
    from planner.rules.markov_chain import markov_chain
    from planner.rules.policy import RulePolicy
    from planner.rules.reading import read_rule

    is_table = kind_of(path, ["csv", "prism", "pm"]) == "csv"
    solution, names = ready_for_rules(solution)
    if rule is None and getattr(solution.policy, "lotteries", None):
        raise InputError(
            "this policy draws its actions, which a chain file cannot show; give a --rule"
        )
    policy = solution.policy if rule is None else RulePolicy(read_rule(names, rule))
    write = chain_files.chain_to_csv if is_table else chain_files.chain_to_prism
    write_file(path, write(solution, markov_chain(solution, policy)).encode())


def _simplified(solution: Solution, steps_to_go: int | None) -> str | None:
    """A short rule that stands in for a large policy, as DOT. None if the policy is small, or if
    no episodes can be sampled."""
    stage = solution.stage_for(solution.timed([], steps_to_go)[1])
    solution.policy.solved_states(stage)  # which refuses wrong steps
    with suppress(InputError):  # a factored policy may be too large to have a diagram
        if solution.policy.diagram(stage).size <= _MOST_NODES_OF_A_POLICY:
            return None
    from planner.render.rule_drawing import imitation_to_dot

    with suppress(InputError):
        return imitation_to_dot(solution, steps_to_go)
    return None


def _whole(
    solution: Solution, what: str, kind: str, steps_to_go: int | None, depth: int | None
) -> str:
    if kind == "csv" and solution.summary["backend"] == "grid":
        from planner.render.cell_table import cells_to_csv

        return cells_to_csv(solution, what, steps_to_go)
    stage = solution.stage_for(solution.timed([], steps_to_go)[1])
    if kind in DRAWINGS:
        return drawing.to_dot(solution, what, stage, depth)
    if kind == "csv":
        return listings.to_csv(solution, what, steps_to_go)
    return listings.to_cases(solution, what, stage)


def _terms(solution: Solution, kind: str, steps_to_go: int | None, depth: int | None) -> str:
    if not isinstance(solution.policy, GreedyPolicy):
        raise InputError(
            "only a solution of --approx-method factored has local terms; "
            "give --what policy or --what value"
        )
    q = solution.policy.stages.at(steps_to_go).action_values
    if kind in DRAWINGS:
        return terms.terms_to_dot(solution, q, depth)
    return (terms.terms_to_csv if kind == "csv" else terms.terms_to_text)(solution, q)


def folder_drawings(solution: Solution) -> dict[str, str]:
    """The drawings that a solution folder holds, by their file names."""
    if isinstance(solution.policy, PolicyGraph):
        return {"policy.dot": graph_to_dot(solution.policy, solution.actions)}
    if solution.has_only_counts or not solution.policy.has_diagram:
        return {}  # the size of its diagrams is not known until they are built
    sizes = {"value": solution.summary["value_nodes"], "policy": solution.summary["policy_nodes"]}
    small = [what for what, size in sizes.items() if size <= drawing.MOST_NODES_DRAWN_WHOLE]
    return {f"{what}.dot": drawing.to_dot(solution, what) for what in small}
