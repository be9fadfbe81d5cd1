"""Long tables, which are read and written in parts."""

import csv
import io
import random

import pytest

from planner.formats.csv_files import csv_columns, csv_text
from planner.formats.states import StateReader
from planner.model.variables import BOOL, Finite, Variable
from planner.runtime.errors import InputError, Source

READER = StateReader([Variable("wet", BOOL), Variable("stock", Finite(range(-5, 900)))])


def long_table():
    rng = random.Random(0)
    states = [[rng.randrange(2), rng.randrange(905)] for _ in range(1500)]
    return states, [f"{stock - 5},note,{('no', ' TRUE ')[wet]}" for wet, stock in states]


@pytest.mark.parametrize("odd", ["", ",,", " , ,", "  ", ",,,,"])
def test_empty_rows_anywhere_in_a_long_table_are_left_out(odd):
    states, lines = long_table()
    lines[1200:1200] = lines[0:0] = [odd]
    table = READER.table(Source("a.csv", "\n".join(["A title", "stock,why,wet", *lines])))
    assert table.states.tolist() == states
    assert table.others == {"why": ["note"] * len(states)}


@pytest.mark.parametrize(
    ("wrong", "cause"), [("3,,perhaps", "cannot be 'perhaps'"), ("3,a,no,7", "more cells")]
)
def test_the_first_fault_of_a_long_table_names_its_line(wrong, cause):
    _, lines = long_table()
    lines[700], lines[1100], lines[1400] = '1,"two\nlines",no\n', wrong, "999,,no"
    with pytest.raises(InputError, match=cause) as caught:
        READER.table(Source("a.csv", "\n".join(["stock,why,wet", *lines])))
    assert caught.value.at.line == 1 + 1101 + 2


def test_the_csv_module_reads_back_what_is_written():
    written = {1: "1", 2.5: "2.5", "a,b": "a,b", 'say "a"': 'say "a"', "a\nb": "a\nb", None: ""}
    pairs = [*written.items(), (True, "true"), (1.0, "1.0"), (-0.0, "-0.0"), ("=1", "'=1")]
    rng = random.Random(0)
    for choices in [pairs, *[[pair] for pair in pairs]]:
        cells, texts = zip(*rng.choices(choices, k=5000), strict=True)
        text = csv_text(["a"], zip(cells))
        assert list(csv.reader(io.StringIO(text))) == [["a"], *map(list, zip(texts))]
        assert csv_columns({"a": cells}) == text
