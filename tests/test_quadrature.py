"""Quadrature over a few hidden Reals, against conjugate closed forms and dense grids."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import pgmdsl
from pgmdsl.continuous import annealing, quadrature

NORMAL = "attribute X: Real ~ Normal(0, sd: 1)\n"


def integrated(model, queries, **columns):
    tables = {"Row": {"id": range(len(columns["Y"])), **columns}} if columns else {}
    net = pgmdsl.loads(model).ground(**tables)
    answers = [net.query(query) for query in queries]
    assert all(each.method == "quadrature" and not each.exact for each in answers)
    return [each.result for each in answers]


def test_gamma_and_poisson():
    counts = np.random.default_rng(0).poisson(4.2, 2000)
    model = """
    class Row
    attribute Rate: Real ~ Gamma(2, rate: 0.5)
    plate r: Row { attribute Y(r): Int ~ Poisson(Rate) }
    attribute Next: Int ~ Poisson(Rate)
    """
    rate, log_mass, above, following = integrated(model, ["P(Rate)", "loglik()", "P(Rate > 4.2)", "P(Next)"], Y=counts)
    a, b = 2 + counts.sum(), 2000.5
    assert rate == approx({"mean": a / b, "sd": a**0.5 / b})
    expected = 2 * np.log(0.5) + special.gammaln(a) - a * np.log(b) - special.gammaln(counts + 1).sum()
    assert log_mass == approx(expected, abs=1e-6)
    assert above["true"] == approx(stats.gamma(a, scale=1 / b).sf(4.2), abs=0.01)
    assert following == approx({"mean": a / b, "sd": (a / b + a / b**2) ** 0.5}, abs=0.05)


def test_a_beta_whose_mass_is_at_its_infinite_edge():
    model = "class Row\nattribute P: Real ~ Beta(0.5, 0.5)\nplate r: Row { attribute Y(r): Int ~ Geometric(P) }"
    chance, log_mass = integrated(model, ["P(P)", "loglik()"], Y=[0] * 500)
    assert chance == approx({"mean": stats.beta(500.5, 0.5).mean(), "sd": stats.beta(500.5, 0.5).std()})
    assert log_mass == approx(special.betaln(500.5, 0.5) - special.betaln(0.5, 0.5))


def test_a_posterior_with_a_cliff():
    values = np.random.default_rng(0).uniform(0, 7, 300)
    model = "class Row\nattribute W: Real ~ Uniform(0, 100)\nplate r: Row { attribute Y(r): Real ~ Uniform(0, W) }"
    width, log_mass = integrated(model, ["E(W)", "loglik()"], Y=values)
    assert width == approx(values.max() * 299 / 298, abs=1e-3)
    assert log_mass == approx(-np.log(100 * 299) - 299 * np.log(values.max()), abs=0.02)


def test_a_logistic_regression_with_vague_priors_and_a_narrow_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 200)
    y = rng.random(200) < special.expit(0.1 * x - 5)
    model = """
    class Row { x: Real }
    attribute A: Real ~ Normal(0, sd: 100); attribute B: Real ~ Normal(0, sd: 100)
    plate r: Row { attribute Y(r): Bool ~ Bernoulli(sigmoid(A + B * r.x)) }
    """
    joint, log_mass = integrated(model, ["P(A, B)", "loglik()"], x=x, Y=y)
    centre, b = (each.ravel() for each in np.meshgrid(np.arange(-2, 2, 0.05), np.arange(-0.1, 0.3, 0.005)))
    a = centre - 50 * b
    logs = special.log_expit((2 * y - 1) * (a[:, None] + b[:, None] * x)).sum(axis=1)
    logs += stats.norm(0, 100).logpdf([a, b]).sum(axis=0)
    assert joint["cov"] == approx(np.cov(a, b, ddof=0, aweights=special.softmax(logs)), rel=1e-4)
    assert log_mass == approx(special.logsumexp(logs) + np.log(0.05 * 0.005), abs=1e-4)


def test_two_narrow_modes_under_a_vague_prior():
    model = "attribute X: Real ~ Normal(1, sd: 1000)\nattribute Y: Real ~ Normal(X ** 2, sd: 0.01)\nobserve Y = 4"
    assert integrated(model, ["P(X)"]) == [approx({"mean": 0, "sd": 2}, abs=1e-4)]


@pytest.mark.parametrize("count", [100, 2000])
def test_a_frequency_among_many_false_peaks(count):
    x, grid = np.arange(count, dtype=float), np.linspace(1.3 - 4 / count, 1.3 + 4 / count, 400)
    y = np.sin(1.3 * x) + np.random.default_rng(1).normal(0, 1, count)
    model = """
    class Row { x: Real }
    attribute W: Real ~ Uniform(0, 3)
    plate r: Row { attribute Y(r): Real ~ Normal(sin(W * r.x), sd: 1) }
    """
    weights = special.softmax(stats.norm.logpdf(y - np.sin(grid[:, None] * x)).sum(axis=1))
    assert integrated(model, ["E(W)"], x=x, Y=y) == [approx(weights @ grid, abs=1e-4)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("E(exp(5 * X))", np.exp(12.5)),
        ("E(X | X > 1)", stats.truncnorm(1, np.inf).mean()),
        ("loglik(| X > 9)", stats.norm.logsf(9)),
        ("loglik(| sin(200 * X) > 0.99)", np.log(np.arccos(0.99) / np.pi)),
        ("E(max(X, Z))", np.pi**-0.5),
    ],
)
def test_tails_and_events(query, expected):
    assert integrated(NORMAL + NORMAL.replace("X", "Z"), [query]) == [approx(expected, rel=2e-4)]


def test_a_fault_in_a_far_tail_leaves_it_to_sampling():
    net = pgmdsl.loads("attribute S: Real ~ Normal(10, sd: 1)\nattribute Y: Real ~ Normal(0, sd: S)").ground()
    assert net.query("P(Y)").result["sd"] == approx(101**0.5, rel=0.01)


def on_grid(logs, *axes):
    """The weights of the points of a grid, and the log of the integral."""
    return special.softmax(logs), special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes)


def test_a_switch_whose_better_value_needs_a_narrow_range_of_a_vague_real():
    y, m, s = np.random.default_rng(0).normal(0.45, 1, 100), np.linspace(-1, 2, 90), np.linspace(0.5, 2, 90)
    model = """
    class Row
    attribute Z: Bool ~ Bernoulli(0.5); attribute M: Real ~ Normal(0, sd: 10000); attribute S: Real ~ Exponential(1)
    plate r: Row { attribute Y(r): Real ~ Normal(if Z then M else 0, sd: S) }
    """
    without = on_grid(stats.norm(0, s[:, None]).logpdf(y).sum(axis=1) - s, s)[1]
    logs = stats.norm(m[:, None, None], s[:, None]).logpdf(y).sum(axis=2) - s + stats.norm(0, 1e4).logpdf(m)[:, None]
    log_mass = np.logaddexp(without, on_grid(logs, m, s)[1])
    found = integrated(model, ["P(M)", "loglik()"], Y=y)
    assert found[0]["sd"] == approx(1e4 * np.exp(without - log_mass) ** 0.5, rel=1e-3)
    assert found[1] == approx(log_mass + np.log(0.5), abs=1e-4)


BUMP = """
class Row { x: Real }
attribute M: Real ~ Normal(0, sd: 10000)
plate r: Row { attribute Y(r): Real ~ Normal(H * exp(-(r.x - M) ** 2), sd: S) }
"""


def bump(count, height, noise):
    x = np.linspace(0, 20, count)
    return {"x": x, "Y": height * np.exp(-((x - 7) ** 2)) + np.random.default_rng(0).normal(0, noise, count)}


def test_a_narrow_peak_on_a_plain_under_a_vague_prior():
    model = BUMP + "attribute H: Real ~ Normal(0, sd: 100); const S = 1"
    assert integrated(model, ["E(M)"], **bump(100, 9, 1)) == [approx(7, abs=0.15)]


def test_samplers_leap_to_such_a_peak(monkeypatch):
    monkeypatch.setattr(annealing, "_ENOUGH", 500)
    model = BUMP + "attribute H: Real ~ Normal(0, sd: 100); const S = 1"
    net = pgmdsl.loads(model).ground(Row={"id": range(60), **bump(60, 12, 1)})
    assert net.query("E(M)", method="importance").result == approx(7, abs=0.15)


def test_a_plain_far_below_the_peak_is_wide_enough_to_count(monkeypatch):
    monkeypatch.setattr(quadrature, "_SHALLOW_COST", 0)
    rows, m = bump(20, 2.8, 0), np.linspace(-10, 30, 2000)
    fits = stats.norm(2.8 * np.exp(-((rows["x"] - m[:, None]) ** 2)), 0.5).logpdf(rows["Y"]).sum(axis=1)
    plain = np.exp(fits[0] - on_grid(fits + stats.norm(0, 1e4).logpdf(m), m)[1])
    (found,) = integrated(BUMP + "const H = 2.8; const S = 0.5", ["P(M)"], **rows)
    assert found["sd"] == approx(1e4 * (plain / (1 + plain)) ** 0.5, rel=0.01)


def test_the_cases_of_a_switch_share_the_work_at_a_cliff():
    model = "attribute H: Bool ~ Bernoulli(0.5); attribute X: Real ~ Normal(H, sd: 1); observe X > 0.3"
    answer, masses = pgmdsl.loads(model).ground().query("P(H)"), stats.norm([0, 1]).sf(0.3)
    assert answer.result["true"] == approx(masses[1] / masses.sum(), abs=1e-3)
    assert answer.diagnostics["points"] < 2_000_000
