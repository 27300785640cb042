"""Recognising linear-Gaussian CPDs and quadratic features, and writing them as one sparse system."""

import numpy as np
from scipy import sparse

from pgmdsl.arrays import Floats, Ints, Mask, sums_by
from pgmdsl.continuous.pieces import Pieces
from pgmdsl.continuous.polynomials import OTHER_NOISE, NotExact, Terms, numbers, polynomial
from pgmdsl.continuous.systems import System
from pgmdsl.ground.formulas import COPY, Formula, Hidden, is_same, leaves, log_chance
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import REAL
from pgmdsl.query.likelihoods import Needs
from pgmdsl.relational.families import FAMILIES
from pgmdsl.relational.frame import Frame, require

_MOST_ROUNDS = 200  # of working out the numbers that follow from finite and observed variables alone


class Linearised:
    """`is_loose` marks the variables of which only a mean and a variance matter, so that any family will do."""

    def __init__(self, pieces: Pieces, needs: Needs, is_loose: Mask) -> None:
        self._pieces, self._needs, self._is_loose = pieces, needs, is_loose
        self._copy_count = len(pieces.copies.piece_of)
        self.logs = np.zeros(self._copy_count)  # of the factors that turn out to hold no hidden number
        self.atoms = np.zeros(self._copy_count)  # how many observed Reals have a probability, and not just a density
        self._weights: list[sparse.csr_array] = []
        self._shifts, self._variances = [np.empty(0)], [np.empty(0)]
        self._squares: list[Terms] = []
        self._slope = np.zeros(len(pieces.values))
        self._potentials: list[tuple[Formula, Ints, Ints]] = []
        self._work_out_constants()
        for formula, own in zip(pieces.formulas, pieces.row_pieces):
            copies, rows = pieces.copies.copies_of(own)
            try:
                self._add(formula, rows, copies)
            except Hidden:
                reason = "an unobserved Real decides a finite value, a spread, or a family other than Normal"
                raise NotExact(formula.value.span, reason) from None

    def _work_out_constants(self) -> None:
        pieces, is_open = self._pieces, self._needs.is_hidden_number.copy()
        pairs = zip(pieces.formulas, pieces.row_pieces)
        functions = [(f, f.children, own) for f, own in pairs if f.children is not None and not f.value.has_draws]
        for _ in range(_MOST_ROUNDS):
            before = np.count_nonzero(is_open)
            for formula, children, own in functions:
                is_ready = is_open[children]
                is_ready[formula.reads.first[is_open[formula.reads.second]]] = False
                if len(ready := np.flatnonzero(is_ready)):
                    copies, which = pieces.copies.copies_of(own[ready])
                    values = numbers(formula.value, formula.at(ready[which], copies, pieces.read))
                    pieces.values[pieces.unknowns(children[ready[which]], copies)] = values
                    is_open[children[ready]] = False
            if np.count_nonzero(is_open) == before:
                return

    def _add(self, formula: Formula, rows: Ints, copies: Ints) -> None:
        frame = formula.at(rows, copies, self._pieces.read)
        if formula.children is None:
            self._add_potential(formula.value, frame)
            self._potentials.append((formula, rows, copies))
        elif formula.states is not None:
            self._add_logs(copies, formula.log_factor(rows, copies, self._pieces.read))
        else:
            for leaf, within, inner in leaves(formula.value, frame):
                children = formula.children[rows[within]]
                is_hidden = self._needs.is_hidden_number[children]
                if is_hidden.any():
                    self._add_residuals(leaf, inner.where(is_hidden), children[is_hidden])
                if not is_hidden.all():
                    self._add_observed(leaf, inner.where(~is_hidden), children[~is_hidden])

    def _add_logs(self, copies: Ints, logs: Floats) -> None:
        self.logs += sums_by(copies, logs, self._copy_count)

    def _add_observed(self, leaf: ex.Expr, frame: Frame, children: Ints) -> None:
        try:
            self._add_logs(frame[COPY], log_chance(leaf, self._needs.known[children], frame))
        except Hidden:
            self._add_residuals(leaf, frame, children)
        else:
            self.atoms += np.bincount(frame[COPY], minlength=self._copy_count) * (
                leaf.type == REAL and not leaf.has_draws
            )

    def _add_residuals(self, leaf: ex.Expr, frame: Frame, children: Ints) -> None:
        form, copies, observed = polynomial(leaf, frame), frame[COPY], self._needs.known[children]
        terms = form.of_degree(1)
        if len(form.of_degree(2).rows):
            raise NotExact(leaf.span, "this multiplies unobserved Reals together")
        if not self._is_loose[children[terms.rows[terms.variables[0] == OTHER_NOISE]]].all():
            raise NotExact(leaf.span, "this is unobserved, and not Gaussian")
        noise, terms = terms.where(terms.variables[0] < 0), terms.where(terms.variables[0] >= 0)
        variances = sums_by(noise.rows, noise.weights**2, frame.size)
        is_finite = np.isfinite(form.constant + variances + sums_by(terms.rows, terms.weights, frame.size))
        require(is_finite, frame, leaf.span, "this value is infinite", "rule this case out with `if`")
        own = np.flatnonzero(np.isnan(observed))
        terms = Terms.joined([terms, Terms(own, np.full(len(own), -1.0), (children[own],))], 1)
        unknowns = self._pieces.unknowns(terms.variables[0], copies[terms.rows])
        weights = sparse.csr_array((terms.weights, (terms.rows, unknowns)), shape=(frame.size, len(self._slope)))
        weights.eliminate_zeros()
        shifts, is_plain = form.constant - np.nan_to_num(observed), np.diff(weights.indptr) == 0
        if is_plain.any():
            self._add_plain(copies[is_plain], observed[is_plain], form.constant[is_plain], variances[is_plain])
            weights, shifts, variances = weights[~is_plain], shifts[~is_plain], variances[~is_plain]
        self._weights.append(weights)
        self._shifts.append(shifts)
        self._variances.append(variances)

    def _add_plain(self, copies: Ints, observed: Floats, means: Floats, variances: Floats) -> None:
        """Observations whose hidden parents have all dropped out."""
        atoms = np.where(is_same(observed, means), 0, -np.inf)
        self._add_logs(
            copies, np.where(variances > 0, FAMILIES["Normal"].log_density(observed, means, variances), atoms)
        )
        self.atoms += sums_by(copies, variances == 0, self._copy_count)

    def _add_potential(self, weight: ex.Expr, frame: Frame) -> None:
        form, unknowns = polynomial(weight, frame), self._pieces.unknowns
        linear, squares = form.of_degree(1), form.of_degree(2)
        self._slope += sums_by(
            unknowns(linear.variables[0], frame[COPY][linear.rows]), linear.weights, len(self._slope)
        )
        copies = frame[COPY][squares.rows]
        self._squares.append(squares._replace(variables=tuple(unknowns(each, copies) for each in squares.variables)))

    def system(self) -> System:
        count, squares = len(self._slope), Terms.joined(self._squares, 2)
        half = sparse.csr_array((-squares.weights, squares.variables), shape=(count, count))
        weights = sparse.vstack([sparse.csr_array((0, count)), *self._weights], format="csr")
        shifts, variances = np.concatenate(self._shifts), np.concatenate(self._variances)
        return System(self._pieces.copy_of, self._copy_count, half + half.T, self._slope, weights, shifts, variances)

    def log_potentials(self, values: Floats) -> Floats:
        """At these values of the unknowns. Each is evaluated as written, since its expanded terms may cancel."""
        self._pieces.values, total = values, np.zeros(self._copy_count)
        for formula, rows, copies in self._potentials:
            total += sums_by(copies, formula.log_factor(rows, copies, self._pieces.read), self._copy_count)
        return total
