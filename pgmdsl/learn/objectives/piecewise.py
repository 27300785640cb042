"""Piecewise likelihood: the factors over each set of variables, normalised as if they were the whole model.

It is a lower bound on the likelihood of complete data. No piece can lean on another to explain the data, so it
predicts well where the model is only roughly true, but it does not recover the weights of a model that is true.
"""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.diagnostics import error
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.objectives.counters import Counted
from pgmdsl.learn.objectives.entries import Entries, TableSums, entries_of
from pgmdsl.learn.objectives.traced import Term
from pgmdsl.learn.sources import COUNTING
from pgmdsl.learn.tracing.graph import softmax
from pgmdsl.network.factors import Factors, Role
from pgmdsl.relational.fingerprints import alike_owners
from pgmdsl.relational.keys import group_rows, stable_order


def piecewise_terms(factors: Factors, given: Ints, states: Ints) -> Iterator[Term]:
    """One for each shape that the pieces have. A piece in which nothing is observed adds nothing."""
    entries = entries_of(factors, given, given)
    if (factors.role[entries.factor] != Role.POTENTIAL).any():
        hint = "leave `--objective` out, or write each feature over a few attributes with no `count` or `any` inside"
        raise error(None, "a piecewise fit takes only factors that are plain tables", hint)
    if (order := stable_order(entries.factor * len(states) + entries.variable)) is not None:
        entries = Entries(*(column[order] for column in entries))
    firsts = np.flatnonzero(np.diff(entries.factor, prepend=-1))
    arities = np.diff(firsts, append=len(entries.factor))
    for arity in np.flatnonzero(np.bincount(arities)):
        places = firsts[arities == arity] + np.arange(arity)[:, None]
        places = places[:, (states[entries.variable[places]] >= 0).any(axis=0)]
        shapes = group_rows([*factors.sizes[entries.variable[places]]], places.shape[1])
        for shape in range(len(shapes.first)):
            own = places[:, shapes.of_row == shape]
            yield Term(1, _Pieces(Entries(*(column[own] for column in entries)), states, factors))


class _Pieces:
    """Those of one shape. The entries' columns are (place in the piece, factor). One stands for all that are alike."""

    def __init__(self, entries: Entries, states: Ints, factors: Factors) -> None:
        count = entries.variable.shape[1]
        pieces, tables = group_rows([*entries.variable], count), group_rows([entries.base[0], *entries.stride], count)
        seen = group_rows([*states[entries.variable[:, pieces.first]]], len(pieces.first))
        kinds = alike_owners([tables.of_row, seen.of_row[pieces.of_row]], pieces.of_row, len(pieces.first))
        self._copies = np.bincount(kinds.of_row)
        self._variables = entries.variable[:, pieces.first[kinds.first]]
        joint = np.indices(factors.sizes[self._variables[:, 0]].tolist()).reshape(len(self._variables), -1)
        cells = entries.base[0, tables.first, None] + entries.stride[:, tables.first].T @ joint
        kind = kinds.of_row[pieces.of_row]
        is_kept = kinds.first[kind] == pieces.of_row
        self._sums = TableSums(cells, tables.of_row[is_kept], kind[is_kept], len(kinds.first), len(factors.cells))
        observed = states[self._variables][:, None]
        self._agrees = ((observed < 0) | (observed == joint[:, :, None])).all(axis=0)  # (joint state, piece)
        self._seen = self._agrees.argmax(axis=0) if (observed >= 0).all() else None

    def __call__(self, cells: Floats) -> Counted:
        scores = self._sums.of(cells)
        chances, log_totals = softmax(scores)
        posteriors, log_masses = self._given_evidence(scores)
        if (is_impossible := ~(log_masses > -np.inf)).any():
            raise ImpossibleEvidence(self._variables[:, is_impossible.argmax()])

        def weights() -> Floats:
            return self._sums.by_cell(self._copies * chances * (1 - chances))

        counts = self._sums.by_cell(self._copies * (posteriors - chances))
        return Counted(float(self._copies @ (log_masses - log_totals)), counts, COUNTING, weights)

    def _given_evidence(self, scores: Floats) -> tuple[Array, Floats]:
        if self._seen is None:
            return softmax(np.where(self._agrees, scores, -np.inf))
        return self._agrees, scores[self._seen, np.arange(scores.shape[1])]
