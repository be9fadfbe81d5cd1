"""`planner infer`"""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common
from planner.runtime.errors import InputError

if TYPE_CHECKING:
    from planner.inference.questions import PreparedQuestion
    from planner.runtime.limits import Limits

_WAYS_ON = "; --estimate 100000 gives an estimate by sampling, and --backend add may find structure"


@click.command(short_help="Find posteriors, explanations, samples or best decisions.")
@common.model_arguments
@click.option(
    "--query",
    multiple=True,
    metavar="NAME",
    help="Give this variable's posterior. Repeat this for a joint posterior.",
)
@click.option(
    "--given",
    multiple=True,
    metavar="NAME=VALUE",
    help="State evidence: a value, an interval NAME=LOW..HIGH, or a condition.",
)
@click.option(
    "--expect", multiple=True, metavar="EXPRESSION", help="Give the expectation of this expression."
)
@click.option("--explain", is_flag=True, help="Give the most likely values.")
@click.option(
    "--samples",
    type=click.IntRange(0, 10**7),
    default=0,
    metavar="N",
    help="Draw N exact samples from the posterior.",
)
@click.option(
    "--estimate",
    type=click.IntRange(0, 10**8),
    default=0,
    metavar="N",
    help="Estimate the answer from N samples, instead of computing it exactly.",
)
@common.seed_option
@click.option(
    "--do",
    "actions",
    multiple=True,
    metavar="ACTION",
    help="In a decision process, give one action for each step. The last one is repeated.",
)
@click.option(
    "--query-file",
    type=common.PATH,
    metavar="FILE",
    help="Read the query of a .gm or UAI network from this .query file.",
)
@common.evidence_option
@click.option(
    "--backend",
    type=click.Choice(["auto", "table", "add", "aadd", "xadd"]),
    default="auto",
    help="Choose how factors are stored.",
)
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Use at most N cores.")
@common.output_option("FILE", "Write a plot (.png, .svg, .pdf) or the samples (.csv).")
@common.limit_options
@common.json_option
def infer(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    actions: Sequence[str],
    query_file: Path | None,
    evidence_file: Path | None,
    output: Path | None,
    limits: "Limits",
    as_json: bool,
    **asked: Any,
) -> None:
    """Answer a question about the probabilities in MODEL, which is a network, a decision process,
    or a solution folder with its policy. With no question, give every marginal or, for an influence
    diagram, the best decisions.

    \b
    Examples:
      planner infer rusty_robot --query rains --given rusty=true
      planner infer sysadmin --query 'up[3]@10' --do wait
    """
    from planner.inference import opening
    from planner.inference.elimination import TooWide
    from planner.inference.questions import Question
    from planner.model.mdp import Model
    from planner.runtime.files import kind_of
    from planner.runtime.status import OutOfMemory

    question, started = Question(**asked), time.perf_counter()
    kind = output and kind_of(output, ["csv"] if question.samples else ["png", "svg", "pdf"])
    with limits.enforced():
        policy = common.open_solution(Path(model_name)) if Path(model_name).is_dir() else None
        source = model_name, instance, dict(common.pairs(settings)), query_file
        subject = policy.model if policy else opening.open_subject(*source)
        if isinstance(subject, Model):
            if not subject.initial:
                common.note("the model has no initial state, so all are taken to be equally likely")
            texts = [*question.query, *question.given, *question.expect]
            subject = opening.over_time(subject, policy, actions, texts)
        elif actions:
            raise InputError(
                "--do is for decision processes; fix a network's variable with --given"
            )
        inquiry = opening.inquiry(subject, question, query_file, evidence_file)
        read = time.perf_counter()
        try:
            answer = inquiry.answer(limits.budget)
        except TooWide as error:
            raise OutOfMemory(f"{error}{_WAYS_ON}") from None
        answer["seconds"] = {"read": read - started, "solve": time.perf_counter() - read}
        if output and kind:
            _write(output, kind, inquiry, answer, question.given)
        elif question.samples:
            answer["samples"] = inquiry.sampled_cases()
        if as_json:
            common.print_json(answer)
            return
        count = answer.get("effective_samples", 0)
        basis = (
            "Exactly" if answer["exact"] else f"Estimates, from the worth of {count:,.0f} samples"
        )
        heading = f"{basis}{' given ' * bool(question.given)}{', '.join(question.given)}"
        common.print_rows(heading, list(_lines(inquiry, answer)) or [("", "")])


def _write(
    output: Path,
    kind: str,
    inquiry: "PreparedQuestion",
    answer: Mapping[str, Any],
    given: Sequence[str],
) -> None:
    from planner.formats.csv_files import csv_columns
    from planner.runtime.files import write_file

    if kind == "csv":
        return write_file(output, csv_columns(inquiry.sampled_columns()).encode())
    from planner.render.posteriors import plot_posterior

    if not (posterior := inquiry.posterior or answer.get("distribution")):
        raise InputError("a plot shows the exact posterior of --query")
    names = ", ".join(variable.name for variable in inquiry.query)
    title = " given ".join(filter(None, [names, ", ".join(given)]))
    return write_file(output, plot_posterior(posterior, title, inquiry.network.windows, kind))


def _lines(inquiry: "PreparedQuestion", answer: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    from planner.model.variables import show, show_assignment

    def figure(*path: str) -> str:
        value, error = answer, answer.get("stderr")
        for key in path:
            value, error = value[key], error and error[key]
        return f"{value:.10g}" if answer["exact"] else f"{value:.4g} ± {error:.2g}"

    names = ",".join(variable.name for variable in inquiry.query)
    for x in answer.get("distribution", ()):
        yield f"{names} = {x}", figure("distribution", x)
    yield from ((f"{key} of {names}", figure(key)) for key in ("mean", "variance") if key in answer)
    yield from (("density" * (i == 0), line) for i, line in enumerate(answer.get("density", ())))
    for mass in answer.get("point_masses", ()):
        yield f"{names} = {mass['at']:.10g}", f"{mass['probability']:.10g}"
    for name, each in answer.get("marginals", {}).items():
        yield name, ",  ".join(f"{key} {figure('marginals', name, key)}" for key in each)
    for text in answer.get("expectations", ()):
        yield f"E[{text}]", figure("expectations", text)
    yield from ((name, show(value)) for name, value in answer.get("explanation", {}).items())
    for name, cases in answer.get("decisions", {}).items():
        for number, case in enumerate(cases):
            yield name * (number == 0), f"{case['when']}: {show(case['choose'])}"
    labels = {"probability": "their probability", "expected_utility": "expected utility"}
    yield from ((label, figure(key)) for key, label in labels.items() if key in answer)
    if inquiry.evidence and answer.get("evidence_probability") is not None:
        label = f"evidence {'density' if answer.get('evidence_is_density') else 'probability'}"
        if answer["exact"] and not answer["evidence_probability"]:  # too small for a double
            yield label, f"10^{answer['log10_evidence_probability']:.10g}"
        else:
            yield label, figure("evidence_probability")
    for number, sample in enumerate(answer.get("samples", ()) if inquiry.drawn else (), start=1):
        yield f"sample {number}", show_assignment(sample)
