"""A ground network as pgm source, with an attribute for each variable and no plates."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.formats.rendering import OncePerTable, cell_rows, number_texts
from pgmdsl.formats.weights import extreme_log, log_of, short_weights, weights_of
from pgmdsl.model.imported import TableFactor, TableNetwork, TableNode

_Labels = tuple[str, ...]  # a variable's states, as source

_RESERVED = re.compile(
    "_|and|attribute|class|component|const|constraint|def|do|else|extends|factor|false|feature|for|given|if|iff|"
    "implies|import|in|is|likelihood|load|match|none|not|observe|or|param|plate|query|relation|return|set|skeleton|"
    "symmetric|then|true|type|use|where|xor"
)
_INTEGER = re.compile(r"0|-[1-9][0-9]{0,13}|[1-9][0-9]{0,14}")
_BOOL = ("false", "true")
_MOST_ARMS_IN_FULL = 32  # a longer match gives its commonest row once, as `_`
_MOST_STATES_IN_FULL = 4  # a wider row that is mostly zeros names only the other states


def write(network: TableNetwork) -> Iterator[str]:
    _require_writable(network.nodes)
    source = _Source(network.nodes)
    for node in network.nodes:
        yield source.attribute(node)
    for factor in network.factors:
        if not factor.keyword:
            yield source.factor(factor.scope, factor.log_table)
    for finding in network.findings:
        yield f"{finding.keyword} {source.names[finding.name]} = {source.label(finding.name, finding.state)}\n"
    for factor in network.factors:
        if factor.keyword:
            yield source.likelihood(factor)


class _Source:
    def __init__(self, nodes: Sequence[TableNode]) -> None:
        spell = cache(label_texts)
        self.names = {node.name: name_text(node.name) for node in nodes}
        self._states = {node.name: node.states for node in nodes}
        self._labels = {node.name: spell(node.states) for node in nodes}
        self._cpd, self._factor = OncePerTable(_cpd), OncePerTable(_factor_bodies)

    def label(self, name: str, state: str) -> str:
        return self._labels[name][self._states[name].index(state)]

    def attribute(self, node: TableNode) -> str:
        labels = self._labels[node.name]
        head = f"attribute {self.names[node.name]}: {'Bool' if labels == _BOOL else '{' + ', '.join(labels) + '}'}"
        if node.table is None:
            return f"{head}\n\n"
        sign, body = self._cpd(node.table, self._axes(node.parents), labels)
        return f"{head} {sign} {self._match(node.parents)}{body}\n\n"

    def factor(self, scope: Sequence[str], logs: Floats) -> str:
        bodies = self._factor(logs, self._axes(scope))
        return "".join(f"{keyword} {self._match(scope)}{body}\n\n" for keyword, body in bodies)

    def likelihood(self, factor: TableFactor) -> str:
        (name,) = factor.scope
        weights = _by_name(self._labels[name], number_texts(weights_of(factor.log_table)))
        return f"{factor.keyword} {self.names[name]} likelihood {weights}\n"

    def _axes(self, scope: Sequence[str]) -> tuple[_Labels, ...]:
        return tuple([self._labels[name] for name in scope])

    def _match(self, scope: Sequence[str]) -> str:
        return f"match {', '.join([self.names[name] for name in scope])} " if scope else ""


def _require_writable(nodes: Sequence[TableNode]) -> None:
    states_of = {node.name: node.states for node in nodes}
    hint = "rename it, or write another format"
    for name in (*states_of, *(state for states in dict.fromkeys(states_of.values()) for state in states)):
        if "`" in name or "\n" in name or not name:
            raise error(
                None, f"pgm source cannot hold the name {name!r}: it is empty or has a backtick or line break", hint
            )
    for name, states in states_of.items():
        if name in states and not _is_literal(states):
            raise error(None, f"pgm source cannot tell the variable `{name}` from its own value `{name}`", hint)


def name_text(name: str) -> str:
    return name if name.isascii() and name.isidentifier() and not _RESERVED.fullmatch(name) else f"`{name}`"


def _is_literal(states: tuple[str, ...]) -> bool:
    return states == _BOOL or all(map(_INTEGER.fullmatch, states))


def label_texts(states: tuple[str, ...]) -> _Labels:
    return states if _is_literal(states) else tuple(map(name_text, states))


def _cpd(table: Floats, axes: tuple[_Labels, ...], labels: _Labels) -> tuple[str, str]:
    if ((table == 0) | (table == 1)).all():
        return "=", _arms(axes, [labels[state] for state in table.argmax(axis=-1).ravel().tolist()])
    return "~", _arms(axes, draw_texts(table, labels))


def draw_texts(table: Floats, labels: _Labels) -> list[str]:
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
