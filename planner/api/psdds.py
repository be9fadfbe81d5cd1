"""The commands of `planner psdd` as one class."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from planner.api.learning import source_of
from planner.formats.columns import CountOptions
from planner.model.variables import Value, show, show_assignment
from planner.psdd import answers, learning, logic, opening
from planner.psdd.constraints import Constraint, joint_encoding
from planner.psdd.encoding import Rows
from planner.psdd.formats.circuits import psdd_text, read_psdd
from planner.psdd.formats.markers import Markers
from planner.psdd.formats.tables import DataOptions, read_data
from planner.psdd.formats.vtrees import read_vtree, vtree_text
from planner.psdd.meaning import NodeExplainer
from planner.runtime.errors import InputError, Source
from planner.runtime.files import kind_of, write_with_side_file
from planner.runtime.limits import Limits

Assignment = Mapping[str, Value]


class Psdd:
    """A distribution that gives probability 0 to all that its constraints forbid. A constraint is a
    file or a name such as `rankings:10`, and `parameters` are those of its file."""

    def __init__(self, circuit: Source, vtree: Source, status: str = "solved") -> None:
        """Programs start from `Psdd.learn` or `Psdd.load`."""
        self._texts, self._file = (circuit.text, vtree.text), read_psdd(circuit, read_vtree(vtree))
        self.status = status  # how its learning ended

    @staticmethod
    def load(path: str | Path, vtree: str | Path | None = None) -> "Psdd":
        """Open a .psdd file, with the .vtree of the same name by default."""
        tree = Path(vtree or Path(path).with_suffix(".vtree"))
        return Psdd(opening.psdd_source(Path(path)), Source.read(tree))

    @staticmethod
    def learn(
        data: Any,
        *constraints: str,
        parameters: Assignment | None = None,
        smoothing: float | None = None,
        parameters_only: bool = False,
        counts: str | None = None,
        ignore: Sequence[str] = (),
        missing: Sequence[str] = (),
        values: Sequence[str] = (),
        seed: int = 0,
        time_limit: float | None = None,
    ) -> "Psdd":
        """Learn from a file, a pandas frame or named columns. The options are the command's."""
        if smoothing is not None and not 0 <= smoothing < np.inf:
            raise InputError(f"the smoothing is a number from 0, not {smoothing:g}")
        reading = DataOptions(CountOptions(counts, ignore), Markers(missing, values))
        with (limits := Limits(time_limit)).enforced("while reading the data"):
            source = opening.find_data(data) if isinstance(data, str) else source_of(data)
            parts = opening.open_parts(
                constraints, _shown(parameters), None, source, reading.markers
            )
            table = read_data(source, joint_encoding(parts) if parts else None, reading).repeated()
        options = learning.Options(smoothing, not parameters_only, None, seed, limits)
        result = learning.learn(Constraint(parts, table.encoding), table, None, options)
        texts = psdd_text(result.psdd), vtree_text(result.psdd.circuit.vtree)
        return Psdd(Source("psdd", texts[0]), Source("vtree", texts[1]), result.status.value)

    @staticmethod
    def count(*constraints: str, parameters: Assignment | None = None) -> int:
        """The number of assignments that all the constraints allow."""
        if not constraints:
            raise InputError("give at least one constraint")
        joint = Constraint(opening.open_parts(constraints, _shown(parameters)))
        return joint.first_circuit(None)[1].models

    @staticmethod
    def equivalent(first: str, second: str, *, parameters: Assignment | None = None) -> bool:
        """Whether two constraints allow the same assignments."""
        parts = opening.open_parts([first, second], _shown(parameters))
        return not any(each.models for each in logic.differences(*parts))

    def save(self, path: str | Path) -> None:
        """Write the .psdd file, and its .vtree beside it."""
        kind_of(path := Path(path), ["psdd"])
        circuit, vtree = (text.encode() for text in self._texts)
        write_with_side_file(path, circuit, path.with_suffix(".vtree"), vtree)

    def query(
        self,
        event: Assignment | None = None,
        given: Assignment | None = None,
        *,
        marginals: bool = False,
        most_likely: bool = False,
    ) -> dict[str, Any]:
        """The event's `probability` given the evidence, and the other answers that are asked for."""
        psdd = self._file.psdd
        asked = psdd.encoding.row(event.items()) if event else None
        return answers.answers(psdd, self._evidence(given), asked, marginals, most_likely)[0]

    def sample(
        self, count: int, given: Assignment | None = None, *, seed: int = 0
    ) -> list[dict[str, Value]]:
        """Independent draws that agree with the evidence."""
        psdd, rows = self._file.psdd, np.repeat(self._evidence(given), count, axis=0)
        return psdd.encoding.decoded(psdd.sample(rows, np.random.default_rng(seed)))

    def explain(self, node: int | None = None) -> dict[str, Any]:
        """The context of a node, by default the root, and the independence that it states."""
        return NodeExplainer(self._file).of(node)

    def to_dot(self, depth: int | None = None) -> str:
        """The drawing of the top `depth` levels, for Graphviz."""
        from planner.render.circuit_drawing import to_dot

        return to_dot(self._file, depth)

    def __repr__(self) -> str:
        circuit, encoding = self._file.psdd.circuit, self._file.psdd.encoding
        return f"<PSDD of {circuit.node_count:,} nodes over {len(encoding.variables)} variables>"

    def _evidence(self, given: Assignment | None) -> Rows:
        row = self._file.psdd.encoding.row((given or {}).items())
        if given and self._file.psdd.log_probabilities(row)[0] == -np.inf:
            raise InputError(f"the evidence has probability 0: {show_assignment(given or {})}")
        return row


def _shown(parameters: Assignment | None) -> dict[str, str]:
    return {name: show(value) for name, value in (parameters or {}).items()}
