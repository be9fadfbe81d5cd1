"""Build a factored model with Python's loops and operators.

The builder writes the model in the planner's language, whose reader then makes and checks it.
"""

import inspect
import itertools
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planner.api.terms import Operand, Term, TermArray, call, nested, term_of, word
from planner.formats.language.printing import type_of
from planner.formats.reading import read_model
from planner.model.mdp import Model
from planner.model.python_types import PythonType, domain_of, plain_value
from planner.model.variables import show
from planner.runtime.errors import InputError, Source

Shape = int | Sequence[int]


@dataclass
class _Statement:
    text: str
    origin: str  # the file and the line of the program that made it
    body: list["_Statement"] = field(default_factory=list)


@dataclass
class _Action:
    """Within `with`, statements belong to this action."""

    blocks: list[list[_Statement]]
    statement: _Statement
    parameters: tuple[Term, ...]

    def __enter__(self) -> Any:
        self.blocks.append(self.statement.body)
        return self.parameters[0] if len(self.parameters) == 1 else self.parameters

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.blocks.pop()


def _function(name: str, doc: str, is_draw: bool = False) -> Any:
    def function(*operands: Operand) -> Term:
        return call(name, operands, is_draw)

    function.__doc__, function.__name__ = doc, name
    return staticmethod(function)


class Builder:
    """Builds a model one statement at a time. Each method adds the statement of the language that
    has its name.

    >>> b = Builder()
    >>> broken = b.state("broken", bool, initial=False)
    >>> b.next(broken, b.bernoulli(b.where(broken, 1, 0.1)))
    >>> b.reward(~broken)
    >>> wait = b.action("wait")
    >>> with b.action("repair"):
    ...     b.next(broken, False)
    >>> model = b.build(discount=0.9)
    """

    def __init__(self, name: str = "model") -> None:
        self._name = name
        self._blocks: list[list[_Statement]] = [[]]

    def param(self, name: str, value: ArrayLike) -> Any:
        """A constant, or an array of them. Its indices count from 0, and may read the state."""
        table = np.asarray(value)
        self._add(f"param {word(name)} = {nested(table)}")
        return TermArray(name, table.shape, first=1) if table.ndim else Term(word(name))

    def state(self, name: str, type: PythonType, *, shape: Shape = (), initial: Any = None) -> Any:
        """A state variable or, with a `shape`, an array of them. The type is `bool`, a `range`, a
        list of values or `Real(low, high)`. `initial` is a value, a draw or an array of them."""
        sizes = _sizes(shape)
        if not isinstance(initial, Sequence | np.ndarray) or isinstance(initial, str):
            start = "" if initial is None else term_of(initial).definition()
            return self._declare("state", name, type, sizes, start)
        if (table := np.asarray(initial, object)).shape != sizes:
            raise InputError(f"{name} has the shape {sizes}, but its first values {table.shape}")
        indices = [Term(word(f"{name} index {axis}")) for axis in range(len(sizes))]
        first = _chosen(table, indices)
        ranges = ", ".join(f"{i} in 0..{size - 1}" for i, size in zip(indices, sizes, strict=True))
        self._add(f"state {word(name)}[{ranges}]: {_type(name, type)}{first.definition()}")
        return TermArray(name, sizes)

    def observation(self, name: str, type: PythonType, *, shape: Shape = ()) -> Any:
        """What the agent sees in place of the state. `observe` says how it is drawn."""
        return self._declare("observation", name, type, _sizes(shape), "")

    def let(self, name: str, value: Operand, type: PythonType | None = None) -> Term:
        """Name an expression, or a draw that is made once in each step."""
        declared = "" if type is None else f": {_type(name, type)}"
        self._add(f"let {word(name)}{declared}{term_of(value).definition()}")
        return Term(word(name))

    def clock(self, name: str) -> Term:
        """The number of the decision, which counts from 1."""
        self._add(f"clock {word(name)}")
        return Term(word(name))

    def action(self, name: str, *indices: int | str, **parameters: PythonType) -> _Action:
        """An action, such as `reboot[2]` for `action("reboot", 2)`. Use it in `with` to give it
        statements of its own. That also gives its parameters: a finite one makes an action for
        each value, and a real one is chosen along with the action."""
        if len(self._blocks) > 1:
            raise InputError("an action cannot stand inside an action")
        domains = {key: domain_of(key, each) for key, each in parameters.items()}
        finite = [f"{word(k)} in {type_of(d)}" for k, d in domains.items() if d.values]
        real = [f"{word(k)}: {type_of(d)}" for k, d in domains.items() if not d.values]
        if indices and finite:
            raise InputError(f"give {name} either indices or finite parameters")
        label = f"{name}[{','.join(show(plain_value(i)) for i in indices)}]" if indices else name
        head = word(label) + f"[{', '.join(finite)}]" * bool(finite)
        statement = self._add(f"action {head}" + f"({', '.join(real)})" * bool(real))
        return _Action(self._blocks, statement, tuple(Term(word(key)) for key in parameters))

    def next(self, variable: Term | TermArray, value: Any) -> None:
        """The next value of a state variable: an expression or a draw. An array takes one for
        each element, or one for all."""
        self._assign("next", variable, value)

    def observe(self, variable: Term | TermArray, value: Any) -> None:
        """How an observation is drawn. It may read next values, such as `x.next`."""
        self._assign("observe", variable, value)

    def reward(self, amount: Operand, *, final: bool = False) -> None:
        """Add to the reward of each step or, if it is `final`, to that after the last step."""
        self._add("final " * final + f"reward {term_of(amount)}")

    def cost(self, amount: Operand, *, final: bool = False) -> None:
        """A negative reward. A model that has only costs is minimised."""
        self._add("final " * final + f"cost {term_of(amount)}")

    def spend(self, budget: str, amount: Operand) -> None:
        """Add to what each step uses of a budget."""
        self._add(f"spend {word(budget)}: {term_of(amount)}")

    def budget(self, name: str, most: Operand) -> None:
        """Limit what the policy spends in expectation."""
        self._add(f"budget {word(name)} <= {term_of(most)}")

    def require(self, condition: Operand) -> None:
        """A precondition of one action, or of all."""
        self._add(f"require {term_of(condition)}")

    def terminal(self, condition: Operand) -> None:
        """These states are worth 0."""
        self._add(f"terminal {term_of(condition)}")

    def goal(self, condition: Operand) -> None:
        """The states to end in."""
        self._add(f"goal {term_of(condition)}")

    def initial(self, weight: Operand) -> None:
        """A condition or a weight on the initial state."""
        self._add(f"initial {term_of(weight)}")

    def build(
        self,
        *,
        discount: float | None = None,
        horizon: float | str | None = None,
        tolerance: float | None = None,
    ) -> Model:
        """The model as it stands. `model.source.text` is its file, which `convert` also writes."""
        settings = {"discount": discount, "horizon": horizon, "tolerance": tolerance}
        lines = list(_lines(self._blocks[0]))
        lines += [(f"{k} {term_of(x)}", _origin()) for k, x in settings.items() if x is not None]
        try:
            return read_model(Source(self._name, "".join(f"{text}\n" for text, _ in lines)))
        except InputError as error:
            if error.at and lines:
                error.add_note(f"This line was made at {lines[error.at.line - 1][1]}.")
            raise

    @staticmethod
    def where(condition: Operand, then: Operand, otherwise: Operand) -> Term:
        """`if condition then ... else ...`, of values or of draws."""
        return term_of(condition).where(then, otherwise)

    @staticmethod
    def categorical(chances: Mapping[Any, Operand] | Sequence[Operand] | TermArray | Any) -> Term:
        """A draw by a dictionary from outcomes to their probabilities. A sequence of probabilities
        is for the outcomes 0, 1, 2 and so on."""
        pairs = chances.items() if isinstance(chances, Mapping) else enumerate(chances)
        arms = ", ".join(f"{term_of(x).enclosed()}: {term_of(p)}" for x, p in pairs)
        return Term(f"categorical({arms})", is_draw=True)

    @staticmethod
    def choice(outcomes: Sequence[Operand] | Any) -> Term:
        """A draw among equally likely outcomes."""
        arms = ", ".join(f"{term_of(x).enclosed()}: 1" for x in outcomes)
        return Term(f"weighted({arms})", is_draw=True)

    @staticmethod
    def draw(name: str, *operands: Operand) -> Term:
        """Any draw of the language by its name, such as `draw("triangular", 0, 1, 4)`."""
        return call(name, operands, is_draw=True)

    bernoulli: Callable[[Operand], Term] = _function("bernoulli", "True with this chance.", True)
    binomial: Callable[[Operand, Operand], Term] = _function("binomial", "Of n and p.", True)
    poisson: Callable[[Operand], Term] = _function("poisson", "A count with this mean.", True)
    uniform: Callable[[Operand, Operand], Term] = _function("uniform", "A real draw.", True)
    minimum: Callable[..., Term] = _function("min", "The least of the operands.")
    maximum: Callable[..., Term] = _function("max", "The largest of the operands.")

    def _add(self, text: str) -> _Statement:
        self._blocks[-1].append(statement := _Statement(text, _origin()))
        return statement

    def _declare(
        self, keyword: str, name: str, type: PythonType, sizes: tuple[int, ...], ending: str
    ) -> Any:
        ranges = f"[{', '.join(f'0..{size - 1}' for size in sizes)}]" * bool(sizes)
        self._add(f"{keyword} {word(name)}{ranges}: {_type(name, type)}{ending}")
        return TermArray(name, sizes) if sizes else Term(word(name))

    def _assign(self, keyword: str, variable: Term | TermArray, value: Any) -> None:
        if isinstance(variable, Term):
            self._add(f"{keyword} {variable}{term_of(value).definition()}")
            return
        if not isinstance(variable, TermArray):
            raise InputError(f"{keyword} takes a variable that this builder has declared")
        values = np.asarray(value, object)
        if values.shape not in ((), variable.shape):
            raise InputError(f"the shape of the values is {values.shape}, not {variable.shape}")
        for index in itertools.product(*map(range, variable.shape)):
            self._assign(keyword, variable[index], values[index if values.ndim else ()])


def _sizes(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, np.atleast_1d(shape)))


def _type(name: str, given: PythonType) -> str:
    domain = domain_of(name, given)
    for value in domain.values if domain.values and isinstance(domain.values[0], str) else ():
        word(str(value))
    return type_of(domain)


def _chosen(table: Any, indices: Sequence[Term]) -> Term:
    """The entry of an array of values or draws at these indices."""
    if not indices:
        return term_of(table)
    rows = [_chosen(row, indices[1:]) for row in table]
    arms = ", ".join(f"{place}: {row}" for place, row in enumerate(rows))
    return Term(f"match {indices[0]} {{ {arms} }}", is_draw=any(row.is_draw for row in rows))


def _origin() -> str:
    frame, line = next(
        x for x in traceback.walk_stack(inspect.currentframe()) if x[0].f_globals is not globals()
    )
    return f"{Path(frame.f_code.co_filename).name}:{line}"


def _lines(statements: Sequence[_Statement]) -> Iterator[tuple[str, str]]:
    for each in statements:
        yield each.text + " {" * bool(each.body), each.origin
        yield from [(f"  {inner.text}", inner.origin) for inner in each.body]
        yield from [("}", each.origin)] * bool(each.body)
