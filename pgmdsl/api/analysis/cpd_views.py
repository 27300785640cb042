"""One CPD as a table, a tree or rules: to read, as JSON, and as source."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pgmdsl.analysis.cpd_forms import Context, Split, Tree, distinct_rows, rules_of, tree_of
from pgmdsl.analysis.potentials import Potential
from pgmdsl.diagnostics import counted
from pgmdsl.formats.forms import spelled, spelled_rows
from pgmdsl.network.network import Network
from pgmdsl.query.reports import Report
from pgmdsl.query.results import Columns

FORMS = ("table", "tree", "rules")


class CpdView:
    def __init__(self, cpd: Potential, network: Network) -> None:
        """The child is the last of the scope."""
        *self._names, self.name = map(network.name_of, cpd.scope)
        *self._states, self._own = (network.block_of(variable).states for variable in cpd.scope)
        self._spelled = list(map(spelled, self._names, self._states))
        self._rows, self._numbers = distinct_rows(cpd.logs)
        self._sign, self._draws = spelled_rows(self._rows, self._own)

    def as_form(self, form: str) -> tuple[Report, str]:
        """The report, and what follows the variable's type in source."""
        if form == "table":
            cases = np.ndenumerate(self._numbers)
            return self._as_rules([(dict(enumerate(zip(states))), int(row)) for states, row in cases], "row")
        tree = tree_of(self._numbers)
        return self._as_tree(tree) if form == "tree" else self._as_rules(list(rules_of(tree)), "rule")

    def _as_rules(self, rules: list[tuple[Context, int]], noun: str) -> tuple[Report, str]:
        parents = sorted({parent for context, _ in rules for parent in context})
        columns: Columns = [(self._names[at], [self._values(at, each.get(at)) for each, _ in rules]) for at in parents]
        listed = [{"when": self._when(context), "probabilities": self._chances(row)} for context, row in rules]
        arms = [
            f"  {', '.join(self._pattern(at, context.get(at)) for at in parents)} -> {self._draws[row]}\n"
            for context, row in rules
        ]
        subjects = ", ".join(self._spelled[at][0] for at in parents)
        source = f"match {subjects} {{\n{''.join(arms)}}}" if parents else self._draws[0]
        columns += self._chance_columns([row for _, row in rules])
        return Report(self._value(f"{noun}s", listed), counted(len(rules), noun), columns), f"{self._sign} {source}"

    def _as_tree(self, tree: Tree) -> tuple[Report, str]:
        texts, rows = zip(*(self._outline(tree, "") if isinstance(tree, Split) else [("always", tree)]))
        headline = f"{tree.leaves} leaves" if isinstance(tree, Split) else "1 leaf"
        columns: Columns = [("when", texts), *self._chance_columns(list(rows))]
        return Report(
            self._value("tree", self._nested(tree)), headline, columns
        ), f"{self._sign} {self._match(tree, '')}"

    def _outline(self, tree: Split, indent: str) -> Iterator[tuple[str, int | None]]:
        for states, subtree in tree.branches:
            text = f"{indent}{self._names[tree.parent]} = {self._values(tree.parent, states)}"
            yield text, None if isinstance(subtree, Split) else subtree
            yield from self._outline(subtree, f"{indent}  ") if isinstance(subtree, Split) else ()

    def _nested(self, tree: Tree) -> dict[str, Any]:
        if not isinstance(tree, Split):
            return {"probabilities": self._chances(tree)}
        labels = self._states[tree.parent]
        branches = [{"values": [labels[at] for at in states], **self._nested(each)} for states, each in tree.branches]
        return {"test": self._names[tree.parent], "branches": branches}

    def _match(self, tree: Tree, indent: str) -> str:
        if not isinstance(tree, Split):
            return self._draws[tree]
        inner = f"{indent}  "
        arms = (
            f"{inner}{self._pattern(tree.parent, at)} -> {self._match(each, inner)}\n" for at, each in tree.branches
        )
        return f"match {self._spelled[tree.parent][0]} {{\n{''.join(arms)}{indent}}}"

    def _value(self, key: str, content: object) -> dict[str, Any]:
        return {"variable": self.name, "parents": self._names, key: content}

    def _when(self, context: Context) -> dict[str, list[str]]:
        return {self._names[at]: [self._states[at][state] for state in states] for at, states in context.items()}

    def _chances(self, row: int) -> dict[str, float]:
        return dict(zip(self._own, self._rows[row].tolist()))

    def _chance_columns(self, rows: list[int | None]) -> Columns:
        columns = zip(self._own, self._rows.T.tolist())
        return [(label, [None if row is None else chances[row] for row in rows]) for label, chances in columns]

    def _values(self, parent: int, states: tuple[int, ...] | None) -> str:
        return "_" if states is None else " | ".join(self._states[parent][state] for state in states)

    def _pattern(self, parent: int, states: tuple[int, ...] | None) -> str:
        return "_" if states is None else " | ".join(self._spelled[parent][1][state] for state in states)
