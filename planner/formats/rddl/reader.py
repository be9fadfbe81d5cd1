"""Read an RDDL problem into the one model. docs/rddl.md tells what is solved, and how."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from planner.formats.parsing import Node
from planner.formats.rddl.actions import JointActionSearch
from planner.formats.rddl.draws import Draws, is_draw
from planner.formats.rddl.fluents import ACTION, CONSTANT, OBSERVED, STATE, Fluent, Fluents, Key
from planner.formats.rddl.grounding import Binding, Grounder, Lifted, Scope
from planner.formats.rddl.problem import GroundProblem
from planner.formats.rddl.saved import Saved, restore
from planner.formats.rddl.syntax import Blocks, parse
from planner.formats.rddl.terms import Term, expression, kind
from planner.model import build, mdp
from planner.model.expressions import Certain, Const, Expr, Read
from planner.model.intervals import ANY
from planner.model.mdp import (
    ActionParameters,
    Concurrency,
    Initial,
    JointAction,
    LocatedExpr,
    Model,
)
from planner.model.parts import operands
from planner.model.settings import checked_discount, checked_horizon
from planner.model.variables import BOOL, Domain, Finite, Kind, Real, Value, Variable
from planner.runtime.errors import InputError, ModelWarning, Position, Source

INSTANCE = "instance"
"""The parameter that picks one of several instances in a file."""

_FLAG_NOTE = (
    "a state invariant fails in the initial state. As in pyRDDLGym, it is tested only after each "
    "step; the added state variable {} holds the outcome"
)


def read_rddl(
    sources: Sequence[Source],
    parameters: Mapping[str, str],
    horizon: float | None = None,
    saved: Saved | None = None,
) -> Model:
    """The ranges of integers may depend on the horizon, if that is to differ from the instance's.

    With `saved`, the model is the one that planner 0.1.0 solved, whose invariants end no episode.
    """
    blocks = parse(sources, parameters.get(INSTANCE))
    overrides = {name: text for name, text in parameters.items() if name != INSTANCE}
    whole = Source(sources[-1].name, "\n".join(source.text for source in sources))
    return _Reader(blocks, Fluents(blocks, overrides)).model(whole, parameters, horizon, saved)


class _Reader:
    def __init__(self, blocks: Blocks, fluents: Fluents) -> None:
        self.guards: list[Term] = []
        self._domain, self._instance, self._fluents = blocks.domain, blocks.facts[-1], fluents
        self._grounder = Grounder(fluents, blocks.domain, self)
        self._draws = Draws(self._grounder, self.guards)
        self._first: dict[Variable, Value] = {}
        self._defaults: dict[Variable, Value] = {}
        self._dynamics: dict[Variable, LocatedExpr] = {}
        self._declared_at: dict[Variable, Position] = {}
        self._terms: dict[tuple[str, Key], Term | None] = {}  # None while it is being grounded
        for fluent in fluents.by_name.values():
            for key in fluents.keys(fluent) if fluent.role in (STATE, ACTION) else ():
                variable = self._variable(fluent, key)
                values = self._first if fluent.role == STATE else self._defaults
                values[variable] = fluent.value(key)
                self._terms[fluent.name, key] = Read(variable)
        self._definitions = self._translate_definitions()

    def read(self, fluent: Fluent, key: Key, is_primed: bool, at: Position) -> Term:
        if is_primed and fluent.role != STATE:
            raise InputError(f"{fluent.name} is no state-fluent, so it has no next value", at)
        if (fluent.name, key) not in self._terms:
            self._terms[fluent.name, key] = None
            self._terms[fluent.name, key] = self._intermediate(fluent, key)
        if (term := self._terms[fluent.name, key]) is None:
            raise InputError(f"a cycle: {fluent.ground_name(key)} depends on itself", at)
        return Read(term.variable.primed) if is_primed and isinstance(term, Read) else term

    def draw(self, node: Node, scope: Scope) -> Lifted | None:
        return self._draws.inside(node, scope) if is_draw(node) else None

    def model(
        self,
        source: Source,
        parameters: Mapping[str, str],
        horizon: float | None,
        saved: Saved | None,
    ) -> Model:
        start = self._domain.at(self._domain.node)
        if not self._first:
            raise InputError("the problem has no state-fluent", start)
        for fluent in self._fluents.by_name.values():
            for key in self._fluents.keys(fluent) if fluent.role == STATE else ():
                state = self.read(fluent, key, True, start)
                assert isinstance(state, Read)
                self._define(state.variable, fluent, key)
        observations = self._observations(start)
        mdp.parents_first(self._dynamics)
        reward = self._reward()
        problem = self._ground_problem(observations, reward)
        settings = self._settings()
        steps = settings["horizon"] if horizon is None else horizon
        choices, failing, ranges_hold = None, list[LocatedExpr](), False
        if saved:
            choices = restore(problem, saved)
            settings["horizon"] = steps  # the saved ranges may hold for no longer
            _warn_of_invariants(problem)
        else:
            failing, ranges_hold = problem.infer_ranges(math.inf if steps is None else steps)
        declared = len(self._first)
        terminations = [*problem.terminations, *problem.terminal_conditions(failing)]
        notes = [_FLAG_NOTE.format(flag.name) for flag in list(self._first)[declared:]]
        preconditions = list(problem.preconditions)
        concurrency = self._concurrency(problem, preconditions, choices, start)
        draws = {v: LocatedExpr(Certain(Const(x), start), start) for v, x in self._first.items()}
        return Model(
            source=source,
            states=tuple(self._first),
            action_variables=tuple(concurrency.defaults),
            concurrency=concurrency,
            dynamics=self._dynamics,
            observations=observations,
            legal=mdp.joined("and", preconditions, start),
            preconditions=tuple(preconditions),
            reward=reward,
            terminal=mdp.joined("or", terminations, start),
            initial=Initial(draws),
            parameters=dict(parameters),
            ranges_hold_for_ever=ranges_hold,
            notes=tuple(notes),
            **settings,
        )

    def _observations(self, at: Position) -> tuple[Variable, ...]:
        fluents = [fluent for fluent in self._fluents.by_name.values() if fluent.role == OBSERVED]
        terms = [self.read(f, key, False, at) for f in fluents for key in self._fluents.keys(f)]
        return tuple(term.variable for term in terms if isinstance(term, Read))

    def _variable(self, fluent: Fluent, key: Key) -> Variable:
        """Make a ground fluent's variable. A number has a dummy range until one is inferred."""
        domains: dict[Kind, Domain] = {Kind.BOOL: BOOL, Kind.INT: Finite((0,)), Kind.REAL: Real()}
        domain = domains.get(fluent.kind) or Finite(tuple(self._fluents.members[fluent.range]))
        self._declared_at[variable := Variable(fluent.ground_name(key), domain)] = fluent.at
        return variable

    def _translate_definitions(self) -> dict[str, tuple[Callable[[Key], Term], bool, Position]]:
        """For each fluent: how to ground its definition, whether that is a distribution, and where."""
        found: dict[str, tuple[Callable[[Key], Term], bool, Position]] = {}
        for node in self._domain.entries("cpfs"):
            name, parameters, body = node.children
            fluent = self._fluents.by_name.get(name.removesuffix("'"))
            is_defined = fluent and fluent.role not in (ACTION, CONSTANT)
            if not (fluent and is_defined and name.endswith("'") == (fluent.role == STATE)):
                cause = "expected a state-fluent with a prime, or an intermediate one without"
                raise self._domain.error(cause, name)
            variables = list(map(str, parameters.children)) if parameters else []
            if fluent.name in found or len(set(variables)) != len(fluent.types):
                cause = f"{fluent.name} needs one definition, with {len(fluent.types)} variables"
                raise self._domain.error(cause, name)
            scope = dict(zip(variables, fluent.types, strict=True))
            is_random = any(map(is_draw, body.iter_subtrees()))
            is_finite = fluent.kind in (Kind.BOOL, Kind.NAMED)
            is_drawn = fluent.role in (STATE, OBSERVED) or (is_random and is_finite)
            translate = self._draws.distribution if is_drawn else self._grounder.translate
            ground = partial(_for_key, translate(body, scope), variables)
            found[fluent.name] = ground, is_drawn, self._domain.at(name)
        for fluent in self._fluents.by_name.values():
            if fluent.role not in (ACTION, CONSTANT) and fluent.name not in found:
                raise InputError(f"{fluent.name} has no definition in the cpfs", fluent.at)
        return found

    def _intermediate(self, fluent: Fluent, key: Key) -> Term:
        """Ground an intermediate fluent. A random one is a variable, as its readers share it."""
        outer = self.guards[:], self._draws.inline
        self.guards[:], self._draws.inline = [], []
        if self._definitions[fluent.name][1]:
            self._define(variable := self._variable(fluent, key), fluent, key)
            term: Term = Read(variable)
        else:
            term = self._grounded(fluent, key)
            self._dynamics |= self._draws.as_variables(fluent.ground_name(key))
        self.guards[:], self._draws.inline = outer
        return term

    def _define(self, variable: Variable, fluent: Fluent, key: Key) -> None:
        self._draws.inline = []
        distribution = self._draws.folded(expression(self._grounded(fluent, key)))
        self._dynamics |= self._draws.as_variables(variable.name)
        self._dynamics[variable] = LocatedExpr(distribution, self._definitions[fluent.name][2])

    def _grounded(self, fluent: Fluent, key: Key) -> Term:
        ground, _, at = self._definitions[fluent.name]
        term = ground(key)
        if not kind(term).fits(fluent.kind):
            cause = f"{fluent.name} is of type {fluent.range}, but this gives {kind(term).value}"
            raise InputError(cause, at)
        return term

    def _reward(self) -> LocatedExpr:
        nodes = list(self._domain.entries("reward"))
        if len(nodes) != 1:
            culprit = nodes[1] if nodes else self._domain.node
            raise self._domain.error("the domain needs one reward", culprit)
        self._draws.inline = []
        term = self._grounder.typed(nodes[0], {}, Kind.REAL)({})
        self._dynamics |= self._draws.as_variables("the reward")
        return LocatedExpr(expression(term), self._domain.at(nodes[0]))

    def _conditions(self, section: str, whole: bool = False) -> list[LocatedExpr]:
        """Ground a section's conditions. Unless `whole`, conjunctions are split into parts."""
        found, known = [], {*self._first, *(() if whole else self._defaults)}
        for node in self._domain.entries(section):
            e, at = expression(self._grounder.typed(node, {}, Kind.BOOL)({})), self._domain.at(node)
            if others := e.reads - known:
                raise InputError(f"this may not depend on {min(v.name for v in others)}", at)
            found += [LocatedExpr(part, at) for part in ([e] if whole else operands(e, "and"))]
        return found

    def _settings(self) -> dict[str, Any]:
        horizon, discount = (self._number(name) for name in ("horizon", "discount"))
        return {
            "horizon": horizon and checked_horizon(*horizon),
            "discount": checked_discount(*discount) if discount else 1.0,
        }

    def _number(self, name: str) -> tuple[float, Position] | None:
        if (token := self._instance.key(name)) is None:
            return None
        if token.type != "SIGNED" and token != "pos-inf":
            raise self._instance.error(f"expected a number or pos-inf, not '{token}'", token)
        value = math.inf if token == "pos-inf" else float("".join(token.split()))
        return value, self._instance.at(token)

    def _ground_problem(
        self, observations: Sequence[Variable], reward: LocatedExpr
    ) -> GroundProblem:
        """Gather the ground problem, without the action fluents that nothing reads."""
        constraints, invariants = self._conditions("constraints"), self._conditions("invariants")
        readers = [*constraints, reward, *self._dynamics.values()]
        read = frozenset().union(*[e.reads for e, _ in readers])
        return GroundProblem(
            first=self._first,
            defaults={v: default for v, default in self._defaults.items() if v in read},
            dynamics=self._dynamics,
            counts=self._draws.counts,
            observations=observations,
            reward=reward,
            preconditions=[c for c in constraints if not c.expression.reads <= self._first.keys()],
            state_constraints=[c for c in constraints if c.expression.reads <= self._first.keys()],
            invariants=invariants,
            terminations=self._conditions("termination", whole=True),
            declared_at=self._declared_at,
        )

    def _concurrency(
        self,
        problem: GroundProblem,
        preconditions: list[LocatedExpr],
        listed: list[JointAction] | None,
        at: Position,
    ) -> Concurrency:
        used, too_wide = problem.defaults, problem.too_wide()
        defaults = {v: v.domain.indices[x] for v, x in used.items() if not v.is_real}
        most, place = self._number("max-nondef-actions") or (math.inf, at)
        if most < len(used) and len(defaults) < len(used):
            changes = [build.call("!=", [Read(v), Const(x)], place) for v, x in used.items()]
            few = build.call("<=", [build.call("+", changes, place), Const(most)], place)
            preconditions.append(LocatedExpr(few, place))
        constraints: list[Expr] = [located.expression for located in preconditions]
        parameters = ActionParameters(tuple(variable for variable in used if variable.is_real), at)

        search = JointActionSearch(defaults, constraints, most, place, too_wide)

        reals = [float(used[variable]) for variable in parameters.variables]
        return Concurrency(defaults, lambda: listed or search, parameters, reals, most, too_wide)


def _warn_of_invariants(problem: GroundProblem) -> None:
    if unproven := problem.may_fail({v: ANY for v in problem.first if v.is_real}):
        cause = "planner 0.1.0 made this solution, and let an episode go on after an invariant"
        cause += " failed; if this one can fail, solve the model again"
        warnings.warn(f"{unproven[0].at}: {cause}", ModelWarning, stacklevel=1)


def _for_key(ground: Callable[[Binding], Term], variables: list[str], key: Key) -> Term:
    return ground(dict(zip(variables, key, strict=True)))
