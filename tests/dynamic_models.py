"""Seeded random dynamic models, with lags, static parents, relational slices, features and all kinds of evidence."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    text: str  # with no evidence in time
    evidence: list[tuple[int, str]]  # a slice, and a statement about it
    hidden: list[str]  # the attributes whose only argument is t
    steps: int

    def program(self, until=None):
        return self.text + "\n".join(line for time, line in self.evidence if until is None or time <= until)


def _draw(rng, size, parents):
    scores = (" + ".join([f"{rng.normal():.2f}", *(f"{rng.normal():.2f} * {p}" for p in parents)]) for _ in range(size))
    return f"Softmax({', '.join(f'{value}: {score}' for value, score in enumerate(scores))})"


def _some(rng, items, most):
    return [str(each) for each in rng.permutation(items)[: rng.integers(most + 1)]]


def random_model(seed, steps, is_regular=False):
    """A regular model has like slices, and only values as evidence."""
    rng = np.random.default_rng(seed)
    lag, statics = int(rng.integers(1, 4)), ["S"] * (rng.random() < 0.5)
    sizes = {name: int(rng.integers(2, 4)) for name in "ABC"[: rng.integers(1, 4)]}
    lines = ["class Unit", f"skeleton {{ Unit: u, v; Time: 0..{steps - 1} }}", "attribute S: 0..1 ~ [0.3, 0.7]"]
    lines += ["plate t: Time {"]
    known = [] if is_regular else _some(rng, ["(t % 3)", "(t / 50)"], 1)
    for place, (name, size) in enumerate(sizes.items()):
        now = _some(rng, [f"{each}(t)" for each in list(sizes)[:place]] + statics + known, 2)
        past = [f"{name}(t - 1)", *_some(rng, [f"{each}(t - {rng.integers(1, lag + 1)})" for each in sizes], 1)]
        draws = _draw(rng, size, now), _draw(rng, size, now + past)
        lines.append(f"attribute {name}(t): 0..{size - 1} ~ if t - {lag} is none then {draws[0]} else {draws[1]}")
    reads = [f"{name}(t)" for name in sizes]
    leaves = {"Y": 3, "D": 2}
    lines.append(f"attribute Y(t): 0..2 ~ {_draw(rng, 3, [reads[-1], *_some(rng, reads + statics, 1)])}")
    lines.append("attribute D(t): 0..1 = if Y(t) > A(t) then 1 else 0")
    if rng.random() < 0.5:
        shared = _some(rng, ["A(t)", *statics], 1)
        draws = _draw(rng, 2, shared), _draw(rng, 2, [*shared, "R(x, t - 1)"])
        lines.append(f"plate x: Unit {{ attribute R(x, t): 0..1 ~ if first(t) then {draws[0]} else {draws[1]} }}")
        noisy = "Bernoulli(0.1) or any(Bernoulli(0.7) for x: Unit where R(x, t) == 1)"
        lines.append(f"attribute N(t): 0..1 ~ if {noisy} then 1 else 0")
        leaves["N"] = 2
    if rng.random() < 0.4:
        lines.append(f"feature if first(t) then 0 else {rng.normal():.2f} * (A(t - 1) == {reads[-1]})")
    lines += ["}", "observe S = 1" * (rng.random() < 0.2), ""]
    return Case("\n".join(lines), _evidence(rng, sizes, leaves, steps, is_regular), list(sizes), steps)


def _evidence(rng, sizes, leaves, steps, is_regular):
    rates = {name: rng.choice([0, 0, 0.2, 1]) for name in sizes} | {name: rng.choice([0.7, 1]) for name in leaves}
    rates["D"], found = 0, []
    for time in range(steps):
        for name, size in (sizes | leaves).items():
            if rng.random() < rates[name]:
                keyword = rng.choice(["observe", "given", "observe" if is_regular else "do"], p=[0.8, 0.1, 0.1])
                found.append((time, f"{keyword} {name}({time}) = {rng.integers(size)}"))
            elif not is_regular and name != "D" and rng.random() < 0.05:
                soft = f"observe {name}({time}) likelihood {{0: 0.2, 1: 1.5}}"
                either = f"observe {name}({time}) != 0 or A({max(0, time - 2)}) == 1"
                found.append((time, soft if rng.random() < 0.5 else either))
    return found
