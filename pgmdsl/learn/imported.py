"""An imported network's tables as params: the rows of its CPDs, and a weight for each cell of its factors."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets
from pgmdsl.diagnostics import error, listing, suggest
from pgmdsl.learn.params import Param, Params
from pgmdsl.learn.roles import roles_of
from pgmdsl.learn.tracing.cells import Cells, Part
from pgmdsl.learn.tracing.graph import Node
from pgmdsl.learn.tracing.tracer import Trace
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance
from pgmdsl.query.results import claim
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


def table_trace(instance: Instance, params: Params, vector: Node, varying: Mask | None) -> Trace:
    """The cells are the params themselves. `varying` marks what a table of cases observes."""
    if instance.template.has_reals or instance.grounding.outlined:
        hint = "fit the network alone, or write its tables as params of type `Dist`"
        raise error(None, "an imported network's tables cannot be fitted beside Reals or very wide CPDs", hint)
    situation, places = (
        situate(instance.grounding, instance.evidence),
        Tables.of(instance.template.imported).places(params),
    )
    factors = situation.factors._replace(cells=_with(situation.factors.cells, places, vector.now))
    weights = np.flatnonzero(params.is_real & (factors.cells[places] > -np.inf))
    parts = [Part(places[own], is_log, vector[own]) for is_log, own in ((False, params.chances), (True, weights))]
    is_seen = situation.states[: situation.network.named_count] >= 0
    is_latent = not (is_seen if varying is None else is_seen | varying).all()
    cells = Cells(vector, params.is_real, factors.cells, parts)
    return Trace(
        situation._replace(factors=factors), cells, is_latent, are_components_given=True, has_hidden_draws=False
    )
