"""Write a decision process, unrolled, for the solvers of marginal MAP and of stochastic SAT."""

from pathlib import Path

from planner.compiler.checking import check_model
from planner.formats.sdimacs import write_sdimacs
from planner.formats.uai import uai_text
from planner.inference.compiling import Compilation
from planner.inference.decomposition import decomposed
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.pomdp.conformant.clauses import Clauses
from planner.pomdp.conformant.encoding import encoded
from planner.pomdp.conformant.solver import prepared
from planner.runtime.limits import Limits

KINDS = (".uai", ".sdimacs")


def unrolled_files(model: Model, options: Options, path: Path) -> tuple[dict[Path, str], str]:
    """The text of each file to write, and a sentence that relates their optimum to the value."""
    (model, criterion), budget = prepared(model, options), Limits().budget
    check_model(model)
    encoding = encoded(model, int(criterion.horizon), criterion.discount, budget)
    if path.suffix.lower() == ".uai":
        network, scale = decomposed(encoding.network), encoding.scale
        query = [len(encoding.actions), *[network.places[action] for action in encoding.actions]]
        text = uai_text(network, Compilation(network, budget).tables())
        files = {path: text, path.with_suffix(".query"): " ".join(map(str, query)) + "\n"}
        return files, _meaning(encoding.offset, scale)
    clauses = Clauses(encoding, budget)
    legend = [
        meaning := _meaning(encoding.offset, clauses.scale),
        "An action's variables are the bits of its number, the lowest first.",
        *[f"action {number}: {action.name}" for number, action in enumerate(model.actions)],
        *[f"{a.name}: {' '.join(map(str, clauses.bits[a]))}" for a in encoding.actions],
    ]
    return {path: write_sdimacs(clauses.formula, legend)}, meaning


def _meaning(offset: float, scale: float) -> str:
    if (offset, scale) == (0, 1):
        return "a plan earns its probability"
    return f"a plan that is always legal earns {offset!r} + {scale!r} x its probability"
