"""The factors whose variables every case observes. They need no inference, and their counts never change."""

from functools import cached_property

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.cases.views import Findings, Viewed


class Closed:
    def __init__(self, viewed: Viewed, findings: Findings, weights: Floats) -> None:
        self._views, self._table_cells = viewed.closed_views, len(viewed.tables.source)
        self._codes, self._sizes, self._weights = findings.codes, viewed.graph.sizes[findings.variables], weights

    def _shifts(self, terms: dict[int, int]) -> Ints:
        """(case,): the sum of each column times its stride."""
        narrowest = np.min_scalar_type(-1 - sum(int(self._sizes[column]) * stride for column, stride in terms.items()))
        shifts = np.zeros(len(self._weights), narrowest)
        for column, stride in terms.items():
            shifts += self._codes[column].astype(narrowest, copy=False) * stride
        return shifts

    def log_masses(self, logs: Floats) -> Floats:
        masses = np.zeros(len(self._weights))
        for view in self._views:
            masses += logs[view.start :].take(self._shifts(view.terms))
        return masses

    @cached_property
    def counts(self) -> Floats:
        """For each cell of the tables."""
        counts, uneven = np.zeros(self._table_cells), None if (self._weights == 1).all() else self._weights
        for view in self._views:
            own = np.bincount(self._shifts(view.terms), uneven)
            counts[view.start : view.start + len(own)] += own
        return counts
