"""Random graphs and models for the tests of analysis, and independence by brute force."""

from collections import Counter
from itertools import combinations, product
from random import Random

import networkx as nx
from support import ROOT

import pgmdsl

XOR = "attribute A: Bool ~ Bernoulli(0.5)\nattribute B: Bool ~ Bernoulli(0.5)\nattribute C: Bool = A xor B\n"


def example(name):
    return pgmdsl.analyze(ROOT / "examples" / name / f"{name}.pgm")


def analysis_of(text, **options):
    return pgmdsl.loads(text).ground(**options).analyze()


def random_dag(seed, count, density=0.4):
    """Its nodes are not listed in a topological order."""
    rng, graph = Random(seed), nx.DiGraph()
    graph.add_nodes_from(names := [f"V{at}" for at in range(count)])
    graph.add_edges_from(pair for pair in combinations(rng.sample(names, count), 2) if rng.random() < density)
    return graph


def model_on(dag, seed):
    """With tables that are far from having any independence of their own."""
    rng, lines = Random(seed), []
    for node in dag:
        terms = "".join(f" + {rng.choice([-1, 1]) * rng.uniform(1.5, 2.5)} * ({p} - 0.5)" for p in dag.pred[node])
        lines.append(f"attribute {node}: Bool ~ Bernoulli(sigmoid({rng.uniform(-0.5, 0.5)}{terms}))")
    return "\n".join(lines)


def random_statement(rng, names, most=3):
    names = rng.sample(list(names), len(names))
    split = rng.choice([2, 2, 3]) if len(names) > 2 else 2
    return names[:1], names[1:split], names[split : split + rng.randint(0, most)]


def written(left, right, given):
    return f"{', '.join(left)}; {', '.join(right)}" + (f" | {', '.join(given)}" if given else "")


def is_independent(worlds, left, right, given):
    """`worlds` are assignments with their weights."""
    joint, with_left, with_right, alone = Counter(), Counter(), Counter(), Counter()
    for world, weight in worlds:
        x, y, z = (tuple(world[name] for name in names) for names in (left, right, given))
        joint[x, y, z] += weight
        with_left[x, z] += weight
        with_right[y, z] += weight
        alone[z] += weight
    return all(
        abs(joint[x, y, z] * alone[z] - p * q) <= 1e-9 * p * q
        for ((x, z), p), ((y, same), q) in product(with_left.items(), with_right.items())
        if z == same
    )


def edges_of(graph):
    return set(graph.directed), set(map(frozenset, graph.undirected))


def class_by_enumeration(dag):
    """The directed and the undirected edges of its class, from every way to direct its skeleton."""

    def immoralities(graph):
        pairs = ((a, z, b) for z in graph for a, b in combinations(sorted(graph.pred[z]), 2))
        return {(a, z, b) for a, z, b in pairs if not graph.has_edge(a, b) and not graph.has_edge(b, a)}

    wanted, edges, seen = immoralities(dag), list(dag.edges), set()
    fixed = {(end, z) for a, z, b in wanted for end in (a, b)}
    for choice in product(*([edge] if edge in fixed else [edge, edge[::-1]] for edge in edges)):
        other = nx.DiGraph(choice)
        if immoralities(other) == wanted and nx.is_directed_acyclic_graph(other):
            seen.update(choice)
    return {edge for edge in edges if edge[::-1] not in seen}, {frozenset(e) for e in edges if e[::-1] in seen}
