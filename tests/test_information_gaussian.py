"""Information about Reals against closed forms."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from support import ask, failure

import pgmdsl


def linear_gaussian(seed, count=5):
    """A program, with its mean and covariance."""
    rng = np.random.default_rng(seed)
    weights = np.tril(rng.normal(size=(count, count)).round(2) * (rng.random((count, count)) < 0.7), -1)
    shifts, variances = rng.normal(size=count).round(2), rng.uniform(0.01, 2, count).round(3)
    means = [
        " + ".join([f"({shift})", *(f"({w}) * X{j}" for j, w in enumerate(row) if w)])
        for shift, row in zip(shifts, weights)
    ]
    text = "\n".join(f"attribute X{i}: Real ~ Normal({means[i]}, var: {variances[i]})" for i in range(count))
    effects = np.linalg.inv(np.eye(count) - weights)
    return text, effects @ shifts, effects * variances @ effects.T


def entropy(covariance, *places):
    return stats.multivariate_normal(cov=covariance[np.ix_(places, places)]).entropy() / math.log(2)


def divergence(mean, covariance, other_mean, other_covariance):
    cross = -stats.multivariate_normal(other_mean, other_covariance).logpdf(mean)
    cross += np.trace(np.linalg.solve(other_covariance, covariance)) / 2
    return (cross - stats.multivariate_normal(mean, covariance).entropy()) / math.log(2)


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_gaussian_network(seed):
    (text, mean, cov), (other, other_mean, other_cov) = linear_gaussian(seed), linear_gaussian(seed + 100)
    analysis = pgmdsl.analyze(pgmdsl.loads(text))
    assert analysis.entropy().result == pytest.approx(entropy(cov, *range(5)))
    for condition in ("X4", "X4 = 1.5"):
        assert analysis.entropy(f"X0, X2 | {condition}").result == pytest.approx(
            entropy(cov, 0, 2, 4) - entropy(cov, 4)
        )
    shared = [entropy(cov, 0, 4) + entropy(cov, i, 4) - entropy(cov, 0, i, 4) - entropy(cov, 4) for i in (1, 2, 3)]
    assert analysis.information("X0; X1 | X4").result == pytest.approx(shared[0], abs=1e-9)
    assert analysis.rank("X0 | X4").result == pytest.approx(dict(zip(("X1", "X2", "X3"), shared)), abs=1e-9)
    whole, second = divergence(mean, cov, other_mean, other_cov), pgmdsl.loads(other)
    assert analysis.relative_entropy(second).result == pytest.approx(whole)
    first_two = divergence(mean[:2], cov[:2, :2], other_mean[:2], other_cov[:2, :2])
    assert analysis.relative_entropy(second, "X2, X3, X4 | X0, X1").result == pytest.approx(whole - first_two)
    view = analysis.family().result
    nats = view["log_partition"] - np.dot(view["natural_parameters"], view["expected_statistics"])
    assert nats / math.log(2) == pytest.approx(view["entropy"]) == entropy(cov, *range(5))


def h(variance):
    return math.log2(2 * math.pi * math.e * variance) / 2


def test_a_long_chain_needs_no_covariance_matrix():
    walk = "plate t: 1..6000 { attribute X(t): Real ~ Normal(if t == 1 then 0 else X(t - 1), var: 0.01) }"
    assert ask(walk, "entropy()") == pytest.approx(6000 * h(0.01))


VECTOR = "attribute V: Real[2] ~ Normal([0, 1], cov: [[2, 1], [1, 2]])\nattribute S: Real = V[0] + V[1]"


def test_vectors_and_linear_expressions():
    assert ask(VECTOR, "entropy(V)") == pytest.approx(h(2) + h(1.5))
    assert ask(VECTOR, "entropy(V[0] - V[1])") == pytest.approx(h(2))
    assert ask(VECTOR, "information(V[0]; S)") == pytest.approx(1)
    assert ask(VECTOR, "entropy(S > 1)") == pytest.approx(1)
    answer = pgmdsl.analyze(pgmdsl.loads(VECTOR)).rank("S")
    assert answer.result == {"V": math.inf}
    assert '"infinity"' in json.dumps(answer.to_dict(), allow_nan=False)
    assert "no joint density" in failure(VECTOR, "entropy()")
    assert "on both sides" in failure(VECTOR, "information(S; S)")


MIXTURE = """
    attribute D: Bool ~ Bernoulli({})
    attribute E: Bool ~ Bernoulli(if D then 0.9 else 0.2)
    attribute X: Real ~ Normal(if D then 1 else 0, var: if D then 4 else 1)
    attribute Y: Real ~ Normal(X, var: {})
"""


def test_a_gaussian_for_each_value_of_a_finite_variable():
    text, coin = MIXTURE.format(0.25, 1), stats.entropy([1, 3], base=2)
    assert ask(text, "entropy(D, X, Y)") == pytest.approx(coin + h(4) / 4 + 3 * h(1) / 4 + h(1))
    assert "not jointly Gaussian" in failure(text, "entropy(X)")
    analysis, other = pgmdsl.analyze(pgmdsl.loads(text)), pgmdsl.loads(MIXTURE.format(0.5, 2))
    assert analysis.relative_entropy(other).result == pytest.approx(1 - coin + divergence([0], [[1]], [0], [[2]]))
    ranking = analysis.rank("D | Y = 2")
    assert ranking.result == pytest.approx({"E": ask(text, "information(D; E | Y = 2)")})
    assert ranking.to_dict()["not_ranked"] == ["X"]


def test_observed_reals_are_reduced_away():
    network = pgmdsl.loads(MIXTURE.format(0.25, 1)).ground().observe("X = 2 and Y = 0")
    assert network.analyze().reduce().query("P(D, E)").result == pytest.approx(network.query("P(D, E)").result)
    assert network.query("entropy()").result == pytest.approx(network.query("entropy(D, E)").result)


def test_an_observed_real_beside_a_finite_variable():
    text = """
    attribute Wet: Bool ~ Bernoulli(0.5)
    attribute Signal: Real ~ Normal(0, var: 1)
    attribute Heard: Real ~ Normal(Signal, var: 1)
    observe Heard = 1
    """
    assert ask(text, "entropy()") == pytest.approx(1 + stats.norm(scale=0.5**0.5).entropy() / math.log(2))
