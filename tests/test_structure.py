"""Encapsulated CPDs, fragments, uncertain structure and components, against closed forms."""

from itertools import product
from math import exp, log, prod

import networkx as nx
import numpy as np
import pytest
from support import ask, chance, failure

import pgmdsl

COMPUTERS = """
    class Computer
    def Motor(power) { attribute Coil: Bool ~ Bernoulli(0.8); return power and Coil }
    def Drive(power) {
      plate n: 1..2 { attribute Head(n): Bool ~ Bernoulli(0.5) }
      attribute Spins: Bool ~ Motor(power)
      attribute Lit: Bool = power
      return Spins and any(Head(n) for n: 1..2)
    }
    plate c: Computer { attribute Works(c): Bool ~ Drive(Bernoulli(0.9)) }
    skeleton { Computer: pc1, pc2 }
"""


def test_inner_attributes_are_named_queried_and_observed():
    works = 0.9 * 0.8 * 0.75
    assert chance(COMPUTERS, "Works(pc1)") == pytest.approx(works)
    assert chance(COMPUTERS, "Works(pc1).Spins.Coil | not Works(pc1)") == pytest.approx((0.8 - works) / (1 - works))
    assert list(ask(COMPUTERS, "P(Works.Head)"))[:2] == ["Works(pc1).Head(1)", "Works(pc1).Head(2)"]
    network = pgmdsl.loads(COMPUTERS).ground().observe({"Works(pc2).Head(1)": True})
    assert network.marginals()["Works(pc2).Head(1)"]["true"] == 1
    assert network.marginals()["Works(pc2)"]["true"] == pytest.approx(0.72)


def test_a_drawn_argument_is_shared_by_the_whole_block_and_never_shows():
    assert chance(COMPUTERS, "Works(pc1).Lit | Works(pc1).Spins") == pytest.approx(1)
    assert len(ask(COMPUTERS, "map()")) == 12


def test_a_fragment_takes_types_relations_and_names():
    text = """
        def Agree(X, T, Linked, w) {
          plate a: T { attribute X(a): Bool }
          plate a: T, b: T where Linked(a, b) { feature w * (X(a) == X(b)) }
        }
        def Next(i, j) = i + 1 == j
        use Agree(Up, 1..5, Next, 0.7)
        use Agree(Left, {x, y}, Same, 2)
        def Same(a, b) = a == b
    """
    assert ask(text, "logZ()") == pytest.approx(log(2) + 4 * log(1 + exp(0.7)) + 2 * log(2) + 4)


TEACHERS = """
    class Professor { hours: Real }
    plate p: Professor { attribute Able(p): Bool ~ Bernoulli(p.hours / 1000) }
    attribute Teacher: Professor ~ Choice(p.hours for p: Professor)
    attribute Liked: Bool ~ Bernoulli(if Able(Teacher) then 0.9 else 0.2)
"""


def test_selection_among_a_thousand_candidates():
    hours = np.arange(1, 1001)
    network = pgmdsl.loads(TEACHERS).ground(Professor={"id": hours, "hours": hours})
    joint = hours / hours.sum() * (0.2 + 0.7 * hours / 1000)
    assert list(network.query("P(Teacher | Liked)").result.values()) == pytest.approx(joint / joint.sum())
    assert network.query("map(Teacher | Liked)").result == {"Teacher": "1000"}
    assert network.query("E(Teacher.hours)").result == pytest.approx((hours**2).sum() / hours.sum())


def test_a_choice_whose_weights_are_random():
    text = """class P\nskeleton { P: a, b, c }
        plate p: P { attribute Keen(p): Bool ~ Bernoulli(0.3) }
        attribute Chosen: P ~ Choice(1 + 3 * Keen(p) for p: P)"""
    expected = sum(
        prod(0.3 if k else 0.7 for k in keen) * 4 / (6 + 3 * sum(keen)) for keen in product((0, 1), repeat=2)
    )
    assert ask(text, "P(Chosen | Keen(b))")["b"] == pytest.approx(expected)
    soft = ask(text + "\nobserve Chosen likelihood {a: 1, c: 3}", "P(Chosen)")
    assert soft == pytest.approx({"a": 0.25, "b": 0, "c": 0.75})


def test_a_selector_with_few_values_has_few_candidates():
    text = """class P { left: P; right: P }
        plate p: P {
          attribute Bit(p): Bool ~ Bernoulli(0.3)
          attribute Side(p): Bool ~ Bernoulli(0.5)
          attribute Copy(p): Bool = Bit(if Side(p) then p.left else p.right)
        }"""
    ids = np.arange(20_000)
    table = {"id": ids, "left": np.roll(ids, 1), "right": np.roll(ids, -1)}
    assert chance(text, "Copy(5) | Bit(4)", P=table) == pytest.approx(0.65)


def test_a_time_may_be_the_value_of_an_attribute():
    text = """attribute Change: Time ~ Choice(1 for t: Time)
        plate t: Time { attribute High(t): Bool = t >= Change }"""
    table = {"id": [2000, 2003], "High": [False, True]}
    assert ask(text, "P(Change)", Time=table) == pytest.approx({"2000": 0, "2001": 1 / 3, "2002": 1 / 3, "2003": 1 / 3})


def test_a_noisy_or_written_as_a_product_stays_small():
    text = """plate i: 1..300 { attribute X(i): Bool ~ Bernoulli(0.01) }
        attribute Y: Bool ~ Bernoulli(1 - 0.9 * prod(1 - X(i) / (1 + i) for i: 1..300))
        attribute Z: Bool ~ Bernoulli(0.1 * prod(1 + X(i) for i: 1..3))"""
    assert chance(text, "Y") == pytest.approx(1 - 0.9 * prod(1 - 0.01 / (1 + i) for i in range(1, 301)))
    assert chance(text, "Z") == pytest.approx(0.1 * 1.01**3)


CRF = """
    plate t: Time { attribute Upper(t): Bool ~ Bernoulli(0.2) }
    component {
      plate t: Time {
        attribute Name(t): Bool
        feature Name(t) * (if Upper(t) then 2 else -1) + 0.5 * (not first(t) and Name(t) == Name(t - 1))
      }
    }
"""


def test_a_long_crf_needs_no_table_when_its_inputs_are_observed():
    upper = np.random.default_rng(0).random(400) < 0.3
    forward, total = np.ones(2), 0.0
    for step, is_upper in enumerate(upper):
        forward = (forward @ np.exp(0.5 * np.eye(2)) if step else forward) * [1, exp(2 if is_upper else -1)]
        total, forward = total + log(forward.sum()), forward / forward.sum()
    network = pgmdsl.loads(CRF).ground(Time={"id": np.arange(400), "Upper": upper})
    assert network.query("P(Name(399))").result["true"] == pytest.approx(forward[1])
    assert network.query("logZ()").result == pytest.approx(0, abs=1e-9)
    inputs = upper.sum() * log(0.2) + (~upper).sum() * log(0.8)
    assert network.query("loglik(| not any(Name(t) for t: Time))").result == pytest.approx(inputs + 0.5 * 399 - total)
    assert chance(CRF, "Upper(3)", steps=400) == pytest.approx(0.2)
    assert "400 unobserved variables" in failure(CRF, "P(Name(3))", steps=400)


def test_a_component_leaves_its_parents_alone_whatever_its_weights():
    text = "attribute A: Bool ~ Bernoulli(0.3)\ncomponent { attribute C: Bool; feature 3000 * A + 2 * A * C }"
    assert chance(text, "A") == pytest.approx(0.3)
    assert chance(text, "C") == pytest.approx(0.35 + 0.3 / (1 + exp(-2)))


def test_every_way_of_asking_normalises_components(tmp_path):
    network = pgmdsl.loads(CRF).ground(steps=3)
    assert network.summary()["kind"] == "chain"
    assert network.marginals().array("Upper")[:, 1] == pytest.approx(0.2)
    assert network.sample(20_000).array("Upper").mean() == pytest.approx(0.2, abs=0.01)
    assert "20.0%" in network.draw("posteriors").dot or "0.20" in network.draw("posteriors").dot
    network.observe("Upper(1)").export(tmp_path / "flat.pgm")
    flat = pgmdsl.load(tmp_path / "flat.pgm").ground()
    assert flat.query("loglik()").result == pytest.approx(log(0.2))
    assert flat.query("logZ()").result == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COMPUTERS + "attribute Twice: Bool ~ Motor(true) and Motor(false)", "would both have an attribute `Coil`"),
        (COMPUTERS + "attribute All: Bool ~ all(Motor(true) for c: Computer)", "outside aggregates"),
        (COMPUTERS + "query P(Works(pc1).Spin)", "did you mean `Spins`?"),
        (COMPUTERS + "use Motor(true)", "returns a value"),
        ("def F(x) { attribute A: Bool ~ F(x); return A }\nattribute X: Bool ~ F(1)", "calls itself"),
        ("def F() { attribute A: Bool }\nuse F()\nuse F()", "`A` is declared twice"),
        ("component { component { attribute A: Bool } }", "cannot be nested"),
        ("component { attribute A: Bool ~ Bernoulli(0.5) }", "has no CPD"),
        ("attribute A: Bool\nobserve A\ncomponent { attribute C: Bool; factor A * C }", "C weight zero when A = false"),
        ("component { attribute A: Bool; feature A * B }\ncomponent { attribute B: Bool; feature A * B }", "cycle"),
        ("component { attribute A: Bool; feature A * B }\nattribute B: Bool = A", "cycle"),
        ("plate i: 1..2 { attribute X(i): Bool }\nattribute I: 1..3\nfactor 1 + X(I)", "`X` does not exist for `3`"),
        ("class P\nattribute Who: P", "there are 0"),
        ("class P\nskeleton { P: a }\nattribute Who: P ~ Choice(0 for p: P)", "nothing to choose"),
    ],
)
def test_mistakes(text, message):
    assert message in failure(text)


def test_a_zero_normaliser_that_cannot_arise_is_no_error():
    text = """attribute X: Bool ~ Bernoulli(0.3)
        component { attribute Y: Bool; factor (1 + Y) * (count(X for i: 1..2) == 2 * X) }"""
    assert chance(text, "X") == pytest.approx(0.3)
    assert ask(text, "loglik(| Y)") == pytest.approx(log(2 / 3))


def test_conditions_on_a_selector_rule_out_what_it_cannot_reach():
    text = """class P { mother: P? }\nclass Q extends P { tutor: P }
        plate p: P { attribute A(p): Bool ~ Bernoulli(0.3) }
        attribute S: P
        skeleton { P: ann, bea; Q: cy; bea.mother = ann; cy.mother = bea; cy.tutor = ann }"""
    assert chance(text, "S.mother is not none and S.mother.mother is not none and A(S.mother.mother)") == pytest.approx(
        0.1
    )
    assert chance(text, "if S is Q then A(S.tutor) else false") == pytest.approx(0.1)


def test_a_table_or_a_value_may_stand_in_for_a_def():
    text = "import std.cpds\nconst w[1..2] = [0.5, 0.25]\nplate i: 1..2 { attribute On(i): Bool = true }\n"
    assert chance(text + "attribute Y: Bool ~ NoisyOr(On, 1..2, w, 0)", "Y") == pytest.approx(0.625)
    assert chance(text + "attribute Y: Bool ~ NoisyOr(On, 1..2, 0.5, 0)", "Y") == pytest.approx(0.75)


def test_an_error_inside_a_module_shows_the_call():
    message = failure("import std.genetics\nattribute G: 0..2 ~ Mendel(1, 3)")
    assert "genetics.pgm" in message.splitlines()[0]
    assert "in the call at <model>:2:21" in message


LOGISTIC = """
    class Case
    plate c: Case {
      plate i: 1..200 { attribute X(c, i): Bool ~ Bernoulli(0.1) }
      attribute Y(c): Bool ~ Bernoulli(sigmoid(0 + sum(sin(i) * X(c, i) for i: 1..200)))
      attribute Seen(c): Bool ~ Bernoulli(if Y(c) then 0.9 else 0.2)
    }
"""


def test_a_logistic_cpd_costs_only_its_unobserved_parents():
    inputs, weights = np.random.default_rng(0).random((3, 200)) < 0.1, np.sin(np.arange(1, 201))
    rows = [(case, at + 1, bool(inputs[case, at])) for case in range(3) for at in range(200) if (case, at) != (1, 6)]
    network = pgmdsl.loads(LOGISTIC).ground(X=dict(zip("ciX", zip(*rows))))
    inputs[1, 6] = False
    off, on = (1 / (1 + np.exp(inputs @ -weights - extra)) for extra in (0, weights[6]))
    expected = [off[0], 0.9 * off[1] + 0.1 * on[1], off[2]]
    assert list(network.query("E(Y)").result.values()) == pytest.approx(expected)
    assert network.query("E(X(1, 7) | Y(1))").result == pytest.approx(0.1 * on[1] / expected[1])
    assert network.query("E(Seen(0) | do(Y(0) = true))").result == pytest.approx(0.9)
    gain = network.query("loglik(| Seen(2))").result - network.query("loglik()").result
    assert gain == pytest.approx(log(0.2 + 0.7 * off[2]))
    assert network.sample(4000).array("Y").mean(axis=0) == pytest.approx(expected, abs=0.03)
    assert network.retract(*(f"X(2, {i})" for i in range(1, 201))).query("E(Seen(0))").result > 0.2
    assert network.query("E(sum(sin(i) * X(0, i) for i: 1..200) > 0)").result == (off[0] > 0.5)
    assert network.to_networkx().in_degree["Y(0)"] == 200
    with pytest.raises(pgmdsl.PgmError, match="different values"):
        network.retract("X").query("P(Y(0))")


def test_observed_selectors_cut_the_network_apart():
    text = """class Professor\nclass Course
        plate p: Professor { attribute Able(p): Bool ~ Bernoulli(0.4) }
        plate c: Course {
          attribute Teacher(c): Professor ~ Choice(1 for p: Professor)
          attribute Liked(c): Bool ~ Bernoulli(if Able(Teacher(c)) then 0.9 else 0.2)
        }"""
    courses = {"id": range(120), "Teacher": [None, *(n % 60 for n in range(1, 120))], "Liked": [None] + [True] * 119}
    able = 0.4 * 0.81 / (0.4 * 0.81 + 0.6 * 0.04)
    assert chance(text, "Able(7)", Professor={"id": range(60)}, Course=courses) == pytest.approx(able)


def test_two_selectors_over_hundreds_of_candidates():
    text = """class P\nskeleton { P: 1..300 }
        plate p: P { attribute Good(p): Bool ~ Bernoulli(0.3) }
        plate n: 1..2 { attribute Who(n): P ~ Choice(1 for p: P); attribute Seen(n): Bool = Good(Who(n)) }"""
    assert chance(text, "Seen(2) | Seen(1)") == pytest.approx(1 / 300 + 0.3 * 299 / 300)
    assert chance(text, "Good(77) | Seen(1), Who(1) in {77, 300}") == pytest.approx(0.65)


def test_a_selector_passes_over_candidates_that_do_not_exist():
    text = """plate i: 5..400 where i % 3 != 0 { attribute X(i): Bool ~ Bernoulli(i / 400) }
        attribute I: 1..400"""
    expected = sum(i / 400 for i in range(5, 401) if i % 3) / 400
    assert chance(text, "I >= 5 and I % 3 != 0 and X(I)") == pytest.approx(expected)


def test_a_moral_graph_of_too_many_edges_is_refused():
    net = pgmdsl.loads("""
        class P
        plate p: P { attribute X(p): Bool ~ Bernoulli(0.5) }
        attribute Some: Bool = any(X(p) for p: P)
        skeleton { P: 1..100000 }""").ground()
    with pytest.raises(pgmdsl.PgmError, match="the limit is 20,000,000"):
        net.analyze().moral()


def test_a_triangulation_lists_the_maximal_cliques_of_its_graph():
    graph = nx.gnm_random_graph(30, 60, seed=1)
    chordal = pgmdsl.analyze(graph).triangulate()
    expected = {frozenset(each) for each in nx.find_cliques(chordal.to_networkx())}
    assert sorted(map(sorted, chordal.result["cliques"])) == sorted(map(sorted, expected))
