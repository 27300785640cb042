"""Switching systems and particles, against enumeration, grids and exact filters."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from gaussians import Dense, observing
from pytest import approx

import pgmdsl
from pgmdsl.statespace import paths, switching

LANES = """plate t: Time {
  attribute Turning(t): Bool ~ Bernoulli(if first(t) then 0.5 else if Turning(t - 1) then 0.7 else 0.2)
  attribute Lane(t): Real ~ if first(t) then Normal(0, sd: 1) else Normal(Lane(t - 1) + Turning(t), sd: 0.2)
  attribute Seen(t): Real ~ Normal(Lane(t), sd: 0.5) }"""
SEEN = {f"Seen({t})": y for t, y in enumerate([0.1, -0.2, 1.3, 2.2, 1.7, 2.9, 3.1, 3.0]) if t != 4}


def enumerated(evidence, steps=8):
    """Each history with its posterior weight and the moments of the lanes; and the log-likelihood."""
    histories, logs, moments = np.array(list(product((0, 1), repeat=steps))), [], []
    for history in histories:
        dense, chances = Dense(), np.append(0.5, np.where(history[:-1], 0.7, 0.2))
        for t in range(steps):
            dense.add(f"Lane({t})", *((history[t], [(f"Lane({t - 1})", 1)], 0.2) if t else (0, [], 1)))
            dense.add(f"Seen({t})", 0, [(f"Lane({t})", 1)], 0.5)
        mean, covariance, log_density = dense.given(evidence, [f"Lane({t})" for t in range(steps)])
        logs.append(log_density + np.log(np.where(history, chances, 1 - chances)).sum())
        moments.append((mean, covariance.diagonal() + mean**2))
    total = np.logaddexp.reduce(logs)
    weights = np.exp(logs - total)
    mean, square = np.tensordot(weights, moments, 1)
    return histories, weights, mean, np.sqrt(square - mean**2), total


@pytest.fixture(scope="module")
def truth():
    return enumerated(SEEN)


def column(answer, name):
    return np.array([each[name] for each in answer.result.values()])


@pytest.mark.parametrize(
    ("method", "is_exact", "tolerance"), [("auto", True, 1e-9), ("switching", False, 2e-3), ("particle", False, 0.02)]
)
def test_lane_changes_match_enumeration(method, is_exact, tolerance, truth, monkeypatch):
    histories, weights, mean, sd, total = truth
    if not is_exact:
        monkeypatch.setattr(switching, "MOST_HISTORIES", 4)
    net = pgmdsl.loads(LANES + observing(SEEN)).ground()
    lanes = net.query("P(Lane)", method=method)
    assert lanes.exact == is_exact and bool(lanes.diagnostics) != is_exact
    assert column(lanes, "mean") == approx(mean, abs=tolerance) and column(lanes, "sd") == approx(sd, abs=tolerance)
    assert column(net.query("P(Turning)", method=method), "true") == approx(weights @ histories, abs=tolerance)
    assert net.query("loglik()", method=method).result == approx(total, abs=3 * tolerance)
    both = net.query("P(Turning(1), Turning(7))", method=method).result["false,true"]
    assert both == approx(weights @ (histories[:, 1] < histories[:, 7]), abs=tolerance)
    early = enumerated(dict(list(SEEN.items())[:3]), 3)[2][2]
    assert net.query("filter(Lane)", method=method).result["Lane(2)"]["mean"] == approx(early, abs=tolerance)


def test_a_draw_inside_an_expression_switches_too():
    text = """plate t: Time {
      attribute X(t): Real ~ if first(t) then Normal(0, sd: 1) else Normal(X(t - 1), sd: 0.1)
      attribute Y(t): Real ~ if CONDITION then Normal(X(t), sd: 10) else Normal(X(t), sd: 0.3) }
    observe Y(0) = 0.2; observe Y(1) = 8; observe Y(2) = 0.4"""
    named = text.replace("CONDITION", "Wild(t)") + "\nplate t: Time { attribute Wild(t): Bool ~ Bernoulli(0.1) }"
    inner, outer = (
        pgmdsl.loads(each).ground().query("P(X(1))") for each in (text.replace("CONDITION", "Bernoulli(0.1)"), named)
    )
    assert inner.exact and inner.result == approx(outer.result) and inner.result["mean"] < 0.5


def test_sequences_of_different_lengths_switch_apart(truth):
    text = (
        LANES.replace("t: Time", "c: Car, t: Time where t < c.length")
        .replace("(t", "(c, t")
        .replace("first(c, ", "first(")
    )
    text += "\nclass Car { length: Int }\nskeleton { Car: short, long; short.length = 3; long.length = 8 }"
    text += observing({name.replace("(", "(long, "): y for name, y in SEEN.items()} | {"Seen(short, 2)": 1})
    expected = np.append(enumerated({"Seen(2)": 1}, 3)[2], truth[2])
    for method, tolerance in (("switching", 1e-9), ("particle", 0.03)):
        assert column(pgmdsl.loads(text).ground().query("P(Lane)", method=method), "mean") == approx(
            expected, abs=tolerance
        )


COUNTS = """plate t: Time {
  attribute X(t): Real ~ if first(t) then Normal(0, sd: 1) else Normal(0.9 * X(t - 1), sd: 0.3)
  attribute N(t): Int ~ Poisson(exp(X(t))) }"""


def test_particles_smooth_counts_as_a_fine_grid_does(monkeypatch):
    counts, grid = np.random.default_rng(0).poisson(2, 25), np.linspace(-5, 5, 400)
    moves = np.exp(-0.5 * ((grid - 0.9 * grid[:, None]) / 0.3) ** 2)
    fits = np.exp(counts[:, None] * grid - np.exp(grid))
    forward, backward = [np.exp(-0.5 * grid**2) * fits[0]], [np.ones(len(grid))]
    for t in range(1, len(counts)):
        forward.append(forward[-1] / forward[-1].sum() @ moves * fits[t])
        backward.insert(0, moves @ (fits[-t] * backward[0] / backward[0].sum()))
    smooth = np.array(forward) * backward
    net = pgmdsl.loads(COUNTS).ground(N=pl.DataFrame({"t": range(25), "n": counts}))
    answer = net.query("P(X)", seed=3)
    assert answer.method == "particle" and answer.diagnostics["standard_error"] < 0.02
    assert column(answer, "mean") == approx(smooth @ grid / smooth.sum(axis=1), abs=0.03)
    monkeypatch.setattr(paths, "_MOST_KEPT", 1)  # so that slices are filtered again on the way back
    assert net.query("P(X)", seed=3).result == answer.result != net.query("P(X)", seed=4).result


def test_particles_agree_with_kalman_on_vectors_lags_and_conditions():
    text = """plate t: Time {
      attribute S(t): Real[2] ~ if t - 2 is none then Normal([0, 0], cov: [[1, 0.5], [0.5, 1]])
        else Normal(0.5 * S(t - 1) + 0.4 * S(t - 2), cov: [[1, 0.8], [0.8, 1]]) }
    observe S(3)[0] = 2; observe S(5) = [1, 0]"""
    net = pgmdsl.loads(text).ground()
    rough, exact = (column(net.query("P(S)", method=method), "mean") for method in ("particle", "kalman"))
    assert rough == approx(exact, abs=0.06)
    above = net.query("P(S(1)[0] > 0 and S(4)[1] > 1)", method="kalman").result["true"]
    above /= net.query("P(S(4)[1] > 1)", method="kalman").result["true"]
    assert net.query("P(S(1)[0] > 0 | S(4)[1] > 1)", method="particle").result["true"] == approx(above, abs=0.02)


def test_particles_filter_a_finite_model_with_factors():
    text = """plate t: Time {
      attribute Rain(t): Bool ~ Bernoulli(if not first(t) and Rain(t - 1) then 0.7 else 0.3)
      attribute Mud(t): 0..2
      feature 0.8 * Mud(t) * Rain(t) }
    observe Mud(0) = 2; observe Mud(1) != 0; observe Rain(2) likelihood {true: 1, false: 3}"""
    whole = pgmdsl.loads(text).ground()
    cut = pgmdsl.loads(text.partition("; observe Rain")[0]).ground()
    found = whole.query("filter(Rain)", method="particle").result
    assert found["Rain(1)"] == approx(cut.query("P(Rain(1))").result, abs=0.02)
    assert found["Rain(2)"] == approx(whole.query("P(Rain(2))").result, abs=0.02)
    assert whole.query("loglik()", method="particle").result == approx(whole.query("loglik()").result, abs=0.05)


def test_particles_that_have_collapsed_are_not_handed_over():
    net = pgmdsl.loads(COUNTS + "\nobserve N(0) = 1; observe N(1) = 5000").ground()
    with pytest.raises(pgmdsl.PgmError, match="particles are not enough: in slice 1"):
        net.query("filter(X)", memory="2MB")
