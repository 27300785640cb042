"""The local, pairwise and global independences of a graph."""

from collections.abc import Iterator

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.imaps import Statement
from pgmdsl.analysis.oracles import subsets
from pgmdsl.analysis.separation import Separator
from pgmdsl.diagnostics import error, suggest


def _undescended(graph: MixedGraph, node: int) -> set[int]:
    return set(range(len(graph.names))) - graph.descendants(node) - {node}


def _local(graph: MixedGraph) -> Iterator[Statement]:
    """Given its parents and neighbours, each variable is independent of the others that do not descend from it."""
    for node in range(len(graph.names)):
        yield Statement([node], _undescended(graph, node) - graph.boundary(node), graph.boundary(node))


def _pairwise(graph: MixedGraph) -> Iterator[Statement]:
    """It is independent of each of those, given the rest of them."""
    seen = set()
    for node in range(len(graph.names)):
        others = _undescended(graph, node)
        for other in sorted(others - graph.boundary(node)):
            if (key := (frozenset((node, other)), frozenset(others - {other}))) not in seen:
                seen.add(key)
                yield Statement([node], [other], others - {other})


def _global(graph: MixedGraph) -> Iterator[Statement]:
    """For each given set, variables that are separated from the same others go together. None is listed twice."""
    separator, nodes = Separator.of_graph(graph), range(len(graph.names))
    for given in subsets(nodes):
        alike: dict[tuple[int, ...], list[int]] = {}
        for node in (node for node in nodes if node not in given):
            alike.setdefault(tuple(separator.separated_from([node], given).tolist()), []).append(node)
        for right, left in alike.items():
            if alike.get(tuple(left)) != list(right) or left < list(right):
                yield Statement(left, right, given)


_KINDS = {"local": (_local, 2_000), "pairwise": (_pairwise, 150), "global": (_global, 12)}


def require_listable(kind: str, count: int) -> None:
    if kind not in _KINDS:
        raise error(None, f"there are no `{kind}` statements", suggest(kind, _KINDS, "write local, pairwise or global"))
    if count > (most := _KINDS[kind][1]):
        message = f"the graph has {count:,} variables; the limit for listing {kind} statements is {most:,}"
        raise error(None, message, "`independent` tests any one statement, and `blanket` gives a variable's own")


def statements_of(graph: MixedGraph, kind: str) -> list[Statement]:
    return [statement for statement in _KINDS[kind][0](graph) if statement.right]
