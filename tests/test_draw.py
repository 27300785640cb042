"""Pictures of ground networks, and their files. Each is read back from its DOT and SVG."""

import re
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pygraphviz
import pytest

import pgmdsl
from pgmdsl.cli.main import main
from pgmdsl.diagnostics import PgmError
from pgmdsl.draw import style
from pgmdsl.draw.view_names import PLOTS, VIEWS

EXAMPLES = Path(__file__).parent.parent / "examples"
TOO_LARGE = {"denoising", "epidemic"}
GRAPHS = [view for view in VIEWS if view not in (*PLOTS, "states")]

CONTAGION = """
class Person
symmetric relation Meets(Person, Person)
attribute Virulent: Bool ~ Bernoulli(0.3)
plate t: Time {
  attribute Cold(t): Bool ~ Bernoulli(if t - 2 is none then 0.5 else 0.1 + 0.4 * Cold(t - 1) + 0.3 * Cold(t - 2))
  plate p: Person {
    attribute Sick(p, t): Bool ~ Bernoulli(0.1 + 0.2 * Cold(t) + 0.2 * Virulent)
      or (not first(t) and any(Sick(q, t - 1) for q: Person where Meets(p, q)))
  }
}
skeleton { Person: ann, bob; Meets(ann, bob); Time: 0..2 }
"""

HUB = """
class Leaf
attribute Hub: Bool ~ Bernoulli(0.5)
plate x: Leaf { attribute On(x): Bool ~ Bernoulli(if Hub then 0.9 else 0.2) }
skeleton { Leaf: 1..2000 }
"""


def example(name):
    data = EXAMPLES / name / "data"
    return pgmdsl.load(EXAMPLES / name / f"{name}.pgm").ground(*([data] if data.exists() else []))


def numbers(text):
    return [float(each) for each in text.split(",")]


def texts_in(element):
    return [each.text for each in element.iterfind(".//{*}text")]


class Drawn:
    """A picture's nodes by their first line of text; a square without a label is `■`."""

    def __init__(self, picture):
        self.graph, self.svg = pygraphviz.AGraph(string=picture.dot), ElementTree.fromstring(picture.svg())
        groups = [each for each in self.svg.iterfind(".//{*}g") if each.get("class") == "node"]
        self.lines = {group.find("{*}title").text: texts_in(group) or ["■"] for group in groups}
        self.name = {node: lines[0] for node, lines in self.lines.items()}
        self.nodes = {self.name[node]: defaultdict(str, node.attr.items()) for node in self.graph.nodes()}
        self.text = " ".join(texts_in(self.svg))

    def lines_of(self, name):
        return next(lines[1:] for lines in self.lines.values() if lines[0] == name)

    def edges(self, directed=True):
        edges = [edge for edge in self.graph.edges() if (edge.attr.get("dir") != "none") == directed]
        return {(self.name[edge[0]], self.name[edge[1]]): edge.attr.get("label") or "" for edge in edges}

    def boxes(self):
        """The nodes that lie in each box. No node may straddle a side."""
        found = {}
        for box in self.graph.subgraphs():
            left, bottom, right, top = numbers(box.graph_attr["bb"])
            inside = found[box.graph_attr["label"]] = set()
            for name, node in self.nodes.items():
                (x, y), across, up = numbers(node["pos"]), float(node["width"]) * 36, float(node["height"]) * 36
                if left < x - across and x + across < right and bottom < y - up and y + up < top:
                    inside.add(name)
                else:
                    assert x + across < left or right < x - across or y + up < bottom or top < y - up
        return found

    def filled(self, colour):
        return {name for name, node in self.nodes.items() if node["fillcolor"] == colour}


def test_a_ground_dynamic_network_has_a_column_for_each_slice():
    nodes = Drawn(pgmdsl.loads(CONTAGION).ground().draw()).nodes
    columns = [{numbers(node["pos"])[0] for name, node in nodes.items() if f"{t})" in name} for t in range(3)]
    assert [len(column) for column in columns] == [1, 1, 1]
    assert min(columns[0]) < min(columns[1]) < min(columns[2])


@pytest.mark.parametrize("view", ["network", "posteriors"])
def test_helpers_never_show(view):
    net = example("university")
    drawn = Drawn(net.draw(view))
    assert len(drawn.lines) == net.summary()["variables"]
    assert {tail for tail, head in drawn.edges() if head == "Honors(mei)"} == {
        "Grade(mei, algebra)",
        "Grade(mei, logic)",
    }


def test_the_factor_graph_has_a_square_for_each_real_factor():
    net = example("university")
    drawn = Drawn(net.draw("factors"))
    assert list(drawn.name.values()).count("■") == net.summary()["variables"] == len(drawn.lines) / 2
    assert set(Drawn(example("misconception").draw("factors")).edges(directed=False)) == {
        (name.upper(), factor) for factor in ("ab", "bc", "cd", "da") for name in factor
    }


def test_a_wide_potential_is_a_square_in_the_network():
    text = "type S = 1..7\nplate s: S { attribute On(s): Bool }\nconstraint two: count(On(s) for s: S) == 2"
    assert set(Drawn(pgmdsl.loads(text).ground().draw()).edges(False)) == {(f"On({s})", "two") for s in range(1, 8)}


@pytest.mark.parametrize("view", ["plates", "network", "posteriors"])
def test_an_intervention_removes_incoming_edges(view):
    drawn = Drawn(example("student").do({"Grade": "A"}).draw(view))
    assert set(drawn.edges()) == {("Intelligence", "HighScore"), ("Grade", "StrongLetter")}
    assert drawn.filled(style.AMBER_TINT) == {"Grade"}


def test_posteriors_are_those_of_a_query():
    net = example("student").observe({"Grade": "C"})
    picture, high = net.draw("posteriors"), net.query("P(Intelligence)").result["high"]
    assert Drawn(picture).lines_of("Intelligence") == ["low", f"{1 - high:.4f}", "high", f"{high:.4f}"]
    assert f'<td width="{round(high * style.BAR_WIDTH)}"' in picture.dot


def test_many_values_share_a_last_bar():
    net = pgmdsl.loads("attribute N: 0..20 ~ Binomial(20, 0.5)").ground()
    lines = Drawn(net.draw("posteriors")).lines_of("N")
    assert lines[::2] == [*map(str, range(7, 14)), "14 others"]
    assert sum(map(float, lines[1::2])) == pytest.approx(1, abs=1e-3)


def test_the_junction_tree_covers_each_family_with_running_intersection():
    net = pgmdsl.loads(CONTAGION).ground()
    drawn = Drawn(net.draw("junction-tree"))
    cliques = {node: set(re.findall(r"#\d+|\w+(?:\([^)]*\))?", " ".join(lines))) for node, lines in drawn.lines.items()}
    tree = nx.Graph(map(tuple, drawn.graph.edges()))
    assert nx.is_tree(tree)
    assert any({"Cold(0)", "Cold(1)", "Cold(2)"} <= clique for clique in cliques.values())
    for name in net.to_networkx():
        assert nx.is_connected(tree.subgraph(node for node, clique in cliques.items() if name in clique))


def test_a_neighbourhood_shows_where_it_is_cut_off():
    drawn = Drawn(example("university").draw(around="Honors(mei)"))
    grades = ["Grade(mei, algebra)", "Grade(mei, logic)"]
    assert set(drawn.edges()) == {edge for grade in grades for edge in ((grade, "Honors(mei)"), ("+2 parents", grade))}
    assert "3 of 22 variables" in drawn.text


@pytest.mark.parametrize("view", ["network", "factors", "posteriors"])
def test_a_hub_is_summarised(view):
    drawn = Drawn(pgmdsl.loads(HUB).ground().draw(view, around="Hub"))
    assert ("Hub", "+1,994 children") in drawn.edges()
    assert "7 of 2,001 variables" in drawn.text
    assert "too many lie within the radius" in drawn.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"2,001 variables; the limit is 300\n.*--around"),
        ({"around": "On"}, "2,000 variables or more; the limit is 300"),
        ({"around": "Hub", "radius": -1}, "radius cannot be -1"),
        ({"view": "posterior"}, "did you mean `posteriors`"),
        ({"view": "slices"}, "no time slices"),
        ({"view": "plates", "around": "Hub"}, "shows the whole template"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PgmError, match=message):
        pgmdsl.loads(HUB).ground().draw(**options)


def test_too_many_edges_are_refused():
    text = "type S = 1..50\nplate s: S { attribute On(s): Bool\nplate r: S where r < s { feature On(r) == On(s) } }"
    with pytest.raises(PgmError, match="1,225 edges; the limit is 1,000"):
        pgmdsl.loads(text).ground().draw()


def test_the_engine_refuses_in_the_words_of_a_query():
    for view in ("posteriors", "junction-tree"):
        with pytest.raises(PgmError, match="exact inference needs"):
            example("student").draw(view, method="exact", memory=1)
    net = pgmdsl.loads("attribute A: Bool ~ Bernoulli(0.5)\nattribute B: Bool = A\nobserve A and not B").ground()
    with pytest.raises(PgmError, match="the evidence is impossible"):
        net.draw("posteriors")


@pytest.mark.parametrize("text", ["<b>", 'a"b', r"\N", "&amp;", "Zoë 名", "]]>", "end\\", "{a|b}", "&#60;"])
def test_users_text_stays_text(text):
    net = pgmdsl.loads(f"""
        class P
        plate p: P {{
          attribute `{text}X`(p): {{`{text}`, other}}
          feature `{text}F`: `{text}X`(p) == other
        }}
        skeleton {{ P: `{text}`, seen }}
        observe `{text}X`(seen) = `{text}`
    """).ground()
    assert {f"{text}X(p)", f"{text}F"} == set(Drawn(net.draw("plates")).nodes)
    assert {f"{text}X({text})", f"{text}X(seen)", f"{text}F"} == set(Drawn(net.draw("factors")).nodes)
    assert Drawn(net.draw()).lines_of(f"{text}X(seen)") == [f"= {text}"]
    assert Drawn(net.draw("posteriors")).lines_of(f"{text}X({text})")[0] == text
    assert f"{text}X({text})" in Drawn(net.draw("junction-tree")).nodes


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in EXAMPLES.glob("*/*.pgm") if path.stem == path.parent.name} - TOO_LARGE)
)
def test_every_view_of_every_example_renders_quietly(name, capfd):
    net = example(name)
    has_reals = net.model.program.template.has_reals
    for view in GRAPHS:
        if (view != "slices" or net.summary()["dynamic"]) and not (view == "junction-tree" and has_reals):
            assert Drawn(net.draw(view)).nodes
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("view", [view for view in GRAPHS if view != "slices"])
def test_an_empty_model_gives_an_empty_picture(view):
    assert not Drawn(pgmdsl.loads("class Nothing").ground().draw(view)).nodes


@pytest.mark.parametrize(
    ("ending", "signature"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml"), ("dot", b"digraph")]
)
def test_the_command_writes_the_format_of_the_ending(tmp_path, ending, signature):
    path = tmp_path / f"picture.{ending}"
    assert main(["draw", str(EXAMPLES / "university/university.pgm"), "-o", str(path)]) == 0
    assert path.read_bytes().startswith(signature)
    assert list(tmp_path.iterdir()) == [path]


def test_bad_paths_are_errors(tmp_path):
    picture = example("student").draw()
    with pytest.raises(PgmError, match="cannot tell the format"):
        picture.save(tmp_path / "picture.jpg")
    with pytest.raises(PgmError, match="cannot write"):
        picture.save(tmp_path / "absent" / "picture.svg")


def test_dot_needs_no_graphviz(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    picture = example("university").model.draw()
    picture.save(tmp_path / "plates.dot")
    with pytest.raises(PgmError, match=re.escape('pip install ".[draw]"')):
        picture.save(tmp_path / "plates.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["plates.dot"]
