"""The same distribution in another form."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pgmdsl.analysis import conversions
from pgmdsl.analysis.canonical import canonical, require_few
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.notation import name_list, positions
from pgmdsl.analysis.potentials import Scope
from pgmdsl.analysis.tabular import Tabular, cpd_of, tabular_of
from pgmdsl.analysis.triangulation import maximal_cliques, triangulated
from pgmdsl.api.analysis.converted import Conversion, feature_report, table_report
from pgmdsl.api.analysis.cpd_views import FORMS, CpdView
from pgmdsl.api.analysis.graphs import Graph
from pgmdsl.api.analysis.oracles import Variables
from pgmdsl.api.analysis.subject import Analysed, require_one_of
from pgmdsl.api.loading import of_tables
from pgmdsl.api.network import Network
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import counted, error, listing
from pgmdsl.formats.forms import with_cpd, with_features
from pgmdsl.garbage import without_collecting
from pgmdsl.ground.evidence import no_evidence, with_evidence
from pgmdsl.model.imported import TableNetwork
from pgmdsl.query.reports import Report

Values = str | Mapping[str, Any]  # what would follow the `|` of a query, or values by variable


class Conversions(Analysed):
    def moral(self) -> Graph:
        """The undirected graph that joins the variables of each CPD or factor."""
        moral = self.structure.moral()
        added = _added(self.structure, moral)
        return self.graph_answer("moral graph", moral, _edge_notes("married", added), married=added)

    @without_collecting()
    def cliques(self) -> Graph:
        """The maximal cliques of the moral graph. As a network, it has a factor for each."""
        moral = self.structure.moral()
        return self._with_cliques("maximal cliques", moral, maximal_cliques(moral))

    @without_collecting()
    def triangulate(self, order: Variables = ()) -> Graph:
        """The chordal graph that eliminating the variables in this order makes of the moral graph."""
        moral = self.structure.moral()
        chordal, taken, cliques = triangulated(moral, _order(order, moral.names))
        added, names = _added(moral, chordal), [moral.names[each] for each in taken]
        notes = [*_edge_notes("fill edges", added), f"order of elimination: {listing(names, 20)}"]
        extras = {"fill": added, "order": names, "width": max(map(len, cliques), default=1) - 1}
        return self._with_cliques("triangulation", chordal, cliques, notes, **extras)

    @without_collecting()
    def factor_graph(self) -> Conversion:
        """Each CPD and factor as a factor. It is drawn with a square for each."""
        tables = conversions.undirected(tabular_of(self.network.situation())).as_tables()
        return self._converted("factor graph", tables, table_report, view="factors")

    def bayesian(self, order: Variables = ()) -> Conversion:
        """A Bayesian network in which parents come before their children in this order."""
        with self._explained(self.network.situation()) as situation:
            tabular = tabular_of(situation)
            tables = conversions.bayesian(tabular, _order(order, tabular.names)).as_tables()
        return self._converted("Bayesian network", tables, table_report)

    def reduce(self, context: Values = "") -> Conversion:
        """The unobserved variables, given the evidence and a context such as `"Applies, Grade = A"`."""
        with self._explained(_stating(self.network, context).situation()) as situation:
            tables = conversions.reduced(situation, self.settings.memory).as_tables()
        return self._converted("reduced network", tables, table_report)

    def cpd(self, variable: str, form: str = "table") -> Conversion:
        """This network, with a report of one CPD as a `table`, a `tree` or `rules`. It is saved in that form."""
        require_one_of(FORMS, form, "form")
        network = self.network
        if len(found := network.variables(variable)) != 1:
            message = f"`{variable}` names {counted(len(found), 'variable')}"
            raise error(None, message, "name one variable, with its arguments, as in `Grade(ann, cs170)`")
        view = CpdView(cpd_of(network.situation(), int(found[0])), network.grounding.network)
        report, source = view.as_form(form)
        answer = self.answer(f"CPD of {view.name}", report, "conversion")
        return Conversion.of(network, lambda: answer, source=lambda each: with_cpd(view.name, source, each._tables()))

    @without_collecting()
    def log_linear(self) -> Conversion:
        """An indicator feature for each cell of each table, weighted by its logarithm. A zero is a constraint."""
        tabular = conversions.undirected(tabular_of(self.network.situation()))
        require_few(tabular.potentials)
        return self._converted("log-linear form", tabular.as_tables(), feature_report, source=_as_features)

    @without_collecting()
    def canonical(self, reference: Values = "") -> Conversion:
        """The one set of features that are all false at the reference: by default, each variable's first value."""
        tabular = tabular_of(self.network.situation())
        require_few(tabular.potentials)
        terms = canonical(tabular, self._reference(reference, tabular))
        tables = tabular._replace(potentials=terms).as_tables()
        return self._converted("canonical parameterisation", tables, feature_report, source=_as_features)

    def _with_cliques(
        self, title: str, graph: MixedGraph, scopes: list[Scope], notes: Sequence[str] = (), **extras: Any
    ) -> Graph:
        cliques = [[graph.names[each] for each in clique] for clique in scopes]
        answer = self.graph_answer(title, graph, notes, cliques=cliques, **extras)
        headline = f"{counted(len(cliques), 'clique')}, the largest of {max(map(len, cliques), default=0)}"
        answer.content = Report(answer.result, headline, [("clique", list(map(", ".join, cliques)))], notes)
        return answer

    @without_collecting()
    def _converted(
        self, title: str, tables: TableNetwork, report: Callable[[TableNetwork], Report], **form: Any
    ) -> Conversion:
        network = of_tables(tables).populated((), {}, None)
        return Conversion.of(network, lambda: self.answer(title, report(tables), "conversion"), **form)

    def _reference(self, values: Values, tabular: Tabular) -> list[int]:
        network = self.network
        stated = _stating(network.with_only(no_evidence(network.grounding.network)), values).evidence
        if stated.weightings or stated.interventions:
            raise error(None, f"`{values}` is no assignment", "give values, as in `Grade = B, not Smart`")
        states: list[int] = stated.states[: len(tabular.names)].clip(min=0).tolist()
        return states


def _as_features(network: Network) -> Iterator[str]:
    return with_features(network._tables())


def _stating(network: Network, values: Values) -> Network:
    if not isinstance(values, str):
        return network.observe(values)
    stated = network.checked(f"loglik(| {values})").conditions if values.strip() else ()
    return network.with_only(with_evidence(network.grounding, network.evidence, map(Statement, stated)))


def _order(order: Variables, names: Sequence[str]) -> list[int] | None:
    if not order:
        return None
    places = positions(name_list(order) if isinstance(order, str) else order, names)
    if missing := sorted(set(range(len(names))) - set(places)):
        message = f"the order leaves out {listing(names[each] for each in missing)}"
        raise error(None, message, "name every variable once, or give no order")
    if len(places) > len(names):
        raise error(None, "the order names a variable twice", "name every variable once, or give no order")
    return places


def _added(before: MixedGraph, after: MixedGraph) -> list[list[str]]:
    return [[after.names[first], after.names[second]] for first, second in before.unjoined(after.lines).rows()]


def _edge_notes(label: str, edges: list[list[str]]) -> list[str]:
    return [f"{label}: {listing(map(' -- '.join, edges)) or 'none'}"]
