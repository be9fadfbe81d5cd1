"""The compiled kernel. Variables are numbered from 0, and so are the values of each."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Reals: TypeAlias = NDArray[np.float64]
_Number: TypeAlias = Fraction | float  # taken exactly; only an infinite result is a float
_Polynomial: TypeAlias = tuple[tuple[int, ...], ...]  # see planner/diagrams/xadd/polynomial.py
_Leaf: TypeAlias = tuple[_Polynomial | float, tuple[_Polynomial, ...]]

TIE: float
"""Values this close, relative to their size, are taken to differ only by rounding."""

class OutOfTime(Exception): ...
class OutOfWork(Exception): ...

class Budget:
    """Past a limit, an operation raises `OutOfTime` or `MemoryError` and harms nothing."""

    def limit(self, seconds: float, bytes: float) -> None: ...
    work_limit: float
    """Once `work` passes this, operations raise `OutOfWork`."""
    def poll(self) -> None: ...
    def tick(self, steps: int, /) -> None:
        """Count work that was done outside the kernel."""
    @property
    def bytes_left(self) -> float: ...
    @property
    def seconds_left(self) -> float: ...
    @property
    def work(self) -> int:
        """Steps of recursion so far: a measure of time that is the same in every run."""

def group_intervals(lower: _Reals, upper: _Reals, width: float) -> NDArray[np.int64]:
    """Number the intervals by group, so that each group fits in a span of `width`."""

class AddStore:
    def __init__(self, budget: Budget, arities: Sequence[int], order: Sequence[int]) -> None: ...
    def constant(self, value: float) -> Add: ...
    def index(self, variable: int) -> Add:
        """The number of the variable's value."""
    def row(self, outcomes: Sequence[tuple[int, float]]) -> float:
        """The leaf that stands for these values, ascending, with these positive probabilities."""
    def outcomes(self, row: float) -> list[tuple[int, float]]: ...
    def from_dense(self, variables: Sequence[int], table: _Reals | _Choices) -> Add:
        """The variables are in the store's order, and the last changes fastest."""
    def load(
        self,
        tests: NDArray[np.int32],
        children: NDArray[np.int32],
        leaves: _Reals,
        variables: Sequence[int],
    ) -> Add:
        """A flat diagram in any order, with its tests renumbered by `variables`."""
    def reorder(self, order: Sequence[int]) -> None:
        """Give every diagram the new order. If it raises, they all keep the old one."""
    def sweep(self) -> None:
        """Say that most of what was computed so far will not be needed again."""
    @property
    def node_count(self) -> int: ...
    @property
    def order(self) -> list[int]: ...

class Transition:
    """Variables that are drawn anew, independently, each by a diagram of rows."""

    def __init__(
        self, variables: Sequence[int], tables: Sequence[Add], care: Add, grouped: Sequence[int]
    ) -> None:
        """At the nodes of the `grouped` variables, an ADD's expectation is restricted to `care`."""

_Action: TypeAlias = tuple[Sequence[Transition], Add, Add]  # transitions, reward, and where legal

class Maximiser:
    """Finds the best action and its value in each state."""

    def __init__(
        self, actions: Sequence[_Action], fallback: Add, care: Add, floor: float, threads: int
    ) -> None: ...
    def best(self, future: Add, /) -> tuple[Add, Add]: ...

class Add:
    """A handle that keeps an algebraic decision diagram alive."""

    def __add__(self, other: Add | float) -> Add: ...
    def __radd__(self, other: float) -> Add: ...
    def __sub__(self, other: Add | float) -> Add:
        """Equal values differ by 0, even infinite ones."""
    def __rsub__(self, other: float) -> Add: ...
    def __mul__(self, other: Add | float) -> Add:
        """0 times infinity is 0."""
    def __rmul__(self, other: float) -> Add: ...
    def maximum(self, other: Add | float) -> Add: ...
    def mix(self, cases: Sequence[Add]) -> Add:
        """The mean of `cases` under this diagram of rows. The row v >= 0 is certain of case v."""
    def expect(self, transition: Transition) -> Add: ...
    def relabel(self, values: _Reals) -> Add:
        """Replace the i-th of `leaves()` with `values[i]`."""
    def merge_ties(self) -> tuple[Add, float]:
        """Merge leaves that differ only by rounding, and tell how far any moved."""
    def same_as(self, other: Add) -> bool: ...
    def equals(self, value: float) -> bool: ...
    def bounds(self) -> tuple[float, float]: ...
    def leaves(self) -> _Reals:
        """The distinct values, ascending."""
    def add_to_dense(self, variables: Sequence[int], table: _Reals) -> None: ...
    def restrict(self, states: Add) -> Add:
        """A simpler diagram that is equal on a set, and takes no value that this lacks there."""
    def max_out(self, variables: Sequence[int]) -> Add: ...
    def sum_out(self, variables: Sequence[int]) -> Add: ...
    def sums_by_value(self, variables: Sequence[int]) -> _Reals:
        """For each value of each variable, the sum where it has that value. They are all it tests."""
    def support(self) -> list[int]: ...
    def log_share(self) -> float:
        """log2 of the share of all states that lie in this set."""
    def witness(self) -> list[tuple[int, int]]:
        """The variables and values along one path to a leaf that is not 0."""
    def size(self) -> int:
        """The number of nodes, leaves included."""
    def sifted(self) -> tuple[list[int], int]:
        """An order in which this diagram is no larger, and its size there."""
    def flatten(self) -> tuple[NDArray[np.int32], NDArray[np.int32], _Reals]: ...

def merged_ties(values: _Reals, /) -> _Reals:
    """A copy in which values that differ only by rounding are equal."""

def flatten_table(
    budget: Budget, arities: Sequence[int], variables: Sequence[int], table: _Reals, /
) -> tuple[NDArray[np.int32], NDArray[np.int32], _Reals]:
    """What `flatten` gives for the diagram of this table, with ties merged."""

_Places: TypeAlias = NDArray[np.uint32]
_Choices: TypeAlias = NDArray[np.int32]
_Place: TypeAlias = tuple[int, Sequence[int]]

def lumped_backup(
    block_size: int,
    action_count: int,
    term_count: int,
    patterns: _Longs,
    run_starts: _Longs,
    runs: _Places,
    rewards: _Reals,
    outcome_starts: _Longs,
    offsets: _Longs,
    weights: _Reals,
    tie_floor: float,
    is_given: bool,
    future: _Reals,
    values: _Reals,
    choices: NDArray[np.uint16],
    budget: Budget,
    threads: int,
    /,
) -> tuple[float, float]:
    """Fill in `values` and `choices`, and bound the values. See kernel/lumped/backup.hpp."""

def distinct_rows(
    table: _Reals, starts: _Longs, count: int, width: int, budget: Budget, /
) -> tuple[_Places, _Longs]:
    """The number of each row's kind, and where each kind starts. See kernel/lumped/rows.hpp."""

def lumped_diagram(
    store: AddStore, axes: Sequence[Add], table: _Reals | NDArray[np.uint16], /
) -> Add:
    """A table as an ADD. Each axis is given by the diagram that tells a state's place on it."""

class TableDraw:
    def __init__(self, choices: _Places, rows: Sequence[Sequence[tuple[int, float]]]) -> None: ...

class Selection(Enum):
    BEST = 0
    GIVEN = 1
    RANDOM = 2

class TableProgram:
    """See kernel/table/program.hpp. A place is a buffer, with a stride for each digit."""

    def __init__(
        self, budget: Budget, buffers: Sequence[tuple[int, bool]], threads: int
    ) -> None: ...
    def add_phase(self, arities: Sequence[int], /) -> None: ...
    def add_average(
        self,
        source: _Place,
        result: _Place,
        digits: int,
        draw: TableDraw,
        choice_strides: Sequence[int],
        axes: Sequence[tuple[int, int, int]],
        value_stride: int,
        /,
    ) -> None:
        """An axis of the result is its size, its stride in the source and that in the choices."""

    def add_gather(self, places: _Places, source: _Place, result: _Place, /) -> None: ...
    def add_means(
        self, places: _Places, weights: Sequence[float], source: int, result: int, first: int, /
    ) -> None:
        """Each mean reads one place for each weight. They fill the result from `first` on."""

    def add_action(self, rewards: _Reals, futures: _Place, /) -> None: ...
    def run(
        self, future: _Reals, rule: Selection, floor: float, values: _Reals, choices: _Choices, /
    ) -> None: ...

def gather(
    source: _Reals, places: _Places, factor: float, result: _Reals, threads: int, /
) -> None: ...
def rank_places(places: _Places, /) -> _Places:
    """Gives the distinct places in ascending order, and replaces each place by its rank."""

def spread(
    entries: _Places,
    best: _Reals,
    shared_rewards: _Reals,
    choices: _Choices,
    values: _Reals,
    policy: _Choices,
    threads: int,
    /,
) -> tuple[tuple[float, float], bool]:
    """Fills `values` and `policy`. Gives the bounds of the one, and whether the other changed."""

def table_bounds(f: _Reals, /) -> tuple[float, float]: ...
def difference_bounds(f: _Reals, g: _Reals, threads: int, /) -> tuple[float, float]: ...

class ArrayStep:
    """See kernel/array/step.hpp. The values have an entry for each node, and then a NaN."""

    def __init__(self, budget: Budget, states: int, threads: int, /) -> None: ...
    @property
    def nodes(self) -> int: ...
    def work(self) -> tuple[int, int]: ...
    def add_average(
        self, bases: _Places, inner: int, width: int, offsets: _Places, probabilities: _Reals, /
    ) -> None: ...
    def add_action(self, action: int, targets: _Places, rewards: _Reals, /) -> None: ...
    def add_window(
        self,
        targets: _Places,
        rewards: _Reals,
        low: _Choices,
        high: _Choices,
        origin: _Choices,
        shift: _Reals,
        /,
    ) -> None: ...
    def average(self, values: _Reals, /) -> None: ...
    def average_at(self, nodes: _Places, values: _Reals, /) -> None: ...
    def best(
        self, values: _Reals, floor: float, first: int, result: _Reals, actions: _Choices, /
    ) -> None: ...
    def mean(self, values: _Reals, first: int, result: _Reals, /) -> float: ...
    def follow(self, actions: _Choices, first: int, /) -> tuple[_Places, _Reals, NDArray[np.uint8]]:
        """The targets, the rewards, and where the action was illegal and so replaced."""
    def chain(
        self, targets: _Places, discount: float, /
    ) -> tuple[NDArray[np.int64], _Places, _Reals]: ...
    def search(
        self, first: _Places, depth: int, forgets: bool, /
    ) -> tuple[_Places, NDArray[np.int64]]: ...
    def listed(
        self, states: _Places, shared: _Reals, /
    ) -> tuple[NDArray[np.int64], _Places, _Reals, _Choices, _Reals]: ...
    def keep(self, nodes: _Places, /) -> None: ...
    def eliminate(self, values: _Reals, enough: _Reals, /) -> None: ...

class LinearSystem:
    """See kernel/array/linear.hpp."""

    def __init__(
        self,
        budget: Budget,
        states: int,
        starts: NDArray[np.int64],
        columns: _Places,
        weights: _Reals,
        /,
    ) -> None: ...
    def sweep(self, b: _Reals, x: _Reals, is_in_place: bool, /) -> tuple[float, float]: ...
    def step(self, b: _Reals, x: _Reals, y: _Reals, threads: int, /) -> tuple[float, float]: ...
    def solve_banded(self, b: _Reals, x: _Reals, most_work: float, is_ring: bool, /) -> bool: ...
    def solve_by_krylov(self, b: _Reals, x: _Reals, precision: float, steps: int, /) -> bool: ...
    def eliminate(self, b: _Reals, x: _Reals, most_work: float, /) -> bool: ...

ACCEPT: int

class TableParser:
    """See planner/formats/tables.py."""

    def __init__(
        self,
        table: Sequence[Sequence[int]],
        rules: Sequence[tuple[int, str | None, Sequence[int], bool]],
        node: type,
        token: type,
        /,
    ) -> None: ...
    def parse(
        self,
        text: str,
        words: list[str],
        symbols: Mapping[str, tuple[int, int]],
        start: int,
        end: int,
        /,
    ) -> Any:
        """The tree, or None after a syntax error."""
    def scan(
        self, text: str, lexers: Mapping[int, tuple[Any, list[int]]], start: int, end: int, /
    ) -> Any:
        """The same, where each state has a pattern's `match`, and the symbol of each group."""

class AaddStore:
    """Affine diagrams, whose tables, masks and order are those of an ADD store."""

    def __init__(self, adds: AddStore) -> None: ...
    def constant(self, value: float) -> Aadd: ...
    def from_add(self, f: Add) -> tuple[Aadd, float]: ...
    def reorder(self, order: Sequence[int]) -> float:
        """Reorder both stores. Gives the largest error, relative to a diagram's range."""
    def sweep(self) -> None: ...

class Aadd:
    """A handle to a finite affine diagram. An operation also gives a bound on its error."""

    def plus(self, other: Aadd) -> tuple[Aadd, float]: ...
    def times(self, other: Aadd) -> tuple[Aadd, float]: ...
    def where(self, mask: Add, otherwise: Aadd) -> tuple[Aadd, float]: ...
    def expect(self, transition: Transition) -> tuple[Aadd, float]: ...
    def challenged(self, other: Aadd, tie: float) -> tuple[Aadd, float, Add]:
        """The better value, and 1 where it is the other's, which must win by more than `tie`."""
    def madcap(self, allowed: float, each: float, share: float) -> tuple[Aadd, float]:
        """Merge similar nodes, for an error of `each` at most in one merge and `allowed` in all."""
    def bounds(self) -> tuple[float, float]: ...
    def size(self) -> int: ...
    def to_add(self) -> Add: ...
    def to_dense(self, variables: Sequence[int], table: _Reals, /) -> None: ...
    def flatten(
        self, infinite: Add
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], _Reals, _Reals, _Reals]: ...

_Keys: TypeAlias = NDArray[np.uint64]  # the words of one state after another

class Lister:
    """Runs a model's code on packed states. kernel/sparse/lister.hpp tells what each method does."""

    def __init__(
        self,
        budget: Budget,
        code: Sequence[int],
        width: int,
        words: int,
        terminal: int,
        actions: int,
        threads: int,
        /,
    ) -> None: ...
    count: int
    expanded: int
    cancelled: float
    roundings: int
    def number(self, keys: _Keys, /) -> _Places: ...
    def keys(self, states: _Places, /) -> _Keys: ...
    def expand(self, states: _Places, end: int, /) -> int: ...
    def take(
        self, first_chance_node: int, /
    ) -> tuple[_Places, _Choices, _Reals, _Places, _Places, _Reals, _Places]:
        """The starts, actions, rewards, starts of branches, targets, chances and heads."""
    def evaluate(self, code: Sequence[int], root: int, states: _Places, /) -> _Reals: ...

class States:
    """A list of states over some variables, which starts as the members of a set."""

    def __init__(self, first: Add, variables: Sequence[int]) -> None: ...
    @staticmethod
    def of_keys(any: Add, variables: Sequence[int], keys: _Keys, /) -> States:
        """The states with these keys, which `planner.diagrams.packing` describes."""
    def as_set(self, count: int) -> Add: ...
    def to_diagram(self, values: _Reals) -> Add:
        """An ADD with these values at the first states, which tests only what tells those apart."""
    def evaluate(self, f: Add, count: int) -> _Reals: ...

_Longs: TypeAlias = NDArray[np.int64]
_Flags: TypeAlias = NDArray[np.bool_]

class DecisionGraph:
    """States and chance nodes. kernel/graph/decision_graph.hpp tells what each method does."""

    def __init__(
        self,
        budget: Budget,
        states: int,
        starts: _Longs,
        targets: NDArray[np.uint32],
        chances: _Reals,
    ) -> None: ...
    def components(self, allowed: _Flags) -> NDArray[np.uint32]: ...
    def attract(self, marked: _Flags, allowed: _Flags, is_forced: bool) -> _Flags: ...
    def steer(self, marked: _Flags, allowed: _Flags) -> _Longs: ...
    def average(self, values: _Reals) -> None: ...
    def best(self, values: _Reals, rewards: _Reals) -> tuple[_Reals, _Longs]: ...
    def sweep(self, values: _Reals, rewards: _Reals) -> float: ...
    def back_up(
        self,
        values: _Reals,
        rewards: _Reals,
        floor: float,
        labels: _Choices,
        count: int,
        threads: int,
        /,
    ) -> tuple[_Reals, _Choices]: ...
    def solve_by_components(
        self,
        rewards: _Reals,
        is_cost: bool,
        must_end: bool,
        relative: float,
        absolute: float,
        roundings: int,
        sweeps: int,
        /,
    ) -> tuple[_Reals, _Reals, _Longs] | None:
        """The values, their relative errors and the policy; see kernel/graph/topological.hpp."""
    def roundings(self) -> int: ...
    def chain(self, policy: _Longs) -> tuple[_Longs, NDArray[np.uint32], _Reals]: ...
    def walk(self, policy: _Longs, state: int, steps: int) -> int: ...

_Draws: TypeAlias = Sequence[tuple[int, int]]  # a variable, and the number of its table

class Explorer:
    """Adds the reachable states to a list, breadth first. kernel/sparse/explorer.hpp has the rules."""

    def __init__(
        self,
        states: States,
        diagrams: Sequence[Add],
        terminal: int,
        shared_rewards: Sequence[int],
        usual: _Draws,
        actions: Sequence[tuple[int, Sequence[int], _Draws, _Draws]],
    ) -> None: ...
    def expand(self, depth: int) -> bool:
        """Find all that this many steps reach. Tells whether more steps would reach no more."""
    def finish(self, depth: int) -> None:
        """End the search. States at this depth that were not expanded get only their rewards."""
    def within(self, depth: int) -> tuple[int, int]:
        """How many states at most this many steps reach, and how many chance nodes lead to them."""
    def arrays(self) -> tuple[_Longs, NDArray[np.uint32], _Reals, NDArray[np.int32], _Reals]:
        """The arrays of a `DecisionGraph`, and each move's action and reward, once all states are
        expanded. A last state with no move is added. An action that does just what its state's first
        one does is left out."""
    @property
    def depth(self) -> int: ...
    def best(
        self,
        future: _Reals,
        chances: _Reals,
        values: _Reals,
        choices: _Reals,
        floor: float,
        threads: int,
    ) -> None:
        """Back up as many states and chance nodes as the arrays hold. An empty future is 0."""
    def follow(
        self, future: _Reals, chances: _Reals, values: _Reals, choices: _Reals, threads: int
    ) -> None:
        """Back up under the given actions or, with none, under a random legal one."""

def copy_rows(
    budget: Budget,
    dense: Sequence[_Reals],
    sparse: Sequence[tuple[NDArray[np.generic], ...]],
    blocks: _Choices,
    rows: _Choices,
    width: int,
    tolerance: float,
    starts: _Longs,
    columns: _Places,
    chances: _Reals,
    threads: int,
    /,
) -> int:
    """See kernel/matrix/rows.hpp. A sparse block is its starts, its columns and its entries."""

class Pairs:
    """See kernel/matrix/pairs.hpp."""

    def __init__(
        self,
        budget: Budget,
        firsts: _Longs,
        rewards: _Reals,
        starts: _Longs,
        columns: _Places,
        chances: _Reals,
        threads: int,
        /,
    ) -> None: ...
    def best(
        self,
        future: _Reals,
        discount: float,
        floor: float,
        drift: float,
        margin: float,
        ceilings: _Reals,
        values: _Reals,
        policy: _Longs,
        has_values: bool,
        /,
    ) -> None: ...
    def improve(self, discount: float, floor: float, values: _Reals, policy: _Longs, /) -> None: ...
    def follow(self, pairs: _Longs, future: _Reals, discount: float, values: _Reals, /) -> None: ...
    def widest(self) -> int: ...
    def chain(
        self,
        policy: _Longs,
        discount: float,
        written: _Longs,
        starts: _Longs,
        columns: _Places,
        weights: _Reals,
        rewards: _Reals,
        /,
    ) -> int: ...

class NotClosed(Exception):
    """The result cannot be an XADD. The text says why."""

class XaddStore:
    """Finite and real variables are numbered apart. A diagram holds only within the intervals that
    its variables had when it was made."""

    def __init__(self, budget: Budget) -> None: ...
    def add_finite(self, arity: int) -> int: ...
    def add_real(self, low: _Number, high: _Number) -> int: ...
    def set_interval(self, variable: int, low: _Number, high: _Number) -> None: ...
    def constant(self, value: _Number) -> Xadd: ...
    def polynomial(self, terms: _Polynomial) -> Xadd: ...
    def by_value(self, variable: int, numbers: Sequence[_Number]) -> Xadd:
        """One number for each value of a finite variable."""
    def collect_garbage(self) -> None: ...

class Xadd:
    """A handle that keeps an extended ADD alive. Besides its value, a leaf may have annotations."""

    def __add__(self, other: Xadd | _Number) -> Xadd:
        """Minus infinity wins over plus infinity."""
    def __sub__(self, other: Xadd | _Number) -> Xadd:
        """Equal infinities differ by 0."""
    def __mul__(self, other: Xadd | _Number) -> Xadd:
        """Zero times infinity is 0."""
    def maximum(self, other: Xadd | _Number) -> Xadd:
        """The maximum, with the winner's annotations. `other` wins a tie only against a limit."""
    def exceeds(self, other: Xadd | _Number) -> Xadd: ...
    def at_least(self, other: Xadd | _Number) -> Xadd: ...
    def choose(self, then: Xadd | _Number, otherwise: Xadd | _Number) -> Xadd:
        """`then` where this is 1, and `otherwise` where it is 0."""
    def substitute(self, chances: Mapping[int, Sequence[Xadd]], values: Mapping[int, Xadd]) -> Xadd:
        """Average finite variables out and replace real ones, all at once."""
    def max_out(self, variable: int, epsilon: int | None = None) -> tuple[Xadd, _Number]:
        """The supremum. Given the variable `epsilon`, each leaf's annotations start with the smallest
        maximiser or, where there is none, with a point that loses `epsilon` times the number at most."""
    def integrate(self, variable: int) -> Xadd: ...
    def leaves(self) -> list[_Polynomial | float]: ...
    def relabel(self, cases: Sequence[Xadd]) -> Xadd:
        """One case for each of `leaves()`, which tests no finite variable."""
    def annotated(self, number: int) -> Xadd:
        """Put this number before the annotations of each leaf but minus infinity."""
    def without_annotations(self, keeps_limits: bool = False) -> Xadd:
        """Drop the annotations. With `keeps_limits`, a limit stays marked, also through sums."""
    def first_annotation(self) -> Xadd:
        """The first annotation of each leaf as its value; 0 where there is none."""
    def as_annotation(self) -> Xadd:
        """The value as the only annotation."""
    def merge_leaves(self, allowed: float) -> tuple[Xadd, Fraction, int]:
        """Merge leaves into planes. Also gives the proven error, and how many were not tried."""
    def linearised(self, allowed: float, most_pieces: int) -> tuple[Xadd, Fraction]:
        """A close function with linear tests and leaves, and its proven error. Raises `NotClosed` if
        none is found within the error and the number of pieces."""
    def degrees(self) -> tuple[int, int]:
        """The highest degree of a test, and that of a leaf. An atom counts as a variable."""
    def only_annotations(self) -> Xadd: ...
    def same_as(self, other: Xadd | _Number) -> bool: ...
    def size(self) -> int: ...
    def support(self) -> tuple[list[int], list[int]]:
        """The finite and the real variables that it reads."""
    def flatten(self) -> tuple[list[tuple[_Polynomial, bool]], list[tuple[int, ...]], list[_Leaf]]:
        """The inequalities, nodes and leaves of a `Piecewise`."""
    def extent(self) -> tuple[_Number, _Number, bool, bool, bool]:
        """Bounds on the finite leaves; whether a leaf is minus or plus infinity; and whether the
        bounds are the infimum and the supremum."""
    def example(self) -> tuple[dict[int, int], dict[int, Fraction]] | None:
        """Finite and real values on a path to a leaf other than 0. They may fail nonlinear tests."""

def greedy_order(
    bits: Sequence[float],
    scopes: Sequence[Sequence[int]],
    phases: Sequence[int],
    precedences: Sequence[tuple[int, int]],
    attempt: int,
    most_cost: float,
    budget: Budget,
    /,
) -> tuple[list[int], float, float]:
    """See kernel/inference/ordering.hpp. Gives the order, its widest table in bits, and its cost."""

def eliminate_from_tables(
    tables: Sequence[_Reals],
    places: Sequence[Sequence[int]],
    arities: Sequence[int],
    are_logs: bool,
    weight: float,
    result: _Reals,
    threads: int,
    budget: Budget,
    /,
) -> None:
    """See kernel/inference/bucket.hpp. `places` has, for each axis of a table, its place in `arities`."""

def rescale(table: _Reals, /) -> tuple[float, float]:
    """Scales the largest entry to 1. Gives what it was, and the smallest positive entry now."""

class Role(Enum):
    CHOICE = 0
    SMALL_SUM = 1
    LARGE_SUM = 2

class Method(Enum):
    BEST_FIRST = 0
    LEARNING_DIVES = 1
    STOCHASTIC_BEST_FIRST = 2

_Numbers: TypeAlias = Sequence[int]

class AndOr:
    """See kernel/search/and_or.hpp. A table is its variables and its logarithms."""

    def __init__(
        self,
        sites: Sequence[tuple[Role, int, _Numbers, _Numbers, _Numbers, _Numbers]],
        tables: Sequence[tuple[_Numbers, _Reals]],
        summer: Callable[[int, list[int], int], tuple[float, float]],
        seed: int,
        budget: Budget,
        /,
    ) -> None: ...
    def search(self, method: Method, work: int, known: float, /) -> tuple[float, float]: ...
    def best(self) -> list[tuple[int, int]]: ...

class Relaxation:
    """The distance to a goal if no fact is lost; kernel/search/relaxation.hpp describes the parts."""

    def __init__(
        self,
        facts: int,
        first_facts: Sequence[int],
        operators: Sequence[tuple[Sequence[int], Sequence[tuple[int, float]]]],
        goal: int,
        /,
    ) -> None: ...
    def costs(self, budget: Budget, rows: _Longs, is_additive: bool, /) -> _Reals: ...

_Envelope: TypeAlias = tuple[
    _Longs, _Longs, _Reals, _Flags, _Reals, _Longs, NDArray[np.uint32], _Reals, float
]
_Lead: TypeAlias = tuple[_Reals, float, float]

class GreedyPass:
    """A pass of heuristic search; kernel/search/greedy_pass.hpp describes the parts."""

    def run(
        self,
        budget: Budget,
        envelope: _Envelope,
        lead: _Lead,
        roots: NDArray[np.uint32],
        least: int,
        most: int,
        /,
    ) -> tuple[NDArray[np.uint32], int, int]:
        """The tips, how many of them the greedy moves lead to, and the work."""
    @staticmethod
    def moves(envelope: _Envelope, lead: _Lead, states: NDArray[np.uint32], /) -> _Longs: ...

class Ssat:
    """See kernel/search/ssat.hpp. A variable is its block, its quantifier and its chance."""

    def __init__(
        self,
        variables: Sequence[tuple[int, int, _Number]],
        clauses: Sequence[_Numbers],
        budget: Budget,
        /,
    ) -> None: ...
    def solve(self, low: _Number, high: _Number, /) -> tuple[_Number, _Number, list[int]]: ...
    def raise_stop(self) -> None:
        """Raises what stopped the last `solve`, if anything did."""

class ExactSsat(Ssat):
    """The search of `Ssat`, in exact fractions."""

class Chain:
    """A stochastic matrix, as a product of sparse ones."""

    def __init__(self, layers: Sequence[tuple[_Places, _Places, _Reals, int]], /) -> None:
        """A layer is where its rows start, their columns, their positive weights, and its width."""
    @property
    def entries(self) -> int: ...
    @property
    def terms(self) -> int: ...
    @property
    def is_certain(self) -> bool:
        """Whether each row leads to at most one column."""
    def layers(self) -> list[tuple[_Places, _Places, _Reals, int]]: ...
    def backward(self, functions: _Reals, /) -> _Reals:
        """The product with a matrix, flattened."""
    def restricted(self, rows: _Places, /) -> tuple[Chain, _Places]:
        """The chain from just these rows, and the columns that it still has."""
    def components(self) -> _Places:
        """For each row, a number that it shares with the rows that lead to one of its columns."""

class TransitionBlock:
    """See kernel/pomdp/transition_block.hpp. No result is scaled to sum to 1."""

    def __init__(
        self, moves: Chain, members: _Places, sensor: Chain, targets: _Places, count: int, /
    ) -> None: ...
    @property
    def entries(self) -> int: ...
    def masses(self, belief: _Reals, /) -> _Reals: ...
    def joint(self, belief: _Reals, observation: int, /) -> _Reals: ...
    def raise_to(
        self,
        belief: _Reals,
        functions: _Reals,
        begin: int,
        end: int,
        values: _Reals,
        winners: _Choices,
        /,
    ) -> bool:
        """Raise each observation's value to that of the best column. A winner of -1 is none."""
    def lower_to(
        self,
        belief: _Reals,
        sawtooth: Sawtooth,
        since: int,
        observations: Sequence[int],
        values: _Reals,
        /,
    ) -> None:
        """Tighten the upper bounds of these observations, which date from the time `since`."""
    def regress(self, functions: Sequence[_Reals], choices: Sequence[int], /) -> _Reals: ...

class AugmentedPomdp:
    """See kernel/pomdp/augmented.hpp."""

    def __init__(
        self,
        actions: int,
        discount: float,
        rounds: int,
        offers: int,
        pivots: int,
        threads: int,
        budget: Budget,
        /,
    ) -> None: ...
    @property
    def work(self) -> int: ...
    @property
    def node_count(self) -> int: ...
    def add_block(self, bounds: _Reals, is_last: bool, is_known: bool, /) -> int: ...
    def set_action(
        self, block: int, action: int, reward: _Reals, edges: list[tuple[TransitionBlock, int]], /
    ) -> None: ...
    def add_point(self, block: int, belief: _Reals, /) -> int: ...
    def upper(self, row: int, /) -> float: ...
    def walk(
        self, rows: _Places, chances: _Reals, steps: int, /
    ) -> tuple[_Places, _Places, _Places, _Reals, _Reals]:
        """The expanded nodes that it met, the others, the branches, their leaks and their ages."""
    def block_and_action(self, node: int, /) -> tuple[int, int]: ...
    def expand(self, node: int, most: int, /) -> list[int]: ...
    def interpolate(self, branches: _Places, /) -> None: ...
    def promote(self, branches: _Places, spare: float, /) -> None: ...
    def back_up(self, nodes: _Places, /) -> None: ...

class Sawtooth:
    """See kernel/pomdp/sawtooth.hpp."""

    def __init__(self, action_bounds: _Reals, span: float, /) -> None: ...
    @property
    def clock(self) -> int: ...
    def action_bounds_at(self, belief: _Reals, /) -> list[float]: ...
    def add(self, belief: _Reals, /) -> int: ...
    def tighten(self, point: int, uppers: Sequence[float], /) -> None: ...

_States: TypeAlias = NDArray[np.int32]  # a row for each
_FlatAction: TypeAlias = tuple[int, Sequence[int], Sequence[tuple[int, int]]]

def diagram_values(
    tests: NDArray[np.int32],
    starts: NDArray[np.int64],
    children: NDArray[np.int32],
    leaves: _Reals,
    offsets: _Reals,
    scales: _Reals,
    states: NDArray[np.int64],
    /,
) -> _Reals:
    """The value of a `StoredDiagram`, given by its arrays, at each state."""

class FlatModel:
    """A finite model as flat diagrams; kernel/sampling/flat_model.hpp describes the parts."""

    def __init__(
        self,
        state_count: int,
        arities: Sequence[int],
        nodes: NDArray[np.int32],
        leaves: _Reals,
        row_starts: Sequence[int],
        outcomes: Sequence[tuple[int, float]],
        usual: _FlatAction,
        actions: Sequence[_FlatAction],
        /,
    ) -> None: ...
    def step(
        self,
        states: _States,
        actions: NDArray[np.int64],
        seed: int,
        streams: int = ...,
        threads: int = 1,
        /,
    ) -> _Reals:
        """Move the states on in place, and give the expected rewards. The random numbers repeat
        after `streams` states."""

TAPE_OPERATIONS: str
"""The names of a tape's operations in the order of their numbers, with spaces between them."""

class Tape:
    """A step of a model under a policy; the headers in kernel/tape/ describe the parts."""

    cost: int
    def __init__(
        self,
        initial: _Reals,
        before: NDArray[np.uint32],
        constraints: NDArray[np.uint32],
        after: NDArray[np.uint32],
        controls: NDArray[np.uint32],
        moves: NDArray[np.uint32],
        next: NDArray[np.uint32],
        violation: int,
        weight_count: int,
        /,
    ) -> None: ...
    def run(
        self,
        carried: _Reals,
        weights: _Reals,
        members: NDArray[np.int64],
        steps: int,
        watched: NDArray[np.uint32],
        threads: int,
        /,
    ) -> tuple[_Reals, int]:
        """Move the episodes on in place. Gives the watched registers, and the work."""

class Terms:
    """A sum of tables. Their entries are a mix of two arrays, with `share` of the second."""

    def __init__(
        self, model: FlatModel, scopes: Sequence[Sequence[int]], most_ramps: int, /
    ) -> None: ...
    def values(self, states: _States, first: _Reals, second: _Reals, share: float, /) -> _Reals: ...
    def learn(
        self,
        states: _States,
        first: _Reals,
        second: _Reals,
        share: float,
        targets: _Reals,
        rate: float,
        visits: _Reals,
        /,
    ) -> None:
        """Move each state's value toward its target in turn, by `rate` of their difference. The
        entries that it reads get one more visit, and the least visited take most of that move."""
    def action_values(
        self,
        states: _States,
        first: _Reals,
        second: _Reals,
        share: float,
        discount: float,
        work_each: int,
        threads: int,
        has_ramps: bool,
        /,
    ) -> tuple[_Reals, NDArray[np.float32], int]:
        """The values of all actions for one state after another, the expected ramps of the next
        state under each, and the work that they took."""

class Region:
    """An MDP with payments for each step; kernel/sampling/region.hpp describes the parts."""

    def __init__(
        self,
        rows: int,
        paid_classes: int,
        rewards: NDArray[np.float32],
        moves: NDArray[np.int32],
        chances: NDArray[np.float32],
        first: NDArray[np.float32],
        /,
    ) -> None: ...
    def soft_value(
        self,
        of_rows: NDArray[np.float32],
        of_classes: NDArray[np.float32],
        discount: float,
        temperature: float,
        /,
    ) -> float:
        """The value at the first state. The payments are overwritten with the chances of choices."""

class Pattern:
    """An MDP with intervals of probabilities; kernel/sampling/pattern.hpp describes the parts."""

    def __init__(
        self,
        arities: Sequence[int],
        rows: Sequence[Sequence[tuple[int, float, float]]],
        tables: Sequence[tuple[Sequence[tuple[int, int]], _Reals]],
        actions: Sequence[tuple[Sequence[tuple[int, int]], Sequence[int]]],
        /,
    ) -> None: ...
    def backup(self, future: _Reals, best: _Reals, first: int, count: int, threads: int, /) -> int:
        """Write the optimistic backup of some states into `best`, and give the work that it took."""

GRID_SYMBOLS: int
"""The most real state variables, parameters and draws that one step on a grid may have together."""

class GridProgram:
    """A model's expressions, for evaluation on boxes."""

    def __init__(self, program: object, /) -> None:
        """Copies the arrays of a `planner.compiler.boxes.program.Arrays`."""

class GridStage:
    """What the backups of one stage share; kernel/grid/step.hpp describes the parts."""

    def __init__(
        self,
        first_action: int,
        last_action: int,
        next_root: int,
        clock: int,
        discount: float,
        outside: tuple[float, float],
        jump: float,
        most_boxes: int,
        most_evaluations: int,
        /,
    ) -> None: ...

class GridJob:
    """Work on some leaves of `own`, whose next states lie in `later`. Both are `Cells`, and may be
    the same. A fault is the number of a node, -2 for a state with no legal action, or -1 for none."""

    def __init__(
        self,
        program: GridProgram,
        own: object,
        later: object,
        stage: GridStage,
        leaves: NDArray[np.int32],
        tolerances: _Reals,
        budget: Budget,
        threads: int,
        /,
    ) -> None: ...
    def back_up(self) -> NDArray[np.int32]:
        """Tighten the bounds of each leaf, and give a fault that some part of it surely meets."""
    def follow(self) -> None:
        """Replace the lower bound of each leaf by that of one step of its policy."""
    def flow(self, weights: _Reals, /) -> tuple[NDArray[np.int32], _Reals, _Reals]:
        """Move the weights on by the optimistic actions. Gives the leaves that they reach, the
        discounted weights there, and for each leaf of the job the gap that it inherits."""
    def reach(self) -> _Reals:
        """For one leaf after another, the two ends of each real variable after any legal action."""
    def open_fault(self) -> int:
        """A fault that could not be ruled out for the legal actions on some leaf. A leaf is halved
        up to the stage's `most_boxes` times."""
    def walk(self, seed: int, /) -> NDArray[np.int32]:
        """Move each leaf, which is one state, on by a random legal action, and give its fault.
        A leaf that finds no way on gets the root -1."""
    def values(self, node: int, /) -> _Reals:
        """The node's value on each leaf, or NaN where that is not certain."""
