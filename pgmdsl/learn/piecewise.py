"""Piecewise likelihood: the factors over each set of variables, normalised as if they were the whole model.

It is a lower bound on the likelihood of complete data. No piece can lean on another to explain the data, so it
predicts well where the model is only roughly true, but it does not recover the weights of a model that is true.
"""

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, runs
from pgmdsl.diagnostics import error
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.copies import alike_owners
from pgmdsl.learn.entries import Entries, entries_of
from pgmdsl.learn.masses import Counted
from pgmdsl.learn.sources import COUNTING
from pgmdsl.network.factors import Factors, Role
from pgmdsl.relational.keys import Groups, group_rows


class Piecewise:
    def __init__(self, factors: Factors, given: Ints, states: Ints) -> None:
        entries = entries_of(factors, given, given)
        if (factors.role[entries.factor] != Role.POTENTIAL).any():
            hint = (
                "leave `--objective` out, or write each feature over a few attributes with no `count` or `any` inside"
            )
            raise error(None, "a piecewise fit takes only factors that are plain tables", hint)
        order = np.argsort(entries.factor * len(states) + entries.variable, kind="stable")
        entries = Entries(*(column[order] for column in entries))
        entries, of_factor, self._copies = _distinct_pieces(entries, states, factors.sizes)
        self._lay_out(entries, of_factor, states, factors)

    def _lay_out(self, entries: Entries, of_factor: Groups, states: Ints, factors: Factors) -> None:
        """A row for each joint state of each piece."""
        firsts = np.flatnonzero(np.diff(entries.factor, prepend=-1))
        arities, sizes = np.diff(firsts, append=len(entries.factor)), factors.sizes[entries.variable].astype(np.int64)
        lengths = np.multiply.reduceat(sizes, firsts) if len(firsts) else firsts
        self._lengths, self._variables = lengths[of_factor.first], entries.variable[firsts[of_factor.first]]
        bounds, example = offsets(self._lengths), np.repeat(of_factor.first, self._lengths)
        rows, cells = runs(bounds[of_factor.of_row], lengths), np.repeat(entries.base[firsts], lengths)
        joint, agrees = runs(np.zeros_like(self._lengths), self._lengths), np.ones(bounds[-1], bool)
        for place in range(int(arities.max(initial=0))):
            entry = firsts + np.minimum(place, arities - 1)
            joint, state = np.divmod(joint, np.where(place < arities, sizes[entry], 1)[example])
            observed = np.where(place < arities, states[entries.variable[entry]], -1)[example]
            agrees &= (observed < 0) | (observed == state)
            cells += state[rows] * np.repeat(entries.stride[entry], lengths)
        from scipy.sparse import csr_array  # slow to import

        self._matrix = csr_array((np.ones(len(rows)), (rows, cells)), (bounds[-1], len(factors.cells)))
        self._transpose, self._kept = self._matrix.T, np.flatnonzero(agrees)
        self._kept_lengths = np.bincount(owners(self._lengths)[self._kept], minlength=len(self._lengths))

    def __call__(self, cells: Floats) -> Counted:
        scores = self._matrix @ cells
        log_totals, chances = _normalised(scores, self._lengths, self._copies)
        log_masses, posteriors = _normalised(scores[self._kept], self._kept_lengths, self._copies)
        if (is_impossible := ~(log_masses > -np.inf)).any():
            raise ImpossibleEvidence(self._variables[is_impossible][:1])
        seed = -chances
        seed[self._kept] += posteriors

        def weights() -> Floats:
            return np.asarray(self._transpose @ (chances * (1 - chances / np.repeat(self._copies, self._lengths))))

        return Counted(float(self._copies @ (log_masses - log_totals)), self._transpose @ seed, COUNTING, weights)


def _normalised(scores: Floats, lengths: Ints, copies: Floats) -> tuple[Floats, Floats]:
    """For runs of scores: the log of each run's total, and each score's share of its run's copies."""
    if len(scores) == len(lengths):
        return scores, copies
    starts = offsets(lengths)[:-1]
    tops = np.maximum.reduceat(scores, starts).clip(min=-1e300)
    shares = np.exp(scores - np.repeat(tops, lengths))
    totals = np.add.reduceat(shares, starts)
    with np.errstate(divide="ignore", invalid="ignore"):
        return tops + np.log(totals), shares * np.repeat(copies / totals, lengths)


def _distinct_pieces(entries: Entries, states: Ints, sizes: Ints) -> tuple[Entries, Groups, Floats]:
    """One of each kind of piece in which something is observed, the piece of each of its factors, and its copies."""
    factor = np.cumsum(np.diff(entries.factor, prepend=-1) > 0) - 1
    count = int(factor.max(initial=-1)) + 1
    pieces = alike_owners([entries.variable], factor, count)
    piece, ranks = pieces.of_row[factor], np.arange(len(factor)) - offsets(np.bincount(factor))[factor]
    observed = states[entries.variable]
    kinds = alike_owners(
        [ranks, entries.base, entries.stride, observed, sizes[entries.variable]], piece, len(pieces.first)
    )
    is_kept = np.zeros(len(pieces.first), bool)
    is_kept[piece[observed >= 0]] = True
    is_kept &= kinds.first[kinds.of_row] == np.arange(len(is_kept))
    of_factor = pieces.of_row[is_kept[pieces.of_row]]
    copies = np.bincount(kinds.of_row)[kinds.of_row[is_kept]].astype(np.float64)
    return Entries(*(column[is_kept[piece]] for column in entries)), group_rows([of_factor], len(of_factor)), copies
