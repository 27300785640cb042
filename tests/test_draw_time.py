"""Plots over time, state diagrams, and Reals in the pictures of a network."""

from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from pytest import approx
from support import ROOT

import pgmdsl
from pgmdsl.cli.main import main

UMBRELLA = ROOT / "examples/umbrella/umbrella.pgm"
CARS = """class Car
plate c: Car, t: Time {
  attribute At(c, t): Real[2] ~ if first(t) then Normal([0, 0], cov: [[4, 0], [0, 4]])
    else Normal(At(c, t - 1), cov: [[1, 0], [0, 1]])
  attribute Fix(c, t): Real ~ Normal(At(c, t)[1], sd: 1)
}
skeleton { Car: `_$a$`, `<b>`; Time: 2000..2003 }
observe Fix(`<b>`, 2001) = 3; observe At(`_$a$`, 2000)[0] = 1"""


def texts(picture):
    return [text for each in ElementTree.fromstring(picture.svg()).iter() if (text := (each.text or "").strip())]


def moves(picture):
    graph = pygraphviz.AGraph(string=picture.dot)
    return {(tail, head): graph.get_edge(tail, head).attr["label"].strip() for tail, head in graph.edges()}


def test_a_band_is_the_posterior_and_the_readings_are_marked():
    net = pgmdsl.loads(CARS).ground()
    plot = net.draw("series", around="At")
    band, found = plot.panels[1].bands[1], net.query("P(At(`<b>`, t)[1] for t: Time)").result.values()
    assert band.mean == approx([each["mean"] for each in found])
    assert band.high - band.low == approx([3.92 * each["sd"] for each in found])
    assert [(dots.name, *dots.slices, *dots.values) for dots in band.dots if len(dots.values)] == [("Fix", 1, 3)]
    assert {"At[0]", "At[1]", "_$a$", "<b>", "2003"} <= set(texts(plot))


def test_a_finite_state_is_filtered_as_the_query_is(tmp_path):
    net = pgmdsl.load(UMBRELLA).ground()
    (panel,) = net.draw("filtered").panels
    assert panel.chances == approx(
        np.array([list(each.values()) for each in net.query("filter(Rain)").result.values()])
    )
    assert (
        main(
            [
                "draw",
                str(UMBRELLA),
                "--view",
                "series",
                "--around",
                "not Rain(t) for t: Time",
                "-o",
                str(tmp_path / "a.png"),
            ]
        )
        == 0
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_state_diagram_needs_no_data():
    text = """const mean[Bool] = [0, 2]
    plate t: Time {
      attribute Wind(t): Bool ~ Bernoulli(0.5)
      attribute On(t): Bool ~ Bernoulli(if first(t) then 0.25 else if On(t - 1) then 1 else 0.1 + 0.2 * Wind(t))
      attribute Hum(t): Real ~ Normal(mean[On(t)], sd: 3) }"""
    picture = pgmdsl.loads(text).draw("states")
    expected = {"00": "0.7 to 0.9", "01": "0.1 to 0.3", "11": "1", "20": "0.75", "21": "0.25"}
    assert {tail[1] + head[1]: label for (tail, head), label in moves(picture).items()} == expected
    assert "mean 2, variance 9" in texts(picture)
    assert {"0.9000", "0.2000"} <= set(texts(pgmdsl.load(UMBRELLA).draw("states")))


def test_reals_show_their_values_and_their_posteriors():
    net = pgmdsl.loads(CARS).ground()
    assert {"= 3", "= [1, ?]"} <= set(texts(net.draw("network")))
    assert "2.5 ± 0.913" in texts(net.draw("posteriors"))


@pytest.mark.parametrize(
    ("view", "around", "words"),
    [
        ("states", (), "no state diagram"),
        ("series", "At(`<b>`, 2001)", "does not run over time"),
        ("series", "At(c, 2001)[0] for c: Car", "does not run over time"),
        ("series", (), "no DOT form"),
        ("junction-tree", (), "hidden Reals"),
    ],
)
def test_a_view_says_why_it_cannot_be_drawn(view, around, words):
    with pytest.raises(pgmdsl.PgmError, match=words):
        assert pgmdsl.loads(CARS).ground().draw(view, around=around).dot


def test_a_state_diagram_needs_no_data_if_the_fields_of_time_have_defaults():
    text = "class Time { stay: Real = 0.85 }\nplate t: Time { attribute On(t): Bool"
    text += " ~ Bernoulli(if not first(t) and On(t - 1) then t.stay else 0.5) }"
    assert "0.85" in pgmdsl.loads(text).draw("states").dot
