"""The pictures of a template: plates, slices and dependencies."""

import random
from itertools import combinations

import pytest
from test_draw import CONTAGION, Drawn, example

import pgmdsl
from pgmdsl.draw import style


def test_grade_lies_in_both_plates_and_under_its_guard():
    drawn = Drawn(example("university").model.draw())
    assert drawn.boxes() == {
        "s: Student": {"Smart(s)", "Grade(s, c)", "Honors(s)"},
        "c: Course": {"Hard(c)", "Grade(s, c)"},
        "where Takes(s, c)": {"Grade(s, c)"},
    }
    assert drawn.edges() == {
        ("Smart(s)", "Grade(s, c)"): "",
        ("Hard(c)", "Grade(s, c)"): "",
        ("Grade(s, c)", "Honors(s)"): "count over c",
    }
    assert [name for name, node in drawn.nodes.items() if node["peripheries"] == "2"] == ["Honors(s)"]


def plates_over(argument_lists):
    """A model with an attribute for each list of variables, and the nodes of each plate."""
    lines, members = [f"class {name.upper()}" for name in "abc"], {}
    for at, names in enumerate(argument_lists):
        signature, binders = f"X{at}({', '.join(names)})", [f"{name}: {name.upper()}" for name in names]
        earlier = [f"X{k}({', '.join(each)})" for k, each in enumerate(argument_lists[:at]) if set(each) <= set(names)]
        chance = " + ".join(["0.1", *(f"0.1 * {parent}" for parent in earlier[-2:])])
        lines.append(f"plate {', '.join(binders)} {{ attribute {signature}: Bool ~ Bernoulli({chance}) }}")
        for binder in binders:
            members.setdefault(binder, set()).add(signature)
    return pgmdsl.loads("\n".join(lines)), members


SUBSETS = [each for size in (1, 2, 3) for each in combinations("abc", size)]


@pytest.mark.parametrize("seed", range(3))
def test_three_overlapping_plates_hold_exactly_their_nodes(seed):
    model, members = plates_over(SUBSETS + random.Random(seed).choices(SUBSETS, k=2 * seed))
    assert Drawn(model.draw()).boxes() == members
    assert model.draw().dot == model.draw().dot


def test_plates_too_large_to_place_are_split_and_say_so():
    model, members = plates_over(SUBSETS * 5)
    drawn, found = Drawn(model.draw()), {}
    pending = drawn.graph.subgraphs()
    for box in pending:
        found.setdefault(box.graph_attr["label"], set()).update(drawn.name[node] for node in box.nodes())
        pending += box.subgraphs()
    assert found == members
    assert "boxes with the same label are one plate" in drawn.text


def test_factors_over_pairs_have_a_plate_of_their_own():
    drawn = Drawn(example("smokers").model.draw())
    assert drawn.boxes() == {
        "p: Person": {"Smokes(p)", "Cancer(p)", "rarity", "illness"},
        r"a: Person, b: Person\nwhere Friends(a, b) and a < b": {"peers"},
    }
    assert drawn.edges(directed=False)["Smokes(p)", "peers"] == "a, b"
    assert drawn.nodes["peers"]["shape"] == "box"


def test_guards_show_as_written_and_pairs_nest():
    model = pgmdsl.loads("""
        class P { mother: P?; age: Real }
        def Sibling(x, y) = x != y and x.mother == y.mother
        plate p: P where p.age > 3 {
          attribute Tall(p): Bool
          plate q: P where Sibling(p, q) { feature alike: Tall(p) == Tall(q) }
        }
    """)
    assert Drawn(model.draw()).boxes() == {
        "p: P": {"Tall(p)", "alike"},
        "where p.age > 3": {"Tall(p)"},
        r"q: P\nwhere p.age > 3\nand Sibling(p, q)": {"alike"},
    }


@pytest.mark.parametrize("view", ["plates", "dependencies"])
def test_self_edges_say_what_they_read(view):
    assert "p.mother" in Drawn(example("pedigree").model.draw(view)).edges()["Copies(p)", "Copies(p)"]
    assert Drawn(example("umbrella").model.draw(view)).edges()["Rain(t)", "Rain(t)"].strip() == "t - 1"


def test_shading_follows_the_program_then_the_real_evidence():
    net = example("umbrella")
    assert Drawn(net.model.draw()).filled(style.SHADE) == {"Umbrella(t)"}
    assert Drawn(net.draw("plates")).filled(f"{style.SHADE};0.5:{style.PAPER}") == {"Umbrella(t)"}
    assert Drawn(net.observe("Umbrella(4)").draw("plates")).filled(style.SHADE) == {"Umbrella(t)"}


def test_slices_show_longer_lags_and_static_parents():
    drawn = Drawn(pgmdsl.loads(CONTAGION).draw("slices"))
    assert drawn.boxes() == {
        "slice t - 2": {"Cold(t - 2)"},
        "slice t - 1": {"Cold(t - 1)", "Sick(p, t - 1)"},
        "slice t": {"Cold(t)", "Sick(p, t)"},
    }
    assert set(drawn.edges()) == {
        *((parent, "Cold(t)") for parent in ("Cold(t - 1)", "Cold(t - 2)")),
        *((parent, "Sick(p, t)") for parent in ("Cold(t)", "Virulent", "Sick(p, t - 1)")),
    }
    assert "Meets(p, q)" in drawn.edges()["Sick(p, t - 1)", "Sick(p, t)"]


def test_an_imported_network_is_only_its_graph(tmp_path):
    (tmp_path / "two.bif").write_text("""network two {}
        variable A { type discrete [2] { a, b }; }
        variable B { type discrete [2] { a, b }; }
        probability (A) { table 0.5, 0.5; }
        probability (B | A) { (a) 0.1, 0.9; (b) 0.3, 0.7; }""")
    drawn = Drawn(pgmdsl.load(tmp_path / "two.bif").draw())
    assert (set(drawn.edges()), drawn.boxes()) == ({("A", "B")}, {})


def test_an_aggregate_shows_its_own_guard_and_not_its_fallback():
    model = pgmdsl.loads("""
        class P
        relation R(P, P)
        plate p: P {
          attribute X(p): Bool ~ Bernoulli(0.5)
          attribute Y(p): Bool = (max(X(q) for q: P where R(p, q) else any(R(r, p) for r: P where r != p)))
        }
    """)
    assert Drawn(model.draw()).edges()["X(p)", "Y(p)"] == "max over q where R(p, q)"


def test_a_network_too_large_to_ground_has_its_plates():
    model = """
    attribute Mood: Bool ~ Bernoulli(0.5)
    plate p: 1..100000, q: 1..100000 { attribute Knows(p, q): Bool ~ Bernoulli(if Mood then 0.2 else 0.1) }
    """
    drawn = Drawn(pgmdsl.loads(model).ground().observe("Mood").draw("plates"))
    assert drawn.nodes == Drawn(pgmdsl.loads(model + "observe Mood").draw()).nodes
    assert drawn.nodes != Drawn(pgmdsl.loads(model).draw()).nodes
