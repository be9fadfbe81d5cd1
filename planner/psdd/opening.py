"""Find constraints, data and PSDDs by the names that a user gives them."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from planner.formats.csv_files import rejoined
from planner.formats.sdimacs import DimacsReader
from planner.model.variables import BOOL, Value, Variable
from planner.psdd import generators
from planner.psdd.encoding import Encoding
from planner.psdd.formats.circuits import PsddFile, read_psdd, read_sdd
from planner.psdd.formats.columns import values_in
from planner.psdd.formats.graphs import edge_name, grid, grid_size, read_graph
from planner.psdd.formats.lines import first_word, read_names
from planner.psdd.formats.markers import Markers
from planner.psdd.formats.orders import items_of
from planner.psdd.formats.vtrees import VtreeFile, read_vtree
from planner.psdd.rules import Part, Rule
from planner.runtime.errors import InputError, Source, listing, suggestion

_GENERATORS = ("exactly-one", "rankings", "paths", "trees")


def find_data(name: str) -> Source:
    """The file of that name or, if there is none, the bundled data."""
    bundled = {entry.name: entry for entry in (files("planner") / "domains").iterdir()}
    if not Path(name).is_file() and (entry := bundled.get(f"{name}.csv")):
        return Source(name, entry.read_text(encoding="utf-8"))
    return Source.read(Path(name))


def vtree_beside(path: Path, vtree: Path | None = None) -> VtreeFile:
    if vtree is None and not path.with_suffix(".vtree").exists():
        raise InputError(f"{path} needs {path.with_suffix('.vtree')}, or another one with --vtree")
    return read_vtree(Source.read(vtree or path.with_suffix(".vtree")))


def psdd_source(path: Path) -> Source:
    source = Source.read(path)
    if first_word(source) != "psdd":
        raise InputError(f"{path} is no .psdd file; 'planner psdd learn' writes one")
    return source


def open_psdd(path: Path, vtree: Path | None = None) -> PsddFile:
    return read_psdd(psdd_source(path), vtree_beside(path, vtree))


def inputs_of(names: Sequence[str]) -> list[Path]:
    """The files that these constraints may read."""
    circuits = [Path(name) for name in names if Path(name).is_file()]
    return [*circuits, *[Path(piece) for name in names for piece in name.split(":")[1:2]]]


def vtrees_of(names: Sequence[str]) -> list[Path]:
    """The vtrees that these constraints may read."""
    return [path.with_suffix(".vtree") for path in map(Path, names) if path.suffix.endswith("sdd")]


def open_parts(
    names: Sequence[str],
    settings: Mapping[str, str],
    vtree: Path | None = None,
    data: Source | None = None,
    markers: Markers | None = None,
) -> list[Part]:
    """Open constraints. `settings` are for those in the language, and `vtree` is for circuits."""
    from planner.formats.reading import find_source

    parts, unused = [], dict(settings)
    for name in names:
        kind, _, detail = name.partition(":")
        if kind.lower() in _GENERATORS and not Path(name).is_file():
            parts.append(_generated(name, kind.lower(), detail, data, markers or Markers()))
            continue
        if detail and not Path(name).exists():
            hint = suggestion(kind, _GENERATORS) or f"; there are {listing(_GENERATORS)}"
            raise InputError(f"there is no file '{name}' and no generator '{kind}'{hint}")
        source = find_source(name)
        if (word := first_word(source)) in ("sdd", "psdd"):
            tree = vtree_beside(Path(name), vtree)
            is_sdd = word == "sdd"
            circuit = read_sdd(source, tree) if is_sdd else read_psdd(source, tree).psdd.circuit
            encoding = read_names(source, len(tree.vtree.order))
            parts.append(Part(name, encoding, [Rule(circuit, f"the constraint {name}")]))
        elif word == "p":
            parts.append(_cnf(source))
        elif word.lstrip("-").isdigit():
            cause = f"{name} starts with numbers; DIMACS starts with: p cnf VARIABLES CLAUSES"
            raise InputError(cause)
        else:
            from planner.formats.language.syntax import name_of, parse_statements
            from planner.psdd.formats.language import read_language_constraint

            known = {name_of(s.children[0]) for s in parse_statements(source) if s.data == "param"}
            own = {key: settings[key] for key in known & settings.keys()}
            parts.append(read_language_constraint(source, own))
            unused = {key: value for key, value in unused.items() if key not in known}
    for key in unused:
        raise InputError(f"--set: no constraint has a parameter '{key}'")
    return parts


def _cnf(source: Source) -> Part:
    reader = DimacsReader(source)
    if not reader.variable_count:
        raise InputError("a constraint needs at least one variable", reader.at(0))
    offsets = list(reader.offsets())
    rules = [
        Rule(clause, " ".join(map(str, [*clause, 0])), source.at(offsets[first]))
        for first, clause in reader.clauses().items()
    ]
    return Part(source.name, Encoding.numbered(reader.variable_count), rules)


def _generated(name: str, kind: str, detail: str, data: Source | None, markers: Markers) -> Part:
    if kind == "rankings":
        items = items_of(data, markers) if data and not detail else _listed(name, detail)
        circuit, encoding = generators.rankings(len(items)), Encoding.of_rankings(items)
        text = "the rule that a ranking has each item once"
    elif kind == "exactly-one":
        names = _listed(name, detail)
        variables = (Variable(str(x), BOOL) for x in names)
        encoding = Encoding.numbered(len(names)) if detail.isdecimal() else Encoding([*variables])
        circuit = generators.exactly_one(encoding.width)
        text = f"the rule that exactly one of {listing(encoding.bit_names)} holds"
    else:
        graph, *ends = detail.split(":")
        size = grid_size(graph)
        if not graph or len(ends) not in ([0] if kind == "trees" else [0, 2] if size else [2]):
            form = "trees:GRAPH" if kind == "trees" else "paths:GRAPH:FROM:TO"
            cause = f"expected {form}, where GRAPH is a file of edges or a grid such as 4x4"
            raise InputError(cause)
        edges = grid(*size) if size else read_graph(Path(graph))
        encoding = Encoding([Variable(edge_name(u, v), BOOL) for u, v in edges])
        if kind == "trees":
            circuit = generators.spanning_trees(edges)
            text = "the rule that the edges form a spanning tree"
        else:
            source, target = [_vertex(end, edges) for end in ends] or (edges[0][0], edges[-1][1])
            if source == target:
                raise InputError(f"{name}: the two ends of a path must differ")
            circuit = generators.simple_paths(edges, source, target)
            text = f"the rule that the edges form one simple path from {source} to {target}"
    return Part(name, encoding, [Rule(circuit, text)])


def _listed(name: str, detail: str) -> list[Value]:
    """The items of a generator, from a count or from names with commas between them."""
    if detail.isdecimal() and 0 < len(detail) < 7 and int(detail):
        return [*range(1, int(detail) + 1)]
    cells = rejoined([cell.strip() for cell in detail.split(",")], ",")
    if len(cells) < 2 or not all(cells) or len(values_in(cells)) < len(cells):
        kind = name.partition(":")[0]
        cause = f"expected a count or different names, as in {kind}:3 or {kind}:a,b,c, not '{name}'"
        raise InputError(cause)
    is_numeric = isinstance(values_in(cells)[0], int)
    return [values_in([cell])[0] if is_numeric else cell for cell in cells]


def _vertex(name: str, edges: Sequence[tuple[str, str]]) -> str:
    vertices = {vertex.casefold(): vertex for edge in edges for vertex in edge}
    if name.casefold() not in vertices:
        raise InputError(f"the graph has no vertex '{name}'{suggestion(name, vertices.values())}")
    return vertices[name.casefold()]
