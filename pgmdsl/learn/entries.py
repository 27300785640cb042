"""Where each variable stands in the factors that read it, for the objectives that are sums of local terms."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, owners
from pgmdsl.network.factors import Factors, Role


class Entries(NamedTuple):
    """The places in the factors' scopes that hold a variable that is not given."""

    factor: Ints
    variable: Ints
    stride: Ints
    base: Ints  # its factor's cell, with this variable and the hidden ones in their first state
    hidden_others: Ints  # how many of its factor's other variables are hidden


def entries_of(factors: Factors, given: Ints, states: Ints) -> Entries:
    arities, scope = np.diff(factors.scope_start), factors.scope
    factor, strides = owners(arities), np.ones(len(scope), np.int64)
    for back in range(2, int(arities.max(initial=0)) + 1):
        places = factors.scope_start[1:][arities >= back] - back
        strides[places] = strides[places + 1] * factors.sizes[scope[places + 1]]
    shifts = strides * states[scope].clip(min=0)
    bases = factors.table_start + np.bincount(factor, shifts, len(arities)).astype(np.int64)
    own = np.flatnonzero((given[scope] < 0) & (factors.role[factor] != Role.DELETED))
    factor, variable, is_hidden = factor[own], scope[own], states[scope[own]] < 0
    hidden = np.bincount(factor[is_hidden], minlength=len(arities))[factor]
    return Entries(factor, variable, strides[own], bases[factor] - shifts[own], hidden - is_hidden)
