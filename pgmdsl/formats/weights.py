"""A network as plain tables of weights, for the formats and tools that have no logarithms."""

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error, rounded
from pgmdsl.model.numbered import NumberedNetwork, Table, Tables, joined

_MOST_LOG = 708.0  # past this a weight overflows, or loses digits on its way to zero


def is_bayesian(network: NumberedNetwork) -> bool:
    return not network.factors.distinct and all(table.cells.size for table in network.nodes.distinct)


def uniform_if_free(table: Table) -> Table:
    size = len(table.axes[-1])
    return table if table.cells.size else table._replace(cells=np.full(size, 1 / size))


def log_of(weights: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(weights))


def extreme_log(logs: Floats) -> float | None:
    """A logarithm whose weight no float can hold, if there is one."""
    extremes = logs[np.isfinite(logs) & (np.abs(logs) > _MOST_LOG)]
    return float(extremes[0]) if extremes.size else None


def short_weights(logs: Floats) -> Floats:
    """The weights to twelve digits: a 30 that became a logarithm comes back as 30, not 30.000000000000004."""
    distinct, places = np.unique(logs, return_inverse=True)
    return np.array([float(f"{weight:.12g}") for weight in np.exp(distinct).tolist()])[places].reshape(logs.shape)


def weights_of(logs: Floats) -> Floats:
    """Weights whose logarithms are these to the last bit, wherever a float has such a logarithm."""
    weights = nearest = np.exp(logs)
    for candidate in (np.nextafter(nearest, 0), np.nextafter(nearest, np.inf), nearest, short_weights(logs)):
        weights = np.where(log_of(candidate) == logs, candidate, weights)
    return weights


def weight_tables(network: NumberedNetwork, holder: str) -> Tables:
    """The CPDs and the factors. Every variable is in a table and every table has a variable, as peers require."""
    nodes, factors = network.nodes, network.factors

    def as_weights(table: Table) -> Table:
        if (extreme := extreme_log(table.cells)) is not None:
            message = f"{holder} cannot hold this factor's weight of exp({rounded(extreme)})"
            raise error(table.span, message, "scale the factor, or write a flat `.pgm` file, which keeps logarithms")
        axes = table.axes or nodes.distinct[nodes.table_of[0]].axes[-1:]  # a constant is given the first variable
        return table._replace(cells=weights_of(table.cells) * np.ones([len(axis) for axis in axes]), axes=axes)

    scopes = np.column_stack([factors.scopes[:, :-1], factors.scopes[:, -1].clip(min=0)])
    tables = joined(nodes.where(lambda table: table.cells.size), factors.changed(as_weights)._replace(scopes=scopes))
    free = nodes.where(lambda table: not table.cells.size)
    is_alone = ~np.isin(free.scopes[:, -1], tables.scopes, kind="table")
    free = free.changed(lambda table: table._replace(cells=np.ones(len(table.axes[-1]))))
    return joined(tables, Tables(free.scopes[is_alone], free.table_of[is_alone], free.distinct))
