"""What a policy looks at, and which of that is likely to matter for each part of the action."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from planner.compiler.tape.actions import CHOICE, Control
from planner.compiler.tape.step import Step
from planner.diagrams.tape import STEP
from planner.model.expressions import Bernoulli, Call, Cases, Certain, Expr, Read, Switch, parts_of
from planner.model.mdp import Model
from planner.model.variables import BOOL, Kind, Variable, show


class Tuning(NamedTuple):
    most_values: int = 64  # of a type whose values each get a feature
    most_links: int = 30_000  # between features and scores, if each score still gets `fewest_links`
    fewest_links: int = 8
    most_readers: int = 3  # variables of the action, in an expression whose parts become features
    memory: float = 0.75  # the share of a running average that one step keeps


TUNING = Tuning()


class Name(NamedTuple):
    """A variable's name, in its parts. `level(a,b)` and `level[a, b]` are of the family `level`,
    with the indices a and b."""

    family: Hashable
    indices: tuple[str, ...] = ()

    @classmethod
    def of(cls, *names: str) -> "Name":
        words = [re.split(r"\s*[(\[,\])]+\s*", name.rstrip(")]")) for name in names]
        indices = tuple(index for each in words for index in each[1:])
        return cls(tuple(each[0] for each in words), indices)


class Feature(NamedTuple):
    register: int
    name: Name


class Score(NamedTuple):
    """What a policy works out: a number of the action, or how much it wants one value of a choice."""

    control: int
    position: int | None  # of that value
    name: Name
    links: list[tuple[Hashable, Feature]]  # those with equal keys may share their weight


class Features:
    """Adds the instructions of the features to the step."""

    def __init__(self, model: Model, step: Step, horizon: float) -> None:
        self._model, self._step, self._put = model, step, step.builder
        if model.observations:
            self.seen = self._remembered()
        else:
            self.seen = [f for v in model.states for f in self._of(v, step.lowering.held[v])]
        if horizon < math.inf:
            left = self._put("subtract", self._put.constant(horizon), step.header[STEP])
            urgency = self._put("divide", self._put.one, left)
            self.seen += [Feature(left, Name("steps to go")), Feature(urgency, Name("urgency"))]
        self.scores = [s for pair in enumerate(step.controls) for s in _scores(*pair)]
        self._link()
        linked = (feature for score in self.scores for _, feature in score.links)
        self.all = list(dict.fromkeys([*self.seen, *linked]))

    def _of(self, variable: Variable, held: int) -> list[Feature]:
        domain, put = variable.domain, self._put
        if domain.kind is not Kind.NAMED or len(domain) > TUNING.most_values:
            return [Feature(held, Name.of(variable.name))]
        return [
            Feature(put("equal", held, put.constant(i)), Name.of(variable.name, show(value)))
            for i, value in enumerate(domain.values)
        ]

    def _remembered(self) -> list[Feature]:
        """The last observation and the last action, with a running average of each."""
        put, step, features = self._put, self._step, []
        firsts = {v: v.domain.indices.get(0, 0) for v in self._model.observations}
        for variable, first in (firsts | {c.variable: c.default for c in step.controls}).items():
            step.carried[last := put.register(first)] = step.lowering.held[variable]
            features += self._of(variable, last)
        kept, added = put.constant(TUNING.memory), put.constant(1 - TUNING.memory)
        for register, name in list(features):
            before = put.register(put.initial[register])
            average = put("multiply_add", before, kept, put("multiply", register, added))
            step.carried[before] = average
            features.append(Feature(average, name._replace(family=("average", name.family))))
        return features

    def _link(self) -> None:
        """Each score gets the expressions that meet its variable in the model, and then the features
        whose indices it shares."""
        most = max(TUNING.fewest_links, TUNING.most_links // max(1, len(self.scores)))
        beside = {} if self._model.observations else self._neighbours()
        exactly: dict[frozenset[str], list[Feature]] = defaultdict(list)
        holding: dict[str, list[Feature]] = defaultdict(list)
        for feature in self.seen:
            exactly[frozenset(feature.name.indices)].append(feature)
            for index in dict.fromkeys(feature.name.indices):
                holding[index].append(feature)

        def related(own: Sequence[str]) -> Iterator[Feature]:
            for size in range(min(len(own), 3), -1, -1):
                for some in itertools.combinations(own, size):
                    yield from exactly.get(frozenset(some), ())
            for index in own:
                yield from holding.get(index, ())
            yield from self.seen if len(self.seen) <= most else ()

        for score in self.scores:
            own, variable = score.name.indices, self._step.controls[score.control].variable
            near = list(beside.get(variable, {}))[: most // 2]
            for feature in dict.fromkeys(
                itertools.chain(near, itertools.islice(related(own), most))
            ):
                family, indices = feature.name
                key = family, *[own.index(x) if x in own else x for x in indices]
                score.links.append(((score.name.family, key), feature))
            del score.links[most:]

    def _neighbours(self) -> dict[Variable, dict[Feature, None]]:
        """For each variable of the action, the expressions over the state that are combined with it,
        such as the chance that it succeeds. Those from one place in the file are one family."""
        model, chosen = self._model, frozenset(c.variable for c in self._step.controls)
        states, found = frozenset(model.states), defaultdict[Variable, dict[Feature, None]](dict)
        waiting = [(e, at.offset) for e, at in (model.reward, *model.dynamics.values())]
        met = set[Expr]()
        while waiting:
            e, place = waiting.pop()
            if e in met or not (readers := chosen & e.reads):
                continue
            met.add(e)
            place = e.at.offset if isinstance(e, Call) else place
            for part in dict.fromkeys(parts_of(e)):
                waiting.append((part, place))
                while isinstance(part, Certain | Bernoulli):
                    (part,) = parts_of(part)
                is_worked_out = isinstance(part, Call | Cases | Switch | Read) and part.reads
                if len(readers) > TUNING.most_readers or not (
                    is_worked_out and part.reads <= states
                ):
                    continue
                register = self._step.lowering.known(part)
                if register is not None and part.kind is not Kind.NAMED:
                    own: Hashable = part.at.offset if isinstance(part, Call) else None
                    own = Name.of(part.variable.name).family if isinstance(part, Read) else own
                    for variable in readers:
                        found[variable][Feature(register, Name((place, own)))] = None
        return found


def _scores(place: int, control: Control) -> list[Score]:
    variable = control.variable
    if control.kind != CHOICE:
        return [Score(place, None, Name.of(variable.name), [])]
    return [
        Score(place, i, Name.of(variable.name, *[show(value)] * (variable.domain != BOOL)), [])
        for i, value in enumerate(variable.domain.values)
        if i != control.default
    ]
