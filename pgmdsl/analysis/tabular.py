"""A network as full tables over its named variables alone. The conversions read one, and make another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.graph import as_pairs, components
from pgmdsl.analysis.potentials import Potential, TooWide, chances_of, logarithm, potentials_in
from pgmdsl.analysis.summing import Summer
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import Source, Span, counted, error, listing
from pgmdsl.infer.indexing import scopes_of
from pgmdsl.model.imported import TableFactor, TableFinding, TableNetwork, TableNode
from pgmdsl.network.factors import Factors, Role, cpd_of_each
from pgmdsl.network.graph import Graph
from pgmdsl.network.network import Network
from pgmdsl.query.export import MOST_CELLS, MOST_VARIABLES
from pgmdsl.query.graphs import variable_names
from pgmdsl.query.normalisers import fully_normalised
from pgmdsl.query.situation import Situation

MOST_TABLE_CELLS = 2**24
_NOWHERE = Span(Source("<conversion>", ""), 0, 0)


class Finding(NamedTuple):
    keyword: str  # "observe" or "given"
    variable: int
    state: int


class Tabular(NamedTuple):
    names: Sequence[str]
    states: Sequence[tuple[str, ...]]
    potentials: Sequence[Potential]
    findings: Sequence[Finding] = ()
    weightings: Sequence[tuple[str, Potential]] = ()  # the likelihoods and observed conditions, with their keywords

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.states))

    def only(self, kept: Sequence[int]) -> "Tabular":
        """With these variables, numbered afresh. No table or evidence may hold another."""
        number = {variable: place for place, variable in enumerate(kept)}.__getitem__

        def moved(each: Potential) -> Potential:
            return Potential(tuple(map(number, each.scope)), each.logs, each.heads and tuple(map(number, each.heads)))

        return Tabular(
            [self.names[variable] for variable in kept],
            [self.states[variable] for variable in kept],
            list(map(moved, self.potentials)),
            [finding._replace(variable=number(finding.variable)) for finding in self.findings],
            [(keyword, moved(weights)) for keyword, weights in self.weightings],
        )

    def case(self, scope: Sequence[int], states: Sequence[int]) -> str:
        return ", ".join(f"{self.names[each]} = {self.states[each][state]}" for each, state in zip(scope, states))

    def named(self, scope: Sequence[int]) -> tuple[str, ...]:
        return tuple([self.names[variable] for variable in scope])

    def as_tables(self) -> TableNetwork:
        """A likelihood or a condition becomes a Bool child that is observed true, which any format can hold."""
        require_room(sum(each.logs.size for each in self.potentials))
        nodes = [TableNode(name, states, (), None, _NOWHERE) for name, states in zip(self.names, self.states)]
        cpds = [each.ending_with(each.child) for each in self.potentials if each.child is not None]
        chances = {key: chances_of(logs) for key, logs in {id(cpd.logs): cpd.logs for cpd in cpds}.items()}
        for (*parents, child), logs, _ in cpds:
            nodes[child] = nodes[child]._replace(parents=self.named(parents), table=chances[id(logs)])
        factors = [TableFactor(self.named(p.scope), p.logs, _NOWHERE) for p in self.potentials if p.child is None]
        findings = [TableFinding(self.names[v], self.states[v][s], _NOWHERE, word) for word, v, s in self.findings]
        taken = set(self.names)
        unused = (name for number in count(1) if (name := f"condition {number}") not in taken)
        for (keyword, weights), name in zip(self.weightings, unused):
            holds = np.exp(weights.logs - max(weights.logs.max(), 0))
            table = np.stack([1 - holds, holds], -1)
            nodes.append(TableNode(name, ("false", "true"), self.named(weights.scope), table, _NOWHERE))
            findings.append(TableFinding(name, "true", _NOWHERE, keyword))
        return TableNetwork(nodes, factors, findings)


def require_room(cells: int) -> None:
    if cells > MOST_CELLS:
        message = f"the converted network would have {cells:,} cells; the limit is {MOST_CELLS:,}"
        raise error(None, message, "convert a part of the data, or `reduce` the network first")


def bare_tabular(network: Network) -> Tabular:
    """The named variables, with no tables."""
    if network.named_count > MOST_VARIABLES:
        message = f"this network has {network.named_count:,} variables; the limit here is {MOST_VARIABLES:,}"
        raise error(None, message, "ground a part of the data at a time")
    return Tabular(variable_names(network), [block.states for block in network.blocks for _ in range(block.size)], ())


def whole_model(situation: Situation) -> Situation:
    """With every table that does not depend on the evidence."""
    if situation.has_reals:
        hint = "observe them, and `reduce` the network; or, for a Gaussian, ask `gaussian`"
        raise error(None, "this conversion makes tables, and the model has Reals", hint)
    for cpd in situation.grounding.outlined:
        message = f"the CPD of `{cpd.attribute.name}` has too many totals for a table"
        raise error(cpd.attribute.span, message, "`reduce` the network by values for most of its parents")
    return fully_normalised(situation)


def tabular_of(situation: Situation) -> Tabular:
    """The model after the interventions, with its evidence kept apart."""
    prior = whole_model(situation).only(())
    reader = Reader(prior.factors, np.full(len(prior.states), -1), prior.network)
    potentials = reader.potentials(reader.real_factors)
    for variable in np.unique(prior.evidence.forced).tolist():
        is_set = np.arange(prior.factors.sizes[variable]) == prior.states[variable]
        potentials.append(Potential((variable,), logarithm(is_set), (variable,)))
    return evidence_tabular(situation)._replace(potentials=potentials)


def cpd_of(situation: Situation, variable: int) -> Potential:
    """Over its parents in the order that it reads them, and then itself."""
    factors, network, name = situation.factors, situation.network, situation.network.name_of(variable)
    graph, cpd = Graph(factors, network.named_count), cpd_of_each(factors)[variable : variable + 1]
    if cpd[0] < 0:
        raise error(None, f"{name} has no CPD", "factors or an intervention decide it; `bayesian` gives it one")
    outlined = (situation.grounding.blocks[each.attribute].variables for each in situation.grounding.outlined)
    formulas = (group.scopes[:, -1] for _, group in situation.stand_ins if group.stands_for)
    if any(variable in children for children in (*outlined, *formulas)):
        message = f"the CPD of {name} has no table: it reads a Real, or too many totals"
        raise error(None, message, "`reduce` the network first")
    reader = Reader(factors, np.full(len(factors.sizes), -1), network)
    helpers = reader.helper_factors(cpd)
    if (graph.readers(graph.children_of(helpers[factors.role[helpers] == Role.CPD])).second != cpd).any():
        raise error(None, f"{name} shares a draw with another variable", "`bayesian` gives each a CPD of its own")
    (table,) = reader.potentials(cpd)
    return table.ending_with(variable)


def evidence_tabular(situation: Situation) -> Tabular:
    """The named variables and the evidence, with no tables."""
    observed, given = situation.evidence.states, situation.only(["given"]).states
    findings = [
        Finding("given" if given[variable] >= 0 else "observe", variable, int(observed[variable]))
        for variable in np.flatnonzero(observed >= 0).tolist()
    ]
    reader = Reader(situation.factors, np.full(len(situation.states), -1), situation.network)
    weightings = [
        (each.keyword, weights)
        for each in situation.evidence.weightings
        for weights in reader.potentials(situation.factors_of([each]))
    ]
    return bare_tabular(situation.network)._replace(findings=findings, weightings=weightings)


@contextmanager
def narrow_tables(network: Network) -> Iterator[None]:
    try:
        yield
    except TooWide as failure:
        names = [network.name_of(variable) for variable in failure.scope if variable < network.named_count]
        message = (
            f"this needs a table over {counted(len(names), 'variable')} or more ({listing(names, 4)}); "
            f"the limit is {MOST_TABLE_CELLS:,} cells"
        )
        raise error(None, message, "`reduce` the network by values for some of them first") from None


class Reader:
    """Gives factors as tables over their open named variables, with the helpers summed out."""

    def __init__(self, factors: Factors, states: Ints, network: Network) -> None:
        self._factors, self._states, self._network = factors, states, network
        self._graph = Graph(factors, network.named_count)
        self._summer = Summer(factors.sizes.tolist(), MOST_TABLE_CELLS)
        self._cpd_of = cpd_of_each(factors)

    @property
    def real_factors(self) -> Ints:
        live = np.flatnonzero(self._factors.role != Role.DELETED)
        return live[self._graph.children_of(live) < self._network.named_count]

    def potentials(self, chosen: Ints) -> list[Potential]:
        """One for each factor, in order, except that factors which share a draw make one together."""
        everything = np.append(chosen, self.helper_factors(chosen))
        with narrow_tables(self._network):
            tables = list(potentials_in(self._factors, everything, self._states, MOST_TABLE_CELLS))
            source = dict(zip(self._graph.children_of(everything).tolist()[len(chosen) :], tables[len(chosen) :]))
            if not source:
                return tables
            clumps = self._clumps(tables[: len(chosen)], source)
            return [
                each
                for own, helpers in clumps
                for each in self._summer.without([*map(source.__getitem__, sorted(helpers)), *own], helpers)
            ]

    def helper_factors(self, chosen: Ints) -> Ints:
        found, fresh = np.zeros(len(self._factors.role), np.bool_), chosen
        while len(fresh):
            scopes = scopes_of(self._factors, fresh)[0]
            above = self._cpd_of[scopes[scopes >= self._network.named_count]]
            fresh = np.unique(above[~found[above]])
            found[fresh] = True
        return np.flatnonzero(found)

    def _clumps(self, tables: list[Potential], source: dict[int, Potential]) -> list[tuple[list[Potential], set[int]]]:
        """Tables with the helpers behind them. A helper that is a function is summed out anew for each reader."""
        is_drawn = self._factors.role[self._cpd_of] == Role.CPD
        behind, first_reader = [_helpers_behind(table, source) for table in tables], dict[int, int]()
        draws = ((place, helper) for place, helpers in enumerate(behind) for helper in helpers if is_drawn[helper])
        ties = as_pairs((place, first_reader.setdefault(draw, place)) for place, draw in draws)
        clumps: dict[int, tuple[list[Potential], set[int]]] = defaultdict(lambda: ([], set()))
        for leader, table, helpers in zip(components(len(tables), ties).tolist(), tables, behind):
            clumps[leader][0].append(table)
            clumps[leader][1].update(helpers)
        return list(clumps.values())


def _helpers_behind(table: Potential, source: dict[int, Potential]) -> set[int]:
    found, waiting = set(), [table]
    while waiting:
        for variable in waiting.pop().scope:
            if variable in source and variable not in found:
                found.add(variable)
                waiting.append(source[variable])
    return found
