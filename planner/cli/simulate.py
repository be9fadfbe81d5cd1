"""`planner simulate`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common


@click.command(short_help="Run a solution's policy, and estimate what it earns.")
@common.solution_argument
@click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1)
@click.option(
    "--episodes",
    type=click.IntRange(1, 10**7),
    default=1000,
    show_default=True,
    metavar="N",
    help="Run N episodes.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="End the episodes of an infinite horizon after N steps.",
)
@common.rule_option
@common.initial_option
@common.seed_option
@click.option("--trace", is_flag=True, help="Show each step of the first episode.")
@click.option(
    "--replan", is_flag=True, help="In a POMDP, choose each action from the current belief."
)
@click.option(
    "--explore",
    type=click.FloatRange(0, 1),
    default=0.0,
    metavar="P",
    help="Take a random legal action with probability P.",
)
@common.output_option("FILE.csv", "Write every step, as data for the command learn.")
@common.json_option
def simulate(
    folder: Path,
    assignments: Sequence[str],
    episodes: int,
    steps: int | None,
    rule: str | None,
    initial: Path | None,
    seed: int,
    trace: bool,
    replan: bool,
    explore: float,
    output: Path | None,
    as_json: bool,
) -> None:
    """Estimate what the policy of SOLUTION earns, by running random episodes. They start in the
    model's initial state, or in a state that you give as NAME=VALUE pairs. For a POMDP, give a
    belief as you would for query.

    \b
    Example:
      planner simulate sysadmin.solution --episodes 10000 --trace
    """
    import numpy as np

    from planner.api import acting
    from planner.cli.belief_query import belief_words
    from planner.formats.csv_files import csv_columns
    from planner.model.variables import show
    from planner.runtime.files import kind_of, write_file

    state = dict(common.pairs(assignments)) or None
    solution = common.open_solution(folder)
    paid = "cost" if solution.minimizes else "reward"
    outcome = acting.simulate(
        solution,
        episodes=episodes,
        seed=seed,
        state=state,
        initial=initial,
        explore=explore,
        replan=replan,
        beliefs=trace,
        rule=rule,
        steps=steps,
        records=bool(output and kind_of(output, ["csv"])),
    )
    if output:
        order = np.lexsort(list(outcome.records.values())[1::-1])  # by episode, and then by step
        columns = {
            k: np.fromiter(x, object, len(x))[order].tolist() for k, x in outcome.records.items()
        }
        write_file(output, csv_columns(columns).encode())
    if cut := outcome.unfinished:
        common.note(f"{common.counted(cut, 'episode')} had not ended when cut; --steps sets where")
    if as_json:
        fields = [step._asdict().items() for step in outcome.trace]
        told = [{k.replace("reward", paid): v for k, v in each if v is not None} for each in fields]
        more: dict[str, object] = {}
        more |= ({"trace": told} if trace else {}) | ({"unfinished": cut} if cut else {})
        more |= {"uses": outcome.uses} if outcome.uses else {}
        common.print_json(
            {"mean": outcome.mean, "stderr": outcome.stderr, "episodes": episodes, **more}
        )
        return
    before: dict[str, object] = {}
    for number, step in enumerate(outcome.trace if trace else [], start=1):
        changes = [
            f"{name}={show(x)}"
            for name, x in step.state.items()
            if before.get(name, False) is not x and before.get(name) != x
        ]
        action = " ".join(
            [step.action, *[f"{name}={x:.10g}" for name, x in step.parameters.items()]]
        )
        click.echo(
            f"{number:>3}  {' '.join(changes) or ('(the same)' if before else '(all false)')}"
        )
        if step.belief:
            click.echo(f"     believes {'  '.join(belief_words(step.belief))}")
        seen = "".join(f", sees {name}={show(x)}" for name, x in (step.observed or {}).items())
        click.echo(f"     -> {action}, {paid} {step.reward:.6g}{seen}")
        before = dict(step.state)
    mean = "mean cost" if solution.minimizes else "mean"
    mean += " a step" * solution.is_average
    basis = f"an estimate from {common.counted(episodes, 'episode')}"
    click.echo(f"{mean} {outcome.mean:.6g}, standard error {outcome.stderr:.2g} ({basis})")
    for name, use in outcome.uses.items():
        click.echo(f"mean use of {name} {use:.6g}")
