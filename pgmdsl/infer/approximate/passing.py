"""Answers by message passing, each with a test of how far it can be trusted."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.clusters import Clusters, Consensus
from pgmdsl.infer.approximate.forward import all_marginals
from pgmdsl.infer.approximate.loopy import Loopy
from pgmdsl.infer.approximate.modes import APART, Mixture
from pgmdsl.infer.approximate.neighbourhoods import Neighbourhoods
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.approximate.splitting import SECONDS_PER_PLACE, Split, largest_split

GOOD_ENOUGH = 2e-3  # An estimate with less doubt is not refined.
FEW_TARGETS = 16  # are each given a neighbourhood
_UNKNOWN = 0.2  # the doubt in an estimate that could not be checked
_CHECK_BALLS = (48, 20, 8, 4)  # variables; the first that is narrow enough is used
_ANSWER_BALLS = (400, 3_000)
_CHECK_CELLS, _ANSWER_CELLS = 2.0**12, 2.0**18
_CHECK_BYTES = 1 << 22  # may be used whatever the limit, which is not to switch the check off
_FIRST_ITERATION_SECONDS, _GROWTH = 1e-3, 4  # of the clusters from one try to the next
_ITERATIONS = 60  # that clusters usually take to agree
_CELL_SECONDS = 6e-9
_MOST_SPLITS = 24  # to average


def by_plain_messages(question: Question, budget: Budget) -> Estimate:
    progress.report("passing messages")
    residue = question.residue
    mixture = Mixture(Loopy(residue), budget)
    marginals, figures = _checked(question, mixture)
    doubt = figures.get("local_error", _UNKNOWN) * math.sqrt(len(residue.variables) if question.wants_mass else 1)
    if mixture.loopy.is_overcounting(mixture.modes[mixture.best].point):
        figures["negative_entropy"] = True
    is_blind = mixture.is_partial or "ignores_correlation" in figures or "negative_entropy" in figures
    doubt = max(doubt, _UNKNOWN * is_blind, APART * bool(mixture.undecided))
    values = question.answer_from(marginals, mixture.log_mass if question.wants_mass else 0.0)
    # Clusters find one fixed point, so they cannot improve on a mixture.
    is_mixed = mixture.shares.max(axis=1).min() < 1 - GOOD_ENOUGH
    return Estimate("bp", values, doubt, mixture.diagnostics | figures, None if is_mixed else marginals)


def counts_by_messages(question: Question, budget: Budget) -> tuple[float, Floats, dict[str, Any]]:
    """The log mass, the expected count of each cell, and the diagnostics."""
    question = question._replace(residue=replace(question.residue, is_pruned=False))
    mixture = Mixture(Loopy(question.residue), budget)
    return mixture.log_mass, mixture.counts, mixture.diagnostics | _checked(question, mixture)[1]


def _checked(question: Question, mixture: Mixture) -> tuple[Floats, dict[str, Any]]:
    """Every variable's marginal, and the largest change that exact neighbourhoods make in a sample of the targets.

    When the sample is all of the targets, their marginals are those of the largest neighbourhoods.
    """
    residue, residual = question.residue, mixture.diagnostics["residual"]
    asked = np.flatnonzero(residue.is_core) if question.wants_mass else question.targets
    is_few, memory = len(asked) <= FEW_TARGETS and not question.wants_mass, max(question.memory, _CHECK_BYTES)
    found = [all_marginals(residue, mode.marginals) for mode in mixture.modes]
    marginals, figures = found[0], dict[str, Any]()
    if mixture.undecided == 1:
        marginals = mixture.shares[0] @ np.array(found)
    elif mixture.undecided:
        marginals = all_marginals(residue, mixture.marginals)
        if not residue.is_core[asked].all():
            asked, figures = asked[residue.is_core[asked]], {"ignores_correlation": True}
    if not len(asked):
        return marginals, figures or {"local_error": residual}
    centres = asked[np.linspace(0, len(asked) - 1, min(FEW_TARGETS, len(asked))).astype(np.int64)]
    cells, solve = residue.states_of(centres), _around(mixture, found, centres)
    cell_limit = max(_CHECK_CELLS, min(float(residue.factors.sizes.max()) ** 3, _ANSWER_CELLS))
    tries = (solve(size, cell_limit, memory) for size in _CHECK_BALLS)
    larger = (solve(size, _ANSWER_CELLS, question.memory) for size in _ANSWER_BALLS * is_few)
    check: dict[str, Any] = {"locally_checked": False}
    is_whole = bool(residue.is_core[centres].all())
    for local, holds_all in filter(None, (next(filter(None, tries), None), *larger)):
        check, is_whole = {"local_error": max(float(np.abs(local - marginals[cells]).max()), residual)}, holds_all
        if is_few:
            marginals[cells] = local
    return marginals, check | figures | ({} if is_whole else {"ignores_correlation": True})


def _around(
    mixture: Mixture, found: list[Floats], centres: Ints
) -> Callable[[int, float, int], tuple[Floats, bool] | None]:
    """`Neighbourhoods.solve` at every fixed point, mixed. A ball may span several, so one cannot stand for the rest."""
    loopy = mixture.loopy
    shares = np.repeat(mixture.shares_of(centres), loopy.residue.factors.sizes[centres], axis=0)
    each = [Neighbourhoods(loopy, mode.point, marginals) for mode, marginals in zip(mixture.modes, found)]

    def solve(size: int, cell_limit: float, memory: int) -> tuple[Floats, bool] | None:
        local = list(takewhile(bool, (one.solve(centres, size, cell_limit, memory) for one in each)))
        if len(local) < len(each):
            return None
        chances, wholes = zip(*filter(None, local))
        return (shares * np.column_stack(chances)).sum(axis=1), all(wholes)

    return solve


def by_clusters(question: Question, budget: Budget, last: Estimate | None) -> Estimate | None:
    """Ever larger clusters, until two sizes agree. `last` is from plain messages; its distance stands for the error."""
    if last and last.beliefs is None:
        return None
    trials, best = _Trials(question, budget, last.beliefs if last else None), None
    while trials.grow():
        if (found := trials.run(trials.split)) is None:
            continue
        best = trials.estimate([found])
        if trials.is_whole or last:
            error = best.distance_to(last) if last and not trials.is_whole else 0.0
            best = best._replace(doubt=error, diagnostics={**best.diagnostics, "estimated_error": error})
        if best.doubt < GOOD_ENOUGH / 4:
            return best
        last = best
    return best if best and best.doubt < GOOD_ENOUGH else trials.averaged() or best


class _Trials:
    """Join-graph propagation on one split after another."""

    split: Split  # the largest so far

    def __init__(self, question: Question, budget: Budget, beliefs: Floats | None) -> None:
        self._question, self._budget, self._factors = question, budget, question.residue.factors
        self._starts = [None] if beliefs is None else [beliefs, None]
        self._planning = 4 * SECONDS_PER_PLACE * len(self._factors.scope)
        self._cells = max(_FIRST_ITERATION_SECONDS / _CELL_SECONDS, 32.0 * len(self._factors.sizes)) / _GROWTH
        self._largest = 0

    @property
    def is_whole(self) -> bool:
        return len(self.split.original) == len(self._factors.sizes)

    def _planned(self, cells: float, order: Ints | None, noise: Floats | None = None) -> Split | None:
        is_affordable = self._budget.nominal > 2 * self._planning + 2 * _ITERATIONS * cells * _CELL_SECONDS
        if not (is_affordable and self._budget.spend(self._planning)):
            return None
        return largest_split(self._factors, order, cells, self._question.memory, 0, 12, noise)

    def grow(self) -> bool:
        split = self._planned(self._cells * _GROWTH, self._question.order)
        if split is None or split.largest <= self._largest:
            return False
        self.split, self._largest, self._cells = split, split.largest, self._cells * _GROWTH
        return True

    def run(self, split: Split) -> Consensus | None:
        clusters = Clusters(split)
        runs = [clusters.solve(self._budget.share(0.4), start) for start in self._starts]
        return max((run for run in runs if run and run.is_converged), key=lambda run: run.log_mass, default=None)

    def estimate(self, runs: list[Consensus]) -> Estimate:
        """The mean of the runs. If there are several, their spread stands for the error."""
        values = np.array([self._question.answer_from(run.marginals, run.log_mass) for run in runs])
        figures: dict[str, Any] = {"converged": True, "iterations": max(run.iterations for run in runs)}
        figures |= {"residual": max(run.residual for run in runs), "cluster_cells": self._largest}
        if len(runs) == 1:
            return Estimate("bp", values[0], math.inf, figures)
        error = float(values.std(axis=0, ddof=1).max())
        return Estimate("bp", values.mean(axis=0), error, {**figures, "splits": len(runs), "estimated_error": error})

    def averaged(self) -> Estimate | None:
        """Where clusters can grow no more, each way of splitting errs in its own places, so their mean is nearer."""
        rng, runs = np.random.default_rng(self._question.seed), list[Consensus]()
        for _ in range(_MOST_SPLITS if self._largest else 0):
            if (split := self._planned(self._cells, None, 1.5 * rng.random(len(self._factors.sizes)))) is None:
                break
            runs += filter(None, [self.run(split)])
        return self.estimate(runs) if len(runs) > 2 else None
