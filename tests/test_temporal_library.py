"""`std.temporal`, the dynamic examples and dynamic XDSL files, against sums over every path."""

from itertools import pairwise, product
from math import exp, factorial, log, prod

import numpy as np
import pytest
from support import ROOT, ask

import pgmdsl

MOVE, EMIT = [[0.9, 0.1], [0.3, 0.7]], [[0.6, 0.4], [0.2, 0.8]]
TABLES = f"""
import std.temporal
type K = 0..1
const start: Dist(K) = [0.25, 0.75]
const move[K]: Dist(K) = {MOVE}
const emit[K]: Dist(K) = {EMIT}
def Move(k) = move[k]
def Show(k) = emit[k]
def Start(c) = start
"""


def chance(path):
    return [0.25, 0.75][path[0]] * prod(MOVE[a][b] for a, b in pairwise(path))


def poisson(count, rate):
    return exp(-rate) * rate**count / factorial(count)


PATHS = list(product((0, 1), repeat=3))


def test_markov_chain_and_hmm():
    assert ask(TABLES + "use MarkovChain(X, K, start, move)", "P(X(1))", steps=2)["0"] == pytest.approx(0.45)
    text = TABLES + "def Count(k) = Poisson(1 + 3 * k)\nuse HMM(X, K, Y, Int, start, Move, Count)"
    expected = sum(chance(path) * prod(poisson(y, 1 + 3 * k) for y, k in zip((0, 5, 2), path)) for path in PATHS)
    assert ask(text, "loglik()", Y={"t": range(3), "Y": [0, 5, 2]}) == pytest.approx(log(expected))


def test_factorial_hmm():
    text = f"""{TABLES}
    def Step(c, k) = move[k]
    def Effect(c, k) = c * k
    def Count(total) = Poisson(0.5 + total)
    type Two = 1..2
    use FactorialHMM(X, Two, K, Y, Int, Start, Step, Effect, Count)"""
    expected = sum(
        chance(a) * chance(b) * prod(poisson(y, 0.5 + i + 2 * j) for y, i, j in zip((0, 5, 2), a, b))
        for a, b in product(PATHS, PATHS)
    )
    assert ask(text, "loglik()", Y={"t": range(3), "Y": [0, 5, 2]}) == pytest.approx(log(expected))


def test_coupled_hmm():
    text = f"""{TABLES}
    type Two = 1..2
    def Leads(d, c) = d < c
    def Pull(other, k) = if other == k then 3 else 1
    use CoupledHMM(X, Two, K, Y, K, Leads, Start, move, Pull, Show)
    observe Y(2, 2) = 1; observe Y(1, 0) = 0"""

    def follows(a, b):
        rows = [np.array(MOVE[b[t]]) * [3 if a[t] == k else 1 for k in (0, 1)] for t in (0, 1)]
        return [0.25, 0.75][b[0]] * prod(row[k] / row.sum() for row, k in zip(rows, b[1:]))

    expected = sum(chance(a) * follows(a, b) * EMIT[a[0]][0] * EMIT[b[2]][1] for a, b in product(PATHS, PATHS))
    assert ask(text, "loglik()") == pytest.approx(log(expected))


def test_hierarchical_hmm():
    text = f"""{TABLES}
    def Enter(u) = 0
    def Step(u, k) = move[k]
    def Exit(u, k) = 0.2 + 0.5 * k
    def Emit(u, k) = emit[if u == k then 0 else 1]
    use HierarchicalHMM(U, K, L, K, Ends, Y, K, start, Move, Enter, Step, Exit, Emit)
    observe Y(1) = 1; observe Y(2) = 0"""

    def step(u, k, v, j):
        return (0.2 + 0.5 * k) * MOVE[u][v] * (j == 0) + (0.8 - 0.5 * k) * (u == v) * MOVE[k][j]

    expected = sum(
        [0.25, 0.75][u] * step(u, 0, v, j) * EMIT[v != j][1] * step(v, j, w, i) * EMIT[w != i][0]
        for u, v, j, w, i in product((0, 1), repeat=5)
    )
    assert ask(text, "loglik()") == pytest.approx(log(expected))


def test_trend_and_constant_velocity_spread_as_they_should():
    trend = "import std.temporal\nuse LocalTrend(L, S, Y, Normal(10, sd: 1), Normal(2, sd: 1), 2, 3, 4)"
    assert ask(trend, "P(Y(2))", steps=3) == pytest.approx({"mean": 14, "sd": (1 + 4 + 9 + 2 * 4 + 16) ** 0.5})
    found = ask("import std.temporal\nuse ConstantVelocity(S, Fix, [0, 0, 1, -1], 1, 2, 3, 0.5)", "P(Fix(1))", steps=2)
    assert found["mean"] == pytest.approx([2, -2])
    assert np.array(found["cov"]) == pytest.approx((1 + 4 + 9 * 8 / 3 + 0.25) * np.eye(2))


def test_the_vehicles_sensor_is_seen_to_fail():
    net = pgmdsl.load(ROOT / "examples/vehicle/vehicle.pgm").ground()
    filtered, smoothed = (net.query(query).to_frame()["true"] for query in ("filter(Failed)", "P(Failed)"))
    assert filtered[5] < 0.1 < 0.5 < filtered[6] < smoothed[6]
    assert filtered[-1] == pytest.approx(smoothed[-1])


def test_the_recogniser_hears_three_words():
    net = pgmdsl.load(ROOT / "examples/speech/speech.pgm").ground()
    best = net.query("map(Word, Position, Ends)").result
    assert [best[f"Word({frame})"] for frame in range(13)] == ["nine"] * 6 + ["two"] * 4 + ["no"] * 3


XDSL = """<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="tank">
<nodes>
<cpt id="Old"><state id="yes" /><state id="no" /><probabilities>0.3 0.7</probabilities></cpt>
<cpt id="Filled" dynamic="anchor"><state id="false" /><state id="true" /><probabilities>0.4 0.6</probabilities></cpt>
<cpt id="Level" dynamic="plate"><state id="t" /><state id="none" /><parents>Filled Old</parents>
  <probabilities>0.1 0.9 0.2 0.8 0.7 0.3 0.9 0.1</probabilities></cpt>
<cpt id="Gauge" dynamic="plate"><state id="true" /><state id="false" /><parents>Level</parents>
  <probabilities>0.8 0.2 0.1 0.9</probabilities></cpt>
<deterministic id="Dry" dynamic="terminal"><state id="yes" /><state id="no" /><parents>Level</parents>
  <resultingstates>no yes</resultingstates></deterministic>
</nodes>
<dynamic numslices="3">
<cpt id="Level" order="2"><parents>Gauge</parents>
  <probabilities>0.5 0.5 0.6 0.4 0 1 0.1 0.9 0.9 0.1 1 0 0.2 0.8 0.3 0.7</probabilities></cpt>
<cpt id="Level" order="1"><parents>Level</parents><probabilities>0.6 0.4 0.1 0.9 0.95 0.05 0.2 0.8</probabilities></cpt>
</dynamic>
</smile>"""


def test_a_dynamic_xdsl_file(tmp_path):
    (tmp_path / "tank.xdsl").write_text(XDSL)
    model = pgmdsl.load(tmp_path / "tank.xdsl")

    def table(*firsts):
        return np.stack([firsts, 1 - np.array(firsts)], -1).reshape((2,) * len(firsts).bit_length())

    tables = table(0.3), table(0.4), table(0.1, 0.2, 0.7, 0.9), table(0.8, 0.1), table(0.6, 0.1, 0.95, 0.2)
    joint = np.einsum("o,f,foa,ag,oab,obgc->gc", *tables, table(0.5, 0.6, 0, 0.1, 0.9, 1, 0.2, 0.3))
    net = model.ground()
    assert net.query("P(Dry | Gauge(0) = true)").result["yes"] == pytest.approx(joint[0, 1] / joint[0].sum())
    assert (len(net.query("filter(Level)").result), len(model.ground(steps=7).query("P(Level)").result)) == (3, 7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"anchor"', '"sideways"', "5:1: error: there is no temporal type `sideways`"),
        ('numslices="3"', 'numslices="0"', "13:1: error: this <dynamic> has no valid `numslices`"),
        ('order="2"', 'order="1"', "`Level` has two tables of order 1"),
        ("<parents>Gauge<", "<parents>Old<", "14:1: error: there is no node `Old` in the plate"),
        ("0.95 0.05 0.2 0.8", "0.95 0.05", "16:.*`Level of order 1`"),
        (' dynamic="terminal"', "", "`Dry` comes earlier in time than its parent `Level`"),
        ('order="1"', 'order="3"', "Level"),
    ],
)
def test_a_faulty_dynamic_xdsl_file(tmp_path, old, new, message):
    (tmp_path / "tank.xdsl").write_text(XDSL.replace(old, new))
    with pytest.raises(pgmdsl.PgmError, match=message):
        pgmdsl.load(tmp_path / "tank.xdsl")
