"""The Kalman filter and its extension, against dense algebra and the textbook's recursions."""

from fractions import Fraction
from functools import partial
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from gaussians import Dense, observing
from pytest import approx

import pgmdsl
from pgmdsl import kernels
from pgmdsl.api.routes import answered
from pgmdsl.query.settings import Settings
from pgmdsl.temporal.lines import answered_at_once

LEVEL = """
plate t: Time {
  attribute X(t): Real ~ if first(t) then Normal(1, sd: 3) else Normal(0.9 * X(t - 1), sd: 0.5)
  attribute Y(t): Real ~ Normal(X(t), sd: 1)
}
"""


def level(steps):
    dense = Dense()
    for t in range(steps):
        dense.add(f"X({t})", *((0, [(f"X({t - 1})", 0.9)], 0.5) if t else (1, [], 3)))
        dense.add(f"Y({t})", 0, [(f"X({t})", 1)], 1)
    return dense


def ask(net, query, method="kalman"):
    answer = net.query(query, method=method)
    assert answer.exact
    return answer.result


def random_model(rng):
    """Sequences of different lengths, with lags, a field, static parents and deterministic attributes."""
    spans = {p: (start := int(rng.integers(3)), start + int(rng.integers(1, 7))) for p in "abc"}
    push, is_shared = rng.normal(size=9).round(2), rng.random() < 0.4
    text = "class Unit { start: Int; end: Int }\nclass Time { push: Real }\nattribute G: Real ~ Normal(1, sd: 2)\n"
    text += "plate p: Unit { attribute S(p): Real ~ Normal(" + "G" * is_shared + " - 1, sd: 1) }\n"
    text += "plate p: Unit, t: Time where p.start <= t and t <= p.end {\n"
    rules = []
    for at in range(3):
        reads = [(other, lag) for other in range(3) for lag in range(4) if (lag or other < at) and rng.random() < 0.3]
        terms = [(other, lag, round(rng.normal(0, 0.6), 2)) for other, lag in reads]
        rules.append((terms, *(rng.integers(2, size=2) * rng.normal(size=2).round(2)), rng.choice([0, 0.5, 1, 1])))
        parts = [f"{c} * (if t - {lag} is none then 0 else X{other}(p, t - {lag}))" for other, lag, c in terms]
        mean = " + ".join([*parts, f"{rules[-1][1]} * S(p)", f"{rules[-1][2]} * t.push"])
        text += f"attribute X{at}(p, t): Real " + (
            f"~ Normal({mean}, sd: {rules[-1][3]})\n" if rules[-1][3] else f"= {mean}\n"
        )
    text += "}\nskeleton {\nUnit: a, b, c\nTime: 0..8\n"
    text += "".join(f"{p}.start = {start}; {p}.end = {end}\n" for p, (start, end) in spans.items()) + "}"
    dense, times, evidence = Dense(), {}, {}
    dense.add("G", 1, [], 2)
    for p, (start, end) in spans.items():
        dense.add(f"S({p})", -1, [("G", is_shared)], 1)
        for t in range(start, end + 1):
            for at, (terms, of_static, of_push, sd) in enumerate(rules):
                parents = [(f"X{other}({p}, {t - lag})", c) for other, lag, c in terms if t - lag >= start]
                dense.add(name := f"X{at}({p}, {t})", of_push * push[t], [*parents, (f"S({p})", of_static)], sd)
                times[name] = t
                if sd and rng.random() < 0.3 * at + 0.1:
                    evidence[name] = round(rng.normal(), 2)
    table = pl.DataFrame({"id": range(9), "push": push})
    return text, table, dense, times, evidence


@pytest.mark.parametrize("seed", range(12))
def test_random_templates_match_dense_algebra(seed):
    text, table, dense, times, evidence = random_model(rng := np.random.default_rng(seed))
    given = dict(list(evidence.items())[: seed % 3])
    text += observing(given, "given") + observing({name: evidence[name] for name in evidence.keys() - given.keys()})
    net = pgmdsl.loads(text).ground(Time=table)
    for name, found in (ask(net, f"P(X{seed % 3})") | ask(net, "P(S)")).items():
        assert found == approx(dense.summary(evidence, name), abs=1e-6)
    for name, found in ask(net, f"filter(X{seed % 2})").items():
        past = {each: value for each, value in evidence.items() if times[each] <= times[name]}
        assert found == approx(dense.summary(past, name), abs=1e-6)
    for name, found in net.marginals(method="kalman").items():
        assert found == approx(dense.summary(evidence, name), abs=1e-6)
    assert ask(net, "loglik()") == approx(dense.given(evidence)[2] - dense.given(given)[2])
    names = [*rng.choice(list(times), 3, replace=False), "G"]
    (mean, covariance, _), joint = dense.given(evidence, names), ask(net, f"P({', '.join(names)})")
    assert joint["mean"] == approx(mean) and np.array(joint["cov"]) == approx(covariance, abs=1e-9)


def test_expressions_over_slices_far_apart():
    evidence = {f"Y({t})": round(np.sin(t), 2) for t in range(0, 40, 3)}
    net, dense = pgmdsl.loads(LEVEL + observing(evidence)).ground(steps=45), level(45)
    mean, covariance, _ = dense.given(evidence, ["X(2)", "X(44)"])
    gap = NormalDist(mean[1] - 2 * mean[0], float(np.array([-2, 1]) @ covariance @ [-2, 1]) ** 0.5)
    assert ask(net, "P(X(44) - 2 * X(2))") == approx({"mean": gap.mean, "sd": gap.stdev})
    assert ask(net, "P(X(44) < 2 * X(2))")["true"] == approx(gap.cdf(0))
    assert ask(net, "E(X(2) * X(44))") == approx(mean[0] * mean[1] + covariance[0, 1])
    means, covariances, _ = dense.given(evidence, [f"X({t})" for t in range(45)])
    assert ask(net, "E(mean(X(t) for t: Time))") == approx(means.mean())
    assert ask(net, "P(sum(X(t) for t: Time))") == approx({"mean": means.sum(), "sd": covariances.sum() ** 0.5})
    rough = net.query("E(exp(X(2)))", method="kalman")
    assert not rough.exact and rough.result == approx(np.exp(mean[0] + covariance[0, 0] / 2), rel=1e-3)


def test_an_intervention_cuts_the_chain_and_a_retraction_restores_it():
    net = pgmdsl.loads(LEVEL + "observe Y(0) = 2; observe Y(3) = 1").ground()
    forced = net.do("X(2) = 5")
    assert ask(forced, "P(X(1))") == approx(level(4).summary({"Y(0)": 2}, "X(1)"))
    assert ask(forced, "P(X(3))") == approx(level(4).summary({"X(2)": 5, "Y(3)": 1}, "X(3)"))
    assert ask(forced.retract("X(2)", "Y(0)"), "P(X(1))") == approx(level(4).summary({"Y(3)": 1}, "X(1)"))


def exact_trend(readings, prior, noise):
    """A straight line under a vague prior is a regression, which fractions solve without rounding."""
    a, b, d = (sum(Fraction(t**k) for t in range(len(readings))) / Fraction(noise) for k in range(3))
    a, d = a + 1 / Fraction(prior), d + 1 / Fraction(prior)
    u, v = (sum(Fraction(y) * t**k for t, y in enumerate(readings)) / Fraction(noise) for k in range(2))
    inverse = np.array([[d, -b], [-b, a]]) / (a * d - b * b)
    return (inverse @ [u, v]).astype(float), inverse.astype(float)


def test_a_vague_prior_with_precise_readings_and_no_noise_loses_no_digits():
    readings = (3 + 0.5 * np.arange(30) + np.random.default_rng(0).normal(0, 1e-3, 30)).tolist()
    text = """plate t: Time {
      attribute S(t): Real[2] ~ if first(t) then Normal([0, 0], cov: [[1e12, 0], [0, 1e12]])
        else [[1, 1], [0, 1]] @ S(t - 1)
      attribute Y(t): Real ~ Normal(S(t)[0], var: 1e-6) }"""
    found = ask(pgmdsl.loads(text).ground(Y=pl.DataFrame({"t": range(30), "y": readings})), "P(S(0))")
    mean, covariance = exact_trend(readings, 1e12, 1e-6)
    assert found["mean"] == approx(mean, rel=1e-9) and np.array(found["cov"]) == approx(covariance, rel=1e-6, abs=0)


def test_a_long_series_reaches_its_steady_state_without_grounding():
    values = np.random.default_rng(1).normal(size=6000).round(3)
    values[[3000, 3001, 5990]] = np.nan
    with kernels.forced(compiled=True):
        net = pgmdsl.loads(LEVEL).ground(Y=pl.DataFrame({"t": range(6000), "y": values}))
        found = ask(net, "P(X)", "auto")
    assert not net.instance.is_ground
    for t in (1500, 3001, 5999):
        near = {f"Y({at})": y for at, y in enumerate(values[t - 60 : t + 60]) if not np.isnan(y)}
        assert found[f"X({t})"] == approx(level(120).summary(near, "X(60)"))


PENDULUM = """plate t: Time {
  attribute S(t): Real[2] ~ if first(t) then Normal([1, 0], cov: [[PRIOR, 0], [0, PRIOR]])
    else Normal([S(t - 1)[0] + 0.1 * S(t - 1)[1], S(t - 1)[1] - 0.5 * sin(S(t - 1)[0])], cov: [[1e-4, 0], [0, 1e-3]])
  attribute Y(t): Real ~ Normal(sin(S(t)[0]), var: 0.01) }"""


def textbook_ekf(readings, prior):
    mean, covariance, steps, total = np.array([1.0, 0]), prior * np.eye(2), [], 0
    for t, reading in enumerate(readings):
        slopes = np.array([[1, 0.1], [-0.5 * np.cos(mean[0]), 1]])
        if t:
            mean = np.array([mean[0] + 0.1 * mean[1], mean[1] - 0.5 * np.sin(mean[0])])
            covariance = slopes @ covariance @ slopes.T + np.diag([1e-4, 1e-3])
        predicted, seen = (slopes, mean, covariance), np.array([np.cos(mean[0]), 0])
        variance = seen @ covariance @ seen + 0.01
        total += np.log(NormalDist(np.sin(mean[0]), variance**0.5).pdf(reading))
        gain = covariance @ seen / variance
        mean, covariance = mean + gain * (reading - np.sin(mean[0])), covariance - variance * np.outer(gain, gain)
        steps.append((predicted, mean, covariance))
    for ((slopes, ahead, spread), _, _), (_, filtered, own) in zip(steps[:0:-1], steps[-2::-1]):
        mean = filtered + own @ slopes.T @ np.linalg.solve(spread, mean - ahead)
    return [each[1] for each in steps], mean, total


def swinging(prior):
    readings = 0.8 * np.cos(0.21 * np.arange(40)) + np.random.default_rng(2).normal(0, 0.1, 40)
    table = pl.DataFrame({"t": range(40), "y": readings})
    return pgmdsl.loads(PENDULUM.replace("PRIOR", str(prior))).ground(Y=table), readings


def test_the_extended_filter_is_the_textbooks():
    net, readings = swinging(0.1)
    filtered, first, total = textbook_ekf(readings, 0.1)
    answer = net.query("filter(S)", method="ekf")
    assert not answer.exact and answer.diagnostics["nonlinearity"] > 0
    assert np.array([each["mean"] for each in answer.result.values()]) == approx(np.array(filtered), abs=1e-8)
    assert net.query("P(S(0))", method="ekf").result["mean"] == approx(first, abs=1e-8)
    assert net.query("loglik()", method="ekf").result == approx(total)


def test_auto_linearises_only_where_that_holds():
    text = LEVEL.replace("Normal(X(t), sd: 1)", "Normal(SEEN, sd: 1)") + "observe Y(0) = 2; observe Y(2) = 3"
    methods = [
        pgmdsl.loads(text.replace("SEEN", seen)).ground().query("filter(X)").method
        for seen in ("X(t) + 0.001 * X(t) ** 2", "X(t) ** 2")
    ]
    assert methods == ["ekf", "particle"]


@pytest.mark.parametrize(
    ("change", "query", "method", "words"),
    [
        (("0.9 * X(t - 1)", "sin(X(t - 1))"), "P(X)", "kalman", "`X` is not a linear Gaussian"),
        (("Normal(1, sd: 3)", "Uniform(0, 1)"), "P(X)", "ekf", "which is no Normal"),
        (("~ Normal(X(t), sd: 1)", "= X(t)"), "P(X)", "particle", "has no density"),
        (("~ Normal(X(t), sd: 1)", "= X(0)"), "P(X)", "kalman", "impossible: Y(1) = 2 cannot hold"),
        (("0.9 *", "1e200 *"), "P(X)", "kalman", "past the largest number"),
        (("", ""), "logZ()", "kalman", "not `logZ`"),
        (("", ""), "P(X | Y(1) = 3)", "kalman", "given as both"),
    ],
)
def test_a_method_says_why_it_has_no_answer(change, query, method, words):
    net = pgmdsl.loads(LEVEL.replace(*change) + "observe Y(0) = 1; observe Y(1) = 2").ground(steps=4)
    with pytest.raises(pgmdsl.PgmError, match=words.replace("(", r"\(").replace(")", r"\)")):
        net.query(query, method=method)


def test_what_is_exact_stays_exact_under_auto():
    dense, evidence = level(3), {"Y(0)": 1, "Y(2)": 2}
    alarmed = LEVEL + "plate t: Time { attribute High(t): Bool = X(t) > 1 }" + observing(evidence)
    chance = 1 - NormalDist(*dense.summary({"Y(0)": 1}, "X(1)").values()).cdf(1)
    assert ask(pgmdsl.loads(alarmed).ground(), "filter(High)", "auto")["High(1)"]["true"] == approx(chance)
    pulled = pgmdsl.loads(LEVEL + "plate t: Time { feature -((X(t) - 4) ** 2) / 2 }").ground(steps=2)
    assert ask(pulled, "P(X(0))", "auto") == approx(dense.summary({"Y(0)": 4, "Y(1)": 4}, "X(0)"))
    driven = LEVEL.replace("0.9 *", "U(t) *") + "plate t: Time { attribute U(t): Real }" + observing(evidence)
    net = pgmdsl.loads(driven + observing({f"U({t})": 0.9 for t in range(3)}, "given")).ground()
    assert ask(net, "P(X(1))") == approx(dense.summary(evidence, "X(1)"))
    assert ask(net, "loglik()") == approx(dense.given(evidence)[2])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_state_wider_than_a_pack_matches_dense_algebra(is_compiled):
    rng, size, dense = np.random.default_rng(0), 19, Dense()
    moves = rng.normal(0, 0.3, (size, size)).round(2)
    evidence = {f"X({t})[{at}]": round(rng.normal(), 2) for t in (1, 2) for at in rng.choice(size, 6, replace=False)}
    for t, at in np.ndindex(3, size):
        dense.add(f"X({t})[{at}]", 0, [(f"X({t - 1})[{on}]", moves[at, on]) for on in range(size) if t], 1)
    model = f"""const F = {moves.tolist()}; const Q = {np.eye(size).tolist()}
    plate t: Time {{ attribute X(t): Real[{size}] ~ Normal(if first(t) then {[0] * size} else F @ X(t - 1), cov: Q) }}
    """
    with kernels.forced(is_compiled):
        found = ask(pgmdsl.loads(model + observing(evidence)).ground(), "P(X)")["X(0)"]
    mean, covariance, _ = dense.given(evidence, [f"X(0)[{at}]" for at in range(size)])
    assert found["mean"] == approx(mean) and np.array(found["cov"]) == approx(covariance)


@pytest.mark.parametrize("kind", ["P", "filter"])
@pytest.mark.parametrize("name", ["X", "On"])
def test_many_queries_about_single_slices_are_answered_as_each_alone(kind, name):
    model = LEVEL + "plate t: Time { attribute On(t): Bool = X(t) > 0 }\nobserve Y(2) = 1; observe Y(9) = -2"
    net, queries = pgmdsl.loads(model).ground(), [f"{kind}({name}({t}))" for t in (9, 0, 4, 1, 7, 2, 2, 5)]
    for together, alone in zip(net.query_all(queries), map(net.query, queries)):
        assert (str(together), together.exact) == (str(alone), alone.exact)
    with pytest.raises(pgmdsl.PgmError, match="10"):
        net.query_all([*queries, f"{kind}({name}(10))"])


def test_a_shared_pass_goes_no_further_than_was_asked():
    """The later slices are too wide for the memory."""
    means = (f"if first(t) then 0.5 else 0.2 + 0.3 * X{at}(t - 1) + 0.3 * X{(at + 1) % 30}(t - 1)" for at in range(30))
    lines = "".join(f"attribute X{at}(t): Bool ~ Bernoulli({mean})\n" for at, mean in enumerate(means))
    net = pgmdsl.loads(f"plate t: Time {{ {lines} }}").ground(steps=30)
    instance, queries = net.instance, [net.checked(f"P(X0({t}))") for t in range(8)]
    found = answered_at_once(instance, queries, Settings("exact", 2**24), partial(answered, instance))
    assert [found[t].content.probabilities[1] for t in range(8)] == approx([0.5] * 8)


def test_a_query_beside_an_approximate_one_stays_exact():
    model = "plate p: 0..7 { attribute X(p): Real ~ if p == 0 then sin(Normal(1, sd: 1)) else Normal(0, sd: 1) }"
    answers = pgmdsl.loads(model).ground().query_all([f"P(X({p}))" for p in range(8)])
    assert [each.exact for each in answers] == [False] + [True] * 7
