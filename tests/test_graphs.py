"""The graph of named variables, seen through the compiler's helpers."""

import random
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pgmdsl
from pgmdsl.diagnostics import PgmError
from pgmdsl.network.graph import Graph, neighbourhood, real_parents

EXAMPLES = Path(__file__).parent.parent / "examples"

VOTES = """
class Person
plate p: Person { attribute Votes(p): Bool ~ Bernoulli(0.5) }
attribute Passes: Bool = count(Votes(p) for p: Person) >= 2
skeleton { Person: 1..%d }
"""

CONTAGION = """
class Person
relation Knows(Person, Person)
plate p: Person {
  attribute Carrier(p): Bool ~ Bernoulli(0.1)
  attribute Sick(p): Bool ~ any(Carrier(q) and Bernoulli(0.5) for q: Person where Knows(p, q))
}
"""


def parent_names(net, name):
    network = net.grounding.network
    return [network.name_of(each) for each in real_parents(network, int(net.variables(name)[0]))]


def graph_of(net):
    network = net.grounding.network
    return Graph(network.factors, network.named_count)


def contagion(seed):
    chance = random.Random(seed)
    knows = sorted({(chance.randrange(15), chance.randrange(15)) for _ in range(30)})
    tuples = "; ".join(f"Knows({p}, {q})" for p, q in knows)
    return pgmdsl.loads(CONTAGION + f"skeleton {{ Person: 0..14; {tuples} }}").ground(), knows


@pytest.mark.parametrize("count", [3, 600])
def test_real_parents_lie_behind_chains_of_helpers(count):
    net = pgmdsl.loads(VOTES % count).ground()
    assert net.summary()["helper_variables"] >= count - 1
    assert parent_names(net, "Passes") == [f"Votes({each})" for each in range(1, count + 1)]
    assert parent_names(net, "Votes(2)") == []


@pytest.mark.parametrize("seed", range(3))
def test_edges_are_those_of_the_relation(seed):
    net, knows = contagion(seed)
    assert set(net.to_networkx().edges) == {(f"Carrier({q})", f"Sick({p})") for p, q in knows}


@pytest.mark.parametrize("radius", range(5))
def test_a_neighbourhood_agrees_with_networkx(radius):
    net, knows = contagion(0)
    expected = nx.Graph([(f"Carrier({q})", f"Sick({p})") for p, q in knows])
    centre = f"Sick({knows[0][0]})"
    found = neighbourhood(graph_of(net), net.variables(centre), radius, 100, np.array([0]), 2)
    names = {net.grounding.network.name_of(each) for each in found.variables}
    assert names == set(nx.ego_graph(expected, centre, radius))
    assert not found.is_sampled


def test_a_hub_is_sampled_and_says_so():
    net = pgmdsl.loads(VOTES % 40).ground()
    found = neighbourhood(graph_of(net), net.variables("Passes"), 1, 10, np.array([0, 40]), 3)
    assert found.variables.tolist() == [0, 1, 2, 40]
    assert found.is_sampled


def test_nodes_carry_their_attribute_states_and_evidence():
    net = pgmdsl.load(EXAMPLES / "student/student.pgm").ground().observe({"HighScore": True}).do({"Grade": "A"})
    graph = net.to_networkx()
    assert graph.is_directed()
    assert set(graph.edges) == {("Intelligence", "HighScore"), ("Grade", "StrongLetter")}
    assert graph.nodes["Grade"] == {
        "attribute": "Grade",
        "states": ("A", "B", "C"),
        "observed": "A",
        "intervened": True,
    }
    assert graph.nodes["HighScore"]["observed"] == "true"
    assert graph.nodes["Difficulty"]["observed"] is None


def test_a_mixed_network_is_moralised_and_evidence_adds_no_edge():
    net = pgmdsl.loads("""
        attribute A: Bool ~ Bernoulli(0.5)
        attribute B: Bool ~ Bernoulli(0.5)
        attribute C: Bool = A or B
        attribute D: Bool
        feature C == D
        observe A != D
    """).ground()
    graph = net.to_networkx()
    assert not graph.is_directed()
    assert {"".join(sorted(edge)) for edge in graph.edges} == {"AB", "AC", "BC", "CD"}


def test_a_wide_constraint_joins_all_its_variables_up_to_a_limit(monkeypatch):
    net = pgmdsl.loads("""
        type Seat = 1..7
        plate s: Seat { attribute Taken(s): Bool }
        constraint count(Taken(s) for s: Seat) == 2
    """).ground()
    assert net.to_networkx().number_of_edges() == 21
    monkeypatch.setattr("pgmdsl.analysis.graph.MOST_EDGES", 20)
    with pytest.raises(PgmError, match="21 edges; the limit is 20"):
        net.to_networkx()


def test_networkx_gets_the_parents_of_a_component_married():
    net = pgmdsl.loads("""
        attribute X: Bool ~ Bernoulli(0.5)
        attribute Y: Bool ~ Bernoulli(0.5)
        component { attribute A: Bool; attribute B: Bool; feature A == X; feature A == B; feature B == Y }""").ground()
    assert set(map(frozenset, net.to_networkx().edges)) == set(map(frozenset, ["XA", "AB", "BY", "XY"]))
