"""Streams, the continuous definitions of `std.temporal`, and the example of lane changes."""

import numpy as np
import polars as pl
import pytest
from gaussians import Dense, observing
from pytest import approx
from support import ROOT

import pgmdsl
from pgmdsl.statespace import particles, route, switching

BIASED = """class Time { push: Real }
attribute Bias: Real ~ Normal(0, sd: 1)
attribute Check: Real ~ Normal(Bias, sd: 2)
observe Check = 1
plate t: Time {
  attribute X(t): Real ~ if t - 2 is none then Normal(0, sd: 2) else Normal(0.6 * X(t - 1) + 0.3 * X(t - 2)
    + MORE, sd: 0.5)
  attribute Y(t): Real ~ Normal(X(t) + Bias + (if first(t) then 0 else 0.2 * Y(t - 1)), sd: 1)
}"""
GUST = "\nplate t: Time { attribute Gust(t): Bool ~ Bernoulli(if not first(t) and Gust(t - 1) then 0.6 else 0.1) }"
ROWS = {"push": [0.0, 1, -1, 0.5, 0, 2, 1], "Y": [0.3, 1.2, None, 0.4, None, 2.5, 3.1]}


@pytest.mark.parametrize(
    ("more", "method", "tolerance"),
    [
        ("t.push", "auto", 1e-9),
        ("t.push * sin(X(t - 1))", "ekf", 1e-8),
        ("t.push * Gust(t)", "auto", 2e-3),
        ("t.push", "particle", 0.06),
    ],
)
def test_a_stream_gives_what_filter_gives(more, method, tolerance):
    model = pgmdsl.loads(BIASED.replace("MORE", more) + GUST * ("Gust" in more))
    whole, batch_method = model.ground(Time=pl.DataFrame({"id": range(7), **ROWS})), method.replace("particle", "auto")
    stream, found = model.stream("X", "Bias", method=method), {}
    for part in (slice(0, 1), slice(1, 2), slice(2, 3), slice(3, 6), slice(6, 7)):
        step = stream.extend(pl.DataFrame(ROWS)[part])
        found |= step.result
    expected = whole.query("filter(X)", method=batch_method).result
    for name, summary in (expected | {"Bias": whole.query("P(Bias)", method=batch_method).result}).items():
        assert found[name] == approx(summary, abs=tolerance * (1 if name != "Bias" or method != "ekf" else 100))
    assert step.log_likelihood == approx(whole.query("loglik()", method=batch_method).result, abs=tolerance)


def test_the_local_trend_and_level():
    evidence, dense = {"Y(0)": 1, "Y(1)": 2.5, "Y(3)": 4}, Dense()
    for t in range(4):
        dense.add(f"B({t})", 0, *(([(f"B({t - 1})", 1)], 0.1) if t else ([], 2)))
        dense.add(f"L({t})", 0, *(([(f"L({t - 1})", 1), (f"B({t - 1})", 1)], 0.3) if t else ([], 5)))
        dense.add(f"Y({t})", 0, [(f"L({t})", 1)], 0.7)
    text = "import std.temporal\nuse LocalTrend(L, B, Y, Normal(0, sd: 5), Normal(0, sd: 2), 0.3, 0.1, 0.7)"
    assert pgmdsl.loads(text + observing(evidence)).ground().query("P(L(2))").result == approx(
        dense.summary(evidence, "L(2)")
    )
    level = pgmdsl.loads("import std.temporal\nuse LocalLevel(L, Y, Normal(1, sd: 2), 3, 4)").ground(steps=3)
    assert level.query("P(Y(2))").result == approx({"mean": 1, "sd": (4 + 2 * 9 + 16) ** 0.5})


def test_constant_velocity_does_not_depend_on_how_time_is_cut():
    def after(dt, steps):
        text = f"import std.temporal\nuse ConstantVelocity(S, Fix, [0, 0, 1, 2], 1, {dt}, 0.5, 1)"
        return pgmdsl.loads(text).ground(steps=steps + 1).query(f"P(S({steps}))").result

    coarse, fine = after(2, 1), after(0.25, 8)
    assert coarse["mean"] == approx([2, 4, 1, 2]) == fine["mean"]
    assert np.array(coarse["cov"]) == approx(np.array(fine["cov"])) and coarse["cov"][2][2] == approx(1.5)


def test_the_lanes_example_matches_a_fine_grid():
    model = pgmdsl.load(ROOT / "examples/lanes/lanes.pgm")
    fixes, grid = pl.read_csv(ROOT / "examples/lanes/fixes.csv")["offset"].to_numpy(), np.arange(-7, 10, 0.04)
    fits = np.exp(-0.5 * np.nan_to_num((fixes[:, None] - grid) / 0.4) ** 2)
    turns = np.array([[0.94, 0.03, 0.03], [0.17, 0.83, 0], [0.17, 0, 0.83]])
    moves = np.array([np.exp(-0.5 * ((grid - grid[:, None] - step) / 0.06) ** 2) for step in (0, 0.6, -0.6)])
    forward, backward = [np.outer([1, 0, 0], np.exp(-0.5 * (grid / 2) ** 2) * fits[0])], [np.ones((3, len(grid)))]
    for t in range(1, len(fixes)):
        forward.append(np.einsum("dx,dxy->dy", turns.T @ forward[-1], moves) * fits[t] / forward[-1].sum())
        backward.insert(0, turns @ np.einsum("dxy,dy->dx", moves, backward[0] * fits[-t]) / backward[0].sum())
    then, later, tunnel = forward[14].sum(1), (forward[14] * backward[14]).sum(1), (forward[40] * backward[40]).sum(0)
    found = [model.ground().query(query).result for query in model.queries[:3]]
    assert [found[0]["left"], found[1]["left"]] == approx([then[1] / then.sum(), later[1] / later.sum()], abs=1e-3)
    assert found[2]["mean"] == approx(tunnel @ grid / tunnel.sum(), abs=5e-3)


def walk(prior, reading, step=0.3):
    start = f"plate t: Time {{\nattribute X(t): Real ~ if first(t) then {prior} else Normal(X(t - 1), sd: {step})"
    return f"{start}\nattribute Y(t): {reading}\n}}\n"


@pytest.mark.parametrize(
    "more", ["given Y(0) = 2; observe Y(1) = 1", "given X(0) > 0", "plate t: Time { factor 2 + (X(t) > 0) }"]
)
def test_a_stream_scores_what_loglik_scores(more):
    model = pgmdsl.loads(walk("Normal(0, sd: 1)", "Real ~ Normal(X(t), sd: 1)") + more)
    stream = model.ground(steps=2).stream("X")
    step = [stream.update({"t": t, "Y": 0.5}) for t in (2, 3)][-1]
    expected = model.ground(steps=4).observe({"Y(2)": 0.5, "Y(3)": 0.5}).query("loglik()", method="particle")
    assert step.log_likelihood == approx(expected.result, abs=0.05)


def test_a_sum_of_vague_terms_keeps_its_digits():
    text = walk("Normal(0, var: 1e14)", "Real ~ Normal(Sum(t), sd: 0.01)", 0.01)
    model = pgmdsl.loads(
        text + "attribute B: Real ~ Normal(0, var: 1e14)\nplate t: Time { attribute Sum(t): Real = X(t) + B }"
    )
    net = model.ground(steps=3).observe({"Y(0)": 1})
    expected = {"mean": 1, "sd": 0.01 * 3**0.5}
    assert net.query("P(X(2) + B)").result == approx(expected, rel=1e-5) == net.query("P(Sum)").result["Sum(2)"]
    assert net.query("P(X(0) + B < 1.01)").result["true"] == approx(0.841345, abs=1e-5)
    assert net.query("P(X(2) - X(0))").result["sd"] == approx(0.01 * 2**0.5, rel=1e-5)
    assert net.stream("Sum").extend({"Y": [None, None]}).result["Sum(2)"] == approx(expected, rel=1e-5)


def test_the_extended_filter_is_checked_where_a_reading_takes_the_state():
    net = pgmdsl.loads(walk("Normal(0, sd: 0.7)", "Real ~ Normal(max(X(t), 3 * X(t) - 5), sd: 0.1)")).ground(steps=1)
    net = net.observe({"Y(0)": 3.1})
    assert net.query("filter(X)", method="ekf").diagnostics["estimated_error"] > 1
    precision = 900 + 1 / 0.49
    assert net.query("filter(X(0))").result == approx({"mean": 2.7 * 900 / precision, "sd": precision**-0.5}, abs=3e-3)


@pytest.mark.parametrize("prior", ["Normal(0, var: 1e12)", "Uniform(0, 1e6)"])
def test_particles_find_a_state_with_a_vague_prior(prior):
    readings = pl.DataFrame({"id": range(4), "Y": [11.0, 11.5, None, 10.8]})
    found, exact = (
        pgmdsl.loads(walk(each, "Real ~ Normal(X(t), sd: 0.5)")).ground(Time=readings)
        for each in (prior, "Normal(0, var: 1e12)")
    )
    assert found.query("P(X(0))", method="particle").result == approx(exact.query("P(X(0))").result, abs=0.01)
    expected = exact.query("loglik()").result + ("Uniform" in prior) * np.log(2 * np.pi) / 2
    assert found.query("loglik()", method="particle").result == approx(expected, abs=0.03)


def test_a_heavy_tailed_target_is_not_guessed():
    net = pgmdsl.loads(walk("Normal(0, sd: 5)", "Real ~ Normal(X(t), sd: 1)")).ground(steps=2)
    assert net.query("E(exp(0.4 * X(0)))", method="kalman").result == approx(np.exp(2), rel=0.02)
    with pytest.raises(pgmdsl.PgmError, match="tails are heavy"):
        net.query("E(exp(X(0)))", method="kalman")


def test_particles_yield_to_an_exact_answer_from_the_whole_network():
    counts = "plate t: Time { attribute Z(t): Bool ~ Bernoulli(0.3)\nattribute C(t): Int ~ Poisson(1 + Z(t)) }"
    model = pgmdsl.loads(walk("Normal(0, sd: 1)", "Real ~ Normal(X(t) + Z(t), sd: 1)") + counts)
    net = model.ground(steps=2).observe({"Y(0)": 1, "Y(1)": 2})
    answer = net.query("P(C(1))")
    assert answer.exact and answer.result["mean"] == approx(1 + net.query("P(Z(1))").result["true"])


@pytest.mark.parametrize("is_collapsed", [False, True])
def test_a_smoothed_threshold_sees_each_future_of_a_switching_system(is_collapsed, monkeypatch):
    if is_collapsed:
        monkeypatch.setattr(switching, "MOST_HISTORIES", 2)
    text = walk("Normal(0, sd: 3)", "Real ~ Normal(X(t) + 4 * Z(t), sd: 0.3)", 0.1)
    net = pgmdsl.loads(text + "plate t: Time { attribute Z(t): Bool ~ Bernoulli(0.5) }").ground(steps=3)
    net = net.observe({"Y(1)": 2, "Y(2)": 2})
    assert net.query("P(X(0) > 1)", method="switching").result["true"] == approx(0.5, abs=1e-3)  # near -2 or near 2


def test_particles_keep_both_peaks_of_a_vague_prior(monkeypatch):
    monkeypatch.setattr(particles, "_LARGEST_SIZE", 2**14)
    net = pgmdsl.loads(walk("Normal(10, sd: 10)", "Real ~ Normal(X(t) ** 2, sd: 0.3)")).ground(steps=1)
    found = net.observe({"Y(0)": 9}).query("P(X(0) > 0)", method="particle").result["true"]
    assert found == approx(1 / (1 + np.exp(-0.6)), abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_random_switching_systems_equal_the_unrolled_network(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    jump = rng.choice(["Normal(0.5 * X(p, t - 1), sd: 0.3)", "X(p, t - 1) + 1", "Normal(G, sd: 1)"])
    more = rng.choice(["do X(b, 2) = 1", "observe Z(a, 1) or Z(b, 3)", "given Y(b, 1) = 0"])
    net = pgmdsl.loads(f"""class Unit {{ start: Int; end: Int }}
skeleton {{ Unit: a, b; a.start = 0; a.end = {rng.integers(1, 4)}; b.start = 1; b.end = 3; Time: 0..3 }}
attribute G: Real ~ Normal(0, sd: 1)
plate p: Unit, t: Time where p.start <= t and t <= p.end {{
  attribute Z(p, t): Bool ~ Bernoulli(if not first(t) and Z(p, t - 1) then 0.8 else 0.3)
  attribute X(p, t): Real
    ~ if first(t) then Normal(G, sd: 2) else if Z(p, t) then {jump} else Normal(X(p, t - 1), sd: 0.5)
  attribute Y(p, t): Real ~ Normal(X(p, t) * (1 - 2 * Z(p, t)), sd: 0.4)
}}
observe Y(a, 1) = 1.5; observe Y(b, 2) = -1; observe Y(b, 3) = 0.7; {more}""").ground()
    queries = ("P(X(a, 0) > 0.5)", "P(X(b, 1))", "E(X(a, 0) * X(b, 2))", "P(Z(a, 0), Z(b, 3))", "loglik()")
    found = [net.query(query, method="switching").result for query in queries]
    monkeypatch.setattr(route, "answer", lambda *_: None)
    assert found == [approx(net.query(query, method="exact").result) for query in queries]


def test_particles_do_not_rule_out_a_switch_whose_real_they_failed_to_draw(monkeypatch):
    monkeypatch.setattr(particles, "_LARGEST_SIZE", 2**10)
    model = """
    attribute Drifts: Bool ~ Bernoulli(0.5); attribute Drift: Real ~ Normal(0, sd: 100)
    plate t: Time {
      attribute X(t): Real ~ if first(t) then Normal(1, sd: 0.3) else Normal(X(t - 1) + Drifts * Drift, sd: 0.03)
      attribute Y(t): Real ~ Normal(X(t), sd: 0.3)
    }"""
    net = pgmdsl.loads(model).ground(Time={"id": range(40), "Y": 1 + 0.06 * np.arange(40)})
    assert net.query("P(Drifts)").result["true"] > 0.99
    with pytest.raises(pgmdsl.PgmError, match="particles are not enough"):
        net.query("P(Drifts)", method="particle")


@pytest.mark.parametrize("gap", [3, 8])
def test_particles_drop_a_switch_that_the_evidence_is_against(gap):
    model = f"""
    attribute Off: Bool ~ Bernoulli(0.5); attribute Level: Real ~ Normal(0, sd: 1)
    plate t: Time {{
      attribute X(t): Real ~ Normal(if first(t) then Level else 0.8 * X(t - 1), sd: 0.5)
      attribute Y(t): Real ~ Normal(X(t) + {gap} * Off, sd: 0.5)
    }}"""
    net = pgmdsl.loads(model).ground(Time={"id": range(8), "Y": np.sin(np.arange(8)) / 2})
    assert net.query("P(Level)", method="particle").result == approx(net.query("P(Level)").result, abs=0.03)
