"""Ground factors as arrays: in groups that share a source, and flattened for the kernels."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets

_START = bytes(8)


class Role(IntEnum):
    """What a factor's cells mean. Tables are in C order: the last variable of the scope varies fastest.

    A combination of parent states that can never arise, because the parents are helpers that depend on each
    other, has a row of zeros in a CPD and -1 in a FUNCTION. Either may still be pruned as if it summed to one.
    """

    CPD = 0  # The last variable is the child, and the cells are probabilities.
    FUNCTION = 1  # The last variable is the child, and has no axis: each cell is the state that it takes.
    POTENTIAL = 2  # The cells are natural logarithms, -inf for zero. The scope may be empty.
    DELETED = 3  # A CPD that an intervention removed.


class FactorGroup(NamedTuple):
    """Factors made by one step of grounding one statement."""

    role: Role
    scopes: Ints  # int32 (factor, place): distinct variables, with -1 in a place that the factor does not use
    table_of: Ints  # (factor,): which table; a stride-0 view when all share one
    table_start: Ints  # (table,): where each table begins in `cells`
    cells: Floats
    stands_for: tuple[Any, ...] | None = None  # for stand-ins: formulas, with a row for each factor

    @staticmethod
    def sharing(role: Role, scopes: Ints, cells: Floats, stands_for: tuple[Any, ...] | None = None) -> "FactorGroup":
        """Factors that all have one table."""
        table_of = np.ndarray(len(scopes), np.int64, _START, strides=(0,))
        return FactorGroup(
            role, np.ascontiguousarray(scopes, np.int32), table_of, np.zeros(1, np.int64), cells, stands_for
        )


class Factors(NamedTuple):
    """A whole network in flat, contiguous arrays. A variable is the child of at most one factor."""

    sizes: Ints  # int32 (variable,): number of states, at least one
    role: Ints  # int8 (factor,)
    scope_start: Ints  # int64 (factor + 1,): bounds in `scope`
    scope: Ints  # int32
    table_start: Ints  # int64 (factor,): where the table begins in `cells`; factors may share one
    cells: Floats


def flatten(sizes: Ints, groups: Sequence[FactorGroup]) -> Factors:
    """Lay the groups' factors end to end, in order."""
    counts = np.array([len(group.scopes) for group in groups], np.int64)
    bounds, roles = offsets(counts).tolist(), np.array([group.role for group in groups], np.int8).repeat(counts)
    scope_start, table_start = np.zeros(len(roles) + 1, np.int64), np.empty(len(roles), np.int64)
    scopes, cell_count = [np.empty(0, np.int32)], 0
    for group, first, end in zip(groups, bounds, bounds[1:]):
        used = group.scopes >= 0 if group.scopes.min(initial=0) < 0 else None
        scopes.append(group.scopes.ravel() if used is None else group.scopes[used])
        scope_start[first + 1 : end + 1] = group.scopes.shape[1] if used is None else used.sum(axis=1)
        starts = group.table_start + cell_count
        table_start[first:end] = starts if len(starts) == 1 else starts[group.table_of]
        cell_count += len(group.cells)
    cells = np.concatenate([np.empty(0), *(group.cells for group in groups)])
    return Factors(sizes, roles, scope_start.cumsum(out=scope_start), np.concatenate(scopes), table_start, cells)


def append(factors: Factors, sizes: Ints, groups: Sequence[FactorGroup]) -> Factors:
    """A network with more variables and more factors. Those that it had keep their numbers."""
    if not groups:
        return factors
    more = flatten(sizes, groups)
    return Factors(
        np.concatenate([factors.sizes, sizes]),
        np.concatenate([factors.role, more.role]),
        np.concatenate([factors.scope_start, more.scope_start[1:] + len(factors.scope)]),
        np.concatenate([factors.scope, more.scope]),
        np.concatenate([factors.table_start, more.table_start + len(factors.cells)]),
        np.concatenate([factors.cells, more.cells]),
    )


def without(factors: Factors, deleted: Ints) -> Factors:
    role = factors.role.copy()
    role[deleted] = Role.DELETED
    return factors._replace(role=role)


def cpd_of_each(factors: Factors) -> Ints:
    """For each variable, the factor whose child it is, or -1."""
    conditional, cpd_of = np.flatnonzero(factors.role <= Role.FUNCTION), np.full(len(factors.sizes), -1, np.int32)
    cpd_of[factors.scope[factors.scope_start[conditional + 1] - 1]] = conditional
    return cpd_of


def cpds_of(factors: Factors, variables: Ints) -> Ints:
    """The factors whose child is one of these variables."""
    cpds = cpd_of_each(factors)[variables]
    return cpds[cpds >= 0]


def potentials_of(factors: Factors) -> Ints:
    return np.flatnonzero(factors.role == Role.POTENTIAL)


def freed(factors: Factors, variables: Ints) -> Factors:
    """The network without its potentials or these variables' CPDs, so that they may take any values."""
    return without(factors, np.append(cpds_of(factors, variables), potentials_of(factors)))


def numbering(parents: Sequence[int], child: int, size: int) -> FactorGroup:
    """A FUNCTION whose child numbers the combinations of its parents' states, so that its posterior is their joint."""
    return _numberings(np.array([[*parents, child]]), size)


def _numberings(scopes: Ints, size: int) -> FactorGroup:
    return FactorGroup.sharing(Role.FUNCTION, scopes, np.arange(size, dtype=np.float64))


def numbered(factors: Factors, states: Ints, scopes: Ints) -> tuple[Factors, Ints, Ints]:
    """With a new unobserved variable for each row of `scopes`, whose posterior is that row's joint. -1 pads a row.

    Returns the factors, the states and the new variables.
    """
    sizes = np.where(scopes < 0, 1, factors.sizes[scopes]).prod(axis=1, dtype=np.int64).astype(np.int32)
    joints, unobserved = len(states) + np.arange(len(scopes)), np.full(len(scopes), -1, np.int32)
    group = _numberings(np.column_stack([scopes, joints]), sizes.max(initial=1))
    return append(factors, sizes, [group]), np.append(states, unobserved), joints
