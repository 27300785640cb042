"""The interface algorithm against the junction tree on the unrolled network, and against closed forms."""

import os

import numpy as np
import polars as pl
import pytest
from dynamic_models import random_model
from support import failure

import pgmdsl
from pgmdsl import kernels
from pgmdsl.query.answering import answer
from pgmdsl.query.engines import Engine
from pgmdsl.query.settings import Settings
from pgmdsl.repl.shell import Shell
from pgmdsl.temporal import cuts, passes, route
from pgmdsl.temporal.counts import planned

SEEDS = range(*map(int, os.environ.get("PGM_SEEDS", "8").split(":")))
UMBRELLA = """
plate t: Time {
  attribute Rain(t): Bool ~ Bernoulli(if first(t) then 0.5 else if Rain(t - 1) then 0.7 else 0.3)
  attribute Umbrella(t): Bool ~ Bernoulli(if Rain(t) then 0.9 else 0.2)
}
"""


def unrolled(net, query):
    return answer(net.grounding, net.evidence, net.checked(query), Engine(Settings("exact"))).result()


def flat(result):
    if not isinstance(result, dict):
        return {"": result}
    return {f"{key}/{inner}": value for key, each in result.items() for inner, value in flat(each).items()}


def assert_same(found, expected):
    assert flat(found) == pytest.approx(flat(expected), rel=1e-9, abs=1e-10)


def assert_as_probable(net, query, twin=None):
    found, net = net.query(query, method="interface").result, twin or net
    expected = unrolled(net, query)
    assert found.keys() == expected.keys()
    if found != expected:
        assert unrolled(net.observe(found), "loglik()") == pytest.approx(unrolled(net.observe(expected), "loglik()"))


def assert_filters(case, net, names, times):
    """Filtering is smoothing in the model that ends at that slice."""
    found = {name: net.query(f"filter({name})", method="interface").result for name in names}
    for time in times:
        short = pgmdsl.loads(case.program(time).replace(f"0..{case.steps - 1} }}", f"0..{time} }}")).ground()
        for name in names:
            assert_same(found[name][f"{name}({time})"], unrolled(short, f"P({name}({time}))"))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_query_equals_the_unrolled_network(seed):
    case = random_model(seed, 7)
    net, last = pgmdsl.loads(case.program()).ground(), case.hidden[-1]
    queries = ["P(A)", "P(D)", "P(S)", "loglik()", "logZ()", f"P(A(1), {last}(6), Y(3))", "E(A)"]
    queries += ["P(count(A(t) == 1 for t: Time))", "P(A(t) == A(t - 2) for t: Time where t > 1)", "P(S | Y(2) != 7)"]
    for query in queries:
        assert_same(net.query(query, method="interface").result, unrolled(net, query))
    for query in ("map()", "map(A)", f"map(S, {last}(2), A(5))"):
        assert_as_probable(net, query)
    assert_filters(case, net, [last, "D"], [0, 3, 6])
    cut_by_cut = cuts.answer(net.instance, net.checked("filter(D)"), Settings()).content.result()
    assert_same(net.query("filter(D)").result, cut_by_cut)


@pytest.mark.parametrize("seed", SEEDS)
def test_like_slices_are_never_unrolled(seed, monkeypatch):
    monkeypatch.setattr(route, "FEWEST_TILED", 0)
    case = random_model(seed, 45, is_regular=True)
    model = pgmdsl.loads(case.program())
    net, twin = model.ground(), model.ground()
    for query in ("P(A)", "P(Y)", "P(D(44))", "P(S)", "loglik()", "logZ()"):
        assert_same(net.query(query, method="interface").result, unrolled(twin, query))
    assert_same(dict(net.marginals(method="interface"))["A(20)"], unrolled(twin, "P(A(20))"))
    assert_filters(case, net, ["A"], [1, 30])
    assert_as_probable(net, "map()", twin)
    assert not net.instance.is_ground


def hmm(states, steps, seed=0):
    rng = np.random.default_rng(seed)
    start, move, emit = (rng.dirichlet(np.ones(n), shape) for n, shape in ((states, ()), (states, states), (5, states)))
    text = f"""
    type K = 0..{states - 1}
    param start: Dist(K) = {start.tolist()}
    param move[K]: Dist(K) = {move.tolist()}
    param emit[K]: Dist(0..4) = {emit.tolist()}
    plate t: Time {{
      attribute X(t): K ~ if first(t) then start else move[X(t - 1)]
      attribute Y(t): 0..4 ~ emit[X(t)]
    }}"""
    seen = np.where(rng.random(steps) < 0.1, np.nan, rng.integers(5, size=steps))
    return pgmdsl.loads(text).ground(Y=pl.DataFrame({"t": np.arange(steps), "Y": seen}))


@pytest.mark.parametrize("states", [3, 18])
def test_the_kernels_for_a_plain_chain_agree_with_the_general_ones(states, monkeypatch):
    def results():
        net = hmm(states, 1100)
        found = [net.query(query).result for query in ("P(X)", "filter(X)", "loglik()", "P(X(700))")]
        found.append(net.observe(net.query("map(X)").result).query("loglik()").result)
        factors, states_ = net.situation()[2:4]
        return found, planned(net.grounding, factors, states_).expected_counts(factors.cells)

    with kernels.forced(True):
        monkeypatch.setattr(passes, "_CHEAP", np.inf)
        expected, (mass, counts) = results()
        monkeypatch.setattr(passes, "_CHEAP", 0)
        found, (chain_mass, chain_counts) = results()
    assert_same(dict(enumerate(found)), dict(enumerate(expected)))
    assert (chain_mass, *chain_counts) == pytest.approx((mass, *counts))


@pytest.mark.parametrize("seed", range(3))
def test_expected_counts_are_the_slopes_of_the_log_mass(seed):
    net = pgmdsl.loads(random_model(seed, 5).program()).ground()
    factors, states = net.situation()[2:4]
    counter = planned(net.grounding, factors, states)
    mass, counts = counter.expected_counts(factors.cells)
    assert mass == pytest.approx(Engine(Settings()).log_mass(net.situation()))
    for cell in np.flatnonzero((counts > 0) & (factors.cells > 0) & (factors.cells < 1))[:40:8]:
        cells = factors.cells.copy()
        cells[cell] *= 1 + 1e-6
        assert (counter.log_mass(cells) - mass) / 1e-6 == pytest.approx(counts[cell], abs=1e-4)


def test_a_hypothesis_that_underflows_can_still_win():
    text = """
    attribute Biased: Bool ~ Bernoulli(0.5)
    plate t: Time { attribute Heads(t): Bool ~ Bernoulli(if Biased then 0.99 else 0.01) }"""
    net = pgmdsl.loads(text).ground(Heads=pl.DataFrame({"t": range(1201), "Heads": [False] * 600 + [True] * 601}))
    assert net.query("P(Biased)").method == "interface"
    assert net.query("P(Biased)").result["true"] == pytest.approx(0.99)
    assert net.query("loglik()").result == pytest.approx(600 * np.log(0.99 * 0.01) + np.log(0.5))


def test_segments_that_do_not_fit_are_run_again(monkeypatch):
    net = pgmdsl.loads(random_model(1, 12).program()).ground()
    monkeypatch.setattr(passes, "_MOST_KEPT", 40)
    monkeypatch.setattr("pgmdsl.temporal.planning.segment_length", lambda *_: 5)
    assert_same(net.query("P(A)", method="interface").result, unrolled(net, "P(A)"))
    assert_as_probable(net, "map()")


PATIENTS = """
class Patient { start: Time; end: Time }
attribute Epidemic: Bool ~ Bernoulli(0.3)
plate p: Patient {
  attribute Frail(p): Bool ~ Bernoulli(if Epidemic then 0.5 else 0.2)
  plate t: Time where p.start <= t and t <= p.end {
    attribute Ill(p, t): Bool
      ~ Bernoulli(0.1 + 0.2 * Frail(p) + 0.1 * Epidemic + (if first(t) then 0 else 0.5 * Ill(p, t - 1)))
    attribute Fever(p, t): Bool ~ Bernoulli(if Ill(p, t) then 0.8 else 0.1)
  }
}
"""


def test_many_sequences_may_share_a_static_parent():
    rng = np.random.default_rng(0)
    starts = rng.integers(3, size=40)
    spans = pl.DataFrame({"id": range(40), "start": starts, "end": starts + rng.integers(3, size=40)})
    rows = [(p, t, bool(rng.integers(2))) for p, start, end in spans.rows() for t in range(start, end + 1)]
    fevers = pl.DataFrame(rows, schema=["p", "t", "Fever"], orient="row")
    model = pgmdsl.loads(PATIENTS)
    net, early = (model.ground(Patient=spans, Fever=each) for each in (fevers, fevers.filter(pl.col("t") <= 1)))
    for query in ("P(Ill)", "P(Frail)", "loglik()"):
        assert_same(net.query(query, method="interface").result, unrolled(net, query))
    filtered, expected = net.query("filter(Ill)"), unrolled(early, "P(Ill(p, 1) for p: Patient where p.start == 1)")
    assert filtered.exact
    assert_same({name: filtered.result[name] for name in expected}, expected)


WARDS = """
class Ward
class Patient { ward: Ward }
attribute Season: 0..2 ~ [0.2, 0.3, 0.5]
plate w: Ward { attribute Dirty(w): Bool ~ Bernoulli(0.2 + 0.3 * Season * LINK) }
plate p: Patient, t: Time {
  attribute Ill(p, t): Bool
    ~ Bernoulli(0.3 * Dirty(p.ward) + 0.1 * Season * LINK + 0.5 * (not first(t) and Ill(p, t - 1)))
  attribute Fever(p, t): Bool ~ Bernoulli(if Ill(p, t) then 0.8 else 0.1)
}
skeleton { Ward: 0..1 }
"""


@pytest.mark.parametrize("link", "01")
def test_sequences_that_share_static_parents_are_filtered_in_one_pass(link):
    rng, model = np.random.default_rng(0), pgmdsl.loads(WARDS.replace("LINK", link))
    patients = pl.DataFrame({"id": range(50), "ward": np.arange(50) % 2})
    rows = [(p, t, bool(rng.random() < 0.3)) for p in range(50) for t in range(4) if rng.random() < 0.8]
    fevers = pl.DataFrame(rows, schema=["p", "t", "Fever"], orient="row")
    net = model.ground(Patient=patients, Fever=fevers).observe("Ill(4, 2)")
    found = net.query("filter(Ill)", method="interface").result
    either = net.query("filter(Ill(p, 1) or Season == 1 for p: Patient)", method="interface").result
    for time in range(4):
        early = model.ground(Patient=patients, Fever=fevers.filter(pl.col("t") <= time))
        early = early.observe("Ill(4, 2)") if time >= 2 else early
        expected = unrolled(early, f"P(Ill(p, {time}) for p: Patient)")
        assert_same({name: found[name] for name in expected}, expected)
        if time == 1:
            assert_same(either, unrolled(early, "P(Ill(p, 1) or Season == 1 for p: Patient)"))
    assert_same(net.query("filter(Dirty)", method="interface").result, unrolled(net, "P(Dirty)"))


def test_sequences_may_conflict_about_what_they_share():
    text = """class P; skeleton { P: 1..30; Time: 0..2 }
    attribute S: Bool ~ Bernoulli(0.5)
    plate p: P, t: Time {
      attribute X(p, t): Bool ~ Bernoulli(if first(t) or X(p, t - 1) then 0.7 else 0.4)
      attribute Y(p, t): Bool = S
      attribute Z(p, t): Bool ~ Bernoulli(0.1 + 0.4 * S + 0.4 * X(p, t))
    }
    observe all(Z(p, t) for p: P, t: Time); observe Y(1, 2); observe not Y(2, 2)"""
    with pytest.raises(pgmdsl.PgmError, match=r"impossible|zero"):
        pgmdsl.loads(text).ground().query("filter(X(p, 0) for p: P)", method="interface")


SPANNING = """
class Unit
skeleton { Unit: a, b }
plate t: Time {
  attribute Rain(t): Bool ~ Bernoulli(if first(t) then 0.5 else if Rain(t - 1) then 0.7 else 0.3)
  attribute Umbrella(t): Bool ~ Bernoulli(if Rain(t) then 0.9 else 0.2)
  plate u: Unit { attribute On(u, t): Bool ~ Bernoulli(0.2 + 0.5 * Rain(t)) }
}
"""


@pytest.mark.parametrize(
    "statement",
    [
        "feature 2 * Rain(t - 1) - count(On(u, t) for u: Unit)",
        "feature sum(On(u, t - 1) + 0.5 * On(u, t) + Rain(t - 1) + Umbrella(t) + Rain(t) for u: Unit)",
        "constraint any(On(u, t - 1) for u: Unit) and any(On(u, t) for u: Unit)",
    ],
)
def test_a_factor_that_is_ground_as_terms_belongs_to_its_latest_slice(statement):
    model = pgmdsl.loads(f"{SPANNING} plate t: Time where not first(t) {{ {statement} }}")
    net, stream = model.ground(steps=4), model.stream("Rain")
    expected = {f"Rain({t})": unrolled(model.ground(steps=t + 1), f"P(Rain({t}))") for t in range(4)}
    assert_same(net.query("filter(Rain)", method="interface").result, expected)
    assert_same(cuts.answer(net.instance, net.checked("filter(Rain)"), Settings()).content.result(), expected)
    tiled = model.ground(steps=1000).query("filter(Rain)").result
    assert_same({name: tiled[name] for name in expected}, expected)
    assert_same(stream.update().result | stream.extend({"Umbrella": [None] * 3}).result, expected)


def test_a_term_about_an_earlier_number_waits_too():
    text = f"""{SPANNING} plate t: Time {{ attribute Y(t): Real ~ Normal(0, sd: 1) }}
    plate t: Time where not first(t) {{ feature Y(t - 1) * Rain(t - 1) + count(On(u, t) for u: Unit) }}"""
    model = pgmdsl.loads(text)
    found = model.ground(Time=pl.DataFrame({"t": [0, 1], "Y": [2.0, 1.0]})).query("filter(Rain)")
    assert found.result["Rain(0)"]["true"] == pytest.approx(0.5)


def test_static_evidence_counts_at_every_slice():
    text = UMBRELLA + "attribute Flood: Bool ~ Bernoulli(0.1 + 0.8 * all(Rain(t) for t: Time))\nobserve Flood"
    net = pgmdsl.loads(text).ground(steps=3)
    assert_same(net.observe("Umbrella(2)").query("filter(Rain)").result["Rain(1)"], unrolled(net, "P(Rain(1))"))


@pytest.mark.parametrize("inputs", ["", "observe Rain(0); observe Rain(1); observe Rain(2)"])
def test_a_component_is_filtered_with_its_normaliser(inputs):
    text = f"""{UMBRELLA}
    plate t: Time where not first(t) {{
      component {{ attribute Wet(t): Bool; feature 2 * (Wet(t) and Rain(t - 1)) }}
    }}
    {inputs}
    observe Wet(1)"""
    net = pgmdsl.loads(text).ground(steps=3)
    for name, time in (("Rain", 1), ("Wet", 1), ("Wet", 2)):
        seen = net.observe("Umbrella(2)") if time == 1 else net
        assert_same(seen.query(f"filter({name})").result[f"{name}({time})"], unrolled(net, f"P({name}({time}))"))


def test_long_prediction_needs_no_ground_network():
    net = pgmdsl.loads(UMBRELLA + "observe Umbrella(0)").ground(steps=2000)
    assert net.query("P(Rain(3))").result["true"] == pytest.approx(0.5 + (9 / 11 - 0.5) * 0.4**3)
    assert net.query("P(Umbrella(1999))").result["true"] == pytest.approx(0.55)
    assert not net.instance.is_ground


def test_errors_come_from_ground_however_many_slices_there_are():
    with pytest.raises(pgmdsl.PgmError, match=r"Rain\(-1\) does not exist"):
        pgmdsl.loads(UMBRELLA.replace("if first(t) then 0.5 else ", "")).ground(steps=5000)
    with pytest.raises(pgmdsl.PgmError, match="given as both"):
        pgmdsl.loads(UMBRELLA + "observe Rain(9); observe not Rain(9)").ground(steps=5000)
    sure = UMBRELLA.replace("0.2)", "0)") + "observe Umbrella(7); observe not Rain(7)"
    assert "Rain(7) = false and Umbrella(7) = true cannot all hold" in failure(sure, "P(Rain)", steps=1000)


def test_the_method_says_why_it_does_not_apply():
    wide = """
    plate t: Time {
      plate i: 1..30 { attribute On(i, t): Bool ~ Bernoulli(if first(t) then 0.5 else 0.2 + 0.6 * On(i, t - 1)) }
      attribute Many(t): Bool ~ Bernoulli(if count(On(i, t) for i: 1..30) > 15 then 0.9 else 0.1)
    }
    observe Many(0); observe Many(1); observe Many(2)"""
    with pytest.raises(pgmdsl.PgmError, match="`interface` cannot answer this: a slice carries more than"):
        pgmdsl.loads(wide).ground().query("P(On)", method="interface")
    with pytest.raises(pgmdsl.PgmError, match="would take too long"):
        pgmdsl.loads(UMBRELLA).ground(steps=5000).query("filter(Rain)", method="interface", time=1e-6)
    with pytest.raises(pgmdsl.PgmError, match="has no `plate t: Time`"):
        pgmdsl.loads("attribute X: Bool").ground().query("P(X)", method="interface")


def test_a_filter_of_numbers_has_a_last_resort():
    text = """
    plate t: Time {
      attribute X(t): Real[2] ~ Normal(if first(t) then [0, 0] else X(t - 1), cov: [[1, 0], [0, 1]])
      attribute Y(t): Real ~ Normal(X(t)[0], sd: 1)
    }
    observe Y(0) = 2; observe X(1) = [5, 6]"""
    net = pgmdsl.loads(text).ground()
    found = cuts.answer(net.instance, net.checked("filter(X)"), Settings()).content.result()
    assert (found["X(0)"]["mean"], found["X(1)"]["mean"]) == (pytest.approx([1, 0]), pytest.approx([5, 6]))
    assert np.array(found["X(0)"]["cov"]) == pytest.approx(np.diag([0.5, 1]))


def test_totals_of_many_chains_keep_only_the_states_that_can_arise():
    text = """
    plate t: Time {
      plate m: 1..6 { attribute On(m, t): Bool ~ Bernoulli(if first(t) then 0.5 else 0.2 + 0.7 * On(m, t - 1)) }
      attribute Meter(t): Int ~ Poisson(1 + sum(m * On(m, t) for m: 1..6))
      attribute Many(t): Bool = sum(m * On(m, t) for m: 1..6) > 9
    }"""
    net = pgmdsl.loads(text).ground(Time={"t": range(4), "Meter": [3, 9, 14, 2], "Many": [None, False, True, None]})
    for query in ("P(On)", "P(Many)", "loglik()"):
        assert_same(net.query(query, method="interface").result, unrolled(net, query))
    assert_as_probable(net, "map(On)")


def test_a_long_path_as_a_frame_and_as_an_array():
    best = pgmdsl.loads(UMBRELLA + "observe Umbrella(0)").ground(steps=15_000).query("map()")
    assert dict(best.to_frame().rows()) == best.result
    path = pgmdsl.loads(UMBRELLA).ground(Umbrella={"t": range(4), "Umbrella": [1, 1, 0, 0]}).query("map(Rain)")
    assert path.to_numpy().tolist() == [1, 1, 0, 0]


def test_the_repl_explains_slices_and_retracts_once(tmp_path):
    (tmp_path / "m.pgm").write_text(UMBRELLA + "skeleton { Time: 0..4999 }\nobserve Umbrella(3)")
    shown = []
    shell = Shell(shown.append, 10)
    for line in (f":load {tmp_path / 'm.pgm'}", ":explain filter(Rain)", ":explain P(Rain)", "observe not Umbrella(3)"):
        shell.feed(line)
    shell.feed(":retract Umbrella(3)")
    assert not shell.has_failed and not shell.session.network.instance.is_ground
    assert sum("the interface algorithm" in each.text for each in shown) == 2
    assert len(shell.session.state.amendments) == 1
