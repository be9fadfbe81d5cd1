"""A hub with identical machines around it, written in several natural ways, and one solver for it."""

import math

import numpy as np


def by_count(n):
    """The hub is likelier to stay up if its machines are up, and they if the hub is."""
    return f"""
state hub: bool = true
state up[1..{n}]: bool = true
next hub ~ bernoulli(if hub then 0.45 + 0.5 * (1 + count(up)) / {n + 1} else 0.1)
for i in 1..{n}:
  next up[i] ~ bernoulli(if up[i] then 0.45 + 0.5 * (1 + hub) / 2 else 0.1)
action noop
action reboot_hub {{ next hub = true; reward -0.75 }}
action reboot[i in 1..{n}] {{ next up[i] = true; reward -0.75 }}
reward hub + count(up)
horizon 40
"""


def by_sums(n):
    return f"""
state up[0..{n}]: bool = true
let running = sum(up[j] for j in 1..{n})
for i in 0..{n}:
  let share = if i == 0 then (1 + running) / {n + 1} else (1 + up[0]) / 2
  let lasts ~ bernoulli(0.45 + 0.5 * share)
  let recovers ~ bernoulli(0.1)
  next up[i] = if up[i] then lasts else recovers
  reward up[i]
action noop
action reboot[i in 0..{n}]:
  next up[i] = true
  cost 0.75
horizon 40
"""


def in_rddl(n, reboots=1):
    names = [f"m{i}" for i in range(n + 1)]
    links = " ".join(f"LINK(m0, {name}); LINK({name}, m0);" for name in names[1:])
    return f"""
domain star {{
  types {{ machine : object; }};
  pvariables {{
    LINK(machine, machine) : {{ non-fluent, bool, default = false }};
    up(machine) : {{ state-fluent, bool, default = true }};
    reboot(machine) : {{ action-fluent, bool, default = false }};
  }};
  cpfs {{
    up'(?m) = if (reboot(?m)) then KronDelta(true) else if (~up(?m)) then Bernoulli(0.1)
      else Bernoulli(0.45 + 0.5 * (1 + sum_{{?o : machine}} [LINK(?o, ?m) ^ up(?o)])
        / (1 + sum_{{?o : machine}} [LINK(?o, ?m)]));
  }};
  reward = sum_{{?m : machine}} [up(?m) - 0.75 * reboot(?m)];
}}
non-fluents links {{
  domain = star; objects {{ machine : {{{", ".join(names)}}}; }}; non-fluents {{ {links} }};
}}
instance all_up {{
  domain = star; non-fluents = links; max-nondef-actions = {reboots}; horizon = 40; discount = 1.0;
}}
"""


STARS = {
    "count": by_count,
    "sums": by_sums,
    "rddl": in_rddl,
    "rddl-two-reboots": lambda n: in_rddl(n, reboots=2),
}


def star_value(n, horizon, reboots=1):
    """The value with all machines up, by dynamic programming on the number that are up."""

    def binomial(trials, p):
        return [math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(trials + 1)]

    moves = {}
    for hub, up, fix, old, new in np.ndindex(2, n + 1, 2, reboots + 1, reboots + 1):
        if fix + old + new <= reboots and old <= up and new <= n - up:
            left = np.convolve(binomial(up - old, 0.7 + 0.25 * hub), binomial(n - up - new, 0.1))
            p = 1 if fix else 0.45 + 0.5 * (1 + up) / (n + 1) if hub else 0.1
            chances = np.outer([1 - p, p], np.pad(left, (old + new, 0)))
            moves.setdefault((hub, up), []).append((hub + up - 0.75 * (fix + old + new), chances))
    value = np.zeros((2, n + 1))
    for _ in range(horizon):
        best = [max(r + (chances * value).sum() for r, chances in own) for own in moves.values()]
        value = np.reshape(best, value.shape)
    return value[1, n]
