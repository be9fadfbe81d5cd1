"""A factored Markov decision process, as a dynamic Bayesian network."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from planner.model import build
from planner.model.build import Substitution, Term, terms
from planner.model.expressions import Certain, Expr
from planner.model.graphs import ancestors
from planner.model.relaxation import Relaxation
from planner.model.variables import Variable, arities_of, show
from planner.runtime.errors import InputError, Position, Source, listing

if TYPE_CHECKING:
    from planner.model.quotient import TieSets


class LocatedExpr(NamedTuple):
    """An expression, and where the file states it."""

    expression: Expr
    at: Position


def joined(operator: str, parts: Sequence[LocatedExpr], at: Position) -> LocatedExpr:
    """Combine the parts with an operator. The result lies at the first part, or else at `at`."""
    at = parts[0].at if parts else at
    return LocatedExpr(build.call(operator, [part.expression for part in parts], at), at)


class LearnedDistribution(NamedTuple):
    """A learned distribution of some state variables: its files, and a way to sample it."""

    sources: tuple[Source, ...]
    sample: Callable[[int, Any], Mapping[Variable, Any]]  # takes a count and a random generator


@dataclass(frozen=True)
class Initial:
    """The initial state's distribution: that of `draws`, times `weight`, scaled to sum to 1.

    A variable without a draw is uniform. A draw may read the other variables of the initial state.
    """

    draws: Mapping[Variable, LocatedExpr]
    weight: LocatedExpr | None = None
    weight_sums_to_one: bool = False
    # What the weight, or the draws of its variables, were made from:
    joint: LearnedDistribution | None = None


class Goal(NamedTuple):
    """The states to end in. The model's reward is `rest`, plus 1 for entering them and -1 for
    leaving them."""

    condition: LocatedExpr
    rest: LocatedExpr


class Objective(NamedTuple):
    """The question that a model checker asks. It is solved on a list of the states, and its
    tolerance is a share of each value.

    For a "probability", the model pays 1 on entering the terminal `target`, whose states are shown
    as worth 1. Until "arrival" in a terminal state, a policy that may never get there has an infinite
    reward, or cost. A "total" that has no bound is infinite, and no fault.
    """

    kind: Literal["probability", "arrival", "total"]
    target: LocatedExpr | None = None


class Clock(NamedTuple):
    """The state variable that counts the decisions; see `planner.model.clock`."""

    variable: Variable
    final: LocatedExpr | None  # the reward after the last step
    reward: LocatedExpr  # of the model, without the final one
    terminal: LocatedExpr  # of the model, without the end of the horizon


class BudgetLimit(NamedTuple):
    """A limit on the expected spending, which is summed up as the rewards are."""

    name: str
    spent: LocatedExpr  # in one step; it may read all that the reward may
    limit: float
    is_least: bool  # whether at least this much must be spent
    at: Position


class ActionParameters(NamedTuple):
    """The real numbers that are chosen along with an action, and where that is declared."""

    variables: tuple[Variable, ...]
    at: Position


class JointAction(NamedTuple):
    """A setting of all action variables, given by those that differ from their defaults."""

    name: str
    changed: Mapping[Variable, int]

    @classmethod
    def of(cls, changed: Mapping[Variable, int]) -> "JointAction":
        values = {variable.name: variable.domain.values[i] for variable, i in changed.items()}
        settings = [name if x is True else f"{name}={show(x)}" for name, x in values.items()]
        return cls(",".join(settings) or "noop", changed)


class Concurrency(NamedTuple):
    """Several action variables. A joint action changes a few of them from their defaults."""

    defaults: Mapping[Variable, int]
    choices: Callable[[], Iterable[JointAction]]  # raises `TooLarge` if they cannot be listed
    parameters: ActionParameters  # of every action
    real_defaults: Sequence[float] = ()  # of those parameters
    most_changed: float = math.inf  # of the action variables, which `choices` keeps to
    too_wide: InputError | None = None  # why no solver but policy search can hold an integer


@dataclass(frozen=True, eq=False)
class Action:
    """The model under one choice of all its action variables."""

    name: str
    choice: Mapping[Variable, int]  # the position of each action variable's value
    legal: LocatedExpr
    dynamics: Mapping[Variable, LocatedExpr]  # parents before children
    reward: LocatedExpr
    parameters: ActionParameters
    noise: Mapping[Variable, LocatedExpr]

    def reads(self, states: Iterable[Variable], draws: Iterable[Variable] = ()) -> set[Variable]:
        """What the reward, these next values and these other draws read, directly or not."""
        read = {state.primed for state in states}.union(self.reward.expression.reads, draws)
        for variable, located in reversed([*self.noise.items(), *self.dynamics.items()]):
            read |= located.expression.reads if variable in read else set()
        return read


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A factored Markov decision process. With h steps to go, V(s) = max over legal a of E[reward +
    discount * V'(s')].

    `dynamics` has a distribution for each primed state variable and each intermediate variable.
    These and the reward may read all of them, the state and the action. `legal` reads only the
    state and the action, and `terminal` only the state.

    An action's `parameters` count as part of it. `noise` has, for each real variable that an
    adversary picks, the condition that it must meet. The adversary knows the state, the action and
    earlier noise, but none of the step's draws.

    If some intermediate variables are `observations`, the agent sees only those, after each step,
    and never the state. The exceptions are the `visible` state variables. Each has an observation
    that shows its next value, and the agent sees its first value too.
    """

    source: Source
    states: tuple[Variable, ...]
    action_variables: tuple[Variable, ...]
    dynamics: Mapping[Variable, LocatedExpr]
    legal: LocatedExpr
    reward: LocatedExpr
    terminal: LocatedExpr
    initial: Initial | None = None
    goal: Goal | None = None
    objective: Objective | None = None
    relaxation: Relaxation | None = None  # of a planning problem
    clock: Clock | None = None
    budgets: tuple[BudgetLimit, ...] = ()
    minimizes: bool = False  # then users state and see costs, which are the negated rewards
    observations: tuple[Variable, ...] = ()
    visible: Mapping[Variable, Variable] = field(default_factory=dict)
    concurrency: Concurrency | None = None  # without it, there is one action variable
    preconditions: tuple[LocatedExpr, ...] = ()  # the parts of `legal` that have their own lines
    ranges_hold_for_ever: bool = True  # or were inferred for the horizon alone
    action_parameters: Mapping[str, ActionParameters] = field(default_factory=dict)  # by action
    noise: Mapping[Variable, LocatedExpr] = field(default_factory=dict)
    allows_plus_infinity: bool = False  # as a reward, and where the adversary has no choice
    has_counts: bool = False  # whether it is the quotient of a model with interchangeable objects
    ties: "TieSets | None" = None  # of a quotient whose policy must tell all the best actions
    discount: float = 1.0
    horizon: float | None = None  # a whole number, or infinity
    is_average: bool = False  # whether an infinite horizon asks for the reward of each step
    tolerance: float | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)  # as `--set` would write them
    notes: tuple[str, ...] = ()  # what the reader wants the user to know

    @property
    def asks_for_probability(self) -> bool:
        return bool(self.objective and self.objective.kind == "probability")

    @cached_property
    def intermediates(self) -> tuple[Variable, ...]:
        primed = {state.primed for state in self.states}
        return tuple(variable for variable in self.dynamics if variable not in primed)

    @cached_property
    def is_hybrid(self) -> bool:
        """Whether any variable is real."""
        return any(v.is_real for v in (*self.dynamics, *self.noise, *self.all_action_parameters))

    @property
    def seen_at_start(self) -> list[Variable]:
        """The visible variables whose first values may be random."""
        draws = self.initial.draws if self.initial else {}
        fixed = {v for v, (e, _) in draws.items() if isinstance(e, Certain) and not e.reads}
        return [variable for variable in self.visible if variable not in fixed]

    @property
    def state_count(self) -> int:
        """The number of joint values of the finite state variables."""
        return math.prod(filter(None, arities_of(self.states)))  # a real variable lists no value

    @property
    def all_action_parameters(self) -> list[Variable]:
        shared = [self.concurrency.parameters] if self.concurrency else []
        each = [*self.action_parameters.values(), *shared]
        return [variable for parameters in each for variable in parameters.variables]

    @cached_property
    def action_names(self) -> Sequence[str]:
        """The names of `actions`, which cost far less to tell."""
        if self.concurrency:
            return [action.name for action in self.actions]
        return list(map(show, self.action_variables[0].domain.values))

    def parameters_of(self, action: str) -> ActionParameters:
        if self.concurrency:
            return self.concurrency.parameters
        return self.action_parameters.get(action) or ActionParameters((), self.legal.at)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        """Every joint action that may be legal; of two that tie, the earlier wins."""
        if joint := self.concurrency:
            idle = Substitution(joint.defaults)
            actions = tuple(
                self._under(n, Substitution(changed, idle)) for n, changed in joint.choices()
            )
            if not actions:
                raise InputError("the constraints allow no action in any state", self.legal.at)
            return actions
        (variable,) = self.action_variables
        names = self.action_names
        return tuple(self._under(name, Substitution({variable: i})) for i, name in enumerate(names))

    def check_ranges(self) -> None:
        """Refuse a model with an integer whose values cannot be listed."""
        if self.concurrency and self.concurrency.too_wide:
            raise self.concurrency.too_wide

    def with_goal(self, condition: LocatedExpr) -> "Model":
        now, at = condition
        then = build.Renamed({state: state.primed for state in self.states}).of(now)
        reward = build.call("+", [self.reward.expression, then, build.call("neg", [now], at)], at)
        goal = Goal(condition, self.reward)
        return replace(self, reward=LocatedExpr(reward, self.reward.at), goal=goal)

    def without_goal(self) -> "Model":
        return replace(self, reward=self.goal.rest, goal=None) if self.goal else self

    def ancestors_of(self, variables: Set[Variable]) -> set[Variable]:
        """The given variables and their ancestors within one step."""
        draws = self.dynamics
        return ancestors(variables, lambda v: draws[v].expression.reads if v in draws else ())

    def fully_observable(self) -> "Model":
        """The model with its state in view, without the draws that served only to observe it."""
        if not self.observations:
            return self
        paid = [self.reward, *[budget.spent for budget in self.budgets]]
        primed = {state.primed for state in self.states}
        needed = self.ancestors_of(primed.union(*[amount.reads for amount, _ in paid]))
        dynamics = {v: located for v, located in self.dynamics.items() if v in needed}
        return replace(self, dynamics=dynamics, observations=(), visible={})

    @cached_property
    def reward_terms(self) -> tuple[list[Term], list[list[Term]]]:
        """The terms of the reward that all actions share and that read only the state, and the
        other terms of each action."""
        states = set(self.states)
        each = [Counter(terms(action.reward.expression)) for action in self.actions]
        in_all = set(each[0]).intersection(*each)
        common = [term for term in each[0] if term in in_all and term[1].reads <= states]
        shared = Counter({term: min(map(operator.itemgetter(term), each)) for term in common})
        own = [counts - shared for counts in each] if shared else each
        return list(shared.elements()), [list(counts.elements()) for counts in own]

    def to_arrays(self) -> tuple[list[Any], Any]:
        """`(P, R)` as `planner.from_arrays` takes them, with a scipy sparse matrix for each action.
        The last variable changes fastest among the states, and a terminal one leads to itself."""
        arrays: tuple[list[Any], Any] = resolve_name("planner.api.chains:model_arrays")(self)
        return arrays

    def __repr__(self) -> str:
        return f"<Model {self.source.name} over {listing((v.name for v in self.states), most=6)}>"

    def _repr_html_(self) -> str:
        return str(resolve_name("planner.render.notebook:model_html")(self))

    def _under(self, name: str, given: Substitution) -> Action:
        def fix(located: LocatedExpr) -> LocatedExpr:
            return LocatedExpr(given.of(located.expression), located.at)

        dynamics = dict(zip(self.dynamics, map(fix, self.dynamics.values()), strict=True))
        if self._has_arcs_within_a_step:
            dynamics = parents_first(dynamics, f" under action {name}")
        parameters = self.parameters_of(name)
        noise = {variable: fix(located) for variable, located in self.noise.items()}
        legal, reward = fix(self.legal), fix(self.reward)
        return Action(name, given.indices, legal, dynamics, reward, parameters, noise)

    @cached_property
    def _has_arcs_within_a_step(self) -> bool:
        drawn = self.dynamics.keys()
        return any(not drawn.isdisjoint(e.reads) for e, _ in self.dynamics.values())


def parents_first(
    draws: Mapping[Variable, LocatedExpr], context: str = ""
) -> dict[Variable, LocatedExpr]:
    """The draws in an order in which they can be made."""
    place = {variable: index for index, variable in enumerate(draws)}
    parents = {
        variable: sorted(place.keys() & located.expression.reads, key=place.__getitem__)
        for variable, located in draws.items()
    }
    if not any(parents.values()):
        return dict(draws)
    order = topological_order(parents, {v: draw.at for v, draw in draws.items()}, context)
    return {variable: draws[variable] for variable in order}


def topological_order(
    parents: Mapping[Variable, Iterable[Variable]], at: Mapping[Variable, Position], context: str
) -> list[Variable]:
    """The variables, parents first. A cycle is reported at its first variable that is in `at`."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"a cycle{context}: {' reads '.join(variable.name for variable in cycle)}"
        raise InputError(cause, next((at[v] for v in cycle if v in at), None)) from None
