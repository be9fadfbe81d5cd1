"""The search for elements that can hold together agrees with a comparison of their models."""

import random
from itertools import combinations

import pytest

from planner.psdd.circuit import Circuit, Layer
from planner.psdd.overlap import overlapping_node, overlapping_primes
from planner.psdd.vtree import Vtree


def random_shape(rng, variables):
    if len(variables) == 1:
        return variables[0]
    cut = rng.randrange(1, len(variables))
    return random_shape(rng, variables[:cut]), random_shape(rng, variables[cut:])


@pytest.mark.parametrize("seed", range(100))
def test_overlaps_in_a_random_circuit(seed):
    rng = random.Random(seed)
    vtree = Vtree(random_shape(rng, range(rng.randint(1, 8))))
    nodes, models, primes, faults = {}, {}, {}, []
    for v in vtree.upwards:
        if v not in vtree.children:
            values = rng.sample([[0], [1], [0], [1], [0, 1]], rng.randint(1, 4))
            nodes[v] = [[(x, 0) for x in own] for own in values]
            models[v] = [{(x,) for x in own} for own in values]
            continue
        left, right = (models[child] for child in vtree.children[v])
        nodes[v] = [
            [(rng.randrange(len(left)), rng.randrange(len(right))) for _ in range(width)]
            for width in rng.choices([1, 1, 1, 2, 3], k=rng.randint(1, 4))
        ]
        models[v] = [{x + y for p, s in own for x in left[p] for y in right[s]} for own in nodes[v]]
        elements = [(node, p, s) for node, own in enumerate(nodes[v]) for p, s in own]
        for (i, (node, p, s)), (j, (other, q, t)) in combinations(enumerate(elements), 2):
            if node == other and left[p] & left[q]:
                primes.setdefault(v, []).append([j, i])
                faults += [(v, node)] * bool(right[s] & right[t])
    circuit = Circuit(vtree, [Layer.of(nodes[v]) for v in range(len(vtree))])
    assert {v: pairs.T.tolist() for v, pairs in overlapping_primes(circuit).items()} == primes
    assert overlapping_node(circuit) == next(iter(faults), None)
