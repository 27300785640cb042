"""Choosing a method, and what an answer says of itself, as users meet them."""

import json

import networkx as nx
import numpy as np
import polars as pl
import pytest
from support import UNIVERSITY

import pgmdsl
from pgmdsl.api import finite_routes
from pgmdsl.cli.main import main
from pgmdsl.infer.approximate import parts

GRID = """
type Side = 1..{side}
plate i: Side, j: Side {{
  attribute On(i, j): Bool
  feature 0.4 * sin(3 * i + 7 * j) * On(i, j)
  feature if i < {side} then {coupling} * (On(i, j) == On(i + 1, j)) else 0
  feature if j < {side} then {coupling} * (On(i, j) == On(i, j + 1)) else 0
}}
attribute Coin: Bool ~ Bernoulli(0.3)
attribute Seen: Bool ~ Bernoulli(if Coin then 0.9 else 0.2)
observe Seen
"""


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    """Unlike `time`, these do not depend on the clock."""
    monkeypatch.setattr(parts, "USUAL_SECONDS", 1.5)
    monkeypatch.setattr(parts, "PATIENT_SECONDS", 3)


def grid(side=12, coupling=0.5):
    return pgmdsl.loads(GRID.format(side=side, coupling=coupling)).ground()


def values(answer):
    result = answer.result
    return (
        [each["true"] if isinstance(each, dict) else each for each in result.values()]
        if isinstance(result, dict)
        else result
    )


@pytest.mark.parametrize("method", ["auto", "bp", "gibbs", "importance"])
def test_every_kind_of_query_is_near_the_exact_answer(method):
    network = grid()
    queries = ["P(On)", "P(On(5, 5), On(5, 6))", "P(On(1, 1) xor On(2, 2) | On(1, 2))"]
    for query in queries + ["logZ()", "loglik(| On(3, 3))"] * (method != "gibbs"):
        found, expected = network.query(query, method=method, memory="20KB"), network.query(query)
        assert expected.exact and not expected.diagnostics
        assert (found.exact and method == "auto") or (not found.exact and found.to_dict()["diagnostics"])
        tolerance = 0.5 if (method, query) == ("bp", "logZ()") else 0.03
        assert values(found) == pytest.approx(values(expected), abs=tolerance), query


def test_a_count_over_correlated_variables_keeps_its_spread():
    network, query = grid(9, 0.8), "P(count(On(i, i) for i: Side) + count(On(i, 1) for i: Side where i > 1))"
    assert values(network.query(query, memory="10KB")) == pytest.approx(values(network.query(query)), abs=0.01)


def test_bp_leaves_the_spread_of_a_wide_count_to_a_sampler():
    network, query = grid(12, 0.7), "P(count(On(i, j) for i: Side, j: Side where i < 4) > 24)"
    found = network.query(query, method="bp", memory="10KB")
    assert found.method in ("importance", "gibbs")
    assert values(found) == pytest.approx(values(network.query(query)), abs=0.03)


def test_a_narrow_component_stays_exact_beside_a_wide_one():
    network = grid(45, 0.2)
    assert network.query("P(Coin)").exact
    marginals = network.marginals()
    assert not marginals.exact and marginals.method == "junction tree + bp"
    assert marginals["Coin"]["true"] == pytest.approx(0.27 / 0.41, abs=1e-12)


def test_distant_variables_of_a_magnet_agree():
    edges = np.array(nx.random_regular_graph(5, 2000, seed=1).edges)
    text = """class P; relation F(P, P); plate p: P { attribute S(p): Bool }
    plate a: P, b: P where F(a, b) { feature S(a) iff S(b) }"""
    network = pgmdsl.loads(text).ground(F=pl.DataFrame(edges, ["a", "b"]))
    assert network.query("P(S(1))").result["true"] == pytest.approx(0.5, abs=0.01)
    assert network.query("P(S(1) iff S(2))").result["true"] > 0.95


def test_conditioning_keeps_an_answer_exact_in_less_memory():
    network = grid(8)
    found = network.query("P(On)", memory="8KB")
    assert found.exact and "cutset conditioning" in found.method
    assert values(found) == pytest.approx(values(network.query("P(On)")), abs=1e-12)


@pytest.mark.parametrize("method", ["gibbs", "importance"])
def test_the_same_seed_gives_the_same_answer(method):
    first, again, other = (grid(3).query("P(On)", method=method, seed=seed).result for seed in (1, 1, 2))
    assert first == again != other


def test_chains_that_do_not_mix_are_an_error_with_advice():
    with pytest.raises(pgmdsl.PgmError, match=r"(?s)have not mixed.*hint: allow more `--time`"):
        grid(20, 4).query("P(On)", method="gibbs")


@pytest.mark.parametrize("method", ["auto", "bp", "gibbs", "importance"])
def test_impossible_evidence_is_named_by_every_method(method):
    network = grid(45, 0.2).observe("On(1, 1) xor On(1, 2)").observe("On(1, 2) xor On(2, 2)")
    with pytest.raises(pgmdsl.PgmError, match="impossible"):
        network.query("P(On(9, 9) | On(1, 1) xor On(2, 2))", method=method)


def test_an_observed_count_does_not_trap_gibbs():
    text = """class P; skeleton { P: 1..40 }
    plate p: P { attribute Sick(p): Bool ~ Bernoulli(0.3) }
    attribute Cases: 0..40 = count(Sick(p) for p: P)
    observe Cases = 4"""
    assert pgmdsl.loads(text).ground().query("P(Sick(1))", method="gibbs").result["true"] == pytest.approx(
        0.1, abs=0.01
    )


def students(count):
    rng = np.random.default_rng(0)
    courses = np.array([rng.permutation(count // 10)[:5] for _ in range(count)])
    grades = pl.Series(["A", "B", "C", None]).gather(rng.choice(4, courses.size, p=[0.2, 0.2, 0.2, 0.4]))
    takes = pl.DataFrame({"student": np.arange(count).repeat(5), "course": courses.ravel(), "Grade": grades})
    return pgmdsl.loads(UNIVERSITY).ground(Takes=takes)


def test_children_of_grades_that_share_a_student_see_them_correlated(monkeypatch):
    network = students(1000)
    monkeypatch.setattr(finite_routes, "_SHARED_VARIABLES", 0)
    _, honors = network.query_all(["P(Smart)", "P(Honors)"])
    assert honors.method.endswith("bp")
    monkeypatch.setattr(parts, "USUAL_SECONDS", 3)
    monkeypatch.setattr(parts, "PATIENT_SECONDS", 12)
    sampled = network.query("P(Honors)", method="gibbs")
    assert np.abs(np.subtract(values(honors), values(sampled))).mean() < 0.005


def test_the_peak_of_a_few_variables_sums_out_the_rest():
    network, query = grid(), "map(On(2, 2), On(2, 3), On(7, 7))"
    assert network.query(query, memory="20KB").result == network.query(query).result


def test_every_output_says_that_it_is_approximate(tmp_path, capsys):
    (path := tmp_path / "grid.pgm").write_text(GRID.format(side=45, coupling=0.2))
    command = ["query", str(path), "-q", "P(On(1, 1))"]
    assert main(command) == main([*command, "-o", str(tmp_path / "out.csv")]) == 0
    assert all("approximate, by bp: converged" in text for text in capsys.readouterr())
    main([*command, "--json"])
    assert json.loads(capsys.readouterr().out)[0]["diagnostics"]["converged"] is True
    assert "approximate" in grid(3).query("P(Coin)", method="gibbs")._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"), [({"time": -1}, "time"), ({"seed": -1}, "seed"), ({"method": "gibs"}, "gibbs")]
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(pgmdsl.PgmError, match=message):
        grid(2).query("P(Coin)", **options)


def test_the_likelihood_of_a_wide_crf_is_approximated():
    text = (
        GRID.format(side=10, coupling=0.5)
        .replace("plate i", "component {\nplate i")
        .replace("attribute Coin", "}\nattribute Coin")
    )
    network = pgmdsl.loads(text).ground().observe({"On(1, 1)": True, "On(5, 5)": False})
    assert network.query("loglik()", memory="4KB").result == pytest.approx(network.query("loglik()").result, abs=0.05)


def parity_checks(bits, checks, noise):
    """Each check reads three bits, of which nothing else is known. So many checks leave one likely word."""
    rng = np.random.default_rng(0)
    word, reads = rng.random(bits) < 0.5, np.array([rng.permutation(bits)[:3] for _ in range(checks)])
    text = f"""class Bit; class Check {{ a: Bit; b: Bit; c: Bit }}
    plate b: Bit {{ attribute X(b): Bool ~ Bernoulli(0.5) }}
    plate k: Check {{
      attribute Odd(k): Bool ~ Bernoulli(if X(k.a) xor X(k.b) xor X(k.c) then 1 - {noise} else {noise})
    }}"""
    table = {"id": np.arange(checks), **dict(zip("abc", reads.T)), "Odd": word[reads].sum(axis=1) % 2 == 1}
    return pgmdsl.loads(text).ground(Bit={"id": np.arange(bits)}, Check=table)


@pytest.mark.parametrize("noise", [0, 0.001])
def test_messages_that_miss_the_word_of_a_parity_code_are_refused(monkeypatch, noise):
    monkeypatch.setattr(parts, "USUAL_SECONDS", 0.5)
    monkeypatch.setattr(parts, "PATIENT_SECONDS", 0.5)
    network = parity_checks(700, 1000, noise)
    with pytest.raises(pgmdsl.PgmError, match=r"(?s)no sampler can confirm.*--method bp"):
        network.query("P(X)")
    assert network.query("P(X)", method="bp").diagnostics["negative_entropy"]


def test_tiny_clusters_do_not_vouch_for_messages_that_settle_on_one_of_two_words():
    rng = np.random.default_rng(9)
    word, slots = rng.integers(0, 2, 56), rng.permutation(np.arange(168) % 56).reshape(28, 6)
    bits = {"id": np.arange(56), "Seen": word != (rng.random(56) < 0.12)}
    pairs = np.array([(check, bit) for check, own in enumerate(slots) for bit in set(own)])
    network = pgmdsl.loads("""class Bit; class Check; relation In(Check, Bit)
    plate b: Bit {
      attribute X(b): Bool ~ Bernoulli(0.5)
      attribute Seen(b): Bool ~ Bernoulli(if X(b) then 0.88 else 0.12)
    }
    plate c: Check { attribute Odd(c): Bool = count(X(b) for b: Bit where In(c, b)) % 2 == 1 }""").ground(
        Bit=bits,
        Check={"id": np.arange(28), "Odd": np.bincount(pairs[:, 0], word[pairs[:, 1]]) % 2 == 1},
        In=pl.DataFrame(pairs, ["check", "bit"]),
    )
    with pytest.raises(pgmdsl.PgmError, match="no sampler can confirm"):
        network.query("P(X)", memory="10KB")
