"""A ground network as pgm source, with an attribute for each variable and no plates."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, product
from operator import getitem

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.diagnostics import Span, error
from pgmdsl.formats.rendering import Listed, Names, cell_rows, lines, number_texts
from pgmdsl.formats.weights import extreme_log, log_of, short_weights, weights_of
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork, Table, numbered, objects

_Labels = tuple[str, ...]  # a variable's states, as source

_RESERVED = frozenset(
    "_ and attribute class component const constraint def do else extends factor false feature for given if iff "  # noqa: SIM905
    "implies import in is likelihood load match none not observe or param plate query relation return set skeleton "
    "symmetric then true type use where xor".split()
)
_INTEGER = re.compile(r"0|-[1-9][0-9]{0,13}|[1-9][0-9]{0,14}")
_BOOL = ("false", "true")
_MOST_ARMS_IN_FULL = 32  # a longer match gives its commonest row once, as `_`
_MOST_STATES_IN_FULL = 4  # a wider row that is mostly zeros names only the other states


def write(network: TableNetwork | NumberedNetwork) -> Iterator[str]:
    source = FlatSource(numbered(network))
    return chain(source.attributes(), source.factors(), source.evidence())


class FlatSource:
    def __init__(self, network: NumberedNetwork) -> None:
        _require_unlike_own_values(network)
        self._network, self._names = network, Names(map(name_text, network.names))
        self._labels = cache(label_texts)

    def attributes(self, written: Mapping[str, str] | None = None) -> Iterator[str]:
        """`written` has, for some variables with parents, what follows the type in place of the table."""
        nodes = self._network.nodes
        types = nodes.each(lambda table: f": {type_text(self._labels(table.axes[-1]))}")
        parents = nodes.scopes[:, :-1].copy()
        cpds = objects(self._cpd(table) for table in nodes.distinct)
        signs, bodies = (objects(cpd[part] for cpd in cpds)[nodes.table_of] for part in (0, 1))
        for name, text in (written or {}).items():
            if parents[at := self._network.names.index(name)].max(initial=-1) >= 0:
                signs[at], bodies[at], parents[at] = " ", text, -1
        return lines("attribute ", self._names.column, types, signs, self._match(parents), bodies, "\n\n")

    def factors(self) -> Iterator[str]:
        factors = self._network.factors.where(lambda table: not table.keyword)
        statements = [_factor_bodies(table.cells, tuple(map(self._labels, table.axes))) for table in factors.distinct]
        counts = np.array([len(own) for own in statements], np.int64)
        which = runs(offsets(counts)[factors.table_of], counts[factors.table_of])
        keywords, bodies = (objects(each[part] for own in statements for each in own)[which] for part in (0, 1))
        return lines(
            keywords, " ", self._match(factors.scopes.repeat(counts[factors.table_of], axis=0)), bodies, "\n\n"
        )

    def evidence(self) -> Iterator[str]:
        nodes, (variables, states, keywords) = self._network.nodes, self._network.findings
        labels = objects(
            map(getitem, nodes.each(lambda table: self._labels(table.axes[-1]))[variables], states.tolist())
        )
        yield from lines(keywords, " ", self._names.column[variables], " = ", labels, "\n")
        soft = self._network.factors.where(lambda table: table.keyword)
        weights = soft.each(lambda table: _by_name(self._labels(table.axes[0]), number_texts(weights_of(table.cells))))
        names = self._names.column[soft.scopes[:, -1]]
        yield from lines(soft.each(lambda table: table.keyword), " ", names, " likelihood ", weights, "\n")

    def _cpd(self, table: Table) -> tuple[str, str]:
        if not table.cells.size:
            return "", ""
        sign, rows = row_sources(table.cells, self._labels(table.axes[-1]))
        return f" {sign} ", _arms(tuple(map(self._labels, table.axes[:-1])), rows)

    def _match(self, scopes: Ints) -> Listed:
        return self._names.listed(scopes, ", ", "match ", " ")


def _require_unlike_own_values(network: NumberedNetwork) -> None:
    labels = {label for axis in {table.axes[-1] for table in network.nodes.distinct} for label in axis}
    for name, states in zip(network.names, network.nodes.each(lambda table: table.axes[-1]).tolist()):
        if name in labels and name in states and not _is_literal(states):
            message = f"pgm source cannot tell the variable `{name}` from its own value `{name}`"
            raise error(None, message, "rename it, or write another format")


def name_text(name: str, span: Span | None = None) -> str:
    if "`" in name or "\n" in name or not name:
        message = f"pgm source cannot hold the name {name[:80]!r}: it is empty or has a backtick or line break"
        raise error(span, message, "rename it")
    return name if name.isidentifier() and name.isascii() and name not in _RESERVED else f"`{name}`"


def _is_literal(states: tuple[str, ...]) -> bool:
    return states == _BOOL or all(map(_INTEGER.fullmatch, states))


def label_texts(states: tuple[str, ...], span: Span | None = None) -> _Labels:
    return states if _is_literal(states) else tuple(name_text(state, span) for state in states)


def type_text(labels: _Labels) -> str:
    return "Bool" if labels == _BOOL else f"{{{', '.join(labels)}}}"


def row_sources(table: Floats, labels: _Labels) -> tuple[str, list[str]]:
    """The sign before a CPD that has these distributions, and each of them as source."""
    if ((table == 0) | (table == 1)).all():
        return "=", [labels[state] for state in table.argmax(axis=-1).ravel().tolist()]
    return "~", _draw_texts(table, labels)


def _draw_texts(table: Floats, labels: _Labels) -> list[str]:
    rows = cell_rows(table)
    if len(labels) > _MOST_STATES_IN_FULL and np.count_nonzero(table) * 2 <= table.size:
        return [_by_name(*zip(*(pair for pair in zip(labels, row) if pair[1] != "0.0"))) for row in rows]
    columns: list[Sequence[str]] = list(zip(*rows))
    brackets = "[{}]"
    if labels == _BOOL or table.ndim == 1:
        columns, brackets = [[f"{label}: {cell}" for cell in cells] for label, cells in zip(labels, columns)], "{{{}}}"
    return [brackets.format("".join(row)) for row in zip(*map(_padded, columns[:-1]), columns[-1])]


def _factor_bodies(logs: Floats, axes: tuple[_Labels, ...]) -> list[tuple[str, str]]:
    """Weights where they are short and exact; otherwise logarithms, with a constraint for any zeros."""
    if extreme_log(logs) is None and np.array_equal(log_of(weights := short_weights(logs)), logs):
        return [("factor", _arms(axes, number_texts(weights)))]
    allowed = np.isfinite(logs)
    bodies = [("feature", _arms(axes, number_texts(np.where(allowed, logs, 0))))]
    if not allowed.all():
        bodies.append(("constraint", _arms(axes, [_BOOL[each] for each in allowed.ravel().tolist()])))
    return bodies


def _by_name(labels: Sequence[str], numbers: Sequence[str]) -> str:
    return "{" + ", ".join([f"{label}: {number}" for label, number in zip(labels, numbers)]) + "}"


def _padded(column: Sequence[str], ending: str = ", ") -> list[str]:
    width = max(map(len, column)) + len(ending)
    return [(text + ending).ljust(width) for text in column]


def _arms(axes: tuple[_Labels, ...], bodies: list[str]) -> str:
    if not axes:
        return bodies[0]
    cases = list(map("".join, product(*map(_padded, axes[:-1]), _padded(axes[-1], " "))))
    arms = list(zip(cases, bodies))
    common, repeats = Counter(bodies).most_common(1)[0]
    if len(arms) > _MOST_ARMS_IN_FULL and len(arms) > repeats > len(arms) // 8:
        arms = [*(arm for arm in arms if arm[1] != common), ("_".ljust(len(cases[0])), common)]
    return "{\n" + "".join([f"  {case}-> {body}\n" for case, body in arms]) + "}"
