"""Factors as numpy tables of logarithms, for rewriting a network. Equal tables share one array."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.network.factors import FactorGroup, Factors, Role

Scope: TypeAlias = tuple[int, ...]

MOST_AXES = 60  # numpy allows 64
_ROUNDING = 1e-12  # Logarithms that differ by less are equal.
_FAR_BELOW = -1e300  # stands for the logarithm of zero in a difference


class Potential(NamedTuple):
    scope: Scope
    logs: Floats  # an axis for each variable; -inf for zero
    heads: Scope | None = None  # if it is known to sum to one over these variables

    @property
    def child(self) -> int | None:
        """The variable whose CPD it is."""
        return self.heads[0] if self.heads and len(self.heads) == 1 else None

    def spread(self, scope: Scope) -> Floats:
        """The table, ready to broadcast over a wider scope."""
        places = [scope.index(variable) for variable in self.scope]
        shape = [1] * len(scope)
        for place, size in zip(places, self.logs.shape):
            shape[place] = size
        return self.logs.transpose(np.argsort(places).astype(int)).reshape(shape)

    def ending_with(self, variable: int) -> "Potential":
        if self.scope[-1] == variable:
            return self
        scope = (*(each for each in self.scope if each != variable), variable)
        return Potential(scope, np.ascontiguousarray(self.spread(scope)), self.heads)


class TooWide(Exception):
    """A table over these variables would be too large."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.scope = scope


def require_narrow(scope: Scope, sizes: Sequence[int], most_cells: int) -> None:
    if len(scope) > MOST_AXES or prod(sizes[variable] for variable in scope) > most_cells:
        raise TooWide(scope)


def logarithm(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values, dtype=np.float64))


def chances_of(logs: Floats) -> Floats:
    """The exponentials, to 14 digits, so that 0.3 comes back as it was written."""
    scale = 10.0 ** (13 - np.floor(logs.clip(min=-20) / np.log(10)))
    return np.where(logs > -20, np.round(np.exp(logs) * scale) / scale, np.exp(logs))


def multiplied(potentials: Sequence[Potential], scope: Scope, sizes: Sequence[int]) -> Potential:
    logs = np.zeros([sizes[variable] for variable in scope])
    for potential in potentials:
        logs += potential.spread(scope)
    return Potential(scope, logs)


def conditional(joint: Potential) -> Potential:
    """The CPD of the last variable. It is uniform where the others have probability zero."""
    totals = np.logaddexp.reduce(joint.logs, axis=-1, keepdims=True)
    logs = np.where(totals > -np.inf, joint.logs - totals.clip(min=_FAR_BELOW), -np.log(joint.logs.shape[-1]))
    return Potential(joint.scope, logs, joint.scope[-1:])


def trimmed(potential: Potential) -> Potential:
    """Without the variables that it does not depend on. A CPD keeps its child."""
    logs, heads = potential.logs.clip(min=_FAR_BELOW), potential.heads or ()
    kept = [each in heads or np.ptp(logs, axis).max() > _ROUNDING for axis, each in enumerate(potential.scope)]
    if all(kept):
        return potential
    logs = np.asarray(potential.logs[tuple(slice(None) if each else 0 for each in kept)])
    return potential._replace(scope=tuple(compress(potential.scope, kept)), logs=logs)


def potentials_in(factors: Factors, chosen: Ints, states: Ints, most_cells: int) -> Iterator[Potential]:
    """The chosen factors, over their open variables."""
    sizes, known, variables = factors.sizes.tolist(), states.tolist(), factors.scope.tolist()
    columns = factors.role, factors.table_start, factors.scope_start[:-1], factors.scope_start[1:]
    tables: dict[tuple[int, int, Scope, Scope], Floats] = {}
    for role, table_start, start, end in zip(*(column[chosen].tolist() for column in columns)):
        scope = variables[start:end]
        key = (role, table_start, tuple([sizes[each] for each in scope]), tuple([known[each] for each in scope]))
        left = tuple([each for each in scope if known[each] < 0])
        if key not in tables:
            require_narrow(left, sizes, most_cells)
            tables[key] = _reduced(role, factors.cells[table_start:], *key[2:])
        yield Potential(left, tables[key], left[-1:] if role != Role.POTENTIAL and known[scope[-1]] < 0 else None)


def _reduced(role: int, cells: Floats, shape: Scope, states: Scope) -> Floats:
    axes = list(zip(shape, states))[: -1 if role == Role.FUNCTION else None]
    axes = [(size, state) for size, state in axes if size > 1 or state < 0]
    table = cells[: prod(size for size, _ in axes)].reshape([size for size, _ in axes])
    table = np.asarray(table[tuple(slice(None) if state < 0 else state for _, state in axes)])
    if role == Role.FUNCTION:
        return logarithm(table == states[-1] if states[-1] >= 0 else table[..., None] == np.arange(shape[-1]))
    return logarithm(table) if role == Role.CPD else table


def group_of(role: Role, tables: Sequence[tuple[Scope, Floats]]) -> FactorGroup:
    """Factors with these scopes and cells. Those that share an array share a table."""
    width = max((len(scope) for scope, _ in tables), default=0)
    scopes = np.array([(-1,) * (width - len(scope)) + scope for scope, _ in tables], np.int32)
    distinct: Mapping[int, Floats] = {id(cells): cells for _, cells in tables}
    number = {key: place for place, key in enumerate(distinct)}
    return FactorGroup(
        role,
        scopes.reshape(len(tables), width),
        np.array([number[id(cells)] for _, cells in tables], np.int64),
        offsets(np.array([cells.size for cells in distinct.values()], np.int64))[:-1],
        np.concatenate([np.empty(0), *(cells.ravel() for cells in distinct.values())]),
    )


def groups_of(potentials: Sequence[Potential]) -> list[FactorGroup]:
    """The CPDs, and then the others."""
    cpds = [each.ending_with(each.child) for each in potentials if each.child is not None]
    chances = group_of(Role.CPD, [(each.scope, each.logs) for each in cpds])
    others = group_of(Role.POTENTIAL, [(each.scope, each.logs) for each in potentials if each.child is None])
    return [chances._replace(cells=np.exp(chances.cells)), others]
