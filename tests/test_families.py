"""The exponential-family view against enumeration and numerical integration."""

import math

import numpy as np
import pytest
from joints import SEEDS, example
from scipy import special, stats

import pgmdsl
from pgmdsl.check import distributions


def view(text):
    return pgmdsl.analyze(pgmdsl.loads(text)).family().result


@pytest.mark.parametrize("seed", SEEDS)
def test_the_expected_statistics_give_the_entropy(seed):
    network, joint, *_ = example(seed)
    assert network.analyze().family().result["entropy"] == pytest.approx(joint.entropy(joint.names), abs=1e-8)


RING = """
    const a = {}; const b = {}
    plate i: 0..4 {{
      attribute X(i): Bool
      feature a * X(i) - b * (X(i) != X((i + 1) % 5))
    }}
"""


@pytest.mark.parametrize("weights", [(0.5, 1.25), (0, 0)])
def test_the_expected_statistics_are_the_slopes_of_the_log_partition_function(weights):
    def log_z(a, b):
        return pgmdsl.loads(RING.format(a, -b)).ground().query("logZ()").result

    found = view(RING.format(*weights))
    natural, steps = np.array(found["natural_parameters"]), 1e-5 * np.eye(2)
    assert found["statistics"] == ["X(i)", "X(i) != X((i + 1) % 5)"]
    assert natural.tolist() == [weights[0], -weights[1]]
    assert found["log_partition"] == pytest.approx(log_z(*natural))
    slopes = [(log_z(*(natural + step)) - log_z(*(natural - step))) / 2e-5 for step in steps]
    assert found["expected_statistics"] == pytest.approx(slopes)


ABC = "attribute A: Bool; attribute B: Bool; attribute C: Bool\n"
COINS = "attribute A: Bool ~ Bernoulli(0.3); attribute B: Bool ~ Bernoulli(0.4)\n"
CHAIN = "plate t: 0..3 { attribute X(t): Bool ~ Bernoulli(if t == 0 then 0.5 else if X(t - 1) then 0.9 else 0.3) }"
LONG = "plate i: 1..30 { attribute X(i): Bool }\n"


@pytest.mark.parametrize(
    ("text", "linear", "redundant", "dimension"),
    [
        (ABC + "feature 2 * A; feature 3 * (A and B)", True, False, 2),
        (ABC + "feature 2 * A; feature 3 * (not A)", True, True, 1),
        (ABC + "feature 2 * A; feature 3 * B; feature A or B; feature 0 * (A and B)", True, True, 3),
        (ABC + "feature 2 * A; feature 3 * C; constraint A == B; constraint B == C", True, True, 1),
        (ABC + "feature 2 * A; feature 3 * C; constraint A == B", True, False, 2),
        (LONG + "feature 2 * all(X(i) for i: 1..12); feature 3 * count(X(i) for i: 1..30)", True, False, 2),
        (COINS + "attribute C: Bool ~ Bernoulli(if A then 0.2 else 0.6)", True, True, 4),
        (COINS + "attribute C: Bool ~ Bernoulli(if A and B then 0.2 else 0.6)", False, True, 7),
        (COINS + "attribute C: Bool ~ Bernoulli(if A and B then 0.2 else 0.6); feature A and B", True, True, 7),
        (COINS + "component { attribute C: Bool; feature 2 * (A and B and C) }", False, True, 4),
        (CHAIN, False, True, 4),
    ],
)
def test_linear_and_redundant_families(text, linear, redundant, dimension):
    found = view(text)
    assert (found["linear"], found["redundant"], found["dimension"]) == (linear, redundant, dimension)


def test_a_large_model_is_judged_by_its_shape(monkeypatch):
    monkeypatch.setattr("pgmdsl.information.span.MOST_COLUMNS", 0)
    texts = [COINS + f"attribute C: Bool ~ Bernoulli(if {parents} then 0.2 else 0.6)" for parents in ("A", "A and B")]
    assert [view(text)["linear"] for text in (*texts, CHAIN, ABC + "feature A")] == [True, False, None, True]


def of_draw(text):
    return pgmdsl.analyze(pgmdsl.loads("const half = 0.5")).family(text).result


@pytest.mark.parametrize(
    ("text", "peer", "statistics", "log_base"),
    [
        ("Bernoulli(0.3)", stats.bernoulli(0.3), [float], None),
        ("Bernoulli(sigmoid(1))", stats.bernoulli(special.expit(1)), [float], None),
        ("[0.2, 0.3, half]", stats.rv_discrete(values=(range(3), [0.2, 0.3, 0.5])), [(1.0).__eq__, (2.0).__eq__], None),
        ("Choice(a: 1, b: 3, c: 0)", stats.bernoulli(0.75), [float], None),
        ("Softmax(a: 1, b: 3)", stats.bernoulli(special.expit(2)), [float], None),
        ("{true: 0.1, false: 0.9}", stats.bernoulli(0.1), [float], None),
        ("Binomial(12, 0.3)", stats.binom(12, 0.3), [float], lambda x: math.log(special.binom(12, x))),
        ("Poisson(4.5)", stats.poisson(4.5), [float], lambda x: -math.lgamma(x + 1)),
        ("Geometric(0.6)", stats.geom(0.6, -1), [float], None),
        ("Normal(1.5, sd: 2)", stats.norm(1.5, 2), [float, np.square], None),
        ("Uniform(-1, 2)", stats.uniform(-1, 3), [], None),
        ("Exponential(half)", stats.expon(scale=2), [float], None),
        ("Gamma(2.5, scale: 3)", stats.gamma(2.5, scale=3), [np.log, float], None),
        ("Beta(2, 3.5)", stats.beta(2, 3.5), [np.log, lambda x: np.log(1 - x)], None),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_built_in_distribution(text, peer, statistics, log_base):
    found, log_density = (
        of_draw(text),
        getattr(peer, "logpmf" if hasattr(getattr(peer, "dist", peer), "pmf") else "logpdf"),
    )
    for x in map(float, peer.ppf([0.1, 0.4, 0.95])):
        energy = np.dot(found["natural_parameters"], [statistic(x) for statistic in statistics])
        assert energy - found["log_partition"] + (log_base(x) if log_base else 0) == pytest.approx(log_density(x))
    means = [peer.expect(np.vectorize(lambda x, each=each: float(each(float(x))))) for each in statistics]
    assert found["expected_statistics"] == pytest.approx(means, rel=1e-6)
    assert found["entropy"] == pytest.approx(peer.entropy() / math.log(2))


@pytest.mark.parametrize(("spread", "covariance"), [("cov: [[2, 1], [1, 3]]", [[2, 1], [1, 3]]), ("sd: 2", 4)])
def test_a_normal_vector(spread, covariance):
    found, peer = of_draw(f"Normal([1, -2], {spread})"), stats.multivariate_normal([1, -2], covariance)
    values = {"x[0]": 0.3, "x[1]": 0.7, "x[0]²": 0.09, "x[0] · x[1]": 0.21, "x[1]²": 0.49}
    energy = np.dot(found["natural_parameters"], list(map(values.get, found["statistics"])))
    assert energy - found["log_partition"] == pytest.approx(peer.logpdf([0.3, 0.7]))
    nats = found["log_partition"] - np.dot(found["natural_parameters"], found["expected_statistics"])
    assert found["entropy"] * math.log(2) == pytest.approx(nats) == peer.entropy()


def test_every_built_in_distribution_has_its_formulas():
    assert all(of_draw(name)["log_partition"] for name in distributions.NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Normall", "did you mean `Normal`"),
        ("Poisson(0)", "on the edge"),
        ("Beta(1, -1)", "above 0"),
        ("exp(Normal(0, sd: 1))", "not one built-in"),
        ("Normal([0, 0], cov: [[1, 1], [1, 1]])", "no joint density"),
    ],
)
def test_what_has_no_such_view(text, message):
    with pytest.raises(pgmdsl.PgmError, match=message):
        of_draw(text)
