"""The kernel's parser builds the trees that Lark builds, and refuses what Lark refuses."""

import math
import os
import random
import re
import subprocess
import sys

import pytest

import planner
from planner.formats import bif
from planner.formats.bundled import bundled_models
from planner.formats.language.syntax import GRAMMAR
from planner.formats.ppddl import syntax as ppddl
from planner.runtime.errors import InputError, Source
from tests.support import ROOT

ODD = """
    STATE state: {"a b", if_, True_} = "a b"  # état
    let cost=1e3+.5-2.e1//3^-x'[1][2,3]   param in: 1..2=1; ;
    action next[i in 1..2 if not(i==1)]: next state' ~ match(x){a:1,else:2,}
    effect a and not b with 0.5, c when INF>=(((1))) reward sum(j for j in int[0,2] for k in {1,})
"""
ODD_BIF = """
    NETWORK "a b" { property x = "y;z" ; }  // a remark
    variable B /* c */ { property q; type discrete[3] = { (0, 5], lo w, 7 }; };
    probability ( B | "A a" ) { ("x y") 0.2, /* k */ 0.3 .5; (a, b) 1e-1, 0.9; (b,a) 1 0;
    default 0.1 0.1 0.8; table 1, 0; }
"""
ODD_PPDDL = """
    (define (domain d) ; a remark
      (:action a:b :parameters (?x -t) :effect (and () (probabilistic 2/5 (p ?x)))))(DEFINE(x))
"""
WORDS = re.compile(r"\w+|\s+|.")


def shape(tree):
    if tree is None or isinstance(tree, str):
        return tree and (str(tree), tree.start_pos)
    place = getattr(tree, "meta", tree)
    ends = (place.start_pos, place.end_pos) if tree.data != "start" else None
    return str(tree.data), ends, list(map(shape, tree.children))


def outcome(parse, text):
    try:
        return shape(parse(Source("m.txt", text), "start"))
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("name", ["odd", *bundled_models()])
def test_both_parsers_agree_on_a_model_and_on_its_mutations(name):
    rng, text = random.Random(name), ODD if name == "odd" else bundled_models()[name].text
    assert not isinstance(outcome(GRAMMAR.parse, text), str)
    for _ in range(60 if name == "odd" else 3):
        assert outcome(GRAMMAR.parse, text) == outcome(GRAMMAR.lark_parser.parse, text)
        words = WORDS.findall(ODD if name == "odd" else text)
        words[rng.randrange(len(words))] = rng.choice(["", " ", "\n", *WORDS.findall(ODD)])
        text = "".join(words)


@pytest.mark.parametrize(
    ("grammar", "odd"), [(bif.GRAMMAR, ODD_BIF), (ppddl.GRAMMAR, ODD_PPDDL)], ids=["BIF", "PPDDL"]
)
def test_both_parsers_agree_on_other_formats(grammar, odd):
    rng, text = random.Random(odd), odd
    assert not isinstance(outcome(grammar.parse, text), str)
    for _ in range(150):
        assert outcome(grammar.parse, text) == outcome(grammar.lark_parser.parse, text)
        words = WORDS.findall(odd)
        words[rng.randrange(len(words))] = rng.choice(["", " ", "\n", *words])
        text = "".join(words)


def test_once_its_tables_are_cached_a_good_model_needs_no_lark(tmp_path):
    code = "import sys, planner; planner.load('sysadmin'); print('lark' in sys.modules)"

    def imports_lark():
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", code], env=environment, cwd=ROOT, capture_output=True, check=True
        )
        return done.stdout.strip() == b"True"

    assert [imports_lark(), imports_lark()] == [True, False]
    (file,) = tmp_path.glob("planner/planner-tables-*")
    file.write_bytes(file.read_bytes()[:1000])
    assert imports_lark()


def test_a_generator_in_a_loop_follows_the_indices_that_it_reads():
    text = """
        state x: 0..150 ~ weighted(k: product(70 / j for j in 1..k) for k in 0..150)
        action a
        reward x + sum(sum(j for j in 1..k) + sum(j * k for j in 1..3) for k in 1..4)
        horizon 1
    """
    weights = [70**k / math.factorial(k) for k in range(151)]
    mean = sum(k * weight for k, weight in enumerate(weights)) / sum(weights)
    assert planner.solve(planner.parse(text)).summary["value"] == pytest.approx(mean + 80, 1e-13)
