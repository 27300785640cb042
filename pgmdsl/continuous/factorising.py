"""A sparse symmetric matrix as L D L', with no pivoting, so that D shows whether it is positive definite."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu, splu

from pgmdsl.arrays import Floats, Ints, runs
from pgmdsl.relational.keys import group_rows

_SYMMETRIC: dict[str, Any] = {
    "diag_pivot_thresh": 0,
    "relax": 4,
    "panel_size": 4,
    "options": {"SymmetricMode": True, "Equil": False},
}
_MOST_SOLVES = 16  # past this, a selected inversion is sooner done
_SMALL_SOLVE = 2_000_000  # cells of right-hand sides


class Singular(Exception):
    """A pivot is exactly zero."""


def _fill_reducing_order(matrix: Any) -> Ints:
    """Minimum degree, which takes quadratic time on a hub, so hubs are set aside and come last."""
    is_hub = _hubs(matrix)
    others = np.flatnonzero(~is_hub)
    links = matrix[others][:, others]
    links.data[:] = 0
    # SuperLU gives its order only with a factor, so it is handed one that costs nothing.
    identity = sparse.csc_array((np.where(links.tocoo().row == links.tocoo().col, 1.0, 0), links.indices, links.indptr))
    places = spilu(identity, 1, 1, permc_spec="MMD_AT_PLUS_A", **_SYMMETRIC).perm_c if len(others) else others
    return np.concatenate([others[np.argsort(places)], np.flatnonzero(is_hub)])


def _hubs(matrix: Any) -> Any:
    return np.diff(matrix.indptr) > max(50, 2 * np.sqrt(matrix.shape[0]))


def _with_multipliers(order: Ints, constraints: Any) -> Ints:
    """Each constraint comes right after the last of its variables, where its pivot cannot be zero."""
    places = np.argsort(order)
    last = np.maximum.reduceat(places[constraints.indices], constraints.indptr[:-1])
    return np.argsort(np.concatenate([places, last + 0.5]), kind="stable")


class Factorisation:
    """Of a matrix, or with `constraints` C and `slack` s, of [[matrix, C'], [C, -diag(s)]].

    The matrix is in CSC form, and holds its diagonal and every entry of the inverse that will be asked for.
    """

    def __init__(self, matrix: Any, constraints: Any = None, slack: Floats | None = None) -> None:
        order = None
        if constraints is not None and slack is not None and len(slack):
            order = _with_multipliers(_fill_reducing_order(matrix), constraints)
            corner = sparse.coo_array((-slack, (np.arange(len(slack)),) * 2))
            matrix = sparse.block_array([[matrix, constraints.T], [constraints, corner]], format="csc")
        elif _hubs(matrix).any():
            order = _fill_reducing_order(matrix)
        self._matrix, self.size = matrix, matrix.shape[0]
        self._order = np.arange(self.size) if order is None else order
        try:
            if order is None:
                self._factors = splu(matrix, "MMD_AT_PLUS_A", **_SYMMETRIC)
            else:
                self._factors = splu(matrix[order][:, order], "NATURAL", **_SYMMETRIC)
        except RuntimeError:
            raise Singular from None
        if not np.array_equal(self._factors.perm_r, self._factors.perm_c):
            raise Singular
        self._places = np.empty(self.size, np.int64)
        self._places[self._order] = self._factors.perm_c
        self._diagonal: Floats = self._factors.U.diagonal()
        self.pivots = self._diagonal[self._places]

    def solve(self, right: Floats) -> Floats:
        solution = np.empty(right.shape)
        solution[self._order] = self._factors.solve(right[self._order])
        return solution

    def refined(self, right: Floats) -> Floats:
        solution = self.solve(right)
        return solution + self.solve(right - self._matrix @ solution)

    def correlated(self, noise: Floats) -> Floats:
        """Columns of standard normals, given the matrix as their covariance."""
        return (self._factors.L @ (np.sqrt(self._diagonal)[:, None] * noise))[self._places]

    def inverse_entries(self, first: Ints, second: Ints, block_of: Ints) -> Floats:
        """`block_of` numbers, in ascending order, parts that no entry joins. They can share a right-hand side."""
        wanted = group_rows([second], len(second))
        units = second[wanted.first]
        tally = np.bincount(block_of[units])
        columns, width = runs(np.zeros_like(tally), tally), tally.max(initial=0)
        if width <= _MOST_SOLVES or width * self.size <= _SMALL_SOLVE:
            right = np.zeros((self.size, width))
            right[units, columns] = 1
            return self.solve(right)[first, columns[wanted.of_row]] if width else np.empty(0)
        from pgmdsl.continuous.inversion import inverse_entries

        order = np.argsort(self._places)
        pattern = self._matrix[:, order]
        pattern.indices = self._places[pattern.indices].astype(np.int32)
        return inverse_entries(pattern, self._factors.L, self._diagonal, self._places[first], self._places[second])
