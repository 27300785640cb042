"""The traced likelihood and its slopes, against `loglik()` of the model ground afresh at the same values."""

import numpy as np
import pytest

import pgmdsl
from pgmdsl.api.learning.set_lines import set_lines
from pgmdsl.infer.counts import expected_counts
from pgmdsl.learn.differences import Differenced
from pgmdsl.learn.objectives.copies import distinct_components
from pgmdsl.learn.objectives.exact import TreeMass
from pgmdsl.learn.objectives.masses import counter_of
from pgmdsl.learn.params import params_of
from pgmdsl.learn.world import worlds_of
from pgmdsl.query.settings import Settings

ITEMS = """
class Item { x: Real = 1; next: Item? }
skeleton { Item: a, b, c, d; a.x = -0.5; b.x = 2; c.x = 0.3; a.next = b; b.next = c; c.next = d }
"""
MODELS = {
    "tables with blanks": """
        param start: Prob; param move[Bool]: Dist(1..3)
        plate i: Item { attribute A(i): Bool ~ Bernoulli(start); attribute B(i): 1..3 ~ move[A(i)] }
        observe A(a); observe B(a) = 2; observe B(b) = 3; observe B(c) != 1
        observe A(d) likelihood {true: 3, false: 1}""",
    "noisy-or": """
        param leak: Prob; param strength[Item]: Prob; param rate: Prob
        plate i: Item { attribute Cause(i): Bool ~ Bernoulli(rate) }
        attribute Y: Bool ~ Bernoulli(leak) or any(Bernoulli(strength[i]) for i: Item where Cause(i))
        attribute Z: Bool ~ Bernoulli(1 - (1 - leak) * prod(1 - strength[i] for i: Item where Cause(i)))
        observe Y; observe not Z; observe Cause(a)""",
    "product over known parents": """
        param s[Item]: Prob
        plate i: Item { attribute Cause(i): Bool ~ Bernoulli(0.5) }
        attribute Z: Bool ~ Bernoulli(1 - prod(1 - s[i] for i: Item where Cause(i)))
        observe Z; observe Cause(a); observe Cause(b); observe not Cause(c); observe Cause(d)""",
    "logistic over hidden parents": """
        param w[Item]: Real; param bias: Real
        plate i: Item { attribute X(i): Bool ~ Bernoulli(sigmoid(bias * i.x)) }
        attribute Y: Bool ~ Bernoulli(sigmoid(bias + sum(w[i] * X(i) for i: Item)))
        observe Y; observe X(b)""",
    "softmax, choice and lists": """
        param w[1..3]: Real; param u: Positive; param p: Prob
        plate i: Item { attribute K(i): 1..3 ~ Softmax(w[k] * i.x for k: 1..3) }
        attribute C: {l, r} ~ Choice(l: u, r: max(K(i) for i: Item else 1))
        attribute D: {l, m, r} ~ [p * p, 2 * p * (1 - p), (1 - p) ** 2]
        attribute N: 0..4 ~ Binomial(if C == l then 3 else 4, if C == l then p else 0.3)
        observe K(b) = 3; observe C = l; observe D = m; observe N = 2""",
    "a choice among objects": """
        param taste: Real; param skill: Prob
        attribute Picked: Item ~ Softmax(taste * i.x for i: Item)
        plate i: Item { attribute Good(i): Bool ~ Bernoulli(skill) }
        attribute Happy: Bool ~ Bernoulli(if Good(Picked) then 0.9 else 0.2)
        observe Happy; observe not Good(a); observe Good(b)""",
    "draws as values": """
        param w: Real; param p: Prob
        def Twice(v) = v + v
        attribute Y: Bool ~ Bernoulli(sigmoid(w * Twice(Bernoulli(p)) + w * w * Bernoulli(0.3)))
        attribute M: 0..2 ~ max(Binomial(2, p), Bernoulli(p))
        observe Y; observe M = 1""",
    "given a descendant": """
        param p: Prob; param q[Bool]: Prob
        plate i: Item { attribute A(i): Bool ~ Bernoulli(p); attribute B(i): Bool ~ Bernoulli(q[A(i)]) }
        given B(a); given not B(b); observe A(a); observe B(c); do A(c) = true""",
    "features and factors": """
        param h: Real; param j: Real; param f: Positive
        plate i: Item { attribute S(i): Bool; feature h * i.x * S(i); factor if S(i) then f else 1 }
        plate i: Item where i.next is not none { feature j * (S(i) == S(i.next)) }
        feature h * (count(S(i) for i: Item) > 2)
        given S(a); observe not S(c)""",
    "a CRF": """
        param w[Bool]: Real; param j: Real; param p: Prob
        plate i: Item { attribute X(i): Bool ~ Bernoulli(p) }
        component {
          plate i: Item { attribute Y(i): Bool; feature w[X(i)] * Y(i) }
          plate i: Item where i.next is not none { feature j * (Y(i) == Y(i.next)) }
          attribute Idle: 1..3
        }
        plate i: Item { attribute Z(i): Bool ~ Bernoulli(if Y(i) then p else 0.1) }
        observe X(a); observe not X(b); observe X(c); observe Y(a); observe not Y(b); observe Z(c)""",
    "a regression and a mixture": """
        param a: Real; param b: Real; param sd: Positive; param v: Positive; param p: Prob; param m[Bool]: Real
        plate i: Item {
          attribute X(i): Real ~ if Bernoulli(p) then Normal(m[true], var: v) else Normal(m[false], sd: 2)
          attribute Mean(i): Real = a + b * X(i)
          attribute Y(i): Real ~ Normal(Mean(i), sd: sd)
        }
        observe X(a) = 1; observe X(b) = -2; observe X(c) = 0.5; observe Y(a) = 3; observe Y(b) = 1""",
    "the other families": """
        param r[Bool]: Positive; param k: Positive; param p: Prob; param w: Real
        attribute Z: Bool ~ Bernoulli(0.4)
        attribute N: Int ~ Poisson(3 * r[Z]); attribute M: Int ~ Poisson(exp(w * N)); attribute G: Int ~ Geometric(p)
        attribute E: Real ~ Exponential(r[Z]); attribute T: Real ~ Gamma(k, scale: r[Z])
        attribute B: Real ~ Beta(k, r[Z])
        attribute L: Real ~ exp(Normal(w, sd: k)); attribute H: Int ~ Binomial(N + 4, p)
        observe N = 2; observe M = 0; observe G = 3; observe E = 0.7; observe T = 1.2; observe B = 0.3
        observe L = 2; observe H = 5""",
    "vectors and a count that may be zero": """
        param m[Bool, 0..1]: Real; param v: Positive; param p: Prob
        plate i: Item {
          attribute Z(i): Bool ~ Bernoulli(p)
          attribute X(i): Real[2] ~ Normal([m[Z(i), 0], m[Z(i), 1]], cov: [[v, 0], [0, 2]])
          attribute N(i): Int ~ if Bernoulli(p) then 0 else Poisson(v)
        }
        observe X(a) = [1, 2]; observe X(b)[1] = -1; observe N(a) = 0; observe N(c) = 2""",
    "an autoregression": """
        param a: Real; param s: Positive
        plate t: Time { attribute Y(t): Real ~ if first(t) then Normal(a, sd: 3) else Normal(a * Y(t - 1), sd: s) }
        given Y(0) = 1; observe Y(1) = 0.4; observe Y(2) = -1""",
    "a chain in time": """
        param next[Bool]: Prob; param rate[Bool]: Positive
        plate t: Time {
          attribute S(t): Bool ~ Bernoulli(if first(t) then 0.5 else next[S(t - 1)])
          attribute N(t): Int ~ Poisson(rate[S(t)])
        }
        observe N(0) = 1; observe N(1) = 4; observe N(3) = 0""",
}
CRF = MODELS["a CRF"]
MODELS["a CRF with all its inputs"] = CRF + "; observe X(d)"
MODELS["a CRF with a given label"] = CRF + "; observe X(d); given Y(d)"
MODELS["a CRF with given inputs"] = CRF.replace("observe X", "given X").replace("observe not X", "given not X")
MODELS["a CRF with given inputs"] += "; given X(d); given Y(d)"


@pytest.mark.parametrize("name", MODELS)
def test_the_traced_likelihood_is_loglik(name):
    text = ITEMS + MODELS[name]
    instance = pgmdsl.loads(text).populated((), {}, None).instance
    params = params_of(instance.template, [instance.skeleton])
    source = worlds_of([instance], params, Settings())[0].source()
    assert not isinstance(source, Differenced)

    def loglik(values):
        model = pgmdsl.loads("\n".join([text, *set_lines(params, values, ())]))
        return model.ground().query("loglik()").result

    random = np.random.default_rng(1)
    values = params.normalised(
        np.where(params.is_real, random.normal(size=params.size), random.random(params.size) + 0.2)
    )
    score, direction = source.score(values, detail=True), random.normal(size=params.size)
    assert score.log_likelihood == pytest.approx(loglik(values), abs=1e-10)

    def moved(step):
        return params.normalised(np.where(params.is_real, values + step * direction, values * np.exp(step * direction)))

    slopes = score.slopes.copy()
    slopes[params.chances] -= values[params.chances] * params.row_totals(slopes[params.chances])
    assert slopes @ direction == pytest.approx((loglik(moved(1e-5)) - loglik(moved(-1e-5))) / 2e-5, abs=1e-6)


@pytest.mark.parametrize("extreme", ["", "plate h: Home { feature 700 * Damp(h); feature -700 * Damp(h) }"])
def test_components_that_are_alike_are_counted_once(extreme):
    model = pgmdsl.loads(f"""class Home; class Person {{ home: Home }}
        plate h: Home {{ attribute Damp(h): Bool ~ Bernoulli(0.2) }}
        plate p: Person {{
          attribute Ill(p): Bool ~ Bernoulli(if Damp(p.home) then 0.5 else 0.1)
          attribute Cough(p): Bool ~ Bernoulli(if Ill(p) then 0.9 else 0)
        }}
        plate h: Home {{ attribute Visited(h): Bool = any(Ill(p) for p: Person where p.home == h) }}
        attribute Idle: 1..3; {extreme}""")
    random = np.random.default_rng(0)
    homes = {"id": range(300), "Visited": random.choice([True, None], 300).tolist()}
    people = {"id": range(600), "home": np.arange(600) // 2, "Cough": random.choice([True, False, None], 600).tolist()}
    situation = model.ground(Home=homes, Person=people).situation()
    factors, states = situation.factors, situation.states
    assert len(distinct_components(factors, states).factors.role) < len(factors.role) / 10
    found, (log_mass, counts) = counter_of(factors, states, Settings())(factors.cells), expected_counts(factors, states)
    assert found.value == pytest.approx(log_mass, abs=1e-7) and found.counts == pytest.approx(counts)


def test_the_rows_of_a_mixture_are_counted_as_by_a_junction_tree():
    random, count = np.random.default_rng(0), 2000
    rows = {"id": range(count), "x": random.random(count).round(3), "Z": random.choice([1, 3, None], count).tolist()}
    network = pgmdsl.loads("""class Row { x: Real }
        plate r: Row {
          attribute Z(r): 1..3 ~ [0.4, 0, 0.6]; feature r.x * Z(r)
          attribute Y(r): Bool ~ Bernoulli(0.3 * Z(r)); attribute Idle(r): 1..3
          attribute Barren(r): Bool ~ Bernoulli(r.x)
        }""").ground(Row={**rows, "Y": [True] * count})
    factors, states = (situation := network.situation()).factors, situation.states
    counter, (log_mass, counts) = counter_of(factors, states, Settings()), expected_counts(factors, states)
    assert not isinstance(counter, TreeMass)
    assert counter(factors.cells).value == pytest.approx(log_mass) and counter(factors.cells).counts == pytest.approx(
        counts
    )


def test_components_with_the_same_tables_wired_differently_are_told_apart():
    """Every directed graph on three variables, twice, under each evidence on the first."""
    graphs = [(seen, chosen) for seen in (None, False, True) for chosen in np.ndindex(*[2] * 6)] * 2
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    links = [(3 * at + a, 3 * at + b) for at, (_, own) in enumerate(graphs) for (a, b), on in zip(pairs, own) if on]
    nodes = {"id": range(3 * len(graphs)), "S": [each for seen, _ in graphs for each in (seen, None, None)]}
    network = pgmdsl.loads("""class Node; relation Link(Node, Node)
        plate a: Node { attribute S(a): Bool; feature 0.4 * S(a) }
        plate a: Node, b: Node where Link(a, b) { feature 1.3 * (S(a) and not S(b)) }""").ground(
        Node=nodes, Link=dict(zip("ab", map(list, zip(*links))))
    )
    factors, states = (situation := network.situation()).factors, situation.states
    assert distinct_components(factors, states).copies is not None
    found, (log_mass, counts) = counter_of(factors, states, Settings())(factors.cells), expected_counts(factors, states)
    assert found.value == pytest.approx(log_mass, abs=1e-8) and found.counts == pytest.approx(counts)
