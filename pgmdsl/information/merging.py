"""Summing hidden variables out where many values of the visible ones say the same about them."""

from collections.abc import Hashable
from math import prod

import numpy as np

from pgmdsl.analysis.potentials import Potential, Scope
from pgmdsl.analysis.summing import Summer
from pgmdsl.arrays import Floats

_FEWEST_ROWS, _MOST_ROWS = 256, 2**17  # of a table that is searched for equal rows
_DECIMALS = 10  # to which the logarithms in two rows must agree


class MergingSummer(Summer):
    """It also merges the values of the visible variables that say the same about the hidden ones.

    The merged values become a new variable, a function of the visible ones. So a noisy-or whose causes are equally
    strong needs only their count, and not a table over them all.
    """

    def __init__(self, sizes: list[int], most_cells: int) -> None:
        super().__init__(sizes, most_cells)
        self.functions: list[tuple[Scope, Floats]] = []  # the parents and then the new variable; its state in each cell
        self._merged: dict[Hashable, tuple[tuple[Floats, Floats, Floats] | None, object]] = {}

    def _narrowed(self, potential: Potential) -> Potential:
        outer = tuple(variable for variable in potential.scope if variable not in self._hidden)
        if len(outer) < 2 or not _FEWEST_ROWS <= prod(self.sizes[variable] for variable in outer) <= _MOST_ROWS:
            return potential
        inner = tuple(variable for variable in potential.scope if variable in self._hidden)
        is_conditional = potential.heads is not None and set(potential.heads) <= set(inner)
        key = (id(potential.logs), tuple(map(potential.scope.index, outer)), is_conditional)
        if key not in self._merged:
            self._merged[key] = _merged(potential.spread(outer + inner), len(outer), is_conditional), potential
        if (merged := self._merged[key][0]) is None:
            return potential
        (peaks, states, rows), new = merged, len(self.sizes)
        self.sizes.append(len(rows))
        self.functions.append(((*outer, new), states))
        if not is_conditional:
            self._done.append(Potential(outer, peaks))
        return Potential((new, *inner), rows, potential.heads if is_conditional else None)


def _merged(logs: Floats, outer_count: int, is_conditional: bool) -> tuple[Floats, Floats, Floats] | None:
    """Each row's scale, which of the distinct scaled rows it is, and those rows. None if most rows differ."""
    rows = logs.reshape(prod(logs.shape[:outer_count]), -1)
    peaks = np.zeros(len(rows)) if is_conditional else rows.max(axis=1)
    rows = rows - np.nan_to_num(peaks, neginf=0)[:, None]
    _, first, states = np.unique(rows.round(_DECIMALS) + 0.0, axis=0, return_index=True, return_inverse=True)
    if 4 * len(first) > 3 * len(rows):
        return None
    distinct = rows[first].reshape(len(first), *logs.shape[outer_count:])
    return peaks.reshape(logs.shape[:outer_count]), states.astype(np.float64), distinct
