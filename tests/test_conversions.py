"""Each conversion keeps the distribution, in memory and in the file that it saves, and has the form that it names."""

import math
from itertools import combinations, product
from random import Random

import networkx as nx
import numpy as np
import pytest
from joints import SEEDS, example, joint_of
from support import ROOT

import pgmdsl
from pgmdsl.analysis import cpd_forms, projection
from pgmdsl.analysis.graph import MixedGraph


def analysis_of(name):
    return pgmdsl.analyze(ROOT / "examples" / name / f"{name}.pgm")


def assert_keeps(network, joint, names=None):
    names = joint.names if names is None else names
    assert joint_of(network, names) == pytest.approx(joint.of(names), rel=1e-8, abs=1e-12)


def reloaded(network, folder):
    network.export(folder / "saved.pgm")
    return pgmdsl.load(folder / "saved.pgm").ground()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_conversion_keeps_the_distribution(seed, tmp_path):
    (network, joint, _, prior), rng = example(seed), Random(seed)
    analysis, order = network.analyze(), rng.sample(joint.names, len(joint.names))
    for graph in (analysis.moral(), analysis.triangulate(order)):
        assert_keeps(converted := graph.to_network(), joint)
        assert {frozenset(line) for line in graph.undirected} <= set(map(frozenset, converted.to_networkx().edges))
    assert_keeps(analysis.factor_graph(), joint)
    assert_keeps(analysis.bayesian(), joint)
    assert_keeps(directed := analysis.bayesian(order), joint)
    assert directed.grounding.template.kind == "bayesian"
    assert all(order.index(each) < order.index(name) for name in order for each in directed.to_networkx().pred[name])
    assert_keeps(reloaded(analysis.log_linear(), tmp_path), joint)
    if left := (smaller := analysis.reduce()).report.result["variables"]:
        assert_keeps(smaller, joint, left)
    assert all(len(joint.of([name])) == 1 for name in set(joint.names) - set(left))
    if len(prior.chances) == math.prod(network.grounding.network.sizes[: len(order)].tolist()):
        assert_keeps(reloaded(analysis.canonical(), tmp_path), joint)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cpd_is_saved_in_its_form(seed, tmp_path):
    network, joint, *_ = example(seed)
    graph = network.analyze().structure
    name = graph.names[max(range(len(graph.names)), key=lambda each: len(graph.parents[each]))]
    try:
        converted = network.analyze().cpd(name, ("table", "tree", "rules")[seed % 3])
    except pgmdsl.PgmError as refusal:
        assert "has no CPD" in str(refusal) or "shares a draw" in str(refusal)
    else:
        assert_keeps(reloaded(converted, tmp_path), joint)


def fewest_leaves(table):
    if len(np.unique(table)) == 1:
        return 1
    slices = (
        {table.take(state, axis).tobytes(): table.take(state, axis) for state in range(size)}
        for axis, size in enumerate(table.shape)
    )
    return min(sum(map(fewest_leaves, each.values())) for each in slices)


@pytest.mark.parametrize("most_contexts", [0, 20_000], ids=["greedy", "searched"])
def test_exactly_one_rule_fits_each_case(most_contexts, monkeypatch):
    monkeypatch.setattr(cpd_forms, "_MOST_CONTEXTS", most_contexts)
    for seed in range(30):
        rng = np.random.default_rng(seed)
        table = rng.choice(3, rng.integers(2, 4, rng.integers(1, 5)), p=[0.8, 0.1, 0.1])
        rules = list(cpd_forms.rules_of(cpd_forms.tree_of(table)))
        for case, row in np.ndenumerate(table):
            assert [found for when, found in rules if all(case[at] in states for at, states in when.items())] == [row]
        assert not most_contexts or len(rules) == fewest_leaves(table)


def test_the_canonical_weights_are_those_of_the_definition():
    analysis, names = analysis_of("misconception"), "ABCD"
    joint, reference = joint_of(analysis.network, names), {"A": "true", "B": "false", "C": "true", "D": "false"}
    expected = {}
    for chosen in (each for size in range(1, 5) for each in combinations(names, size)):
        weight = 0
        for flips in product([False, True], repeat=len(chosen)):
            flipped = {name for name, flip in zip(chosen, flips) if flip}
            values = tuple(str((reference[name] == "true") != (name in flipped)).lower() for name in names)
            weight += (-1) ** flips.count(False) * math.log(joint[values])
        if abs(weight) > 1e-9:
            expected[" and ".join("not " * (reference[name] == "true") + name for name in chosen)] = weight
    found = analysis.canonical("A, C = true").report.result["features"]
    assert {each["feature"]: each["weight"] for each in found} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_triangulation_is_chordal_and_adds_nothing_to_a_chordal_graph(seed):
    graph = nx.relabel_nodes(nx.gnp_random_graph(14, 0.25, seed=seed), str)
    found = pgmdsl.analyze(graph).triangulate()
    chordal = found.to_networkx()
    assert nx.is_chordal(chordal)
    assert nx.utils.edges_equal(chordal.edges, [*graph.edges, *map(tuple, found.result["fill"])])
    assert set(map(frozenset, found.result["cliques"])) == set(nx.chordal_graph_cliques(chordal))
    assert pgmdsl.analyze(chordal).triangulate().result["fill"] == []


def test_a_graph_too_wide_for_any_table_is_still_triangulated():
    graph = nx.relabel_nodes(nx.complete_bipartite_graph(100, 100), str)
    assert pgmdsl.analyze(graph).triangulate().result["width"] == 100


def test_a_context_removes_the_edges_that_it_makes_spurious():
    parents = analysis_of("job_offer").reduce({"Applies": True, "HighScore": True}).report.result["parents"]
    assert parents == {"StrongLetter": [], "ByTree": [], "ByRules": [], "ByDiagram": []}


def test_a_context_shrinks_a_cpd_that_has_no_table():
    wide = "plate i: 1..40 { attribute X(i): Bool ~ Bernoulli(0.5) }\n"
    wide += "attribute Y: Bool ~ Bernoulli(sigmoid(sum(X(i) / sqrt(i + 0.5) for i: 1..40) - 5))"
    analysis = pgmdsl.analyze(pgmdsl.loads(wide))
    with pytest.raises(pgmdsl.PgmError, match="too many totals"):
        analysis.bayesian()
    context = "all(X(i) for i: 3..40)"
    expected = analysis.network.query(f"P(Y | {context})").result
    assert analysis.reduce(context).query("P(Y)").result == pytest.approx(expected)


def test_a_distribution_goes_onto_any_graph_that_it_factorises_over(monkeypatch):
    ring = analysis_of("misconception")
    joint, lines = joint_of(ring.network, "ABCD"), [(0, 1), (1, 2), (2, 3), (0, 3)]
    back = ring.bayesian().analyze().network_on(MixedGraph.of("ABCD", lines=lines))
    assert joint_of(back, "ABCD") == pytest.approx(joint)
    assert len(back.to_networkx().edges) == 4
    assert joint_of(ring.network_on(MixedGraph.of("CAB", lines=[(0, 1), (1, 2), (0, 2)])), "ABC") == pytest.approx(
        joint_of(ring.network, "ABC")
    )
    chain = ring.network_on(MixedGraph.of("ABCD", lines=lines[:3]))
    assert joint_of(chain, "BC") == pytest.approx(joint_of(ring.network, "BC"))
    with pytest.raises(pgmdsl.PgmError, match="fits no clique"):
        ring.network_on(MixedGraph.of("ACBD", lines=lines))
    monkeypatch.setattr(projection, "_MOST_CLIQUE_CELLS", 4)
    apart = ring.triangulate().to_network()
    assert joint_of(apart, "ABCD") == pytest.approx(joint)
    assert len(apart.to_networkx().edges) == 5


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda each: each.bayesian("Grade, Difficulty"), "leaves out Intelligence"),
        (lambda each: each.triangulate("Grad"), "did you mean `Grade`"),
        (lambda each: each.cpd("Grade", "trees"), "did you mean `tree`"),
        (lambda each: each.cpd("Grade, Difficulty"), "names 2 variables"),
        (lambda each: each.reduce("Grade = A, Grade != A"), "impossible"),
        (
            lambda _: pgmdsl.analyze(pgmdsl.loads("param w: Real; attribute X: Bool; feature w * X")).reduce(),
            "no value",
        ),
        (lambda each: each.canonical("Grade != A"), "no assignment"),
        (lambda each: each.network.do("Grade = A").analyze().canonical(), "Grade = B has probability zero"),
    ],
)
def test_what_cannot_be_converted(convert, message):
    with pytest.raises(pgmdsl.PgmError, match=message):
        convert(analysis_of("student"))


def test_a_gaussian_conversion_is_not_written_without_its_later_evidence(tmp_path):
    model = pgmdsl.loads("attribute X: Real ~ Normal(0, sd: 1)\nattribute Y: Real ~ Normal(X, sd: 1)")
    converted = pgmdsl.analyze(model).gaussian(form="bayesian")
    with pytest.raises(pgmdsl.PgmError, match="cannot be written with evidence"):
        converted.observe({"Y": 1.0}).export(tmp_path / "net.pgm")
