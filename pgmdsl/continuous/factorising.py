"""A sparse symmetric matrix as L D L', with no pivoting, so that D shows whether it is positive definite."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu, splu

from pgmdsl.arrays import Floats, Ints, owners, places_in_runs
from pgmdsl.continuous.inversion import elimination_tree, inverse_entries
from pgmdsl.diagnostics import error
from pgmdsl.infer.plan import memory_limit
from pgmdsl.query.settings import Settings
from pgmdsl.relational.keys import group_rows
from pgmdsl.sizes import format_bytes

_SYMMETRIC: dict[str, Any] = {
    "diag_pivot_thresh": 0,
    "relax": 4,
    "panel_size": 4,
    "options": {"SymmetricMode": True, "Equil": False},
}
_USUAL = Settings()
_ALWAYS_FITS = 5_000  # variables
_ENTRY_BYTES, _STEP_SECONDS, _PATIENCE = 64, 3e-10, 600.0
_MOST_SOLVES = 16  # past this, a selected inversion is sooner done
_SMALL_SOLVE = 2_000_000  # cells of right-hand sides


class Singular(Exception):
    """A pivot is exactly zero."""


def _fill_reducing_order(matrix: Any) -> Ints:
    """Minimum degree, which takes quadratic time on a hub, so hubs are set aside and come last."""
    is_hub = np.diff(matrix.indptr) > max(50, 2 * np.sqrt(matrix.shape[0]))
    others = np.flatnonzero(~is_hub)
    if not len(others):
        return np.flatnonzero(is_hub)
    # SuperLU gives its order only with a factor, so it is handed one that costs nothing.
    identity = matrix[others][:, others] if is_hub.any() else matrix.copy()
    identity.data = (identity.indices == owners(np.diff(identity.indptr))).astype(np.float64)
    places = spilu(identity, 1, 1, permc_spec="MMD_AT_PLUS_A", **_SYMMETRIC).perm_c
    return np.concatenate([others[np.argsort(places)], np.flatnonzero(is_hub)])


def _with_multipliers(order: Ints, constraints: Any) -> Ints:
    """Each constraint comes right after the last of its variables, where its pivot cannot be zero."""
    places = np.argsort(order)
    last = np.maximum.reduceat(places[constraints.indices], constraints.indptr[:-1])
    return np.argsort(np.concatenate([places, last + 0.5]), kind="stable")


def _permuted(matrix: Any, order: Ints) -> Any:
    columns, places = matrix[:, order], np.empty(len(order), matrix.indices.dtype)
    places[order] = np.arange(len(order))
    return sparse.csc_array((columns.data, places[columns.indices], columns.indptr), shape=matrix.shape)


def _require_room(ordered: Any, settings: Settings) -> None:
    memory = memory_limit(settings.memory)
    most = min(memory // _ENTRY_BYTES, 2**30)
    counts = elimination_tree(ordered, 10 * ordered.nnz, most)[1].astype(np.float64)
    seconds, what = counts @ counts * _STEP_SECONDS, f"solving a Gaussian of {len(counts):,} variables"
    if counts.sum() > most:
        message = f"{what} needs more than {format_bytes(most * _ENTRY_BYTES)} of memory: its graph has no small cuts"
        raise error(None, message, "observe more of it, raise `--memory`, or try `--method gibbs`")
    if seconds > (settings.time or _PATIENCE):
        message = f"{what} would take about {seconds:,.0f} s: its graph has no small cuts"
        raise error(None, message, "observe more of it, allow more `--time`, or try `--method gibbs`")


class Factorisation:
    """Of a matrix, or with `constraints` C and `slack` s, of [[matrix, C'], [C, -diag(s)]].

    The matrix is in CSC form, and holds its diagonal and every entry of the inverse that will be asked for.
    """

    def __init__(
        self, matrix: Any, constraints: Any = None, slack: Floats | None = None, settings: Settings = _USUAL
    ) -> None:
        self._order = _fill_reducing_order(matrix)
        if constraints is not None and slack is not None and len(slack):
            self._order = _with_multipliers(self._order, constraints)
            corner = sparse.coo_array((-slack, (np.arange(len(slack)),) * 2))
            matrix = sparse.block_array([[matrix, constraints.T], [constraints, corner]], format="csc")
        self._matrix, self.size, ordered = matrix, matrix.shape[0], _permuted(matrix, self._order)
        if self.size > _ALWAYS_FITS:
            _require_room(ordered, settings)
        try:
            self._factors = splu(ordered, "NATURAL", **_SYMMETRIC)
        except RuntimeError:
            raise Singular from None
        if not np.array_equal(self._factors.perm_r, self._factors.perm_c):
            raise Singular
        self._places = np.empty(self.size, np.int64)
        self._places[self._order] = self._factors.perm_c
        self._diagonal: Floats = self._factors.U.diagonal()
        self.entries: int = self._factors.nnz
        self.pivots = self._diagonal[self._places]

    def solve(self, right: Floats) -> Floats:
        solution = np.empty(right.shape)
        solution[self._order] = self._factors.solve(right[self._order])
        return solution

    def refined(self, right: Floats, rounds: int = 1) -> Floats:
        solution = self.solve(right)
        for _ in range(rounds):
            solution += self.solve(right - self._matrix @ solution)
        return solution

    def correlated(self, noise: Floats) -> Floats:
        """Columns of standard normals, given the matrix as their covariance."""
        return (self._factors.L @ (np.sqrt(self._diagonal)[:, None] * noise))[self._places]

    def inverse_entries(self, first: Ints, second: Ints, block_of: Ints) -> Floats:
        """`block_of` numbers, in ascending order, parts that no entry joins. They can share a right-hand side."""
        columns = _shared_columns(second, block_of)
        if (width := columns.max(initial=-1) + 1) <= _MOST_SOLVES or width * self.size <= _SMALL_SOLVE:
            return self._solved_entries(first, second, columns, 0)
        pattern = _permuted(self._matrix, np.argsort(self._places))
        return inverse_entries(pattern, self._factors.L, self._diagonal, self._places[first], self._places[second])

    def refined_entries(self, first: Ints, second: Ints, block_of: Ints) -> Floats:
        """The same, each to nearly its own precision, at the cost of three solves for each column."""
        return self._solved_entries(first, second, _shared_columns(second, block_of), 2)

    def _solved_entries(self, first: Ints, second: Ints, columns: Ints, rounds: int) -> Floats:
        found, width = np.empty(len(first)), columns.max(initial=-1) + 1
        for start in range(0, width, step := max(_MOST_SOLVES, _SMALL_SOLVE // self.size)):
            own = np.flatnonzero((columns >= start) & (columns < start + step))
            right = np.zeros((self.size, min(step, width - start)))
            right[second[own], columns[own] - start] = 1
            found[own] = self.refined(right, rounds)[first[own], columns[own] - start]
        return found


def _shared_columns(units: Ints, block_of: Ints) -> Ints:
    """A right-hand side for each unit vector. Those of different blocks share one."""
    wanted = group_rows([units], len(units))
    tally = np.bincount(block_of[units[wanted.first]])
    return places_in_runs(tally)[wanted.of_row]
