"""The factors of one law, restated over the variables of another."""

import numpy as np

from pgmdsl.analysis.potentials import group_of, logarithm, potentials_in
from pgmdsl.arrays import Ints, offsets
from pgmdsl.infer.indexing import children_of, scopes_of
from pgmdsl.infer.relevance import drop_barren
from pgmdsl.information.laws import Law, padded
from pgmdsl.limits import MOST_CELLS
from pgmdsl.network.factors import FactorGroup, Factors, Role, append, without


def table_roles(factors: Factors) -> Ints:
    """For each cell of a factor that is not deleted, that factor's role."""
    live = factors.role != Role.DELETED
    role, start = np.zeros(len(factors.cells), np.int8), np.zeros(len(factors.cells), np.int64)
    starts = factors.table_start[live]
    role[starts], start[starts] = factors.role[live], starts
    return role[np.maximum.accumulate(start)]


def is_alike(law: Law, other: Law) -> bool:
    """Whether they differ only in the cells of their CPDs and potentials."""
    if len(law.factors.cells) != len(other.factors.cells):
        return False
    is_function = table_roles(law.factors) == Role.FUNCTION
    shapes = [(*factors[:-1], factors.cells[is_function], states) for factors, states in (law, other)]
    return all(map(np.array_equal, *shapes))


def beside(law: Law, variables: Ints, other: Law, others: Ints) -> tuple[Law, Factors]:
    """`law` with the other's helpers, and the other's CPDs and potentials over that, `others` being `variables`.

    The other's factors may hold no open variables but `others`, and functions of them.
    """
    factors, first = _as_weights(other, others), len(law.states)
    number = np.arange(first, first + len(other.states), dtype=np.int32)
    number[others] = variables
    functions = np.flatnonzero(factors.role == Role.FUNCTION)
    states = other.states.clip(min=0)
    states[children_of(factors, functions)] = -1
    factors = factors._replace(scope=number[factors.scope])
    scopes, starts = padded(*scopes_of(factors, functions)), factors.table_start[functions]
    # A cell of -1 would take mass from `law`. It is reached only where the other has none, which its weights show.
    helpers = FactorGroup(Role.FUNCTION, scopes, np.arange(len(functions)), starts, factors.cells.clip(min=0))
    joined = append(law.factors, factors.sizes, [helpers])
    return Law(joined, np.concatenate([law.states, states])), factors._replace(sizes=joined.sizes)


def _as_weights(law: Law, kept: Ints) -> Factors:
    """With a potential for each kept variable that is fixed, and for each FUNCTION whose child is kept or fixed."""
    factors, is_bound = law.factors, law.states >= 0
    is_bound[kept] = True
    factors = without(factors, drop_barren(factors, factors.role != Role.DELETED, is_bound))
    functions = np.flatnonzero(factors.role == Role.FUNCTION)
    bound = functions[is_bound[children_of(factors, functions)]]
    tables = [(each.scope, each.logs) for each in potentials_in(factors, bound, law.states, MOST_CELLS)]
    fixed = kept[law.states[kept] >= 0]
    starts = offsets(factors.sizes[fixed])
    is_state = np.zeros(starts[-1])
    is_state[starts[:-1] + law.states[fixed]] = 1
    scopes = fixed[:, None].astype(np.int32)
    pins = FactorGroup(Role.POTENTIAL, scopes, np.arange(len(fixed)), starts[:-1], logarithm(is_state))
    return append(without(factors, bound), factors.sizes[:0], [group_of(Role.POTENTIAL, tables), pins])
