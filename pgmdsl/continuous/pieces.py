"""The hidden numbers in pieces that no formula joins, each copied for every state of its hidden finite variables."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pgmdsl.arrays import Floats, Ints, offsets, owners, runs
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.ground.formulas import Formula
from pgmdsl.network.graph import Pairs, distinct
from pgmdsl.query.enumeration import Enumeration, copy_counts
from pgmdsl.query.likelihoods import Live, Needs

_MOST_WORK = 12_000_000  # reads of a variable, over all the copies beyond the first of each piece


class Pieces:
    """An *unknown* is a hidden number in one copy. `joined` are variables that must lie in one piece."""

    def __init__(self, needs: Needs, joined: Pairs) -> None:
        self.variables = np.flatnonzero(needs.is_hidden_number)
        self.leaves: list[Live] = []  # the rows that hold no hidden number
        self.formulas: list[Formula] = []
        anchors = [self._split(live, needs) for live in needs.live]
        anchors = [each for each in anchors if len(each)]
        is_open = np.isnan(needs.known) & ~needs.is_hidden_number
        finite = [each.reads.where(is_open[each.reads.second]) for each in self.formulas]
        finite = [_with_finite_child(own, formula, needs) for own, formula in zip(finite, self.formulas)]
        self.piece_of = np.zeros(len(needs.known), np.int64)  # (variable,)
        count = self._label(anchors, joined, needs) if any(len(each.first) for each in finite) else 1
        self.row_pieces = [self.piece_of[each] for each in anchors]
        members = distinct(*(Pairs(pieces[each.first], each.second) for pieces, each in zip(self.row_pieces, finite)))
        self._require_small(copy_counts(members, needs.situation.factors.sizes, count))
        self.copies = Enumeration(members, count, needs.situation.factors.sizes, needs.known)
        self._order = self.variables[np.argsort(self.piece_of[self.variables], kind="stable")]
        self._sizes = np.bincount(self.piece_of[self.variables], minlength=count)
        self._places = np.zeros(len(needs.known), np.int64)
        self._places[self._order] = runs(np.zeros(count, np.int64), self._sizes)
        self._starts = offsets(self._sizes[self.copies.piece_of])
        self.copy_of = owners(np.diff(self._starts))  # (unknown,)
        self.values = np.full(self._starts[-1], np.nan)  # (unknown,): what `read` gives for it
        self._is_hidden = needs.is_hidden_number

    def _split(self, live: Live, needs: Needs) -> Ints:
        """Returns a hidden number of each row that has one."""
        formula = live.formula
        anchors = np.full(formula.frame.size, -1)
        hidden = formula.reads.where(needs.is_hidden_number[formula.reads.second])
        anchors[hidden.first] = hidden.second
        if formula.children is not None:
            anchors = np.where(needs.is_hidden_number[formula.children], formula.children, anchors)
        if len(rows := np.flatnonzero(anchors < 0)):
            self.leaves.append(Live(formula.on(rows), live.factors[rows]))
        if len(rows := np.flatnonzero(anchors >= 0)):
            self.formulas.append(formula.on(rows))
        return anchors[rows]

    def _label(self, anchors: list[Ints], joined: Pairs, needs: Needs) -> int:
        edges = [joined, *(Pairs(own[f.reads.first], f.reads.second) for own, f in zip(anchors, self.formulas))]
        first, second = (np.concatenate(column) for column in zip(*edges))
        is_hidden, count = needs.is_hidden_number[first] & needs.is_hidden_number[second], len(self.variables)
        ends = (np.searchsorted(self.variables, each[is_hidden]) for each in (first, second))
        graph = csr_array((np.ones(is_hidden.sum()), tuple(ends)), shape=(count, count))
        count, self.piece_of[self.variables] = connected_components(graph, directed=False)
        return count

    def _require_small(self, counts: Floats) -> None:
        works = [
            (counts[own] - 1).sum() * (1 + len(f.reads.first) / len(own))
            for own, f in zip(self.row_pieces, self.formulas)
        ]
        if sum(works) > _MOST_WORK:
            span = self.formulas[int(np.argmax(works))].value.span
            raise NotExact(span, f"its Reals are a mixture of at least {counts.max():.3g} Gaussians")

    def unknowns(self, variables: Ints, copies: Ints) -> Ints:
        return self._starts[copies] + self._places[variables]

    def variable_of(self, unknown: int) -> int:
        copy = self.copy_of[unknown]
        return int(self._order[offsets(self._sizes)[self.copies.piece_of[copy]] + unknown - self._starts[copy]])

    def read(self, variables: Ints, copies: Ints) -> Floats:
        values, is_hidden = self.copies.read(variables, copies), self._is_hidden[variables]
        if is_hidden.any():
            values[is_hidden] = self.values[self.unknowns(variables[is_hidden], copies[is_hidden])]
        return values


def _with_finite_child(reads: Pairs, formula: Formula, needs: Needs) -> Pairs:
    if formula.children is None or formula.states is None:
        return reads
    rows = np.flatnonzero(np.isnan(needs.known[formula.children]))
    return Pairs(np.append(reads.first, rows), np.append(reads.second, formula.children[rows]))
