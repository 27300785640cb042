"""One variable's CPD over its real parents, with any helpers summed out."""

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer import exact
from pgmdsl.network.factors import freed, numbered
from pgmdsl.network.network import Network


def ground_table(network: Network, variable: int, parents: Ints) -> Floats:
    """(combination of the parents' states, own state): the joint that uniform parents give, normalised by row."""
    factors, scope = network.factors, np.append(parents, variable)
    table = exact.marginals(*numbered(freed(factors, parents), np.full(len(factors.sizes), -1, np.int32), scope[None]))
    table = table.reshape(-1, factors.sizes[variable])
    return table / table.sum(axis=1, keepdims=True)
