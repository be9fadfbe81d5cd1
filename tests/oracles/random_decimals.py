"""Random expressions over decimals, each with its own evaluator in fractions."""

import math
import operator
import random
from fractions import Fraction

DECLARATIONS = {"n": "int[-2, 4]", "d": "{0.1, 0.3, 1/3}", "b": "bool"}
VALUES = {
    "n": range(-2, 5),
    "d": [Fraction(1, 10), Fraction(3, 10), Fraction(1, 3)],
    "b": [False, True],
}
_NUMBERS = ["0.1", "0.2", "0.3", "0.7", "0.5", "1.1", "3", "1", "49", "1e-17", "9007199254740993"]
_TESTS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_DIVISIONS = {"/": operator.truediv, "//": operator.floordiv, "%": operator.mod}
_FUNCTIONS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round": lambda x: math.floor(x + Fraction(1, 2)),
    "round_even": round,
    "abs": abs,
}


def random_condition(seed):
    """A text, and a function from a state to its truth."""
    return _test(random.Random(seed), 3)


def _test(rng, depth):
    """Often, one side is the other after a detour that only rounding would notice."""
    (left, f), sign = _number(rng, depth), rng.choice(list(_TESTS))
    step = rng.choice(_NUMBERS)
    point = {name: rng.choice(values) for name, values in VALUES.items()}
    hit = Fraction(f(point))
    right, g = rng.choice(
        [
            _number(rng, depth - 1),
            (f"{left} / {step} * {step}", f),
            (f"{left} + {step} - {step}", f),
            (f"{left} + 1e-17", lambda s: f(s) + Fraction(1, 10**17)),
            (f"({hit})", lambda _: hit),
            (f"({hit})", lambda _: hit),
        ]
    )
    return f"({left} {sign} {right})", lambda s: _TESTS[sign](f(s), g(s))


def _number(rng, depth):
    if depth <= 0:
        word = rng.choice([*VALUES, "n"] if rng.random() < 0.5 else _NUMBERS)
        return word, lambda s: Fraction(s.get(word, word))
    (x, f), (y, g) = _number(rng, depth - 1), _number(rng, rng.randrange(depth))
    name = rng.choice([*_ARITHMETIC] * 4 + [*_DIVISIONS, *_FUNCTIONS, "max", "if", "^"])
    if name in _ARITHMETIC:
        return f"({x} {name} {y})", lambda s: _ARITHMETIC[name](f(s), g(s))
    if name in _DIVISIONS:
        text = f"(if {y} == 0 then 0.3 else {x} {name} {y})"
        return text, lambda s: Fraction(_DIVISIONS[name](f(s), g(s)) if g(s) else "0.3")
    if name in _FUNCTIONS:
        return f"{name}({x})", lambda s: Fraction(_FUNCTIONS[name](f(s)))
    if name == "max":
        return f"max({x}, {y})", lambda s: max(f(s), g(s))
    if name == "^":
        return f"({x} ^ 2)", lambda s: f(s) ** 2
    test, holds = _test(rng, depth - 1)
    return f"(if {test} then {x} else {y})", lambda s: f(s) if holds(s) else g(s)
