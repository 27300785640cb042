"""Lifted counting, against the junction tree on small programs and closed forms on large ones."""

import os
from math import log

import numpy as np
import polars as pl
import pytest
from lifted_programs import Program
from pytest import approx
from scipy import optimize, special, stats
from support import failure

import pgmdsl
from pgmdsl import kernels
from pgmdsl.lifted import decoupling, route, weighing
from pgmdsl.repl.shell import Shell

SEEDS = range(int(os.environ.get("PGM_SEEDS", "14")))


def smokers(count, more=""):
    return f"""
        class Person
        plate p: Person {{ attribute Smokes(p): Bool; feature -0.5 * Smokes(p) }}
        plate x: Person, y: Person {{
          attribute Friends(x, y): Bool
          feature 2 / {count} * (Smokes(x) and Friends(x, y) implies Smokes(y))
        }}
        skeleton {{ Person: 1..{count} }}
        {more}"""


def potts(count, values, coupling):
    return f"""
        class Person
        plate p: Person {{ attribute X(p): 1..{values}; feature 0.1 * X(p) }}
        plate a: Person, b: Person where a < b {{ feature {coupling} / {count} * (X(a) == X(b)) }}
        skeleton {{ Person: 1..{count} }}"""


def ground(text, **tables):
    return pgmdsl.loads(text).ground(**tables)


def lifted(net, query):
    answer = net.query(query)
    assert (answer.method, answer.exact, net.instance.is_ground) == ("lifted", True, False)
    return answer


def outcome(net, query, method):
    try:
        return net.query(query, method=method).result
    except pgmdsl.PgmError as problem:
        return problem.diagnostics[0].message.partition(":")[0].removesuffix(", after the interventions")


def flat(result, path=()):
    if not isinstance(result, dict):
        return {path: result}
    return {key: value for name, each in result.items() for key, value in flat(each, (*path, name)).items()}


def small_network(seed):
    program = Program(seed)
    try:
        return program, ground(program.text)
    except pgmdsl.PgmError as problem:
        assert "is given as both" in str(problem) or "two likelihoods" in str(problem)
        return small_network(seed + 10**6)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_agree_with_the_junction_tree(seed):
    (program, net), compared = small_network(seed), 0
    for query in program.queries():
        if (ours := outcome(net, query, "lifted")) == "lifted counting does not apply":
            continue
        with kernels.forced(compiled=False):
            theirs, compared = outcome(net, query, "exact"), compared + 1
        if isinstance(ours, str):
            assert "impossible" in theirs or ours == theirs, query
        else:
            zeros = dict.fromkeys(flat(ours) | flat(theirs), 0)
            assert zeros | flat(ours) == approx(zeros | flat(theirs), abs=1e-9), query
    assert compared


@pytest.mark.parametrize("seed", SEEDS)
def test_the_most_probable_values_are_as_probable_as_the_junction_trees(seed):
    program, net = small_network(seed)
    for query in ("map()", "map(S0)", f"map(S0({program.people[0]}), S0({program.people[-1]}))"):
        if isinstance(ours := outcome(net, query, "lifted"), dict):
            with kernels.forced(compiled=False):
                theirs = net.query(query, method="exact").result
                assert ours.keys() == theirs.keys()
                assert net.observe(ours).query("loglik()").result == approx(
                    net.observe(theirs).query("loglik()").result
                )


def test_a_million_smokers_match_the_sum_over_their_number():
    count, weight = 10**6, 2e-6
    smoking = np.arange(count + 1)
    apart = np.log1p(np.expm1(-weight) / 2)  # a smoker and a non-smoker, against any other pair
    logs = stats.binom.logpmf(smoking, count, special.expit(-0.5)) + smoking * (count - smoking) * apart
    chances, net = special.softmax(logs), ground(smokers(count))
    log_z = count**2 * (log(2) + weight) + count * np.log1p(np.exp(-0.5)) + special.logsumexp(logs)
    both = chances @ (smoking * (smoking - 1.0)) / (count - 1) / (chances @ smoking)
    assert lifted(net, "logZ()").result == approx(log_z, abs=1e-3)
    assert lifted(net, "P(Smokes(2) | Smokes(1))").result["true"] == approx(both, abs=1e-9)
    assert lifted(net, "E(count(Smokes(p) for p: Person))").result == approx(chances @ smoking, rel=1e-9)


def test_a_tail_far_below_rounding_keeps_its_digits():
    net = ground("""
        class Coin
        plate c: Coin { attribute Heads(c): Bool ~ Bernoulli(0.5) }
        attribute Total: 0..30000 = count(Heads(c) for c: Coin)
        skeleton { Coin: 1..30000 }""")
    assert lifted(net, "P(Total > 17000)").result["true"] == approx(stats.binom.sf(17000, 30000, 0.5), rel=1e-8, abs=0)
    assert lifted(net, "P(Heads(1) | Total = 29000)").result["true"] == approx(29 / 30)


@pytest.mark.parametrize("seed", range(3))
def test_kinds_that_share_two_classes_match_a_convolution(seed):
    random, sizes = np.random.default_rng(seed), [900, 500, 40, 1]
    chances = np.array([random.random(), 10.0 ** -random.integers(1, 12), 1 - 1e-6, 0.5])
    people = pl.DataFrame({"id": np.arange(sum(sizes)), "risk": np.repeat(chances, sizes)})
    model = """
        class Person { risk: Real }
        plate p: Person { attribute Sick(p): Bool ~ Bernoulli(p.risk) }
        attribute Total: 0..1441 = count(Sick(p) for p: Person)"""
    expected, net = [1.0], ground(model, Person=people)
    for size, chance in zip(sizes[:-1], chances):
        expected = np.convolve(expected, stats.binom.pmf(np.arange(size + 1), size, chance))
    total, mode = np.convolve(expected, [0.5, 0.5]), int(expected.argmax())
    assert list(lifted(net, "P(Total)").result.values()) == approx(total.tolist(), rel=1e-8, abs=1e-250)
    last = lifted(net, f"P(Sick | Total = {mode + 9})").result["Sick(1440)"]["true"]
    assert last == approx(expected[mode + 8] / 2 / total[mode + 9])


def test_contagion_with_evidence_matches_a_sum_over_the_carriers():
    net = ground("""
        class Person
        plate p: Person { attribute Carrier(p): Bool ~ Bernoulli(0.001) }
        plate p: Person, q: Person where p != q { attribute Meets(p, q): Bool ~ Bernoulli(0.002) }
        plate p: Person {
          attribute Sick(p): Bool = any(Meets(p, q) and Carrier(q) for q: Person where q != p)
        }
        skeleton { Person: 1..20000 }""")
    others = np.arange(19999)
    prior, escapes = stats.binom.pmf(others, 19998, 0.001), 0.998**others
    sick = 1 - escapes * (1 - 0.001 * 0.002)
    assert lifted(net, "P(Sick(1) | Sick(2))").result["true"] == approx((prior @ sick**2) / (prior @ sick))


@pytest.mark.parametrize("coupling", [1.5, 2.77, -20])
@pytest.mark.parametrize("is_integral", [False, True])
def test_a_lattice_or_an_integral_gives_the_full_sum(coupling, is_integral, monkeypatch):
    net, found = ground(potts(900, 3, coupling)), []
    monkeypatch.setattr(weighing, "lattice_of" if is_integral else "integral_of", lambda *_: None)
    for many in (10**30, 10**6):
        monkeypatch.setattr(weighing, "_MANY_STEPS", many)
        found.append([lifted(net, "logZ()").result, *lifted(net, "P(X)").result["X(1)"].values()])
    assert found[1] == approx(found[0], rel=1e-11)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_integral_over_fields_equals_the_sum_over_histograms(seed, monkeypatch):
    rng, integrals = np.random.default_rng(seed), []
    a, b, c, d = rng.normal(size=4) * rng.choice([0.02, 0.2, 1])
    text = f"""
        class Person {{ age: Real }}
        plate p: Person {{ attribute S(p): Bool; attribute C(p): Bool; feature p.age * (S(p) implies C(p)) }}
        plate x: Person, y: Person where x != y {{
          attribute F(x, y): Bool
          feature {a} * (F(x, y) and S(x) implies S(y)) + {b} * (C(x) == C(y)) + {c} * (S(x) and C(y)) + {d} * F(x, y)
        }}"""
    seen = {name: [None, None, *rng.choice(np.array([None, True, False]), 8)] for name in "SC"}
    net = ground(text, Person=pl.DataFrame({"id": range(10), "age": rng.integers(2, size=10), **seen}, strict=False))
    queries = "P(S)", "loglik()", "P(F(0, 1))"
    expected = [flat(net.query(each, method="lifted").result) for each in queries]

    def integral_of(*arguments):
        integrals.append(decoupling.integral_of(*arguments[:-1], 10**8))
        return integrals[-1]

    monkeypatch.setattr(weighing, "_MANY_STEPS", 0)
    monkeypatch.setattr(weighing, "integral_of", integral_of)
    for query, result in zip(queries, expected):
        assert flat(net.query(query, method="lifted").result) == approx(result, abs=1e-10)
    assert any(integrals)


def test_thousands_of_people_who_all_differ_come_close_to_the_mean_field():
    text = potts(3000, 3, 1.5).replace("class Person", "class Person { age: Real }").replace("0.1 *", "p.age *")
    ages = np.random.default_rng(0).normal(size=3000)
    found = lifted(ground(text, Person=pl.DataFrame({"id": range(1, 3001), "age": ages})), "P(X)").to_numpy()
    assert found == approx(special.softmax(np.outer(ages, range(3)) + 1.5 * found.mean(axis=0), axis=1), abs=5e-4)


def test_four_values_over_a_million_objects_come_close_to_the_mean_field():
    limit = optimize.fixed_point(lambda p: special.softmax(0.1 * np.arange(4) + 1.5 * p), np.full(4, 0.25))
    assert list(lifted(ground(potts(10**6, 4, 1.5)), "P(X(5))").result.values()) == approx(limit, abs=2e-6)


def test_the_friends_of_one_person_when_friendship_is_mutual():
    net = ground("""
        type Person = 1..5000
        plate a: Person, b: Person where a != b { attribute Friends(a, b): Bool }
        plate a: Person, b: Person where a < b {
          constraint Friends(a, b) iff Friends(b, a)
          feature -8 * Friends(a, b)
        }""")
    chance, others = special.expit(-8), "for q: Person where q != 7"
    assert lifted(net, f"E(count(Friends(7, q) {others}))").result == approx(4999 * chance)
    assert lifted(net, f"P(any(Friends(q, 7) {others}))").result["false"] == approx((1 - chance) ** 4999)


def test_objects_that_do_not_interact_are_summed_one_by_one():
    net = ground("""
        class Person; class Workshop
        plate w: Workshop { attribute Hot(w): Bool }
        plate p: Person { attribute Keen(p): 0..9 }
        plate p: Person, w: Workshop { feature 0.00001 * (Keen(p) - 4.5) * Hot(w) }
        skeleton { Person: 1..100000; Workshop: 1..50 }""")
    hot = np.arange(51)
    person = special.logsumexp(1e-5 * np.outer(hot, np.arange(10) - 4.5), axis=1)
    assert lifted(net, "logZ()").result == approx(special.logsumexp(np.log(special.comb(50, hot)) + 1e5 * person))


def test_marginals_leave_the_pairs_until_they_are_asked_for():
    net = ground(smokers(20_000)).observe({"Smokes(1)": True})
    marginals = net.marginals()
    assert marginals.provenance.method == "lifted" and len(marginals) == 20_000 + 20_000**2
    assert marginals.array("Smokes")[:2, 1] == approx([1, lifted(net, "P(Smokes(2))").result["true"]])
    assert marginals["Friends(1, 2)"] == approx(lifted(net, "P(Friends(1, 2))").result)
    assert "Friends(1, nobody)" not in marginals


def test_retracting_keeps_the_model_lifted():
    net = ground(smokers(20_000), Smokes=pl.DataFrame({"id": [1, 2, 3], "value": [True, False, True]}))
    kept = ground(smokers(20_000, "observe Smokes(3)"))
    assert lifted(net.retract("Smokes(1)", "Smokes(2)"), "loglik()").result == lifted(kept, "loglik()").result
    assert lifted(net.retract("Smokes"), "loglik()").result == 0


def test_a_small_model_too_wide_for_the_tree_is_counted():
    net = ground(potts(20, 3, 1))
    assert net.instance.is_ground and net.query("P(X(1))", memory="10MB").method == "lifted"


def test_what_cannot_be_counted_is_ground():
    net = ground(smokers(30, "plate p: Person { attribute Coin(p): Bool ~ Bernoulli(0.3) }"))
    assert not net.instance.is_ground and net.summary()["variables"] == 960
    chain = ground("""
        class Person
        plate p: Person { attribute Late(p): Bool ~ Bernoulli(0.01) }
        skeleton { Person: 1..30000 }""")
    answer = chain.query("P(mode(Late(p) for p: Person where p < `4`))")
    assert answer.method == "junction tree" and answer.result["true"] == approx(stats.binom.sf(1, 3, 0.01))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("plate a: Person, b: Person { factor Smokes(a) - 0.5 }", "this factor is negative: -0.5 (for a = 1, b = 1)"),
        ("plate p: Person { attribute C(p): Bool ~ Bernoulli(1.2 * Smokes(p)) }", "1.2 is outside [0, 1] (for p = 1)"),
        ("attribute Many: 0..9 = count(Smokes(p) for p: Person)", "is outside the type 0..9"),
        ("plate p: Person { factor 1 / count(Smokes(q) for q: Person where q != p) }", "division by zero"),
        (
            "plate a: Person, b: Person where a != b { attribute R(a, b): Bool }\nplate p: Person { feature R(p, p) }",
            "`R` does not exist for `1, 1`",
        ),
        ("observe Smokes(1); observe not Smokes(1)", "Smokes(1) is given as both true"),
    ],
)
def test_the_errors_of_grounding_come_at_once(more, message):
    with pytest.raises(pgmdsl.PgmError) as raised:
        ground(smokers(20_000, more))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            "observe Smokes(1); observe Smokes(2); observe count(Smokes(p) for p: Person) < 1",
            "< 1`, Smokes(2) = true cannot all hold",
        ),
        ("constraint count(Smokes(p) for p: Person) < 0", "the model is impossible"),
        ("param w: Real; plate p: Person { feature w * Smokes(p) }", "the param `w` has no value"),
        ("plate a: Person, b: Person where a < b { feature Smokes(a) > Smokes(b) }", "which is listed first"),
        ("plate a: Person, b: Person, c: Person { feature Smokes(a) }", "grounding this would go through"),
    ],
)
def test_a_query_without_an_answer_says_why(more, message):
    assert message in failure(smokers(20_000, more), "P(Smokes(3))")


def test_the_method_names_what_stops_it():
    net = ground("class P; relation Knows(P, P); skeleton { P: a, b }\nplate x: P, y: P { feature Knows(x, y) }")
    with pytest.raises(pgmdsl.PgmError, match=r"2:28: error: lifted counting does not apply: this ties"):
        net.query("logZ()", method="lifted")


def test_the_repl_never_grounds(tmp_path):
    (tmp_path / "m.pgm").write_text(smokers(20_000, "observe Smokes(7)"))
    shown = []
    shell = Shell(shown.append, 10)
    typed = [f":load {tmp_path / 'm.pgm'}", "observe Smokes(2)", "observe not Smokes(2)", "observe not Smokes(7)"]
    for line in [*typed, "do Smokes(3) = true", ":undo", ":show Smokes", ":explain Smokes(1)", ":evidence"]:
        shell.feed(line)
    text = "\n".join(each.text for each in shown)
    assert not shell.has_failed and "lifted counting, exact" in text
    assert text.endswith("1  observe not Smokes(2)\n  2  retract Smokes(7)\n  3  observe not Smokes(7)")
    expected = lifted(ground(smokers(20_000, "observe not Smokes(2) and not Smokes(7)")), "loglik()").result
    assert lifted(shell.session.network, "loglik()").result == approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_template_gives_the_sizes_of_the_ground_network(seed, monkeypatch):
    monkeypatch.setattr(route, "_HUGE", -1)
    lines = Program(seed).text.splitlines()
    net = ground("\n".join(line for line in lines if not line.startswith(("observe", "given", "do "))))
    if found := route.summary(net.instance, net.dataset):
        expected, keys = net.summary(), ("name", "kind", "variables", "factors")
        for ours, theirs in zip(found["templates"], expected["templates"], strict=True):
            assert [ours[key] for key in keys] == [theirs[key] for key in keys]
        assert found["joint_log10"] == approx(expected["joint_log10"])


def test_a_model_too_large_to_ground_is_still_summarised():
    net = ground(smokers(10**5, "observe Smokes(1); observe Friends(1, 2)"))
    found = route.summary(net.instance, net.dataset)
    assert (found["variables"], found["observed"], found["lifted"]) == (10**10 + 10**5, 2, True)


def test_conditions_on_many_single_objects_are_likelihoods():
    said = [f"observe X({person}) != 1" for person in range(1, 200)]
    weighed = [f"observe X({person}) likelihood {{1: 0, 2: 1, 3: 1}}" for person in range(1, 200)]
    found, expected = (lifted(ground("\n".join([potts(400, 3, 1.5), *each])), "P(X(1))") for each in (said, weighed))
    assert found.result == approx(expected.result)


def test_many_conditions_that_tie_objects_are_refused_at_once():
    net = ground(smokers(70, "\n".join(f"observe Smokes({a}) or Smokes({a + 1})" for a in range(1, 70))))
    with pytest.raises(pgmdsl.PgmError, match="over 64 conditions"):
        net.query("loglik()", method="lifted")


def test_a_missing_argument_that_a_guard_rules_out_is_no_error():
    net = pgmdsl.loads("""
        class Town; class Person { home: Town? }
        plate t: Town { attribute Wet(t): Bool ~ Bernoulli(0.25) }
        skeleton { Town: 1..30000; Person: bob }""").ground()
    assert net.query("P(Wet(1) and (bob.home is none or Wet(bob.home)))").result["true"] == approx(0.25)


def test_an_aggregate_over_objects_that_all_differ_is_ground():
    strengths = np.linspace(0.1, 0.9, 5000)
    net = pgmdsl.loads("""
        class Cause { strength: Real }
        plate c: Cause { attribute On(c): Bool ~ Bernoulli(0.0002) }
        attribute Effect: Bool ~ any(On(c) and Bernoulli(c.strength) for c: Cause)
        """).ground(Cause={"id": np.arange(5000), "strength": strengths})
    assert net.query("P(Effect)").result["false"] == approx(np.prod(1 - 0.0002 * strengths))


def test_objects_with_many_observed_attributes_go_to_the_junction_tree():
    signs = "\n".join(f"attribute F{at}(p): Bool ~ Bernoulli(if C(p) then 0.6 else 0.5)" for at in range(10))
    seen = np.random.default_rng(0).random((10, 3000)) < 0.5
    table = pl.DataFrame({"id": np.arange(3000), **{f"F{at}": column for at, column in enumerate(seen)}})
    net = ground(f"class P\nplate p: P {{ attribute C(p): Bool ~ Bernoulli(0.5)\n{signs} }}", P=table)
    odds = np.where(seen[:, 0], 1.2, 0.8).prod()
    assert not net.instance.is_ground
    found = net.marginals()
    assert (found.method, found["C(0)"]["true"]) == ("junction tree", approx(odds / (1 + odds)))


def test_small_groups_go_to_the_junction_tree():
    text = """
        class P { group: Int }
        plate p: P { attribute X(p): Bool }
        plate a: P, b: P where a.group == b.group and a < b { feature X(a) == X(b) }"""
    answer = ground(text, P=pl.DataFrame({"id": range(36), "group": np.arange(36) // 3})).query("logZ()")
    assert (answer.method, answer.result) == ("junction tree", approx(12 * log(2 * np.e**3 + 6 * np.e)))


def test_counting_gets_more_time_once_the_junction_tree_does_not_fit(monkeypatch):
    net = ground(potts(60, 2, 1))
    expected = lifted(net, "P(X(1))").result
    monkeypatch.setattr(route, "_START_SECONDS", 0)
    monkeypatch.setattr(route, "_ASSIGNMENT_SECONDS", 0)
    monkeypatch.setattr(route, "_CELL_SECONDS", 0)
    answer = net.query("P(X(1))")
    assert (answer.method, answer.result, net.instance.is_ground) == ("lifted", approx(expected), True)


def test_pairs_that_a_guard_makes_few_are_ground_however_many_objects_there_are():
    text = """
        class P { x: Int }
        plate p: P { attribute X(p): Bool }
        plate a: P, b: P where a.x + 1 == b.x { feature X(a) == X(b) }"""
    net = ground(text, P=pl.DataFrame({"id": range(11_000), "x": range(11_000)}))
    assert net.query("logZ()").result == approx(log(2) + 10_999 * log(1 + np.e))


def test_many_objects_under_a_parent_of_many_values_are_counted():
    text = f"""
        attribute H: 1..400 ~ {[1 / 400] * 400}
        plate p: 1..200000 {{ attribute X(p): Bool ~ Bernoulli(H / 401) }}"""
    answer = ground(text).query("P(X(2) | X(1))")
    assert (answer.method, answer.result["true"]) == ("lifted", approx(801 / 1203))
