"""Separation against networkx, moralisation and enumeration."""

import os
from itertools import combinations, pairwise, product
from math import prod
from random import Random

import networkx as nx
import pytest
from oracle.enumeration import Network, name_of
from oracle.generate import random_case
from structure_support import analysis_of, is_independent, random_dag, random_statement, written
from support import ask, failure

import pgmdsl
from pgmdsl import kernels

MORE = int(os.environ.get("PGM_SEEDS", "0"))


def require_active(dag, trail, given):
    nodes, marks = trail[::2], trail[1::2]
    assert len(set(nodes)) == len(nodes)
    assert all(dag.has_edge(*(ends if mark == "->" else ends[::-1])) for ends, mark in zip(pairwise(nodes), marks))
    for node, around in zip(nodes[1:], pairwise(marks)):
        is_collider = around == ("->", "<-")
        assert bool({node, *nx.descendants(dag, node)} & set(given)) if is_collider else node not in given


@pytest.mark.parametrize("is_compiled", [False, True])
def test_d_separation_trails_blankets_and_separators_agree_with_networkx(is_compiled):
    with kernels.forced(is_compiled):
        for seed in range(MORE or 25):
            dag, rng = random_dag(seed, 9, 0.25), Random(seed)
            analysis = pgmdsl.analyze(dag)
            assert analysis.blanket("V0").result == sorted(nx.moral_graph(dag)["V0"])
            for left, right, given in (random_statement(rng, dag) for _ in range(8)):
                answer = analysis.independent(written(left, right, given))
                assert bool(answer) == nx.is_d_separator(dag, set(left), set(right), set(given))
                if not answer:
                    assert answer.trail[0] in left and answer.trail[-1] in right
                    require_active(dag, answer.trail, given)
                sides, found = (set(left), set(right)), analysis.separator(written(left, right, given)).result
                if found is None:
                    assert nx.find_minimal_d_separator(dag, *sides, included=set(given)) is None
                else:
                    assert nx.is_minimal_d_separator(dag, *sides, {*found, *given}, included=set(given))


def random_chain_graph(rng, count):
    layer = sorted(rng.randrange(4) for _ in range(count))
    pairs = [(a, b) for a, b in combinations(range(count), 2) if rng.random() < (0.55 if layer[a] == layer[b] else 0.2)]
    graph = nx.DiGraph((f"V{a}", f"V{b}") for a, b in pairs + [(b, a) for a, b in pairs if layer[a] == layer[b]])
    graph.add_nodes_from(f"V{at}" for at in range(count))
    return graph


def test_chain_graph_separation_is_separation_in_the_moral_graph_of_the_ancestors():
    for seed in range(MORE or 40):
        graph = random_chain_graph(rng := Random(seed), 9)
        analysis = pgmdsl.analyze(graph)
        for left, right, given in (random_statement(rng, graph) for _ in range(8)):
            above = graph.subgraph(set().union(*({n, *nx.ancestors(graph, n)} for n in left + right + given)))
            moral = above.to_undirected()
            for component in nx.strongly_connected_components(above):
                moral.add_edges_from(combinations({p for node in component for p in above.pred[node]} - component, 2))
            moral.remove_nodes_from(given)
            expected = not any(nx.has_path(moral, x, y) for x, y in product(left, right))
            assert bool(analysis.independent(written(left, right, given))) == expected


def random_table(rng, parents, leaves):
    """A tree over some of the parents, as an expression and as a function of a world."""
    if not parents or rng.random() < 0.2:
        leaf = rng.choice(leaves)
        return str(leaf), lambda _: leaf
    test, *rest = rng.sample(parents, len(parents))
    (yes, if_yes), (no, if_no) = random_table(rng, rest, leaves), random_table(rng, rest, leaves)
    return f"(if {test} then {yes} else {no})", lambda world: (if_yes if world[test] else if_no)(world)


def random_local_model(rng):
    """Trees, gates, noisy-ors, components and loose factors over six Bools, and every world with its weight."""
    names, lines, weights = [f"V{at}" for at in range(6)], [], []
    at = 0
    while at < len(names):
        name, parents, kind = names[at], rng.sample(names[:at], min(at, rng.randint(1, 3))), rng.random()
        if kind < 0.25 and at < 4:
            inside = names[at : at + rng.choice([2, 3])]
            scopes = [rng.sample(inside, 2) + rng.sample(names[:at], min(at, rng.randint(0, 2))) for _ in range(3)]
            texts, tables = zip(*(random_table(rng, scope, [1, 1, 2, 5]) for scope in scopes))
            lines += ["component {", *(f"attribute {n}: Bool" for n in inside), *(f"factor {t}" for t in texts), "}"]

            def weight(world, inside=inside, tables=tables):
                others = (world | dict(zip(inside, values)) for values in product([False, True], repeat=len(inside)))
                return prod(t(world) for t in tables) / sum(prod(t(other) for t in tables) for other in others)

            weights.append(weight)
            at += len(inside)
            continue
        if kind < 0.45 and parents:
            text = "1 - 0.9" + "".join(f" * (if {parent} then 0.25 else 1)" for parent in parents)

            def chance(world, parents=parents):
                return 1 - 0.9 * 0.25 ** sum(world[parent] for parent in parents)
        else:
            text, chance = random_table(rng, parents, [0, 1] if kind < 0.65 and parents else [0.2, 0.2, 0.7, 1])
        lines.append(f"attribute {name}: Bool ~ Bernoulli({text})")
        weights.append(lambda world, name=name, chance=chance: chance(world) if world[name] else 1 - chance(world))
        at += 1
    if rng.random() < 0.25:
        text, table = random_table(rng, rng.sample(names, 3), [0, 1, 1, 3, 3])
        lines.append(f"factor {text}")
        weights.append(table)
    worlds = (dict(zip(names, values)) for values in product([False, True], repeat=len(names)))
    return "\n".join(lines), [(world, prod(each(world) for each in weights)) for world in worlds]


def test_what_contexts_cases_and_determinism_claim_holds_and_the_numeric_test_is_exact():
    beyond_the_graph = 0
    for seed in range(MORE or 40):
        text, worlds = random_local_model(rng := Random(seed))
        analysis = analysis_of(text)
        graph = pgmdsl.analyze(analysis.graph())
        for left, right, given in (random_statement(rng, worlds[0][0], 4) for _ in range(8)):
            context = {name: rng.random() < 0.5 for name in given if rng.random() < 0.5}
            left_over = [(w, p) for w, p in worlds if p and all(w[name] == value for name, value in context.items())]
            if not left_over:
                continue
            conditions = [f"{name} = {str(context[name]).lower()}" if name in context else name for name in given]
            statement, holds = written(left, right, conditions), is_independent(left_over, left, right, given)
            is_claimed, is_drawn = bool(analysis.independent(statement)), graph.independent(written(left, right, given))
            assert holds >= is_claimed >= bool(is_drawn), f"{text}\n{statement}"
            assert bool(analysis.test(statement)) == holds, f"{text}\n{statement}"
            beyond_the_graph += is_claimed and not is_drawn
    assert beyond_the_graph > 20


def test_what_is_claimed_of_random_programs_holds():
    claims = 0
    for seed in range(MORE or 30):
        if (case := random_case(seed)).fault:
            continue
        rng, analysis = Random(seed), analysis_of(case.inline_text, steps=case.program.steps)
        naive, interventions = Network(case.program), [each for each in case.program.evidence if each.keyword == "do"]
        if analysis.network.evidence.forced.size > len(interventions):
            continue
        worlds = [({name_of(v): world[v] for v in naive.named}, p) for world, p in naive.worlds(interventions)]
        names = list(worlds[0][0])
        spelled = {name.replace("`", ""): name for name in names}
        for left, right, given in (random_statement(rng, names) for _ in range(6)):
            answer, blanket = analysis.independent(written(left, right, given)), analysis.blanket(left).result
            assert not answer or is_independent(worlds, left, right, given), f"{case.inline_text}\n{answer}"
            assert answer or set(answer.trail[::2]) <= set(spelled)
            claims += bool(answer)
        blanket = [spelled[name] for name in blanket]
        assert is_independent(worlds, left, set(names) - {*left, *blanket}, blanket), case.inline_text
    assert claims > 20


CAUSES = """
class Cause
skeleton { Cause: 1..40 }
plate c: Cause { attribute On(c): Bool ~ Bernoulli(0.1) }
attribute Effect: Bool ~ Bernoulli(0.01) or any(Bernoulli(0.8) for c: Cause where On(c))
attribute Many: Bool = count(On(c) for c: Cause) >= 2
attribute Pick: Cause ~ Choice(1 for c: Cause)
attribute Picked: Bool = On(Pick)
"""


@pytest.mark.parametrize(
    ("statement", "holds"),
    [
        ("On(3); On(30) | Effect = false", True),
        ("On(3); On(30) | Effect = true", False),
        ("On(3); On(30) | Effect", False),
        ("Many; On(30) | On(3) = true, On(39) = true", True),
        ("Many; On(30) | On(3) = true, On(39) = false", False),
        ("Many; Effect | On", True),
        ("Many; Effect | On(1), On(2)", False),
        ("Picked; On(7) | Pick = 8", True),
        ("Picked; On(7) | Pick != 7, Pick != 8", True),
        ("Picked; On(7) | Pick = 7", False),
        ("On(3); On(30) | Picked, Pick", True),
        ("On(3); On(30) | On(3) or On(30)", False),
        ("On(3); On(30) | On(3) + On(30)", False),
        ("On(3); Many | do(Many = true)", True),
        ("On(c); On(1) for c: Cause where c > 1", True),
        ("On(1) and On(2); On(3)", True),
    ],
)
def test_wide_cpds(statement, holds):
    assert ask(CAUSES, f"independent({statement})") is holds


@pytest.mark.parametrize(
    ("context", "holds"),
    [
        ("Worst <= mid", True),
        ("Worst = mid", False),
        ("Worst >= mid", False),
        ("Top <= 1", True),
        ("Top != 1", False),
        ("Top >= 1, Level(3) = 2", True),
    ],
)
def test_a_bound_on_a_maximum_keeps_its_causes_apart(context, holds):
    text = """
    type Harm = {lo, mid, hi}
    plate c: 1..4 { attribute Level(c): 0..2 ~ [0.2, 0.3, 0.5] }
    attribute Top: 0..2 = max(Level(c) for c: 1..4)
    attribute Worst: Harm ~ max((if Level(c) > 0 then [0.2, 0.3, 0.5] else lo) for c: 1..4)
    """
    statement = f"(Level(1); Level(2) | {context})"
    assert ask(text, f"independent{statement}") is holds is (ask(text, f"information{statement}") < 1e-12)


def test_helpers_never_show():
    analysis = analysis_of(CAUSES)
    assert analysis.independent("On(3); On(30) | Effect").trail == ["On(3)", "->", "Effect", "<-", "On(30)"]
    assert len(analysis.parents("Effect").result) == 40
    assert set(analysis.blanket("On(1)").result) == {
        "Effect",
        "Many",
        "Pick",
        "Picked",
        *(f"On({c})" for c in range(2, 41)),
    }
    assert analysis.spurious("Pick = 2").result == [[f"On({c})", "->", "Picked"] for c in range(1, 41) if c != 2]


def test_observed_evidence_does_not_count_and_interventions_do():
    assert ask(CAUSES + "observe Many", "independent(On(1); On(2))")
    assert ask(CAUSES + "do Many = true", "parents(Many)") == []


def test_a_shared_draw_joins_those_that_read_it():
    text = "def Twice(x) { attribute Copy: Bool = x; return x }\nattribute A: Bool ~ Twice(Bernoulli(0.3))"
    analysis = analysis_of(text)
    assert analysis.independent("A; A.Copy").trail == ["A", "<->", "A.Copy"]
    assert analysis.blanket("A").result == ["A.Copy"]
    assert analysis.graph().undirected


def test_tables_that_only_stand_in_show_no_independence():
    text = """
    param p[Bool]: Prob
    attribute S: Bool ~ Bernoulli(0.5)
    attribute A: Bool ~ Bernoulli(0.5)
    attribute B: Bool ~ Bernoulli(if S then p[A] else 0.5)
    """
    assert not ask(text, "independent(A; B | S = true)")
    assert ask(text, "independent(A; B | S = false)")


REALS = """
attribute S: Bool ~ Bernoulli(0.5)
attribute A: Real ~ Normal(0, sd: 1)
attribute B: Real[2] ~ Normal([0, 0], cov: [[1, 0], [0, 1]])
attribute X: Real ~ if S then Normal(A, sd: 1) else Normal(B[1], sd: 1)
attribute Twice: Real = 2 * A
attribute Y: Real ~ Normal(Twice, sd: 1)
attribute High: Bool = Twice > 0
"""


@pytest.mark.parametrize(
    ("statement", "holds"),
    [
        ("A; B", True),
        ("A; B | X", False),
        ("A; B | X = 0.5", False),
        ("A; B | X, S", True),
        ("X; B | S = true", True),
        ("X; A | S = true", False),
        ("Y; High | A", True),
        ("Y; X | High = true", False),
        ("X; Y | A = 1", True),
    ],
)
def test_reals(statement, holds):
    assert ask(REALS, f"independent({statement})") is holds


def test_parents_and_blankets_of_reals_and_in_components():
    assert ask(REALS, "parents(X)") == ["A", "B", "S"]
    assert ask(REALS, "blanket(B)") == ["A", "S", "X"]
    text = """
    attribute A: Bool ~ Bernoulli(0.3); attribute B: Bool ~ Bernoulli(0.3)
    component { attribute C: Bool; attribute D: Bool; factor 1 + A * C; factor 1 + C * D; factor 1 + B * D }
    """
    assert ask(text, "parents(C)") == ["A"]
    assert ask(text, "blanket(A)") == ["B", "C"]


def test_a_long_trail_is_cut_in_text_and_whole_in_python():
    text = "plate t: Time { attribute X(t): Bool ~ Bernoulli(if not first(t) and X(t - 1) then 0.9 else 0.2) }"
    answer = analysis_of(text, steps=1500).independent("X(0); X(1499)")
    assert answer.trail[::2] == [f"X({t})" for t in range(1500)]
    assert "X(11) -> (1,476 more) -> X(1488)" in repr(answer)
    assert "(500 more)" in answer.to_dict()["trail"]


@pytest.mark.parametrize(
    ("text", "query", "message"),
    [
        (CAUSES, "independent(Many, Effect)", "two groups"),
        (CAUSES, "parents(Many | Effect)", "takes no condition"),
        (CAUSES, "blanket(Many or Effect)", "is not a variable"),
        (CAUSES, "independent(Many; Efect)", "did you mean `Effect`"),
        (CAUSES, "independent(Pick; Effect | On(1) = true, On(2) = true, not Many)", "impossible"),
        (REALS, "independent(A; X | B[0])", "is not a variable"),
        (REALS, "independent(A; X | B[0] = 1)", "only a part of B"),
    ],
)
def test_errors(text, query, message):
    assert message in failure(text, query)
