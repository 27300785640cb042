"""What notebooks are given to display."""

import sys
from xml.etree import ElementTree

import pytest
from IPython.core.formatters import DisplayFormatter

import pgmdsl
from pgmdsl.draw.markup import MOST_ROWS

COINS = """
class Coin
attribute Bent: Bool ~ Bernoulli(0.25)
plate c: Coin { attribute Heads(c): Bool ~ Bernoulli(if Bent then 0.9 else 0.5) }
skeleton { Coin: %s }
"""


def coins(ids="a, b"):
    return pgmdsl.loads(COINS % ids).ground()


def displayed(thing):
    return DisplayFormatter().format(thing)[0]


def rows_of(html):
    return [["".join(cell.itertext()) for cell in row] for row in ElementTree.fromstring(html).iter("tr")]


def test_small_things_are_pictures():
    net = coins()
    for thing, name in ((net.model, "Heads(c)"), (net, "Heads(a)"), (net.draw("posteriors"), "0.2500")):
        assert name in "".join(ElementTree.fromstring(displayed(thing)["image/svg+xml"]).itertext())


def test_a_large_network_is_a_table():
    bundle = displayed(coins("1..5000").observe("Heads(7)"))
    assert "image/svg+xml" not in bundle
    assert rows_of(bundle["text/html"])[1:] == [
        ["Bent", "{false, true}", "1", "0"],
        ["Heads(c)", "{false, true}", "5,000", "1"],
    ]


def test_without_graphviz_there_are_tables(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    net = coins()
    for thing in (net.model, net):
        assert rows_of(displayed(thing)["text/html"])[2][0] == "Heads(c)"
    assert "pip install" in displayed(net.draw())["text/plain"]


def test_contradictory_evidence_still_displays():
    assert "text/html" in coins().observe("Bent").do({"Bent": False})._repr_mimebundle_()


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("P(Bent)", [["Bent", "probability"], ["false", "0.7500"], ["true", "0.2500"]]),
        ("P(Heads)", [["", "false", "true"], ["Heads(a)", "0.4000", "0.6000"], ["Heads(b)", "0.4000", "0.6000"]]),
        ("E(Heads(c) for c: Coin)", [["", "mean"], ["Heads(a)", "0.6"], ["Heads(b)", "0.6"]]),
        ("P(Bent * 2.0)", [["", "mean", "sd"], ["Bent * 2.0", "0.5", "0.866025"]]),
        ("map(Bent)", [["variable", "value"], ["Bent", "false"]]),
    ],
)
def test_each_shape_of_answer_is_a_table(query, rows):
    assert rows_of(displayed(coins().query(query))["text/html"]) == rows


def test_numbers_and_bars():
    assert "<b>0.25</b>" in coins().query("E(Bent)")._repr_html_()
    assert "width:25.0%" in coins().query("P(Bent)")._repr_html_()


@pytest.mark.parametrize("query", ["P(Heads)", "map(Heads | Bent)", "E(Heads(c) for c: Coin)"])
def test_long_answers_are_cut_with_a_count(query):
    html = coins("1..100").query(query)._repr_html_()
    assert len(rows_of(html)) == 1 + MOST_ROWS
    assert "and 70 more rows" in html


def test_users_text_stays_text():
    ids = ["<b>", 'a"b', "&amp;", "$x$", "Zoë"]
    html = coins(", ".join(f"`{each}`" for each in ids)).query("P(Heads | Heads(`<b>`))")._repr_html_()
    assert [row[0] for row in rows_of(html)[1:]] == [f"Heads({each})" for each in ids]
    assert "<b>" not in html
