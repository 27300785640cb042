"""An imported network's tables as params: the rows of its CPDs, and a weight for each cell of its factors."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.diagnostics import error, listing, suggest
from pgmdsl.learn.objectives.masses import Counter, late_counter
from pgmdsl.learn.objectives.objective import Batched
from pgmdsl.learn.params import Param, Params
from pgmdsl.learn.roles import roles_of
from pgmdsl.learn.sources import Score, Traits, together
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance
from pgmdsl.query.normalisers import fully_normalised
from pgmdsl.query.results import claim
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import situate


def learns_tables(template: Template) -> bool:
    """An imported network's tables are fitted unless the program has params of its own."""
    return bool(template.imported.nodes) and not roles_of(template, ())


class Tables(NamedTuple):
    """In the order in which their cells open the ground network's."""

    params: list[Param]
    cells: Floats

    @staticmethod
    def of(network: TableNetwork) -> "Tables":
        states, taken = {node.name: node.states for node in network.nodes}, {node.name for node in network.nodes}
        params, tables = [], []
        for node in (node for node in network.nodes if node.table is not None):
            labels = [states[name] for name in (*node.parents, node.name)]
            params.append(Param(node.name, "Dist", labels, np.asarray(node.table), "count", node.span))
            tables.append(params[-1].start.ravel())
        for factor in network.factors:
            start, name = np.nan_to_num(factor.log_table, neginf=0), claim(f"factor({', '.join(factor.scope)})", taken)
            params.append(Param(name, "Real", [states[each] for each in factor.scope], start, "weight", factor.span))
            tables.append(factor.log_table.ravel())
        return Tables(params, np.concatenate([np.empty(0), *tables]))

    def free(self, fix: Collection[str]) -> Params:
        names = [param.name for param in self.params]
        for name in (name for name in fix if name not in names):
            hint = suggest(name, names, f"a table is named after its variable: {listing(names)}")
            raise error(None, f"the network has no table `{name}` to fix", hint)
        if not (params := [param for param in self.params if param.name not in fix]):
            raise error(None, "every table is fixed, so there is nothing to fit", "fix fewer")
        return Params(params)

    def places(self, params: Params) -> Ints:
        """For each value of these params, its cell."""
        names = {param.name for param in params.params}
        is_free = [param.name in names for param in self.params]
        return np.flatnonzero(np.repeat(is_free, [param.start.size for param in self.params]))


def _with(cells: Floats, places: Ints, values: Floats) -> Floats:
    """A factor's zeros are constraints, and stay."""
    cells = cells.copy()
    cells[places] = np.where(cells[places] == -np.inf, -np.inf, values)
    return cells


def fitted_network(network: TableNetwork, params: Params, values: Floats) -> TableNetwork:
    tables = Tables.of(network)
    bounds = offsets(np.array([param.start.size for param in tables.params]))
    pieces = iter(np.split(_with(tables.cells, tables.places(params), values), bounds[1:-1]))
    nodes = [n if n.table is None else n._replace(table=next(pieces).reshape(n.table.shape)) for n in network.nodes]
    factors = [each._replace(log_table=next(pieces).reshape(each.log_table.shape)) for each in network.factors]
    return network._replace(nodes=nodes, factors=factors)


class TableSource:
    """The cells are the params, so the slopes are the expected counts."""

    def __init__(self, instance: Instance, params: Params, settings: Settings, cases: Batched | None) -> None:
        if instance.template.has_reals or instance.grounding.outlined:
            hint = "fit the network alone, or write its tables as params of type `Dist`"
            raise error(None, "an imported network's tables cannot be fitted beside Reals or very wide CPDs", hint)
        situation = fully_normalised(situate(instance.grounding, instance.evidence))
        factors, given = situation.factors, situation.only({"given"})
        self._cells, self._places = factors.cells, Tables.of(instance.template.imported).places(params)
        observed = situation.states[: situation.network.named_count] >= 0
        self._counter: Counter
        if cases is None:
            self._counter, self._count = late_counter(factors, situation.states, settings), 1
        else:
            self._counter, self._count = cases.counter(factors, situation.states), cases.count
            observed |= cases.observed
        keywords = {each.keyword for each in situation.evidence.findings}
        keywords |= {each.keyword for each in situation.evidence.weightings}
        is_normalised = instance.template.kind == "bayesian" and "given" not in keywords
        self._normaliser = None if is_normalised else late_counter(given.factors, given.states, settings)
        is_complete = bool(observed.all()) and (cases is None or cases.is_complete)
        self.traits = Traits(is_normalised, is_complete, not observed.all())

    def score(self, values: Floats, detail: bool = False) -> Score:
        cells = _with(self._cells, self._places, values)
        log_mass, counts, provenance, _ = self._counter(cells)
        weights = counts
        if self._normaliser:
            log_z, expected, how, _ = self._normaliser(cells)
            log_mass, provenance = log_mass - self._count * log_z, together([provenance, how])
            counts, weights = counts - self._count * expected, counts + self._count * expected
        return Score(log_mass, counts[self._places], provenance, weights[self._places] if detail else None)
