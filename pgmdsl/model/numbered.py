"""A network of full tables, held as arrays over numbered variables, since it may have millions of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.diagnostics import Span, counted
from pgmdsl.model.imported import TableNetwork

States = tuple[str, ...]


class Table(NamedTuple):
    """What the instances of a template have in common."""

    cells: Floats  # the probabilities of a node, or the logarithms of a factor; empty for a node with no CPD
    axes: tuple[States, ...]
    span: Span
    keyword: str | None = None  # "observe" or "given", if it is a likelihood and no part of the network


class Tables(NamedTuple):
    """Rows of variables, each with one of a few tables."""

    scopes: Ints  # (row, place): -1 pads a row on the left
    table_of: Ints  # (row,)
    distinct: Sequence[Table]

    def each(self, function: Callable[[Table], object]) -> Array:
        """For each row, the function of its table."""
        return objects(map(function, self.distinct))[self.table_of]

    def where(self, test: Callable[[Table], object]) -> "Tables":
        passes = np.array([bool(test(table)) for table in self.distinct], bool)
        rows, kept = passes[self.table_of], [table for table, ok in zip(self.distinct, passes) if ok]
        return Tables(self.scopes[rows], (np.cumsum(passes) - 1)[self.table_of[rows]], kept)

    def changed(self, change: Callable[[Table], Table]) -> "Tables":
        return self._replace(distinct=list(map(change, self.distinct)))

    def listed(self, names: Sequence[str]) -> Iterator[tuple[tuple[str, ...], Table]]:
        for scope, place in zip(self.scopes.tolist(), self.table_of.tolist()):
            yield tuple([names[variable] for variable in scope if variable >= 0]), self.distinct[place]


class Findings(NamedTuple):
    variables: Ints = np.empty(0, np.int64)
    states: Ints = np.empty(0, np.int64)
    keywords: Array = np.empty(0, object)


class NumberedNetwork(NamedTuple):
    names: Sequence[str]
    nodes: Tables  # a row for each variable, in order: its parents, then itself
    factors: Tables
    findings: Findings


def numbered(network: TableNetwork | NumberedNetwork) -> NumberedNetwork:
    if isinstance(network, NumberedNetwork):
        return network
    number = {node.name: place for place, node in enumerate(network.nodes)}
    states = [node.states for node in network.nodes]

    def tables(rows: list[tuple[Sequence[str], Floats, Span, str | None]]) -> Tables:
        scopes = [[number[name] for name in names] for names, *_ in rows]
        width = max([1, *map(len, scopes)])
        padded = np.array([[-1] * (width - len(scope)) + scope for scope in scopes], np.int32).reshape(-1, width)
        axes = (tuple([states[variable] for variable in scope]) for scope in scopes)
        return Tables(padded, np.arange(len(rows)), [Table(row[1], own, *row[2:]) for row, own in zip(rows, axes)])

    nodes = [(node, np.empty(0) if node.table is None else node.table) for node in network.nodes]
    seen = np.array([number[finding.name] for finding in network.findings], np.int64)
    seen_at = np.array([states[number[each.name]].index(each.state) for each in network.findings], np.int64)
    return NumberedNetwork(
        list(number),
        tables([((*node.parents, node.name), cells, node.span, None) for node, cells in nodes]),
        tables(list(network.factors)),
        Findings(seen, seen_at, objects(finding.keyword for finding in network.findings)),
    )


def joined(*parts: Tables) -> Tables:
    width, starts = max(part.scopes.shape[1] for part in parts), np.cumsum([0, *(len(part.distinct) for part in parts)])
    return Tables(
        np.concatenate([widened(part.scopes, width) for part in parts]),
        np.concatenate([part.table_of + start for part, start in zip(parts, starts)]),
        [table for part in parts for table in part.distinct],
    )


def widened(scopes: Ints, width: int) -> Ints:
    more = width - scopes.shape[1]
    return np.pad(scopes, ((0, 0), (more, 0)), constant_values=-1) if more > 0 else scopes


def objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, object)


def without_evidence(network: NumberedNetwork, keep_findings: bool = False) -> tuple[NumberedNetwork, str]:
    """The network, and what was left out in words; empty if nothing was."""
    factors = network.factors.where(lambda table: not table.keyword)
    findings = network.findings if keep_findings else Findings()
    counts = {
        "observation": len(network.findings.variables) - len(findings.variables),
        "likelihood": len(network.factors.scopes) - len(factors.scopes),
    }
    left_out = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    return network._replace(factors=factors, findings=findings), left_out
