"""I-maps, perfect maps, equivalence and closure, against their definitions."""

from itertools import combinations, permutations, product
from random import Random

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency
from structure_support import XOR, analysis_of, class_by_enumeration, edges_of, example, model_on, random_dag

import pgmdsl
from pgmdsl import kernels
from pgmdsl.analysis.equivalence import extension


def refusal(job, *arguments, **options):
    with pytest.raises(pgmdsl.PgmError) as raised:
        job(*arguments, **options)
    assert all(each.hint for each in raised.value.diagnostics)
    return str(raised.value)


@pytest.mark.parametrize("seed", range(12))
def test_the_procedure_recovers_the_class_of_a_random_dag(seed):
    dag = random_dag(seed, 7)
    expected, analysis = class_by_enumeration(dag), pgmdsl.analyze(dag)
    for found in (analysis.perfect_map(), analysis_of(model_on(dag, seed)).perfect_map()):
        assert found and edges_of(found) == expected
        assert all(nx.is_d_separator(dag, x, y, set(witness)) for (x, y), witness in found.witnesses.items())
    assert edges_of(analysis.equivalence_class()) == expected
    assert analysis.equivalent(found)


def test_the_third_rule():
    found = pgmdsl.analyze("A -> B -> D, A -> C -> D, A -> D").perfect_map()
    assert edges_of(found) == ({("B", "D"), ("C", "D"), ("A", "D")}, {frozenset("AB"), frozenset("AC")})


@pytest.mark.parametrize("seed", range(3))
def test_it_recovers_the_class_from_cases(seed):
    dag = random_dag(seed, 6, 0.35)
    cases = pgmdsl.loads(model_on(dag, seed)).ground().sample(20_000, seed=seed).to_frame()
    found = pgmdsl.analyze(cases).perfect_map(significance=0.001)
    assert found and not found.exact and edges_of(found) == class_by_enumeration(dag)
    order = list(nx.topological_sort(dag))
    assert set(pgmdsl.analyze(cases).imap(order, significance=0.001).directed) == set(dag.edges)
    assert pgmdsl.analyze(cases).is_imap(dag)
    dag.remove_edge(*next(iter(dag.edges)))
    assert not pgmdsl.analyze(cases).is_imap(dag)


def test_conflicting_tests_still_give_a_class_with_a_lost_edge_put_back():
    """`Echo` nearly repeats `Lung`, so it hides the weak edge from `Tube`."""
    text = """
    attribute Tube: Bool ~ Bernoulli(0.5)
    attribute Pump: Bool ~ Bernoulli(0.5)
    attribute Lung: Bool ~ Bernoulli(0.2 + 0.15 * Tube + 0.5 * Pump)
    attribute Echo: Bool ~ Bernoulli(if Lung then 0.99 else 0.01)
    """
    network, mended = pgmdsl.loads(text).ground(), 0
    for seed in range(8):
        found = pgmdsl.analyze(network.sample(5000, seed=seed).to_frame()).perfect_map()
        assert edges_of(found) == edges_of(pgmdsl.analyze(found).equivalence_class())
        if "put back" in repr(found):
            mended += 1
            assert not found and "4 variables, 3 edges" in repr(found) and "no DAG fits every test" in repr(found)
            assert network.analyze().equivalent(found)
    assert mended


@pytest.mark.parametrize("rule", ["A or B", "A"])
def test_a_function_or_a_copy_keeps_its_edges_in_cases(rule):
    text = f"""
    attribute A: Bool ~ Bernoulli(0.3); attribute B: Bool ~ Bernoulli(0.4); attribute F: Bool = {rule}
    attribute C: Bool ~ Bernoulli(if {"A" if rule == "A" else "F"} then 0.8 else 0.1)
    """
    network = pgmdsl.loads(text).ground()
    assert network.analyze().equivalent(pgmdsl.analyze(network.sample(5000).to_frame()).perfect_map())


def test_a_failed_perfect_map_becomes_a_network_only_if_that_keeps_the_distribution():
    assert "no perfect map" in refusal(analysis_of(XOR).perfect_map().to_network)
    ring = example("misconception")
    assert ring.distance(ring.perfect_map().to_network()).result["L1"] < 1e-12


def test_where_no_perfect_map_exists():
    for analysis, reason in ((example("misconception"), "new immorality"), (analysis_of(XOR), "claims C; A, B")):
        for source in (analysis, analysis.network.sample(3000).to_frame()):
            found = pgmdsl.analyze(source).perfect_map()
            assert not found and reason in found.result["reason"]
    assert analysis_of(XOR).perfect_map(structural=True)
    assert not pgmdsl.analyze("A -> B <- H -> C <- D").perfect_map("A, B, C, D")


def test_an_independence_that_the_procedure_never_meets_is_found():
    """B passes only one of its bits on to C, and gets only the other from A."""
    text = """
    attribute A: Bool ~ Bernoulli(0.5)
    attribute B: 0..3 ~ if A then [0.4, 0.4, 0.1, 0.1] else [0.1, 0.1, 0.4, 0.4]
    attribute C: Bool ~ Bernoulli(if B % 2 == 0 then 0.9 else 0.2)
    """
    assert "A; C holds" in analysis_of(text).perfect_map().result["reason"]


def test_the_distribution_can_have_what_the_graph_does_not_show():
    analysis = analysis_of(XOR)
    assert not analysis.independent("A; C") and analysis.test("A; C") and not analysis.test("A; B, C")
    rare = "attribute A: Bool ~ Bernoulli(1e-30)\nattribute B: Bool ~ Bernoulli(if A then 0.6 else 0.5)"
    assert not analysis_of(rare).test("A; B")


def test_gaussian_paths_that_cancel():
    text = """
    attribute A: Real ~ Normal(0, sd: 1000)
    attribute B: Real ~ Normal(0.3 * A, sd: 100)
    attribute C: Real ~ Normal(7 * B - 2.1 * A, sd: 50)
    attribute D: Real[2] ~ Normal([C, 0], cov: [[1000, 0], [0, 1]])
    """
    analysis = analysis_of(text)
    assert analysis.test("A; D") and not analysis.test("A; D | B")
    assert set(analysis.perfect_map().directed) >= {("A", "B"), ("C", "B")}


@pytest.mark.parametrize("seed", range(6))
def test_minimal_imaps_are_imaps_with_no_edge_to_spare(seed):
    dag = random_dag(seed, 6)
    order, model = Random(seed).sample(list(dag), 6), analysis_of(model_on(dag, seed))
    expected = {
        (parent, child)
        for at, child in enumerate(order)
        for parent in order[:at]
        if not nx.is_d_separator(dag, parent, child, set(order[:at]) - {parent})
    }
    for analysis in (pgmdsl.analyze(dag), model):
        found = analysis.imap(order)
        assert set(found.directed) == expected and analysis.is_imap(found)
        assert not any(analysis.is_imap(nx.restricted_view(found.to_networkx(), [], [edge])) for edge in expected)
        for by in ("blanket", "pairwise"):
            assert edges_of(analysis.markov_imap(by=by))[1] == set(map(frozenset, nx.moral_graph(dag).edges))
    joint = f"P({', '.join(dag)})"
    for graph in (found, model.markov_imap(), model.perfect_map()):
        assert graph.to_network().query(joint).result == pytest.approx(model.network.query(joint).result)


COPIES = "attribute A: Bool ~ Bernoulli(0.5)\nattribute B: Bool = A\nattribute C: Bool = B\nattribute D: Bool = C"


def test_zeros_can_keep_a_construction_from_giving_an_imap():
    analysis = analysis_of(COPIES)
    pairwise = analysis.markov_imap(by="pairwise")
    assert pairwise.undirected == [] and pairwise.result["is_imap"] is False
    local_only = "A -- B, C -- D"
    assert not analysis.is_imap(local_only) and analysis.is_imap("A -- C -- B -- D")
    ring = "\n".join(f"attribute {name}: Bool = A" for name in "EFGH")
    assert not analysis_of(f"{COPIES}\n{ring}").is_imap("A -- B -- C -- D -- A, E -- F -- G -- H -- E")


def separations(graph, names):
    analysis = pgmdsl.analyze(graph)
    statements = (f"{x}; {y} | {', '.join(z)}" for x, y, z in elementary(names))
    return [bool(analysis.independent(each.rstrip(" |"))) for each in statements]


def elementary(names):
    for x, y in combinations(names, 2):
        rest = [name for name in names if name not in (x, y)]
        yield from ((x, y, z) for size in range(len(rest) + 1) for z in combinations(rest, size))


@pytest.mark.parametrize("skeleton", ["AB BC CD", "AB BC CD DA"])
def test_graphs_are_equivalent_when_they_separate_alike(skeleton):
    graphs = {}
    for marks in product(["->", "<-", "--"], repeat=len(skeleton.split())):
        text = ", ".join(f"{a} {mark} {b}" for (a, b), mark in zip(skeleton.split(), marks))
        try:
            graphs[text] = separations(text, "ABCD")
        except pgmdsl.PgmError as failure:
            assert "cycle" in str(failure)
    for one, other in Random(0).sample(list(combinations(graphs, 2)), 150):
        assert bool(pgmdsl.analyze(one).equivalent(other)) == (graphs[one] == graphs[other]), (one, other)
        is_imap = all(mine >= claimed for mine, claimed in zip(graphs[one], graphs[other]))
        assert bool(pgmdsl.analyze(one).is_imap(other)) == is_imap, (one, other)


@pytest.mark.parametrize(
    "graph", ["A -> C <- B -> D, C -> E", "A -- B -- C -- D -- A, D -- E", "A -> C -- D <- B, C -> E"]
)
def test_each_kind_of_statements_has_all_the_separations_for_its_closure(graph):
    analysis = pgmdsl.analyze(graph)
    for kind in ("local", "pairwise", "global"):
        closure = map(as_sets, pgmdsl.closure(analysis.statements(kind).result, positive=True).result)
        found = {(x | y, z) for x, y, z in closure}
        shown = [(frozenset((x, y)), frozenset(z)) in found for x, y, z in elementary("ABCDE")]
        assert shown == separations(graph, "ABCDE")


def naive_closure(statements, is_positive):
    found, size = set(statements), 0
    while len(found) > size:
        size = len(found)
        for x, y, z in list(found):
            found.add((y, x, z))
            for w in (frozenset(each) for count in range(1, len(y)) for each in combinations(y, count)):
                found |= {(x, y - w, z), (x, y - w, z | w)}
        for (x, y, z), (same, w, other) in permutations(list(found), 2):
            if x == same and other == z | y:
                found.add((x, y | w, z))
            if x == same and is_positive and w <= z and other == z - w | y:
                found.add((x, y | w, z - w))
    return found


def as_sets(text):
    sides, _, given = text.partition(" | ")
    return tuple(frozenset(each) - set(", ") for each in (*sides.split("; "), given))


@pytest.mark.parametrize("is_positive", [False, True])
def test_closure_is_what_the_rules_give(is_positive):
    for rng in map(Random, range(15)):
        texts = []
        for _ in range(4):
            x, y, *rest = ["A", *rng.sample("BCDE", 4)] if rng.random() < 0.7 else rng.sample("ABCDE", 5)
            more, given = rest[: rng.randint(0, 1)], rest[1 : rng.randint(1, 3)]
            texts.append(f"{x}; {', '.join([y, *more])} | {', '.join(given)}".rstrip(" |"))
        listed = list(map(as_sets, pgmdsl.closure(texts, positive=is_positive).result))
        both_ways = listed + [(y, x, z) for x, y, z in listed]
        assert len(set(both_ways)) == len(both_ways)
        assert set(both_ways) == naive_closure(map(as_sets, texts), is_positive)


def test_intersection_needs_a_positive_distribution():
    statements = "A; B | C and A; C | B"
    assert not pgmdsl.closure(statements, implies="A; B, C").result
    assert pgmdsl.closure(statements, implies="A; B, C", positive=True).result


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_g_test_agrees_with_scipy_and_leaves_blanks_out(is_compiled):
    x, y, z = np.random.default_rng(0).integers(0, [[3], [2], [3]], (3, 300))
    x[z == 2] %= 2
    tables = [np.histogram2d(x[10:][z[10:] == at], y[10:][z[10:] == at], (3 - (at == 2), 2))[0] for at in range(3)]
    statistic = sum(chi2_contingency(each, correction=False, lambda_="log-likelihood")[0] for each in tables)
    analysis = pgmdsl.analyze({"X": x.tolist(), "Y": y.tolist(), "Z": [None] * 10 + z[10:].tolist()})
    with kernels.forced(is_compiled):
        figures = analysis.test("X; Y | Z").diagnostics
        in_context = analysis.test("X; Y | Z = 2").diagnostics
        assert analysis.perfect_map().directed == []
    expected = {"statistic": statistic, "degrees_of_freedom": 5, "p_value": chi2.sf(statistic, 5), "cases": 290}
    assert figures == pytest.approx(expected | {"significance": 0.01})
    assert in_context["cases"] == tables[2].sum()


def test_a_graph_from_cases_becomes_a_fitted_network():
    for name, query in (("student", "P(Grade | HighScore)"), ("misconception", "P(B)")):
        network = example(name).network
        fitted = pgmdsl.analyze(network.sample(20_000).to_frame()).perfect_map().to_network()
        assert fitted.query(query).result == pytest.approx(network.query(query).result, abs=0.03)


def test_refusals():
    student, few = example("student"), pgmdsl.analyze({"A": [0, 1] * 6, "B": [0, 0, 1] * 4, "Id": list(range(12))})
    assert "cycle through" in refusal(pgmdsl.analyze, "A -> B -- C -> A")
    assert "missing" in refusal(pgmdsl.analyze, "A -> , B")
    assert "cannot be analysed" in refusal(pgmdsl.analyze, 3)
    assert "named twice" in refusal(student.imap, "Grade, Grade")
    assert "did you mean `Grade`" in refusal(student.is_imap, "Grad -> Difficulty")
    assert "only one of the graphs" in refusal(student.equivalent, "Grade -> Difficulty")
    assert "only tests on a table" in refusal(student.perfect_map, significance=0.05)
    assert "new immorality" in refusal(example("misconception").equivalence_class)
    assert "no distribution" in refusal(pgmdsl.analyze("A -> B").graph().to_network)
    assert "`Id` has 12 values in 12 cases" in refusal(few.perfect_map)
    assert "has no graph" in refusal(few.independent, "A; B")
    assert "two places" in refusal(pgmdsl.closure, "A; A")
    assert "more than 100,000" in refusal(pgmdsl.closure, "A; " + ", ".join(f"B{at}" for at in range(40)))


def test_a_large_grid_has_no_equivalent_dag():
    grid = nx.relabel_nodes(nx.grid_2d_graph(60, 60), lambda at: f"X{at[0]}_{at[1]}")
    assert "no DAG is I-equivalent" in refusal(pgmdsl.analyze(grid).equivalence_class)
    dag, stuck = extension(graph := pgmdsl.analyze(grid).structure)
    assert len(stuck) == len(dag.order) == 3600 and dag.adjacent == graph.adjacent
