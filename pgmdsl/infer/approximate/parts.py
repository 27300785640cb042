"""Answering a problem part by part: its narrow components exactly, and each wide one as well as can be afforded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.infer import counts, exact
from pgmdsl.infer.approximate import passing
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.approximate.residue import Residue, residue_of
from pgmdsl.infer.approximate.strategy import Strategy
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge
from pgmdsl.infer.ordering import eliminate_narrow
from pgmdsl.infer.plan import best_plan, memory_limit
from pgmdsl.infer.problem import Goal, Problem, reduce
from pgmdsl.infer.provenance import Provenance

if TYPE_CHECKING:
    from pgmdsl.infer.choose import Chooser

USUAL_SECONDS = 20.0  # With no `time`, an answer is improved for so long at most,
PATIENT_SECONDS = 240.0  # and sought for so long.
_MOST_APART = 12  # More wide components than this are approximated together,
_MOST_SMALL_APART, _SMALL_VIEWS = 64, 100_000  # or than this, in a network of at most so many factors.
_NARROW_CELLS = 2.0**16
_MOST_PLANNED = 5_000  # variables, for `bp` to look for an order of elimination


class Parts:
    def __init__(self, chooser: Chooser, problem: Problem, refusal: PlanTooLarge | None) -> None:
        self._chooser, self._problem, self._refusal = chooser, problem, refusal
        self._memory = memory_limit(chooser.memory)

    def marginals(self) -> Floats:
        problem, sizes = self._problem, self._problem.factors.sizes[self._problem.is_target]
        marginals = _certainties(sizes, problem.states[problem.is_target])
        for residue, budget in self._parts():
            targets = np.flatnonzero(problem.is_target[residue.variables])
            with self._naming(residue):
                if len(targets):
                    values, is_own = self._estimate(residue, targets, budget).values, np.zeros_like(problem.is_target)
                    is_own[residue.variables] = True
                    marginals[np.repeat(is_own[problem.is_target], sizes)] = values
                elif not Strategy(self._question(residue, targets), budget, USUAL_SECONDS).is_known_possible():
                    self._chooser.record(Provenance("junction tree", False, {"evidence_checked": False}))
        if (problem.targets[1:] > problem.targets[:-1]).all():
            return marginals
        places = (np.cumsum(problem.is_target) - 1)[problem.targets]
        return marginals[runs(offsets(sizes)[places], sizes[places])]

    def log_mass(self) -> float:
        terms = [self._problem.constants.sum()]
        for residue, budget in self._parts():
            with self._naming(residue):
                terms.append(self._estimate(residue, np.empty(0, np.int64), budget).values[0])
        return math.fsum(terms)

    def expected_counts(self) -> tuple[float, Floats]:
        problem, terms = self._problem, [self._problem.constants.sum()]
        found = np.bincount(counts.fixed_cells(problem.factors, problem.states)[1], None, len(problem.factors.cells))
        for residue, budget in self._parts():
            with self._naming(residue):
                log_mass, of_part = self._counts(residue, budget)
            found, terms = found + np.bincount(residue.origin + 1, of_part, len(found) + 1)[1:], [*terms, log_mass]
        return math.fsum(terms), found.astype(np.float64)

    def _counts(self, residue: Residue, budget: Budget) -> tuple[float, Floats]:
        everything = np.arange(len(residue.variables))
        if self._may_fit(residue):
            try:
                evidence = np.full(len(everything), -1)
                return counts.expected_counts(residue.factors, evidence, self._chooser.tree_memory, everything)
            except PlanTooLarge:
                pass
        try:
            log_mass, found, diagnostics = passing.counts_by_messages(self._question(residue, everything[:0]), budget)
        except NotConverged as failure:
            raise NotConverged(failure.message, "allow more `--memory` or `--time`") from None
        self._chooser.record(Provenance("bp", False, diagnostics))
        return log_mass, found

    def _parts(self) -> Iterator[tuple[Residue, Budget]]:
        """The time that is left is shared by size, with the smaller parts first, as they may not need theirs."""
        chooser, parts = self._chooser, self._divided()
        seconds = PATIENT_SECONDS if chooser.time_limit is None else chooser.time_limit
        budget, left = Budget(seconds / chooser.calls_left, chooser.deadline), sum(map(len, parts))
        if not parts:
            figures = {} if chooser.method == "auto" else {"estimated_error": 0.0}
            chooser.record(Provenance(chooser.method, False, figures) if figures else Provenance("junction tree"))
        for number, variables in enumerate(parts):
            self._share = max(len(variables) / left, 0.5 / (len(parts) - number))
            yield residue_of(self._problem, variables), budget.share(self._share)
            left -= len(variables)

    def _divided(self) -> list[Ints]:
        problem, graph = self._problem, self._problem.graph
        labels = problem.component_labels()
        if np.count_nonzero(labels[graph.variables] == graph.variables) < 2:
            return [graph.variables] * bool(len(graph.variables))
        sizes = np.bincount(labels[graph.variables], minlength=len(labels))
        # A component that is most of the problem is likely what did not fit, and planning it again is slow.
        is_giant = sizes[labels] > len(graph.variables) / 2
        is_narrow = eliminate_narrow(graph.without(np.flatnonzero(is_giant)), min(_NARROW_CELLS, self._memory / 64))[1]
        is_apart = (is_giant | ~is_narrow)[graph.variables]
        narrow, wide = graph.variables[~is_apart], graph.variables[is_apart]
        leaders = np.flatnonzero(np.bincount(labels[wide]))
        most = _MOST_SMALL_APART if len(problem.source) <= _SMALL_VIEWS else _MOST_APART
        each = [wide[labels[wide] == leader] for leader in leaders] if len(leaders) <= most else [wide]
        return [part for part in (narrow, *sorted(each, key=len)) if len(part)]

    def _may_fit(self, residue: Residue) -> bool:
        is_most = len(residue.variables) > max(0.9 * len(self._problem.graph.variables), _MOST_PLANNED)
        is_all = len(residue.variables) == len(self._problem.graph.variables)
        return self._chooser.method == "auto" and not is_most and not is_all

    def _question(self, residue: Residue, targets: Ints) -> Question:
        return Question(residue, targets, self._memory, self._chooser.seed)

    def _estimate(self, residue: Residue, targets: Ints, budget: Budget) -> Estimate:
        question, chooser = self._question(residue, targets), self._chooser
        try:
            found = self._exactly(question) if self._may_fit(residue) else None
            order = None if found else self._order(question)
        except PlanTooLarge as failure:
            found, order = None, failure.order
        if found is None:
            usual = budget.nominal if chooser.time_limit else USUAL_SECONDS * self._share / chooser.calls_left
            found = Strategy(question._replace(order=order), budget, usual).follow(chooser.method)
        chooser.record(Provenance(found.method, not found.diagnostics, found.diagnostics))
        return found

    def _exactly(self, question: Question) -> Estimate:
        factors, evidence, memory = question.residue.factors, question.no_evidence, self._chooser.tree_memory
        if question.wants_mass:
            return Estimate("junction tree", np.array([exact.log_partition(factors, evidence, memory)]), 0.0)
        return Estimate("junction tree", exact.marginals(factors, evidence, question.targets, memory), 0.0)

    def _order(self, question: Question) -> Ints | None:
        """An order of elimination for the part, if one is known or quickly found."""
        variables, whole = question.residue.variables, self._refusal.order if self._refusal else None
        if whole is not None:
            return np.searchsorted(variables, whole[np.isin(whole, variables)])
        if self._chooser.method not in ("bp", "importance") or len(variables) > _MOST_PLANNED:
            return None
        problem = reduce(question.residue.factors, question.no_evidence, np.arange(len(variables)), Goal.MASS)
        tree = best_plan(problem.graph, self._memory).tree
        return tree.order if tree else None

    @contextmanager
    def _naming(self, residue: Residue) -> Iterator[None]:
        """Impossible evidence is reported by the variables of the whole network."""
        try:
            yield
        except ImpossibleEvidence as failure:
            raise self._problem.impossible(residue.variables[failure.variables]) from None


def _certainties(sizes: Ints, states: Ints) -> Floats:
    """Posteriors end to end: one at each state that is fixed, and zero elsewhere."""
    cells = offsets(sizes)
    marginals = np.zeros(cells[-1])
    cells[:-1] += states
    marginals[cells[:-1][states >= 0]] = 1
    return marginals
