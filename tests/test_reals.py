"""Reals in the language and in data, their likelihoods, and the samplers, against scipy and quadrature."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from support import ask, chance, failure, write

import pgmdsl
from pgmdsl.continuous import annealing, independent, sampling

FAMILIES = [
    ("Real", "Normal(1, sd: 2)", stats.norm(1, 2), 0.3),
    ("Real", "3 - 2 * Normal(1, var: 2)", stats.norm(1, np.sqrt(8)), 0.3),
    ("Real", "Uniform(-1, 3)", stats.uniform(-1, 4), 0.3),
    ("Real", "1 + Exponential(2) / 4", stats.expon(1, 1 / 8), 1.3),
    ("Real", "Gamma(2.5, rate: 2)", stats.gamma(2.5, scale=0.5), 0.3),
    ("Real", "Gamma(2.5, scale: 2)", stats.gamma(2.5, scale=2), 0.3),
    ("Real", "Beta(2, 5)", stats.beta(2, 5), 0.3),
    ("Real", "exp(Normal(0, sd: 0.5))", stats.lognorm(0.5), 0.3),
    ("Int", "Poisson(3.5)", stats.poisson(3.5), 2),
    ("Int", "1 + Geometric(0.3)", stats.geom(0.3), 2),
    ("Int", "Binomial(5, 0.3)", stats.binom(5, 0.3), 2),
]
COIN = "attribute B: Bool ~ Bernoulli(0.3)\n"
NORMAL = "attribute X: Real ~ Normal(0, sd: 1)\n"
VECTOR = "plate t: Time { attribute V(t): Real[2] ~ Normal([0, 0], cov: [[1, 0.5], [0.5, 1]]) }\n"


@pytest.fixture(autouse=True)
def with_less_work(monkeypatch):
    monkeypatch.setattr(sampling, "_PATIENCE", 4.0)
    monkeypatch.setattr(independent, "_ENOUGH", 200_000)
    monkeypatch.setattr(annealing, "_ENOUGH", 5_000)
    monkeypatch.setattr(annealing, "_GOOD_MASS_ERROR", 0.04)


@pytest.mark.parametrize(("type_", "draw", "oracle", "value"), FAMILIES, ids=[each[1] for each in FAMILIES])
def test_a_family_has_its_density_moments_and_draws(type_, draw, oracle, value):
    net = pgmdsl.loads(f"attribute X: {type_} ~ {draw}").ground()
    likelihood, moments = net.query(f"loglik(| X = {value})"), net.query("P(X)")
    assert likelihood.exact and likelihood.result == approx((oracle.logpmf if type_ == "Int" else oracle.logpdf)(value))
    assert moments.result == approx({"mean": oracle.mean(), "sd": oracle.std()}, rel=1e-9 if moments.exact else 0.01)
    assert (net.sample(20_000).array("X") <= value).mean() == approx(oracle.cdf(value), abs=0.015)


def test_observed_reals_are_exact_as_leaves_and_as_parents():
    model = f"""{COIN}
    attribute X: Real ~ if Bernoulli(0.1) then Normal(0, sd: 10) else Normal(2 * B, sd: 1)
    attribute Rate: Real = exp(X + B)
    attribute N: Int ~ Poisson(Rate)
    attribute Logit: Bool ~ Bernoulli(sigmoid(X - B))
    attribute Probit: Bool ~ X + Normal(B, sd: 2) > 1
    observe X = 1.5; observe N = 6; observe Logit; observe not Probit
    """
    b = np.arange(2)
    weights = [0.7, 0.3] * (0.1 * stats.norm(0, 10).pdf(1.5) + 0.9 * stats.norm(2 * b).pdf(1.5))
    weights *= stats.poisson(np.exp(1.5 + b)).pmf(6) * special.expit(1.5 - b) * stats.norm(1.5 + b, 2).cdf(1)
    net = pgmdsl.loads(model).ground()
    assert net.query("P(B)", method="exact").result["true"] == approx(weights[1] / weights.sum())
    assert net.query("loglik()", method="exact").result == approx(np.log(weights.sum()))


def test_a_leaf_of_a_sum_of_many_bools_is_exact():
    model = """
    plate i: 1..40 { attribute On(i): Bool ~ Bernoulli(0.5) }
    attribute Load: Real ~ Normal(sum(0.5 * On(i) for i: 1..40), sd: 1)
    """
    density = stats.binom(40, 0.5).pmf(np.arange(41)) @ stats.norm(np.arange(41) / 2).pdf(12)
    assert pgmdsl.loads(model).ground().query("loglik(| Load = 12)", method="exact").result == approx(np.log(density))


def test_a_component_is_normalised_for_its_observed_real_inputs():
    model = f"""{COIN}
    plate i: 0..1 {{ attribute X(i): Real ~ Normal(B, sd: 1) }}
    component {{
      plate i: 0..1 {{ attribute Y(i): Bool; feature Y(i) * (X(i) - 2 * B + (X(i) > 0)) }}
      feature Y(0) == Y(1)
    }}
    observe X(0) = 0.5; observe X(1) = -1; observe Y(0); observe not Y(1)
    """
    first, second = 1.5 - np.array([0, 2]), -1 - np.array([0, 2])
    labels = np.exp(first) / (np.e + np.exp(first) + np.exp(second) + np.exp(first + second + 1))
    weights = [0.7, 0.3] * stats.norm([0, 1]).pdf(0.5) * stats.norm([0, 1]).pdf(-1) * labels
    assert chance(model, "B") == approx(weights[1] / weights.sum())
    assert ask(model, "loglik()") == approx(np.log(weights.sum()))
    assert "every Real that it reads observed" in failure(f"{model}retract X(1)", "P(B)")


def test_a_value_with_a_probability_outweighs_a_density():
    model = (
        f"{COIN}attribute X: Real ~ if B then 0 else Normal(0, sd: 1)\nattribute N: Int ~ if B then 0 else Poisson(1)"
    )
    assert (chance(model, "B | X = 0"), chance(model, "B | X = 1")) == (1, 0)
    assert chance(model, "B | N = 0") == approx(0.3 / (0.3 + 0.7 / np.e))


def test_a_copy_of_an_observed_real_outweighs_a_density():
    model = f"{COIN}{NORMAL}attribute Y: Real ~ if B then Normal(X, sd: 1) else X"
    assert (chance(model, "B | X = 0.3, Y = 0.3"), chance(model, "B | X = 0.3, Y = 0.4")) == (0, 1)


def test_a_quotient_of_draws_has_a_density():
    model = "attribute T: Real ~ Normal(0, sd: 1) / sqrt(Gamma(2, rate: 2))"
    assert ask(model, "loglik(| T = 0.5)") == approx(stats.t(4).logpdf(0.5))


def test_a_draw_that_is_passed_to_a_def_is_made_once():
    model = "def Twice(x) = x + x\nattribute X: Real ~ Twice(Normal(1, sd: 1))"
    assert ask(model, "P(X)") == approx({"mean": 2, "sd": 2})


@pytest.mark.parametrize("scale", ["1", "k"])
@pytest.mark.parametrize("covariance", [[[2, 1], [1, 3]], [[1, 2], [2, 4]]])
def test_a_vector_draw_that_is_passed_to_a_def_is_made_once(covariance, scale):
    model = f"""
    param k: Positive = 1
    def Twice(v) = v + v
    def Copies(v) {{ attribute A: Real[2] = v; attribute C: Real[2] = v }}
    attribute V: Real[2] ~ Twice(Normal([1, 2], cov: {scale} * {covariance}))
    attribute W: Real[2] ~ Twice(if Bernoulli(0.5) then Normal([1, 1], sd: 1) else [-1, -1])
    use Copies(Normal([0, 0], cov: {covariance}))
    """
    assert ask(model, "P(V)") == {"mean": approx([2, 4]), "cov": approx(4 * np.array(covariance))}
    assert ask(model, "P(W)")["cov"] == approx(np.array([[6, 4], [4, 6]]))
    assert ask(model, "P(A, C)")["cov"] == approx(np.tile(covariance, (2, 2)))


def test_a_guard_keeps_a_parameter_from_values_that_it_cannot_take():
    model = f"""{COIN}{NORMAL}
    attribute Y: Real ~ if B then Normal(X / B, sd: B) else Uniform(B, 1)
    attribute Z: Real ~ if X > 100 then Normal(0, sd: B) else 0
    plate i: 1..2 {{ attribute C(i): Bool ~ Bernoulli(0.5) }}
    plate i: 1..2, j: 1..2 where i == j {{ attribute W(i, j): Real ~ Normal(X, sd: 1 + C(i) - C(j)) }}
    attribute S: Real ~ if any(C(i) for i: 1..2) then Normal(0, sd: count(C(i) for i: 1..2)) else 0
    """
    assert chance(model, "B == (true)") == approx(0.3)


SITES = """
class Site { at: Real[2]; drift: Real[2] = [1, -1]; fix: Real[2]? }
plate s: Site { attribute V(s): Real[2] ~ Normal(if s.fix is none then s.at + s.drift else s.fix, sd: 1) }
"""


@pytest.mark.parametrize(
    ("facts", "table"),
    [
        ("skeleton { Site: a, b; a.at = [1, 2]; b.at = [0, 0]; b.fix = [5, 6] }", None),
        ("", {"at": ["[1, 2]", "0 0"], "fix": [None, "5 6"]}),
        ("", {"at": np.array([[1, 2], [0, 0]]), "fix[0]": [None, 5], "fix[1]": [None, 6]}),
    ],
)
def test_vector_fields(facts, table):
    found = ask(SITES + facts, "P(V)", **({"Site": {"id": ["a", "b"], **table}} if table else {}))
    assert (found["V(a)"]["mean"], found["V(b)"]["mean"]) == (approx([2, 1]), approx([5, 6]))


def test_a_matrix_field_of_a_random_object_and_a_loaded_vector_field(tmp_path):
    path = write(tmp_path, rows="s,x,y\na,1,2\nb,3,4\n") / "rows.csv"
    model = f"""
    class Site {{ at: Real[2]; turn: Real[2, 2] = [[0, 1], [1, 0]] }}
    attribute Near: Site ~ Choice(s.at[0] for s: Site)
    attribute V: Real[2] ~ Normal(Near.turn @ Near.at, sd: 1)
    load "{path.as_posix()}" {{ Site: s; s.at = [x, y] }}
    """
    assert ask(model, "P(V)")["mean"] == approx([3.5, 2.5])


def test_a_difference_keeps_its_digits_beside_huge_variances():
    model = "attribute X: Real ~ Normal(0, sd: 1e8)\nattribute Y: Real ~ Normal(X, sd: 0.01)\n"
    assert ask(model, "P(X - Y)")["sd"] == approx(0.01) and ask(model, "E((X - Y) ** 2)") == approx(1e-4)
    assert chance(model, "X > Y + 0.01") == approx(stats.norm.sf(1))
    assert ask(f"{model}{NORMAL.replace('X', 'W')}attribute Z: Real = X + W / 1000", "P(Z - X)")["sd"] == approx(0.001)


@pytest.mark.parametrize("variance", [1e4, 1e8, 1e12, 1e16])
def test_two_vague_walks_of_which_only_the_sum_is_seen(variance):
    model = f"""
    plate i: 0..7 {{
      attribute A(i): Real ~ if i == 0 then Normal(0, var: {variance}) else Normal(A(i - 1), sd: 0.01)
      attribute C(i): Real ~ if i == 0 then Normal(0, var: {variance}) else Normal(C(i - 1), sd: 0.01)
      attribute Y(i): Real ~ Normal(A(i) + C(i), sd: 0.01)
    }}
    observe Y(0) = 1; observe Y(7) = 1
    """
    assert ask(model, "P(A(3) + C(3))")["sd"] == approx((1 / 7e-4 + 1 / 9e-4) ** -0.5, rel=1e-5)
    assert ask(model, "P(A(3))")["sd"] == approx((variance / 2) ** 0.5, rel=1e-4)
    assert ask(model, "loglik()") == approx(stats.norm(0, [(2 * variance) ** 0.5, 0.04]).logpdf([1, 0]).sum(), abs=1e-4)


def test_one_finite_draw_serves_every_element_of_a_vector():
    model = "attribute V: Real[2] ~ if Bernoulli(0.5) then [1, 1] else [-1, -1]"
    assert ask(model, "P(V)")["cov"] == approx(np.ones((2, 2)))


@pytest.mark.parametrize(
    "tables",
    [
        {"Time": {"id": [0, 1], "V": ["[1, 2]", "3 NA"]}},
        {"Time": {"id": [0, 1], "V[0]": [1, 3], "V[1]": [2, None]}},
        {"V": {"t": [0, 1], "V": np.array([[1, 2], [3, np.nan]])}},
        {"V": {"t": [0, 1], "x": [1, 3], "y": [2, None]}},
    ],
)
def test_vectors_in_tables(tables):
    assert ask(VECTOR, "P(V(0)[1], V(1)[0], V(1)[1])", **tables)["mean"] == approx([2, 3, 1.5])


def test_vectors_from_a_load_block_and_from_python(tmp_path):
    path = write(tmp_path, fixes="when,x,y\n0,1,2\n1,3,\n") / "fixes.csv"
    assert ask(f'{VECTOR}load "{path.as_posix()}" {{ observe V(when) = [x, y] }}', "P(V(1))")["mean"] == approx(
        [3, 1.5]
    )
    net = pgmdsl.loads(VECTOR).ground(steps=2).observe({"V(0)": np.array([1, 2]), "V(1)[1]": 4})
    assert net.marginals()["V(1)"]["mean"] == approx([2, 4])
    assert net.retract("V(0)").query("P(V)").result["V(0)"]["mean"] == approx([0, 0])
    assert net.sample(3).array("V").shape == (3, 2, 2)


@pytest.mark.parametrize(
    ("model", "query", "message"),
    [
        ("attribute X: Real ~ Normal(0, 2)", "P(X)", "say whether this is the sd or the var"),
        ("attribute X: Real ~ Gamma(2, 1)", "P(X)", "the rate or the scale"),
        ("attribute X: Real ~ Normal(0, sd: -1)", "P(X)", "a spread cannot be -1"),
        ("attribute X: Real ~ Uniform(2, 1)", "P(X)", "runs from 2 to 1"),
        ("attribute X: Int ~ Normal(0, sd: 1)", "P(X)", "expected Int"),
        ("attribute X: Int", "P(X)", "needs a CPD"),
        ("attribute X: Real[2] ~ Normal([0, 0], cov: [[1, 2], [2, 1]])", "P(X)", "not positive semidefinite"),
        ("attribute X: Real[2] ~ Normal([0, 0, 0], sd: 1)", "P(X)", "expected Real[2]"),
        ("attribute X: Real[2] = [[1, 2], [3, 4]] @ [1, 2, 3]", "P(X)", "`@` cannot join Real[2, 2] and Real[3]"),
        ("attribute X: Real[2] ~ [1, 2] + Normal(0, sd: 1)", "P(X)", "this is one draw"),
        ("attribute X: Real[2] = [1, 2]", "P(X[2])", "none at 2"),
        ("attribute X: Real ~ Normal(Y, sd: 1)\nattribute Y: Real = X", "P(X)", "has a cycle"),
        (f"{COIN}attribute X: Real ~ Exponential(B)", "P(B | B)", "the rate of this Exponential is 0"),
        (f"{COIN}attribute X: Real ~ Uniform(B, 1)", "P(B)", "runs from 1 to 1"),
        (f"{COIN}{NORMAL}attribute Y: Real ~ Normal(X, sd: B)", "P(Y | B)", "a spread cannot be 0"),
        (f"{COIN}{NORMAL}attribute Y: Real ~ Normal(X / B, sd: 1)", "P(X)", "division by zero"),
        (f"{COIN}{NORMAL}attribute Y: Bool ~ Bernoulli(if B then sigmoid(X) else 1.5)", "P(X)", "1.5 is outside"),
        (f"{COIN}attribute V: Real[2] ~ Normal([0, 0], cov: [[1, 2 * B], [2 * B, 1]])", "P(B)", "semidefinite"),
        ("class S { at: Real[2] }\nskeleton { S: a; a.at = [1, 2, 3] }", "logZ()", "expected Real[2]"),
        ("class S { at: Real[2] }\nskeleton { S: a }", "logZ()", "at[0]"),
        (NORMAL, "E(1 / X)", "too heavy"),
        (NORMAL, "E(exp(X ** 2 / 2))", "too heavy"),
        ("attribute X: Real\nfactor 1 / (1 + X ** 2)", "P(X)", "too heavy"),
        (f"{COIN}attribute X: Real ~ Uniform(0, 1 + B)", "P(B | X = 1.5, not B)", "B = false and X = 1.5 cannot"),
        (f"{NORMAL}attribute Y: Real ~ Normal(0, sd: X)", "P(Y)", "a spread cannot be"),
        (f"{NORMAL}observe X = 1", "P(X | X = 2)", "both 1 and 2"),
        (f"{NORMAL}{COIN}", "P(X, B)", "a joint is of Reals or of finite values"),
        (NORMAL, "P(X | 2 * X == 1)", "attribute = constant"),
        ("attribute N: Int ~ Poisson(2)", "map(N)", "declare it with a range"),
        (NORMAL, "map(X)", "`map` takes finite variables"),
        ("attribute N: Int ~ Poisson(1)", "P(N | N = 0.5)", "impossible for `N` to be 0.5"),
        ("attribute X: Real\nfeature abs(X)", "P(X)", "run off to infinity"),
    ],
)
def test_mistake(model, query, message):
    assert message in failure(model, query)


def by_quadrature(grid, log_density):
    weights = np.exp(log_density - special.logsumexp(log_density))
    mean = weights @ grid
    return mean, np.sqrt(weights @ (grid - mean) ** 2), special.logsumexp(log_density) + np.log(grid[1] - grid[0])


GRID = np.linspace(-8, 8, 16000)
CHILDREN = [
    ("attribute Y: Bool = X > 1", "Y", np.where(GRID > 1, 0, -np.inf)),
    ("attribute Y: Bool = X > 0 and log(X) < -1", "Y", np.where((GRID > 0) & (1 / np.e > GRID), 0, -np.inf)),
    ("attribute Y: Bool ~ Bernoulli(sigmoid(3 * X))", "Y", special.log_expit(3 * GRID)),
    ("attribute Y: {a, b, c} ~ Softmax(a: X, b: 0, c: -X)", "Y = b", -np.log(1 + 2 * np.cosh(GRID))),
    ("attribute Y: Int ~ Poisson(exp(X))", "Y = 40", stats.poisson(np.exp(GRID)).logpmf(40)),
    (
        "attribute S: Real = X ** 2\nattribute Y: Real ~ Normal(S + X, sd: 0.5)",
        "Y = 3",
        stats.norm(GRID**2 + GRID, 0.5).logpdf(3),
    ),
]


@pytest.mark.parametrize(("child", "evidence", "logs"), CHILDREN, ids=[each[0] for each in CHILDREN])
@pytest.mark.parametrize("method", ["auto", "importance", "gibbs"])
def test_a_child_that_is_not_gaussian_equals_quadrature(child, evidence, logs, method):
    mean, sd, log_mass = by_quadrature(GRID, stats.norm.logpdf(GRID) + logs)
    net = pgmdsl.loads(NORMAL + child).ground().observe(evidence)
    answer = net.query("P(X)", method=method)
    assert not answer.exact and (method == "auto") == (answer.method == "quadrature")
    assert answer.result == approx({"mean": mean, "sd": sd}, abs=5 * answer.diagnostics["standard_error"] + 0.002)
    if method != "gibbs":
        assert net.query("loglik()", method=method).result == approx(log_mass, abs=0.1)


def test_chains_move_between_a_spike_and_a_slab_and_over_counts():
    model = f"""{COIN}
    attribute X: Real ~ if B then 0 else Normal(0, sd: 2)
    attribute N: Int ~ Poisson(3)
    attribute Y: Real ~ Normal(X + N, sd: 1)
    observe Y = 1
    """
    counts = np.arange(30)
    weights = [[0.7], [0.3]] * stats.poisson(3).pmf(counts) * stats.norm(counts, [[np.sqrt(5)], [1]]).pdf(1)
    found = pgmdsl.loads(model).ground().marginals(method="gibbs")
    assert found["B"]["true"] == approx(weights[1].sum() / weights.sum(), abs=0.02)
    assert found["N"]["mean"] == approx(weights.sum(axis=0) @ counts / weights.sum(), abs=0.05)


def test_a_regression_with_unknown_noise_equals_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 30)
    y, grid = 3 + 2 * x + rng.normal(0, 5, 30), np.linspace(2, 12, 200)
    prior = 100**2 * (1 + np.outer(x, x))
    logs = np.array([stats.multivariate_normal(cov=prior + sd**2 * np.eye(30)).logpdf(y) for sd in grid])
    mean, sd, log_mass = by_quadrature(grid, logs + stats.expon(scale=10).logpdf(grid))
    model = """
    class Point { x: Real }
    attribute A: Real ~ Normal(0, sd: 100); attribute B: Real ~ Normal(0, sd: 100); attribute S: Real ~ Exponential(0.1)
    plate p: Point { attribute Y(p): Real ~ Normal(A + B * p.x, sd: S) }
    """
    net = pgmdsl.loads(model).ground(Point={"id": range(30), "x": x, "Y": y})
    answer = net.query("P(S)", method="gibbs")
    assert answer.diagnostics["r_hat"] < 1.05 and answer.result == approx({"mean": mean, "sd": sd}, abs=0.06)
    assert net.query("P(S)").result == approx({"mean": mean, "sd": sd}, abs=0.002)
    assert net.query("loglik()").result == approx(log_mass, abs=0.002)


def test_the_error_of_a_mass_counts_the_rarity_of_the_evidence():
    answer = pgmdsl.loads(NORMAL).ground().query("loglik(| X > 4)", method="importance")
    assert abs(answer.result - stats.norm.logsf(4)) < 4 * answer.diagnostics["standard_error"]


def test_many_censored_values_that_no_draw_fits_at_once():
    model = "class B\nplate b: B { attribute L(b): Real ~ Exponential(0.001); attribute Over(b): Bool = L(b) > 1500 }"
    net = pgmdsl.loads(model).ground(B={"id": range(10), "Over": [True] * 10})
    assert net.query("E(L(0))").result == approx(2500, rel=0.03)
    assert net.query("loglik()").result == approx(-15, abs=0.3)
    with pytest.raises(pgmdsl.PgmError, match="no draw from the model fits"):
        net.query("E(L(0) | L(1) < 1000)")


def test_methods_and_seeds():
    net = pgmdsl.loads(f"{NORMAL}attribute Y: Bool ~ Bernoulli(sigmoid(X))").ground()
    assert net.query("P(X)").exact and net.query("P(X > 1)").result["true"] == approx(stats.norm.sf(1))
    assert net.query("P(Y)", seed=1).result == net.query("P(Y)", seed=1).result != net.query("P(Y)", seed=2).result
    assert net.query("map(Y | X > 0)").result == {"Y": "true"}
    with pytest.raises(pgmdsl.PgmError, match="`exact` needs linear Gaussians"):
        net.query("P(X | Y)", method="exact")
    with pytest.raises(pgmdsl.PgmError, match="no draw from the model fits"):
        net.query("P(Y | X > 99)")


def test_chains_refuse_many_switches_with_vague_slabs():
    model = """
    class Row { y: Real }
    type Term = 1..5
    plate k: Term { attribute On(k): Bool ~ Bernoulli(0.5); attribute Slope(k): Real ~ Normal(0, sd: 1e6) }
    attribute S: Real ~ Exponential(1)
    plate r: Row { attribute Y(r): Real ~ Normal(sum(On(k) * Slope(k) * sin(k * r.y) for k: Term), sd: S) }
    """
    x = np.linspace(0, 6, 30)
    net = pgmdsl.loads(model).ground(Row={"id": range(30), "y": x, "Y": np.sin(x) + 0.7 * np.sin(2 * x) + x % 0.3})
    with pytest.raises(pgmdsl.PgmError, match="narrow the priors"):
        net.query("P(On)")
