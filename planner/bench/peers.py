"""Other solvers, each behind an optional package. Their times leave out reading, as ours do."""

import math
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from planner.bench import storm
from planner.formats.prism.writer import to_prism
from planner.formats.reading import with_settings
from planner.mdp.criteria import Total, criterion_of
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.runtime.errors import InputError

_STORM_PRECISION = 1e-6  # its default


class Peer(NamedTuple):
    """Another solver: the package to install, the module to import, and how to run it."""

    package: str
    module: str
    solve: Callable[[Model, Sequence[Path], Options], dict[str, Any]]


@contextmanager
def _timed(found: dict[str, Any], options: Options) -> Iterator[None]:
    """A peer cannot be asked to stop, so the alarm ends its process."""
    signal.setitimer(signal.ITIMER_REAL, options.time_limit or 0)
    started = time.perf_counter()
    yield
    found["seconds"] = time.perf_counter() - started
    signal.setitimer(signal.ITIMER_REAL, 0)


def _storm(engine: str, model: Model, files: Sequence[Path], options: Options) -> dict[str, Any]:
    """Time Storm as it builds the model and checks it. With no initial state, every state is one."""
    import stormpy

    if question := model.parameters.get("property"):  # so the file is in Storm's own language
        if options.horizon is not None or options.discount is not None:
            raise InputError("Storm answers the property as it is, with no horizon or discount")
        (own := files[0].with_name("model.prism")).write_text(model.source.text, encoding="utf-8")
        constants = {name: x for name, x in model.parameters.items() if name != "property"}
        with _timed({}, options):
            return storm.check(own, constants, question, engine)
    criterion = criterion_of(model, options)
    if model.budgets:
        raise InputError("the conversion for Storm does not state budgets")
    if isinstance(criterion, Total):
        raise InputError(f"the conversion for Storm does not state the {criterion.name} reward")
    model = with_settings(model, criterion.horizon, criterion.discount)
    initial = None if options.all_states else model.initial
    path = files[0].with_name("converted.prism")
    prism = to_prism(
        replace(model, discount=criterion.discount, horizon=criterion.horizon, initial=initial),
        allow_costs=criterion.horizon == math.inf,  # the hybrid engine is wrong about Rmin [C<=H]
    )
    path.write_text(prism.text, encoding="utf-8")
    program = stormpy.parse_prism_program(str(path)).substitute_formulas()
    total = "F ended" if prism.steps == math.inf else f"C<={prism.steps}"  # only sparse knows C
    questions = stormpy.parse_properties(f"{prism.operator}=? [{total}]", program)
    environment = stormpy.Environment()
    if prism.steps == math.inf:  # Storm stops at a small relative change, which bounds no error
        precision = _STORM_PRECISION * (1 - criterion.discount) / max(1, prism.offset)
        environment.solver().min_max().precision = stormpy.Rational(precision)
    found: dict[str, Any] = {"backend": engine}
    with _timed(found, options):
        build = stormpy.build_model if engine == "sparse" else stormpy.build_symbolic_model
        built, chosen = build(program, questions), getattr(stormpy.Engine, engine.upper())
        result = stormpy.model_checking(
            built, questions[0], engine=chosen, only_initial_states=True, environment=environment
        )
    stormpy.filter_initial_states(result, built)
    least, most = sorted(
        (-1 if model.minimizes else 1) * prism.sign * (float(answer) - prism.offset)
        for answer in (result.get_min(), result.get_max())
    )
    found["states"] = built.nr_states
    return found | ({"value": most} if initial else {"min": least, "max": most})


def _symbolic(model: Model, files: Sequence[Path], options: Options) -> dict[str, Any]:
    """Time pyRDDLGym-symbolic as it compiles its XADDs and iterates."""
    from pyRDDLGym.core.grounder import RDDLGrounder
    from pyRDDLGym.core.parser.parser import RDDLParser
    from pyRDDLGym.core.parser.reader import RDDLReader
    from pyRDDLGym_symbolic.core.model import RDDLModelXADD
    from pyRDDLGym_symbolic.mdp.mdp_parser import MDPParser
    from pyRDDLGym_symbolic.solver.vi import ValueIteration

    from planner.gym import gym_name

    criterion = criterion_of(model, options)
    if not model.concurrency or model.parameters or criterion.horizon == math.inf:
        raise InputError("pyRDDLGym-symbolic takes RDDL as it is written, and a finite horizon")
    parser = RDDLParser(None, False)
    parser.build()
    tree = parser.parse(RDDLReader(*map(str, files)).rddltxt)
    grounded = RDDLGrounder(tree).ground()
    found: dict[str, Any] = {"backend": "xadd"}
    with _timed(found, options):
        compiled = RDDLModelXADD(grounded, reparam=False)
        compiled.compile()
        limit = min(tree.instance.max_nondef_actions, len(grounded.action_fluents))
        mdp = MDPParser().parse(compiled, criterion.discount, concurrency=limit, is_vi=True)
        steps = int(criterion.horizon)
        value = ValueIteration(mdp=mdp, max_iter=steps, perform_reduce_lp=False).solve()[
            "value_dd"
        ][-1]
    names = {gym_name(state.name) for state in model.states}
    first = {compiled.ns[name]: x for name, x in grounded.state_fluents.items() if name in names}
    flags = {symbol: x for symbol, x in first.items() if isinstance(x, bool)}
    numbers = {symbol: x for symbol, x in first.items() if symbol not in flags}
    return found | {"value": float(mdp.context.evaluate(value, flags, numbers))}


PEERS = {
    **{
        f"storm-{engine}": Peer("stormpy", "stormpy", partial(_storm, engine))
        for engine in ("sparse", "hybrid", "dd")
    },
    "pyrddlgym-symbolic": Peer("pyRDDLGym-symbolic", "pyRDDLGym_symbolic", _symbolic),
}
