"""The space that a model's statistics span: whether they are redundant, and whether the family is linear.

A statistic's mean under a product of one-variable weights is a polynomial in those weights, and statistics are
dependent exactly when their polynomials are. So ranks are found from the values at random weights.

The parameters of a CPD move the statistics only along `t(x, u) - P(x | u) t(u)`. The family is linear if those
directions, with the statistics that have free weights, span as much as all the statistics do.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners
from pgmdsl.information.laws import Law
from pgmdsl.information.statistics import Statistics, Tied

MOST_COLUMNS = 1000
_MOST_WORK = 3e8  # products
_BLOCK = 2**22  # products held at a time
_ROUNDING = 1e-9  # of a singular value, for columns of length one


class Span(NamedTuple):
    """A field is None if there are too many statistics to tell."""

    dimension: int | None
    is_redundant: bool | None
    is_linear: bool | None
    first_dependent: int | None = None  # a statistic that those before it determine


def span_of(statistics: Statistics, law: Law, named_count: int) -> Span:
    features, tables = statistics
    everything = [*tables, *(table for feature in features for table in feature.tables)]
    columns = len(features) + sum(table.cells.size for table in tables)
    zeros = sum(np.isneginf(table.cells).sum() * len(table.scopes) for table in tables)
    is_apart = columns + zeros <= MOST_COLUMNS  # Each instance's zeros then count on their own.
    count = 2 * (columns + is_apart * zeros) + 8
    work = count * (sum(table.cells.size * len(table.scopes) for table in everything) + named_count)
    if columns > MOST_COLUMNS or work > _MOST_WORK:
        return _by_shape(tables, law, bool(features))
    points = _Points(law.factors.sizes[:named_count], law.states[:named_count], count)
    own = [sum((points.means(t) @ t.cells.ravel() for t in each.tables), np.zeros(count))[:, None] for each in features]
    free, nothing = list(own), [np.ones((count, 1))]
    for table in tables:
        means, is_zero = points.means(table), np.isneginf(table.cells).ravel()
        apart = [table._replace(scopes=scope[None]) for scope in table.scopes] if is_apart and is_zero.any() else []
        nothing += [each[:, is_zero] for each in (means, *map(points.means, apart))]
        if table.has_indicators:
            own.append(means[:, ~is_zero])
        if table.kind in ("cpd", "factor"):
            free.append((_centred(means, table) if table.kind == "cpd" else means)[:, ~is_zero])
    return _by_rank(*(np.hstack([np.empty((count, 0)), *each]) for each in (own, free, nothing)))


def _by_rank(own: Floats, free: Floats, nothing: Floats) -> Span:
    """`nothing` holds the constant, and the indicators of what cannot happen."""
    left, values, _ = np.linalg.svd(_unit(nothing), full_matrices=False)
    basis = left[:, values > _ROUNDING]
    own, free = (each - basis @ (basis.T @ each) for each in (_unit(own), _unit(free)))
    dimension, freedom = (int((np.linalg.svd(each, compute_uv=False) > _ROUNDING).sum()) for each in (own, free))
    dependent = np.flatnonzero(np.abs(np.diagonal(np.linalg.qr(own, mode="r"))) <= _ROUNDING)
    return Span(dimension, dimension < own.shape[1], freedom == dimension, *dependent[:1].tolist())


def _unit(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > 0, lengths, 1))


def _centred(means: Floats, cpd: Tied) -> Floats:
    """Random probabilities stand in for the CPD's own, which may be too extreme for a rank to be told."""
    chances = np.random.default_rng(1).uniform(1, 2, cpd.cells.shape).reshape(-1, cpd.cells.shape[-1])
    chances *= np.isfinite(cpd.cells).reshape(chances.shape)
    rows = means.reshape(len(means), *chances.shape) * (chances > 0)
    centred: Floats = rows - chances / chances.sum(axis=1, keepdims=True).clip(min=1) * rows.sum(axis=2, keepdims=True)
    return centred.reshape(means.shape)


class _Points:
    """Random weights for each variable's states that add up to one. An observed variable has its own state."""

    def __init__(self, sizes: Ints, states: Ints, count: int) -> None:
        self._starts, owner = offsets(sizes), owners(sizes)
        noise = np.random.default_rng(0).uniform(-1, 1, (count, len(owner)))
        totals = np.add.reduceat(noise, self._starts[:-1], axis=1)
        is_state = np.arange(len(owner)) - self._starts[owner] == states[owner]
        self._weights = np.where(states[owner] >= 0, is_state, noise + ((1 - totals) / sizes)[:, owner])

    def means(self, table: Tied) -> Floats:
        """(point, cell): the cell's indicator, added over the instances."""
        count, cells = len(self._weights), table.cells.size
        total = np.zeros((count, cells))
        blocks = min(count * cells * len(table.scopes) // _BLOCK + 1, len(table.scopes))
        for scopes in np.array_split(table.scopes, blocks):
            product = np.ones((count, len(scopes), 1))
            for variables, size in zip(scopes.T, table.cells.shape):
                weights = self._weights[:, self._starts[variables, None] + np.arange(size)]
                product = (product[..., None] * weights[:, :, None]).reshape(count, len(scopes), -1)
            total += product.sum(axis=1)
        return total


def _by_shape(tables: list[Tied], law: Law, has_features: bool) -> Span:
    """A table's indicators add up to a constant; and a Bayesian network with an immorality is not linear."""
    is_redundant = any(table.has_indicators for table in tables) or None
    cpds = [table for table in tables if table.kind == "cpd" and table.scopes.shape[1] > 1]
    kinds = {table.kind for table in tables}
    if not cpds and "normaliser" not in kinds:
        return Span(None, is_redundant, True)
    if has_features or kinds - {"cpd", "base"} or (law.states >= 0).any():
        return Span(None, is_redundant, None)
    families = [scope for table in tables for scope in table.scopes.tolist()]
    edges = {frozenset((parent, scope[-1])) for scope in families for parent in scope[:-1]}
    pairs = (pair for table in cpds for scope in table.scopes.tolist() for pair in combinations(scope[:-1], 2))
    if not edges.issuperset(map(frozenset, pairs)):
        return Span(None, is_redundant, False)
    return Span(None, is_redundant, all(len(table.scopes) == 1 and table.kind == "cpd" for table in tables) or None)
