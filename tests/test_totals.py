"""Aggregates over many objects that depend on each other in groups, and are listed in no useful order."""

import numpy as np
import pytest

import pgmdsl

HOMES = """
class Home; class Person {{ home: Home }}
attribute Wet: Bool ~ Bernoulli(0.4)
plate h: Home {{ attribute Damp(h): Bool ~ Bernoulli({damp}) }}
plate p: Person {{ attribute Ill(p): Bool ~ Bernoulli(if Damp(p.home) then 0.05 else 0.001) }}
"""


def homes(people, damp):
    home = np.random.default_rng(0).integers(0, people // 4, people)
    tables = {"Home": {"id": np.arange(people // 4)}, "Person": {"id": np.arange(people), "home": home}}
    return pgmdsl.loads(HOMES.format(damp=damp)).ground(**tables), home


def counted(home, damp):
    """The distribution of the number who are ill."""
    total = np.ones(1)
    for size in np.bincount(home):
        damp_home, dry_home = (np.polynomial.polynomial.polypow([1 - p, p], size) for p in (0.05, 0.001))
        total = np.convolve(total, damp * damp_home + (1 - damp) * dry_home)
    return total


def test_a_chain_follows_the_homes_under_a_shared_cause():
    network, home = homes(300, "if Wet then 0.5 else 0.1")
    expected = 0.4 * counted(home, 0.5) + 0.6 * counted(home, 0.1)
    for query, chance in [
        ("any(Ill(p) for p: Person)", 1 - expected[0]),
        ("count(Ill(p) for p: Person) < 3", expected[:3].sum()),
    ]:
        found = network.query(f"P({query})", method="exact", memory="5MB")
        assert found.result["true"] == pytest.approx(chance, rel=1e-9)


def test_a_long_count_over_independent_homes_is_exact_in_its_tails():
    network, home = homes(2000, 0.2)
    expected, found = counted(home, 0.2), network.query("P(count(Ill(p) for p: Person))", memory="5MB")
    assert found.exact and list(found.result) == list(map(str, range(2001)))
    np.testing.assert_allclose(list(found.result.values()), expected, rtol=1e-9, atol=1e-290)
    found = network.query("P(2 * sum(Ill(p) - 1 for p: Person) > -3950)")
    assert found.result["true"] == pytest.approx(expected[26:].sum(), rel=1e-9)


def test_evidence_counts_in_a_long_count():
    network, _ = homes(400, 0.2)
    network = network.observe({"Ill(0)": True, "Ill(1)": False, "Damp(3)": True}).observe("Ill(5) or Ill(6)")
    found = network.query("P(count(Ill(p) for p: Person))").result
    assert found["1"] == 0 < found["2"]
    mean = sum(int(count) * chance for count, chance in found.items())
    assert mean == pytest.approx(network.query("E(count(Ill(p) for p: Person))").result)


def test_known_weights_stay_outside_an_expectation():
    network = pgmdsl.loads("plate i: 1..9 { attribute X(i): Bool ~ Bernoulli(i / 10) }").ground()
    expected = sum(i**3 / 10 for i in range(1, 10)) / 9
    assert network.query("E(mean(i * X(i) * i for i: 1..9))").result == pytest.approx(expected)
    with pytest.raises(pgmdsl.PgmError, match=r"finite|too large|overflow"):
        network.query("E(exp(1000) * X(1))")


def test_a_long_sum_with_gaps_lists_only_its_own_values():
    network, home = homes(260, 0.2)
    found = network.query("P(sum(2 * Ill(p) for p: Person))", method="exact").result
    assert list(found) == list(map(str, range(0, 521, 2)))
    np.testing.assert_allclose(list(found.values()), counted(home, 0.2), rtol=1e-9, atol=1e-290)


def test_a_chain_keeps_the_listed_order_where_only_that_fits():
    network = pgmdsl.loads("""
    plate i: 0..199 {
      attribute Works(i): Bool ~ Bernoulli(0.5)
      attribute Rain(i): Bool ~ Bernoulli(if i == 0 then 0.1 else if Rain(i - 1) then 0.3 else 0.01)
    }""").ground()
    unnoticed = np.array([0.9, 0.05]) @ np.linalg.matrix_power([[0.99, 0.005], [0.7, 0.15]], 199)
    for method in ("auto", "exact"):
        found = network.query("P(any(Works(i * 37 % 200) and Rain(i) for i: 0..199))", method=method, memory="1MB")
        assert found.exact and found.result["false"] == pytest.approx(unnoticed.sum(), rel=1e-9)


def test_an_aggregate_that_fits_in_neither_order_is_refused():
    network, _ = homes(40, 0.2)
    with pytest.raises(pgmdsl.PgmError, match="exact inference needs"):
        network.query("P(count(Ill(p) for p: Person))", method="exact", memory="1KB")
