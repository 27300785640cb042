"""The factors whose variables every case observes. They need no inference, and their counts never change."""

from collections.abc import Iterator
from functools import cached_property
from math import prod

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.cases.views import Findings, View, Viewed, strides_of

_JOINT_CELLS = 1 << 13  # of the views that are counted in one pass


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
            masses += logs[view.start :].take(self._shifts(view.terms) if view.terms else 0)
        return masses

    @cached_property
    def counts(self) -> Floats:
        """For each cell of the tables."""
        counts, uneven = np.zeros(self._table_cells), None if (self._weights == 1).all() else self._weights
        for columns, views in self._groups():
            sizes = self._sizes[columns].tolist()
            joint = np.bincount(self._shifts(dict(zip(columns, strides_of(sizes)))), uneven)
            seen = np.flatnonzero(joint)
            states = dict(zip(columns, np.unravel_index(seen, sizes))) if columns else {}
            for view in views:
                shifts = sum((states[column] * stride for column, stride in view.terms.items()), np.zeros_like(seen))
                np.add.at(counts, view.start + shifts, joint[seen])
        return counts

    def _groups(self) -> Iterator[tuple[list[int], list[View]]]:
        """Views that read few columns between them share one table of those columns' joint states."""
        columns: list[int] = []
        views: list[View] = []
        for view in self._views:
            wider = list(dict.fromkeys([*columns, *view.terms]))
            if views and prod(self._sizes[wider].tolist()) > _JOINT_CELLS:
                yield columns, views
                wider, views = list(view.terms), []
            columns = wider
            views.append(view)
        yield columns, views
