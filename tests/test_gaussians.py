"""Gaussian networks, fields and their mixtures, against dense linear algebra and enumeration."""

from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy import sparse, stats
from support import ROOT, ask, failure

import pgmdsl
from pgmdsl import kernels
from pgmdsl.continuous import factorising, inversion

CHAIN = """
attribute X: Real ~ Normal(1, sd: 2)
attribute Y: Real ~ 0.5 * X - 3.5 + Normal(0, sd: 3)
attribute Z: Real ~ Normal(1 - Y, var: 3)
"""


class RandomNetwork:
    """Three Bools in a chain, and Reals whose shift, slopes and noise may each depend on one. Some have no noise."""

    def __init__(self, seed, count=7):
        self.rng = rng = np.random.default_rng(seed)
        self.chances = rng.uniform(0.2, 0.8, (3, 2)).round(2)
        self.switch = rng.integers(3, size=count)
        self.shift = rng.normal(size=(count, 2)).round(2)
        self.slopes = np.tril(rng.normal(size=(2, count, count)).round(2) * (rng.random((count, count)) < 0.5), -1)
        self.variance = rng.uniform(0.3, 2, (count, 2)).round(2) * (rng.random((count, 1)) < 0.7)
        self.observed = [at for at in range(count) if self.variance[at, 0] and rng.random() < 0.4]
        self.values = rng.normal(size=len(self.observed)).round(2)

    def source(self):
        lines = [f"attribute B0: Bool ~ Bernoulli({self.chances[0, 0]})"]
        for at in (1, 2):
            lines.append(
                f"attribute B{at}: Bool ~ Bernoulli(if B{at - 1} then {self.chances[at, 1]} else {self.chances[at, 0]})"
            )
        for at, switch in enumerate(self.switch):
            lines.append(f"attribute X{at}: Real ~ if B{switch} then {self._draw(at, 1)} else {self._draw(at, 0)}")
        return "\n".join(lines + [f"observe X{at} = {value}" for at, value in zip(self.observed, self.values)])

    def _draw(self, at, case):
        mean = " + ".join(
            [str(self.shift[at, case]), *(f"{w} * X{p}" for p, w in enumerate(self.slopes[case, at]) if w)]
        )
        return f"{mean} + Normal(0, var: {self.variance[at, case]})" if self.variance[at, case] else mean

    def components(self):
        """The Bools, the weight, and the conditional mean and covariance."""
        seen, every = self.observed, np.arange(len(self.switch))
        for bools in product((0, 1), repeat=3):
            chances = self.chances[np.arange(3), [0, *bools[:2]]]
            weight, cases = np.where(bools, chances, 1 - chances).prod(), np.array(bools)[self.switch]
            total = np.linalg.inv(np.eye(len(every)) - self.slopes[cases, every])
            mean, cov = total @ self.shift[every, cases], total * self.variance[every, cases] @ total.T
            if seen:
                weight *= stats.multivariate_normal(mean[seen], cov[np.ix_(seen, seen)]).pdf(self.values)
                gain = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen]).T
                mean, cov = mean + gain @ (self.values - mean[seen]), cov - gain @ cov[seen]
            yield bools, weight, mean, cov


@pytest.mark.parametrize("seed", range(25))
def test_a_random_conditional_linear_gaussian_equals_enumeration(seed):
    model = RandomNetwork(seed)
    bools, weights, means, covs = map(np.array, zip(*model.components()))
    net, shares = pgmdsl.loads(model.source()).ground(), weights / weights.sum()
    mean = shares @ means
    cov = np.tensordot(shares, covs + means[:, :, None] * means[:, None, :], 1) - np.outer(mean, mean)
    joint, found = net.query(f"P({', '.join(f'X{at}' for at in range(len(mean)))})", method="exact"), net.marginals()
    assert joint.exact and found.exact
    assert joint.result["mean"] == approx(mean, abs=1e-9) and joint.result["cov"] == approx(cov, abs=1e-9)
    assert [found[f"X{at}"]["sd"] ** 2 for at in range(len(mean))] == approx(cov.diagonal(), abs=1e-9)
    assert [found[f"B{at}"]["true"] for at in range(3)] == approx(shares @ bools)
    assert net.query("loglik()").result == approx(np.log(weights.sum()), abs=1e-9)
    assert net.query("E(X5 * X6 - 2 * X1 ** 2)").result == approx(
        cov[5, 6] + mean[5] * mean[6] - 2 * (cov[1, 1] + mean[1] ** 2), abs=1e-8
    )
    assert [value == "true" for value in net.query("map()").result.values()] == list(bools[weights.argmax()])
    if seed < 5:
        draws = net.sample(20_000).array("X6")
        assert (draws.mean(), draws.var()) == approx((mean[6], cov[6, 6]), abs=0.06 * max(1, cov[6, 6]))


@pytest.mark.parametrize("seed", range(4))
def test_selected_inversion_equals_a_dense_inverse(seed, monkeypatch):
    monkeypatch.setattr(factorising, "_SMALL_SOLVE", 0)
    monkeypatch.setattr(inversion, "_BLAS_STEPS", 300)
    rng, count = np.random.default_rng(seed), 70
    links = sparse.csr_array(rng.normal(size=(count, count)) * (rng.random((count, count)) < 0.03))
    constraints = sparse.csr_array(np.eye(count)[:seed] + np.eye(count)[10 : 10 + seed])
    hub = sparse.csr_array(np.ones((1, count)) * (seed == 1))
    matrix = sparse.csc_array(links.T @ links + sparse.eye_array(count) + constraints.T @ constraints + hub.T @ hub)
    whole = np.block([[matrix.toarray(), constraints.toarray().T], [constraints.toarray(), np.zeros((seed, seed))]])
    first, second = matrix.nonzero()
    with kernels.forced(False):
        found = factorising.Factorisation(matrix, constraints, np.zeros(seed)).inverse_entries(
            first, second, np.zeros(count, int)
        )
    assert found == approx(np.linalg.inv(whole)[first, second], abs=1e-10)


def test_the_rainfall_field_equals_a_dense_inverse():
    net = pgmdsl.load(ROOT / "examples/rainfall/rainfall.pgm").ground()
    down, across = (np.diff(np.eye(side), axis=0) for side in (6, 8))
    gauges, readings = np.ravel_multi_index(([0, 1, 4, 3, 5], [0, 5, 1, 3, 7]), (6, 8)), [12.5, 31, 9, 18.5, 27]
    precision = 0.1 * (np.kron(down.T @ down, np.eye(8)) + np.kron(np.eye(6), across.T @ across)) + np.eye(48) / 400
    precision[gauges, gauges] += 1 / 1.5**2
    cov = np.linalg.inv(precision)
    mean = cov @ (20 / 400 + np.bincount(gauges, readings, 48) / 1.5**2)
    assert net.marginals().array("Rain") == approx(np.column_stack([mean, np.sqrt(cov.diagonal())]))
    _, tail, total = (net.query(query).result for query in net.model.queries)
    assert tail["true"] == approx(stats.norm(mean[22], np.sqrt(cov[22, 22])).sf(30))
    assert (total["mean"], total["sd"]) == approx((mean.mean(), np.sqrt(cov.mean())))


def test_the_partition_function_keeps_its_digits_far_from_zero():
    assert ask("attribute X: Real\nfactor exp(-(X - 1e7) ** 2 / 8)", "logZ()") == approx(np.log(2 * np.sqrt(2 * np.pi)))


@pytest.mark.parametrize(
    "features",
    ["feature -X ** 2 - Y ** 2 + 3 * X * Y", "feature -0.3 * (X - Y) ** 2", "feature -X ** 2", "feature X - Y ** 2"],
)
def test_a_field_that_is_not_positive_definite_is_an_error(features):
    assert "not positive definite" in failure(f"attribute X: Real\nattribute Y: Real\n{features}", "P(X)")


def test_observing_one_end_makes_a_field_proper():
    field = "attribute X: Real\nattribute Y: Real\nfeature -(X - Y) ** 2 / 2"
    assert ask(field, "P(X | Y = 3)") == approx({"mean": 3, "sd": 1})


def test_observed_deterministic_values():
    model = "attribute X: Real ~ Normal(0, sd: 1)\nattribute Y: Real = 2 * X\nattribute Z: Real = X + 1"
    assert ask(model, "P(Z | Y = 1)") == ask(model, "P(Z | Y = 1, Z = 1.5)") == approx({"mean": 1.5, "sd": 0})
    assert ask(model, "loglik(| Y = 1)") == approx(stats.norm(0, 2).logpdf(1))
    assert "Y = 1 and Z = 2 cannot all hold" in failure(model, "P(X | Y = 1, Z = 2)")


def test_variances_of_very_different_sizes():
    model = "attribute X: Real ~ Normal(0, sd: 1e6)\nattribute Y: Real ~ Normal(X, sd: 1e-6)"
    assert ask(model, "P(Y)") == approx({"mean": 0, "sd": 1e6})
    assert ask(model, "P(X | Y = 5)") == approx({"mean": 5, "sd": 1e-6})


def test_a_long_sum_stays_sparse():
    model = """
    plate i: 1..30000 { attribute X(i): Real ~ Normal(1, sd: 1) }
    attribute Total: Real ~ Normal(sum(X(i) for i: 1..30000), sd: 10)
    observe Total = 0
    """
    assert ask(model, "P(X(7))") == approx({"mean": 1 - 30000 / 30100, "sd": np.sqrt(1 - 1 / 30100)})
    assert ask(model, "loglik()") == approx(stats.norm(30000, np.sqrt(30100)).logpdf(0))


def test_a_field_too_large_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr(factorising, "_ALWAYS_FITS", 0)
    with kernels.forced(False), pytest.raises(pgmdsl.PgmError, match="needs more than"):
        pgmdsl.load(ROOT / "examples/rainfall/rainfall.pgm").ground().query("P(Rain)", memory=5000)


def test_vectors_with_singular_noise_and_a_partial_observation():
    model = """
    const F = [[1, 1], [0, 1]]
    const Q = 0.5 * [[2, 1], [1, 2]]
    attribute V: Real[2] ~ Normal([1, 2], cov: Q)
    attribute W: Real[2] ~ F @ V + [[0.5], [1]] @ Normal([0], sd: 2)
    """
    f, q = np.array([[1, 1], [0, 1]]), np.array([[1, 0.5], [0.5, 1]])
    cov = f @ q @ f.T + [[1, 2], [2, 4]]
    assert ask(model, "P(W)")["mean"] == approx([3, 2]) and ask(model, "P(W)")["cov"] == approx(cov)
    assert ask(model, "P(W[1] | W[0] = 4)")["mean"] == approx(2 + cov[0, 1] / cov[0, 0])
    assert ask(model, "loglik(| W = [4, 1])") == approx(stats.multivariate_normal([3, 2], cov).logpdf([4, 1]))
    assert ask(model, "P(W | do(V = [0, 1]))")["mean"] == approx([1, 1])


def test_a_real_selected_by_a_finite_attribute():
    model = """
    plate k: 0..1 { attribute Mean(k): Real ~ Normal(3 * k, sd: 1) }
    attribute K: 0..1 ~ [0.5, 0.5]
    attribute Y: Real ~ Normal(Mean(K), sd: 1)
    """
    weights = stats.norm([0, 3], np.sqrt(2)).pdf(2)
    assert ask(model, "P(K | Y = 2)")["1"] == approx(weights[1] / weights.sum())


def test_each_form_is_the_same_distribution(tmp_path):
    net = pgmdsl.loads(CHAIN).ground()
    analysis, joint = net.analyze(), net.query("P(X, Y, Z)").result
    assert analysis.gaussian(form="moments").result["cov"] == approx(np.array(joint["cov"]))
    information = analysis.gaussian(form="information").result
    precision = [[information["precision"][a].get(b, 0) for b in "XYZ"] for a in "XYZ"]
    assert precision == approx(np.linalg.inv(joint["cov"])) and "Z" not in information["precision"]["X"]
    assert precision @ np.array(joint["mean"]) == approx(list(information["potential"].values()))
    backward, field = analysis.gaussian("Z, Y, X", "bayesian"), analysis.gaussian(form="field")
    assert sorted(backward.to_networkx().edges) == [("Y", "X"), ("Z", "Y")]
    field.export(tmp_path / "field.pgm")
    for other in (backward, field.analyze().gaussian(form="bayesian"), pgmdsl.load(tmp_path / "field.pgm").ground()):
        found = other.query("P(X, Y, Z)").result
        assert found["mean"] == approx(joint["mean"]) and found["cov"] == approx(np.array(joint["cov"]))


@pytest.mark.parametrize(
    ("couplings", "expected"),
    [
        ((0.4, 0.4, 0.4), (True, True, True)),
        ((0.6, 0.6, 0), (True, False, True)),
        ((0.6, 0.6, 0.6), (True, False, False)),
        ((-0.6, -0.6, -0.6), (False, False, False)),
    ],
)
def test_the_properties_of_a_precision_matrix(couplings, expected):
    model = "plate i: 0..2 { attribute X(i): Real; feature -X(i) ** 2 / 2 - J[i] * X(i) * X((i + 1) % 3) }"
    found = pgmdsl.loads(f"const J = {list(couplings)}\n{model}").ground().analyze().gaussian().result
    assert (found["positive_definite"], found["diagonally_dominant"], found["pairwise_normalisable"]) == expected


NET = """
net {}
node A { states = ("off" "on"); }
continuous node C {}
continuous node D {}
potential (A) { data = (0.1 0.9); }
potential (C | A) { data = (normal (3, 0.75)  % A=off
                            normal (-2e0, 0)); }
potential (D | C A) { data = (normal (2 - 2 * C, 1) normal (C, 2)); }
"""


def test_continuous_nodes_in_a_hugin_file(tmp_path):
    (tmp_path / "a.net").write_text(NET)
    weights = np.array([0.1, 0.9]) * stats.norm([-4, -2], np.sqrt([4, 2])).pdf(-3)
    assert pgmdsl.load(tmp_path / "a.net").ground().query("P(A | D = -3)").result["on"] == approx(
        weights[1] / weights.sum()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("normal (C, 2)", "", "this has 1 distribution, but `D` needs 2"),
        ("(C, 2)", "(A, 2)", "`A` is not a continuous parent"),
        ("(C, 2)", "(C * C, 2)", "this mean is not a sum"),
        ("(C, 2)", "(C, -2)", "`-2` is not a variance"),
        ("potential (A)", "potential (A | C)", "has the continuous parent"),
    ],
)
def test_a_faulty_continuous_node(tmp_path, old, new, message):
    (tmp_path / "a.net").write_text(NET.replace(old, new))
    with pytest.raises(pgmdsl.PgmError, match=f"a.net:.*{message}"):
        pgmdsl.load(tmp_path / "a.net")
