"""Independent Gaussian problems side by side, as one sparse system.

A residual is a linear function of the unknowns with a Normal density about 0; with no variance, it is a constraint.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, places_in_runs

_WIDEST, _PARTIAL = 1000, 16  # A residual with more terms is cut into partial sums, of so many each.


class System(NamedTuple):
    """The log density is `slope @ x - x @ curvature @ x / 2`, plus those of the residuals `weights @ x + shifts`."""

    block_of: Ints  # (unknown,): which problem
    block_count: int
    curvature: Any
    slope: Floats
    weights: Any  # CSR (residual, unknown), with no empty row
    shifts: Floats
    variances: Floats

    @property
    def residual_blocks(self) -> Ints:
        return self.block_of[self.weights.indices[self.weights.indptr[:-1]]]

    @property
    def precisions(self) -> Floats:
        """Of the residuals; 0 for a constraint."""
        return np.divide(1, self.variances, out=np.zeros(len(self.variances)), where=self.variances > 0)

    def only(self, rows: Mask) -> "System":
        return self._replace(weights=self.weights[rows], shifts=self.shifts[rows], variances=self.variances[rows])

    def information(self, precisions: Floats) -> tuple[Any, Floats]:
        """The precision matrix and the potential vector, with these precisions for the residuals."""
        scaled = sparse.diags_array(precisions) @ self.weights
        return self.curvature + self.weights.T @ scaled, self.slope - scaled.T @ self.shifts


def narrowed(system: System) -> System:
    """A long sum would make the precision dense."""
    while (lengths := np.diff(system.weights.indptr)).max(initial=0) > _WIDEST:
        entries, count, height = system.weights.tocoo(), len(system.block_of), len(lengths)
        parts = np.where(lengths > _WIDEST, -(-lengths // _PARTIAL), 0)
        own, added = np.arange(parts.sum()), int(parts.sum())
        part_of = offsets(parts)[entries.row] + places_in_runs(lengths) // _PARTIAL
        rows = np.concatenate(
            [np.where(parts[entries.row] > 0, height + part_of, entries.row), owners(parts), height + own]
        )
        columns = np.concatenate([entries.col, count + own, count + own])
        weights = sparse.csr_array((np.concatenate([entries.data, np.ones(added), -np.ones(added)]), (rows, columns)))
        curvature = system.curvature.copy()
        curvature.resize((count + added, count + added))
        slope, shifts, variances = (
            np.pad(each, (0, added)) for each in (system.slope, system.shifts, system.variances)
        )
        block_of = np.append(system.block_of, np.repeat(system.residual_blocks, parts))
        system = System(block_of, system.block_count, curvature, slope, weights, shifts, variances)
    return system
