"""Questions of independence."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.analysis import notation, route
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.numeric import numeric_oracle
from pgmdsl.analysis.questions import posed
from pgmdsl.analysis.separation import ids
from pgmdsl.analysis.statements import require_listable, statements_of
from pgmdsl.analysis.structure import Structure
from pgmdsl.analysis.views import edges_of
from pgmdsl.api.analysis.graphs import Graph
from pgmdsl.api.analysis.oracles import Consulting, Variables, case_oracle, listed
from pgmdsl.api.analysis.verdicts import Separation, Verdict
from pgmdsl.api.answer import Answer
from pgmdsl.api.network import Network
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import counted, error, listing
from pgmdsl.query.reports import Report, edge_list, name_list, verdict
from pgmdsl.query.settings import Provenance

if TYPE_CHECKING:
    from pgmdsl.cases.columns import Coded


class Independence(Consulting):
    """A statement is written as in a query: `"X, W; Y | Z, C = c"`. Observed evidence is no part of it."""

    def graph(self) -> Graph:
        """The graph of the named variables, after any interventions."""
        return self.graph_answer("graph", self.structure)

    def independent(self, statement: str) -> Separation:
        """Whether the structure guarantees it. If not, the answer has an active trail, and can draw it."""
        title = f"independent({statement})"
        if isinstance(self.source, Network):
            query = self.source.checked(title)
            question = posed(self.source.instance, query, takes_expressions=True)
            situation, (left, right, bare) = question.situation, question.groups
            count = situation.network.named_count
            groups = [left, right, ids(bare, np.flatnonzero(situation.states[:count] >= 0))]
            report, trail = route.independence(question, query)
            return Separation(title, report, trail, groups, question.names_of, count, lambda: self.structure)
        groups, count = self._groups(statement), self._separator.count
        search = self._separator.search(*groups)
        trail = None if search.is_separated else search.trail(np.ones(count, bool))
        report = route.refutation(trail, self._names) if trail else verdict(True)
        return Separation(title, report, trail, groups, self._names, count, lambda: self.structure)

    def _groups(self, statement: str) -> list[Ints]:
        """The two sides and the given variables, of a statement with no context."""
        if isinstance(self.source, Network):
            query = self.source.checked(f"independent({statement})")
            groups, has_context = posed(self.source.instance, query).groups, bool(query.conditions)
        else:
            *names, context = notation.parse_statement(statement)
            groups, has_context = [ids(notation.positions(each, self.structure.names)) for each in names], bool(context)
        if has_context:
            raise error(None, f"`{statement}` gives a value, which means nothing to a graph", "name only variables")
        return groups

    def parents(self, variables: Variables) -> Answer:
        return self._neighbours(
            "parents", variables, lambda nodes: ids(set().union(*(self.structure.parents[each] for each in nodes)))
        )

    def blanket(self, variables: Variables) -> Answer:
        """The fewest variables that separate these from all the others."""
        return self._neighbours("blanket", variables, lambda nodes: self._separator.blanket(nodes))

    def _neighbours(self, kind: str, variables: Variables, find: Callable[[Ints], Ints]) -> Answer:
        title = f"{kind}({listed(variables)})"
        if isinstance(self.source, Network):
            return self.source.query(f"{kind}({self._as_source(variables)})")
        return self.answer(title, name_list(self._names(find(self._variables(variables)))))

    def separator(self, statement: str) -> Answer:
        """Variables that separate the two sides, with those after `|`, and of which none can be spared; or None."""
        title, (left, right, given) = f"separator({statement})", self._groups(statement)
        if (found := self._separator.minimal(left, right, given)) is None:
            report = Report(None, "there is none", notes=["a trail stays active whatever else is given"])
        else:
            report = name_list(self._names(found))._replace(headline="" if len(found) else "the empty set")
        return self.answer(title, report)

    def statements(self, kind: str = "") -> Answer:
        """The graph's `local` independences, or else its `pairwise` or `global` ones."""
        require_listable(kind := kind or "local", self._separator.count)
        report = notation.statements_report(statements_of(self.structure, kind), self.structure.names)
        return self.answer(f"{kind} statements", report)

    def spurious(self, context: str) -> Answer:
        """The edges that a context such as `"Applies = false"` leaves without effect."""
        query = self.network.checked(f"loglik(| {context})")
        situation = posed(self.network.instance, query).situation
        unnamed = [""] * situation.network.named_count
        after = MixedGraph(unnamed, *edges_of(Structure(situation).without_spurious(query.span)))
        rows: list[list[str]] = []
        for mark, edges in zip(("->", "--"), edges_of(situation)):
            rows += ([first, mark, second] for first, second in zip(*map(self._names, after.unjoined(edges))))
        return self.answer(f"spurious({context})", edge_list(rows, counted(len(rows), "edge"), rows), "separation")

    def test(self, statement: str, *, significance: float | None = None) -> Verdict:
        """Whether it holds in the distribution itself: by exact inference on a model, by a G-test on cases."""
        title = f"test({statement})"
        if not isinstance(self.source, Network | MixedGraph):
            return _test_cases(title, self.source, notation.parse_statement(statement), significance)
        self._refuse_significance(significance)
        query = self.network.checked(f"independent({statement})")
        question = posed(self.network.instance, query, takes_expressions=True)
        structure = Structure(question.situation)
        left, right, bare = question.groups
        if structure.independent(left, right, bare, query.span).shown_by:
            return Verdict(title, verdict(True, ["the structure guarantees it"]), Provenance("separation"))
        variables, nodes = _numbered(question.groups)
        names = question.names_of(variables)
        oracle = numeric_oracle(question.situation, structure.separator, variables, names, self.settings.memory)
        holds, gap, measure = oracle.departure(*nodes)
        note = "the distribution has it, though the structure does not show it" if holds else f"{measure} is {gap:.6g}"
        return Verdict(title, verdict(holds, [note], departure=gap), oracle.provenance)


def _numbered(groups: list[Ints]) -> tuple[Ints, list[list[int]]]:
    """The variables of a statement, and its three groups as positions among them. What is given is on neither side."""
    left, right, given = (np.unique(each) for each in groups)
    left, right = np.setdiff1d(left, given), np.setdiff1d(right, given)
    if not (len(left) and len(right)) or len(np.intersect1d(left, right)):
        raise error(None, "a variable is in two places of the statement", "name each once")
    variables = ids(left, right, given)
    nodes = np.split(np.arange(len(variables)), np.cumsum([len(left), len(right)]))
    return variables, [each.tolist() for each in nodes]


def _test_cases(title: str, cases: Coded, written: notation.Written, significance: float | None) -> Verdict:
    rows = np.ones(cases.codes.shape[1], bool)
    for column, value in zip(notation.positions(written.context, cases.names), written.context.values()):
        if value not in (labels := list(cases.types[column].labels)):
            raise error(None, f"`{cases.names[column]}` has no value `{value}`", f"its values are {listing(labels)}")
        rows &= cases.codes[column] == labels.index(value)
    variables, nodes = _numbered([ids(notation.positions(names, cases.names)) for names in written[:3]])
    oracle = case_oracle(cases, variables, significance, rows)
    statistic, degrees, count, p_value = (float(each[0]) for each in oracle.test(*nodes))
    if np.isnan(p_value):
        message = f"{counted(int(count), 'case')} are too few to test `{title[5:-1]}`"
        raise error(None, message, "the G-test needs five for each degree of freedom: name fewer variables")
    figures = {"statistic": statistic, "degrees_of_freedom": int(degrees), "p_value": p_value}
    provenance = Provenance("G-test", False, figures | {"cases": int(count), "significance": oracle.significance})
    return Verdict(title, verdict(p_value >= oracle.significance), provenance)
