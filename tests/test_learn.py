"""Fits against closed forms, and against the values that the data was drawn from."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from support import ROOT

import pgmdsl


def fit(text, prior=0, fields="", options=None, **columns):
    """A model with a plate over the rows of these columns."""
    count = len(next(iter(columns.values())))
    frame = pl.DataFrame({"id": np.arange(count), **columns})
    return pgmdsl.loads(f"class Row {{ {fields} }}\n{text}").fit(Row=frame, prior=prior, **(options or {}))


def blanked(values, share, random):
    return [None if blank else value for value, blank in zip(values.tolist(), random.random(len(values)) < share)]


@pytest.fixture
def random():
    return np.random.default_rng(3)


COUNTS = """
param p: Prob; param table[1..3]: Dist({x, y}) = [0.9, 0.1]
plate r: Row {
  attribute A(r): 1..3 ~ if Bernoulli(0.5) then 1 else 2
  attribute B(r): {x, y} ~ table[A(r)]
  attribute C(r): Bool ~ Bernoulli(p)
}"""


@pytest.mark.parametrize(("prior", "p", "first", "unseen"), [(0, 1 / 4, 2 / 3, 0.9), (2, 3 / 8, 4 / 7, 0.5)])
def test_counts_and_a_state_that_is_never_visited(prior, p, first, unseen):
    fitted = fit(COUNTS, prior, A=[1, 1, 1, 2], B=["x", "x", "y", "y"], C=[True, False, False, False])
    assert (fitted.values["p"], *fitted.values["table"][[0, 2], 0]) == approx((p, first, unseen), abs=1e-14)
    assert (fitted.iterations, fitted.optimiser, fitted.exact, fitted.converged) == (1, "closed form", True, True)
    assert "says nothing about `table[3]`" in str(fitted.warnings[0])


def test_least_squares_with_badly_scaled_and_collinear_terms(random):
    x = 2000 + random.random(60) * 20
    y = 3 - 0.5 * x + random.normal(size=60)
    text = """param a: Real; param b: Real; param c: Real; param v: Positive
        plate r: Row { attribute Y(r): Real ~ Normal(a + b * r.x + c * 2 * r.x, var: v) }"""
    fitted, (slope, offset) = fit(text, 1, "x: Real", x=x, Y=y), np.polyfit(x, y, 1)
    values = fitted.values
    assert (values["a"], values["b"] + 2 * values["c"]) == approx((offset, slope), rel=1e-8)
    assert values["v"] == approx(np.mean((y - offset - slope * x) ** 2), rel=1e-8)
    assert fitted.optimiser == "closed form"


def test_logistic_weights_have_the_stated_penalty(random):
    x = random.normal(size=300) * 1000
    y = random.random(300) < expit(0.5 + x / 700)
    text = "param a: Real; param b: Real; plate r: Row { attribute Y(r): Bool ~ Bernoulli(sigmoid(a + b * r.x)) }"
    values = fit(text, 4, "x: Real", x=x, Y=y).values
    residuals = y - expit(values["a"] + values["b"] * x)
    assert (residuals.sum() - 4 * values["a"], (residuals @ x - 4 * values["b"]) / 1000) == approx((0, 0), abs=1e-3)


def test_noisy_or_strengths_with_blank_causes(random):
    a, b = random.random((2, 6000)) < [[0.3], [0.6]]
    y = (random.random((3, 6000)) < [[0.05], [0.8], [0.4]]) & [np.ones_like(a), a, b]
    text = """param pa: Prob; param pb: Prob; param leak: Prob; param sa: Prob; param sb: Prob
        plate r: Row {
          attribute A(r): Bool ~ Bernoulli(pa); attribute B(r): Bool ~ Bernoulli(pb)
          attribute Y(r): Bool ~ Bernoulli(leak) or (A(r) and Bernoulli(sa)) or (B(r) and Bernoulli(sb))
        }"""
    fitted = fit(text, A=blanked(a, 0.2, random), B=b, Y=y.any(axis=0))
    assert list(fitted.values.values()) == approx([0.3, 0.6, 0.05, 0.8, 0.4], abs=0.03)


def test_rates_and_shapes(random):
    hours = random.uniform(1, 5, 4000)
    text = """param rate: Positive; param wait: Positive; param k: Positive; param s: Positive; param q: Prob
        plate r: Row {
          attribute N(r): Int ~ Poisson(rate * r.hours); attribute W(r): Real ~ Exponential(wait)
          attribute G(r): Real ~ Gamma(k, scale: s); attribute T(r): Int ~ Geometric(q)
        }"""
    n, w, t = random.poisson(7 * hours), random.exponential(50, 4000), random.geometric(0.2, 4000) - 1
    values = fit(text, 0, "hours: Real", hours=hours, N=n, W=w, G=random.gamma(3, 200, 4000), T=t).values
    exact = (n.sum() / hours.sum(), 1 / w.mean(), 1 / (1 + t.mean()))
    assert (values["rate"], values["wait"], values["q"]) == approx(exact, rel=1e-6)
    assert (values["k"], values["s"]) == approx((3, 200), rel=0.06)


MIXTURE = """param mix: Dist(1..2); param mean[1..2]: Real; param sd[1..2]: Positive
    plate r: Row { attribute Z(r): 1..2 ~ mix; attribute X(r): Real ~ Normal(mean[Z(r)], sd: sd[Z(r)]) }"""


def test_a_mixture_is_restarted_from_seeded_values(random):
    x = np.append(random.normal(5000, 100, 60), random.normal(5900, 200, 140))
    fitted, again = (fit(MIXTURE, X=x, options={"seed": 5}) for _ in range(2))
    order = np.argsort(fitted.values["mean"])
    found = np.concatenate([fitted.values[name][order] for name in ("mix", "mean", "sd")])
    assert found == approx([0.3, 0.7, 5000, 5900, 100, 200], rel=0.15)
    assert fitted.starts > 1 and fitted.text == again.text
    told = fit(MIXTURE + "; set mean = [6000, 5000]; set sd = 100; set mix = [0.5, 0.5]", X=x)
    assert told.starts == 1 and told.values["mean"][0] > told.values["mean"][1]


def test_a_hidden_markov_model(random):
    states = np.cumsum(random.random(600) < 0.1) % 2
    text = """param next[Bool]: Prob; param rate[Bool]: Positive = [1, 5]; set next = [0.3, 0.7]
        plate t: Time {
          attribute S(t): Bool ~ Bernoulli(if first(t) then 0.5 else next[S(t - 1)])
          attribute N(t): Int ~ Poisson(rate[S(t)])
        }"""
    frame = pl.DataFrame({"t": np.arange(600), "N": blanked(random.poisson(2 + 7 * states), 0.1, random)})
    fitted = pgmdsl.loads(text).fit(Time=frame, prior=0)
    assert [*fitted.values["next"], *fitted.values["rate"] / 10] == approx([0.1, 0.9, 0.2, 0.9], abs=0.04)
    assert fitted.log_likelihood == approx(fitted.model.ground(Time=frame).query("loglik()").result)


def test_hidden_variables_that_are_too_entangled_get_belief_propagation(random):
    skilled, easy = random.random(60) < 0.5, random.random(14) < 0.5
    who, what = np.nonzero(random.random((60, 14)) < 0.8)
    passed = random.random(len(who)) < np.array([[0.1, 0.5], [0.6, 0.95]])[skilled[who] * 1, easy[what] * 1]
    text = """class Pupil; class Test; relation Sits(Pupil, Test); param p[Bool, Bool]: Prob = [[0.3, 0.5], [0.5, 0.7]]
        plate a: Pupil { attribute Skilled(a): Bool ~ Bernoulli(0.5) }
        plate b: Test { attribute Easy(b): Bool ~ Bernoulli(0.5) }
        plate a: Pupil, b: Test where Sits(a, b) { attribute Pass(a, b): Bool ~ Bernoulli(p[Skilled(a), Easy(b)]) }"""
    sits = pl.DataFrame({"a": [*who, 99], "b": [*what, 99], "Pass": [*passed, True]})
    exact, rough = (pgmdsl.loads(text).fit(Sits=sits, memory=memory) for memory in (None, 20_000))
    assert (exact.exact, rough.exact, rough.method) == (True, False, "bp")
    assert rough.values["p"] == approx(exact.values["p"], abs=0.005)
    assert rough.log_likelihood == approx(exact.log_likelihood, abs=0.1)


def test_hidden_reals_by_direct_ascent(random):
    x = random.normal(4, np.sqrt(9 + 1), 40)
    text = """param m: Real = 0; param v: Positive
        plate r: Row { attribute H(r): Real ~ Normal(m, var: v); attribute X(r): Real ~ Normal(H(r), var: 1) }"""
    assert list(fit(text, X=x).values.values()) == approx([x.mean(), x.var() - 1], rel=1e-4)


RING = """class Node; relation Edge(Node, Node); param h: Real; param j: Real
    plate n: Node { attribute S(n): Bool; feature h * S(n) }
    plate a: Node, b: Node where Edge(a, b) { feature j * (S(a) and S(b)) }"""
EDGES = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (2, 1), (6, 7)]


def ring_objective(weights, labels, conditioned_on):
    """By enumeration: the sum, over sets of observed nodes, of the log probability of each given other labels."""
    states = np.array(list(product((0, 1), repeat=8)))
    scores = weights[0] * states.sum(axis=1) + weights[1] * sum(states[:, a] * states[:, b] for a, b in EDGES)

    def mass(nodes):
        return logsumexp(scores[np.all([states[:, n] == labels[n] for n in nodes] + [states[:, 0] < 2], axis=0)])

    return sum(mass(labels) - mass(nodes) for nodes in conditioned_on) - weights @ weights / 2


@pytest.mark.parametrize("objective", ["auto", "pseudo"])
@pytest.mark.parametrize("hidden", [(), (1, 4, 5)])
def test_feature_weights_against_enumeration(objective, hidden):
    labels = {node: value for node, value in enumerate([1, 1, 1, 0, 0, 1, 1, 1]) if node not in hidden}
    nodes = pl.DataFrame({"id": range(8), "S": [labels.get(node) for node in range(8)]})
    fitted = pgmdsl.loads(RING).fit(Node=nodes, Edge=pl.DataFrame(EDGES, orient="row"), objective=objective)
    sets = [set(labels) - {node} for node in labels] if objective == "pseudo" else [()]
    best = minimize(lambda weights: -ring_objective(weights, labels, sets), np.zeros(2))
    assert list(fitted.values.values()) == approx(best.x, abs=1e-4)
    assert (fitted.objective, fitted.exact) == (approx(-best.fun), objective == "auto")


@pytest.mark.parametrize(
    "extra", ["", "plate a: Node { feature 0.01 * (count(S(b) for b: Node where Edge(a, b)) > 5) }"]
)
def test_a_partly_labelled_graph_that_is_too_wide_for_the_likelihood(extra, random):
    count = 300 if extra else 3000
    edges = np.unique(np.sort(random.integers(count, size=(2 * count, 2))), axis=0)
    edges, states = edges[edges[:, 0] < edges[:, 1]], random.random(count) < 0.5
    for _ in range(300):  # Gibbs sampling, a few nodes at a time
        pull = np.bincount(edges.ravel(), states[edges[:, ::-1]].ravel(), count)
        states = np.where(random.random(count) < 0.1, random.random(count) < expit(-1.2 + 0.6 * pull), states)
    nodes = pl.DataFrame({"id": range(count), "S": blanked(states, 0.25, random)})
    fitted = pgmdsl.loads(f"{RING}\n{extra}").fit(Node=nodes, Edge=pl.DataFrame(edges), prior=0, objective="pseudo")
    assert list(fitted.values.values()) == approx([-1.2, 0.6], abs=0.45 if extra else 0.15)
    assert (fitted.criterion, fitted.exact) == ("pseudo-likelihood", False)


def test_piecewise_weights_are_those_of_each_piece_alone():
    labels = [1, 1, 1, 0, None, 1, 1, 0]
    edges = pl.DataFrame([(0, 1), (1, 2), (2, 3), (5, 6), (6, 7)], orient="row")
    nodes = pl.DataFrame({"id": range(8), "S": labels})
    values = pgmdsl.loads(RING).fit(Node=nodes, Edge=edges, objective="piecewise", prior=0).values
    assert (values["h"], values["j"]) == approx((np.log(5 / 2), np.log(3 * 3 / 2)), abs=1e-4)


def test_links_help_to_classify_the_example_pages():
    def accuracy(**options):
        model = pgmdsl.load(ROOT / "examples/pages/pages.pgm").fit(**options).model
        found = model.ground().query(model.queries[0]).result
        truth = dict(pl.read_csv(ROOT / "examples/pages/items.csv").select("id", "label").rows())
        return np.mean([max(each, key=each.get) == truth[name[6:-1]] for name, each in found.items()])

    assert accuracy(objective="pseudo") > accuracy(fix="agree") + 0.1


def test_the_prior_is_chosen_on_held_out_values(random):
    text = """param p[1..20]: Prob
        plate r: Row { attribute Y(r): Bool ~ Bernoulli(p[r.group]) }"""
    groups = random.integers(1, 21, 200)
    noise, signal = (
        fit(text, "auto", "group: 1..20", group=groups, Y=y) for y in (random.random(200) < 0.5, groups > 9)
    )
    assert noise.prior >= 3 and signal.prior <= 0.1
    assert signal.held_out[signal.prior] == max(signal.held_out.values())


ONE = "plate r: Row {{ attribute Y(r): Bool ~ {} }}"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ONE.format("Bernoulli(0.5)"), {}, "no param to fit"),
        ("param p: Prob;" + ONE.format("Bernoulli(p)"), {"fix": "pp"}, "no param `pp` to fix"),
        ("param p: Prob; param q: Prob;" + ONE.format("Bernoulli(p * q)"), {"fix": "q"}, "`q` has no value"),
        ("param p: Prob;" + ONE.format("Bernoulli(p)"), {"restarts": -1}, "cannot be -1 restarts"),
        ("param p: Prob;" + ONE.format("Bernoulli(p)"), {"objective": "psuedo"}, "did you mean `pseudo`"),
        ("param p: Prob;" + ONE.format("Bernoulli(if p > 0.5 then 0.9 else 0.1)"), {}, "`p` cannot be learned"),
        ("param p: Prob;" + ONE.format("Bernoulli(0 * p)"), {}, "impossible: Y(0) = true"),
        ("param p: Prob;" + ONE.format("Bernoulli(p)"), {"restart": 2}, "did you mean `restarts`"),
        ("param top: Positive; attribute L: Real ~ Uniform(0, top); observe L = 3", {}, "`top` has no initial value"),
        ("param w: Real;" + ONE.format("Bernoulli(w)"), {}, "outside [0, 1]"),
    ],
)
def test_what_cannot_be_fitted_is_an_error(text, options, message):
    with pytest.raises(pgmdsl.PgmError) as raised:
        fit(text, Y=[True, True], options=options)
    assert message in str(raised.value)


def test_rows_that_share_one_table_have_a_closed_form_too():
    text = "param rate: Positive; plate r: Row { attribute N(r): Int ~ Poisson(rate) }"
    assert [fit(text, N=[n, n]).values["rate"] for n in (4, 0)] == approx([4, 0], abs=1e-9)


def test_a_param_that_no_data_reaches_is_named():
    text = """param a: Real; param b: Real
        plate r: Row { attribute X(r): Bool ~ Bernoulli(sigmoid(a)); attribute Y(r): Bool ~ Bernoulli(sigmoid(b)) }"""
    assert [each.message for each in fit(text, X=[True, True, False]).warnings] == ["the data says nothing about `b`"]


def test_a_spread_that_collapses_is_an_error():
    with pytest.raises(pgmdsl.PgmError, match="shrinks to nothing"):
        fit("param m: Real; param s: Positive; plate r: Row { attribute X(r): Real ~ Normal(m, sd: s) }", X=[2.5, 2.5])


def test_a_fit_that_is_cut_short_says_so(random):
    fitted = fit(MIXTURE, X=random.normal(size=50), options={"iterations": 2})
    assert not fitted.converged and "NOT converged" in fitted.text and "before it had" in str(fitted.warnings[0])


def test_two_factors_that_start_at_zero_leave_the_saddle(random):
    text = """param u[0..1]: Real; param v: Real
        plate r: Row { attribute Y(r): Bool ~ Bernoulli(sigmoid(u[r.group] * v)) }"""
    groups = np.arange(400) % 2
    fitted = fit(text, 1, "group: 0..1", group=groups, Y=random.random(400) < expit(4 * groups - 2))
    assert fitted.values["u"] * fitted.values["v"] == approx([-2, 2], abs=0.5)
    assert not fitted.warnings


def test_a_curve_is_tried_with_both_signs(random):
    text = """param a: Real; param b: Real; param c: Real; param s: Positive
        plate r: Row { attribute Y(r): Real ~ Normal(c + a * exp(b * r.x), sd: s) }"""
    x = random.uniform(0, 5, 100)
    fitted = fit(text, 1, "x: Real", x=x, Y=random.normal(100 - 20 * np.exp(-0.7 * x), 0.3))
    assert list(fitted.values.values()) == approx([-20, -0.7, 100, 0.3], rel=0.2)


def test_a_poisson_regression_on_large_numbers(random):
    text = """param b: Real; param w: Real{}
        plate r: Row {{ attribute N(r): Int ~ Poisson(exp(b + w * r.x)) }}"""
    x = random.uniform(0, 2000, 500)
    counts = random.poisson(np.exp(1 + x / 1000))
    assert list(fit(text.format(""), 1, "x: Real", x=x, N=counts).values.values()) == approx([1, 0.001], rel=0.1)
    with pytest.raises(pgmdsl.PgmError, match="cannot climb"):
        fit(text.format(" = 0.1"), 1, "x: Real", x=x, N=counts)


def test_the_ends_of_a_uniform_are_the_extremes(random):
    text = "param a: Real = -10; param b: Real = 10; plate r: Row { attribute X(r): Real ~ Uniform(a, b) }"
    x = random.uniform(2, 5, 50)
    assert list(fit(text, X=x).values.values()) == approx([x.min(), x.max()], abs=1e-5)


@pytest.mark.parametrize(
    ("y", "is_separated"), [([0, 0, 0, 1, 1, 1], True), ([0, 1, 0, 1, 1, 1], True), ([0, 1, 0, 1, 0, 1], False)]
)
def test_weights_without_a_bound_draw_a_warning(y, is_separated):
    text = "param b: Real; param w: Real; plate r: Row { attribute Y(r): Bool ~ Bernoulli(sigmoid(b + w * r.x)) }"
    for prior in (0, 1):
        warnings = fit(text, prior, "x: Real", x=[0, 0, 0, 1, 1, 1], Y=y).warnings
        assert any("no finite best value" in each.message for each in warnings) == (is_separated and not prior)


PAGES = """class Page; class Word; relation Has(Page, Word); relation Link(Page, Page)
    param weight[Word]: Real; param agree: Real
    plate p: Page { attribute S(p): Bool; feature S(p) * sum(weight[w] for w: Word where Has(p, w)) }
    plate a: Page, b: Page where Link(a, b) { feature agree * (S(a) == S(b)) }"""


def test_many_true_weights_keep_the_pseudo_likelihood(random):
    count, weights = 1500, random.normal(0, 1, 100)
    words, links = np.argwhere(random.random((count, 100)) < 0.04), random.integers(count, size=(3 * count, 2))
    links = np.unique(np.sort(links[links[:, 0] != links[:, 1]]), axis=0)
    field, states = np.bincount(words[:, 0], weights[words[:, 1]], count), random.random(count) < 0.5
    for _ in range(300):  # Gibbs sampling, a few nodes at a time
        pull = np.bincount(links.ravel(), 2.0 * states[links[:, ::-1]].ravel() - 1, count)
        states = np.where(random.random(count) < 0.1, random.random(count) < expit(field + 0.4 * pull), states)
    fitted = pgmdsl.loads(PAGES).fit(
        Page={"id": np.arange(count), "S": states}, Has=pl.DataFrame(words), Link=pl.DataFrame(links)
    )
    assert (fitted.criterion, fitted.scale, len(fitted.held_out_by_objective)) == ("pseudo-likelihood", 1, 2)
    assert fitted.values["agree"] == approx(0.4, abs=0.08)


@pytest.mark.parametrize("prior", [1, "0.1,1"])
def test_held_out_labels_choose_the_piecewise_likelihood_where_links_explain_the_words_away(prior, random):
    count, vocabulary = 1500, 1500
    states, leanings = random.random(count) < 0.5, random.normal(0, 1, vocabulary)
    words = np.argwhere(random.random((count, vocabulary)) < 0.006 * np.exp(np.outer(states - 0.5, leanings)))
    links = random.integers(count, size=(5 * count, 2))
    links = links[(states[links[:, 0]] == states[links[:, 1]]) | (random.random(len(links)) < 0.2)]
    fitted = pgmdsl.loads(PAGES).fit(
        Page={"id": np.arange(count), "S": states}, Has=pl.DataFrame(words), Link=pl.DataFrame(links), prior=prior
    )
    scores = fitted.held_out_by_objective
    assert fitted.criterion == "piecewise likelihood" and scores["piecewise"] > scores["pseudo"] + 5
    assert fitted.to_dict()["scale"] == fitted.scale and "by objective" in fitted.text


def test_equal_initial_values_may_say_which_hidden_state_is_which(random):
    truth, accuracies = random.random(400) < 0.6, np.array([0.9, 0.8, 0.7])
    said = {f"Says({at})": truth ^ (random.random(400) > each) for at, each in enumerate(accuracies)}
    model = pgmdsl.loads("""param p: Prob; param right[0..2]: Prob = 0.7; attribute T: Bool ~ Bernoulli(p)
        plate r: 0..2 { attribute Says(r): Bool ~ Bernoulli(if T then right[r] else 1 - right[r]) }""")
    for seed in range(3):
        assert model.fit(cases=said, seed=seed).values["right"] == approx(accuracies, abs=0.1)


def test_pieces_of_several_shapes_with_a_blank():
    fitted = pgmdsl.loads("""param w: Real; attribute A: Bool; attribute B: 1..3; attribute C: 1..4
        feature w * A * B; feature w * (C - B) ** 2; observe A; observe B = 2""").fit(objective="piecewise")
    w, (b, c) = fitted.values["w"], np.ogrid[1:4, 1:5]
    first, second = w * b * np.array([0, 1]), w * (c - b) ** 2
    assert fitted.log_likelihood == approx(first[1, 1] - logsumexp(first) + logsumexp(second[1]) - logsumexp(second))
