"""Answers by message passing, each with a test of how far it can be trusted."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, softmax_by
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.clusters import Clusters
from pgmdsl.infer.approximate.forward import all_marginals
from pgmdsl.infer.approximate.loopy import FixedPoint, Loopy
from pgmdsl.infer.approximate.neighbourhoods import Neighbourhoods
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.approximate.splitting import SECONDS_PER_PLACE, largest_split
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.relevance import component_labels

GOOD_ENOUGH = 2e-3  # An estimate with less doubt is not refined.
MOST_SWEEPS = 2_000
_APART = 0.02  # Marginals that differ by more belong to different fixed points.
_UNKNOWN = 0.2  # the doubt in an estimate that could not be checked
_NEGLIGIBLE = 20.0  # A fixed point whose log mass is lower by so much is ignored.
_ROUGH_TOLERANCE = 5e-3  # is enough to see whether a second start returns to the first fixed point
_CENTRES = 16
_CHECK_BALLS = (48, 20, 8)  # variables; the first that is narrow enough is used
_ANSWER_BALLS = (400, 3_000)
_CHECK_CELLS, _ANSWER_CELLS = 2.0**12, 2.0**18
_FIRST_ITERATION_SECONDS, _GROWTH = 1e-3, 4  # of the clusters from one try to the next
_ITERATIONS = 60  # that clusters usually take to agree
_CELL_SECONDS = 6e-9


def _converged(loopy: Loopy, budget: Budget) -> FixedPoint:
    point = loopy.solve(budget, MOST_SWEEPS)
    if not point.is_converged:
        message = f"belief propagation has not converged: messages still change by {point.residual:.2g}"
        raise NotConverged(f"{message} after {point.iterations:,} sweeps", "")
    if loopy.is_strained(point):
        raise NotConverged("belief propagation met conflicting weights too far apart for its arithmetic", "")
    return point


def by_plain_messages(question: Question, budget: Budget) -> Estimate:
    progress.report("passing messages")
    loopy = Loopy(question.residue)
    modes = _modes(loopy, budget)
    points, found = [mode.point for mode in modes], [all_marginals(question.residue, mode.marginals) for mode in modes]
    log_masses = np.array([mode.log_mass if question.wants_mass or modes[1:] else 0.0 for mode in modes])
    shares, (log_mass,) = softmax_by(log_masses, np.array([len(points)]))
    best = int(shares.argmax())
    error, is_whole = _checked(question, Neighbourhoods(loopy, points[best], found[best]), found[best])
    marginals = found[0] if len(points) == 1 else shares @ np.array(found)
    diagnostics = {**_figures(points, best), "local_error": max(error, points[best].residual)}
    doubt = error * math.sqrt(len(question.residue.variables) if question.wants_mass else 1)
    if not is_whole:
        diagnostics["ignores_correlation"], doubt = True, max(doubt, _UNKNOWN)
    doubt = max(doubt, _APART * (len(points) > 1))
    # Clusters find one fixed point, so they cannot improve on a mixture.
    beliefs = found[best] if shares[best] > 1 - GOOD_ENOUGH else None
    return Estimate("bp", question.answer_from(marginals, log_mass), doubt, diagnostics, beliefs)


def counts_by_messages(residue: Residue, budget: Budget) -> tuple[float, Floats, dict[str, Any]]:
    """The log mass, the expected count of each cell, and the diagnostics."""
    loopy = Loopy(replace(residue, is_pruned=False))
    points = [mode.point for mode in _modes(loopy, budget)]
    log_masses, counts = map(np.array, zip(*(loopy.bethe(point, with_counts=True) for point in points)))
    shares, (log_mass,) = softmax_by(log_masses, np.array([len(points)]))
    return log_mass, shares @ counts, _figures(points, int(shares.argmax()))


def _figures(points: list[FixedPoint], best: int) -> dict[str, Any]:
    figures = {"converged": True, "iterations": points[best].iterations, "residual": points[best].residual}
    return figures if len(points) == 1 else {**figures, "fixed_points": len(points)}


class _Mode:
    def __init__(self, loopy: Loopy, point: FixedPoint) -> None:
        self._loopy, self.point, self.marginals = loopy, point, loopy.marginals(point)

    @cached_property
    def log_mass(self) -> float:
        return self._loopy.bethe(self.point)[0]

    def is_among(self, others: "list[_Mode]") -> bool:
        return any(np.abs(self.marginals - other.marginals).max() < _APART for other in others)

    def outweighs(self, other: "_Mode") -> bool:
        """Where they differ in several regions, the totals say nothing of any one."""
        if self.log_mass - other.log_mass < _NEGLIGIBLE:
            return False
        residue, gaps = self._loopy.residue, np.zeros(len(self._loopy.degrees))
        starts = self._loopy.edges.belief_start[:-1][residue.is_core]
        gaps[residue.is_core] = np.maximum.reduceat(np.abs(self.marginals - other.marginals), starts)
        regions = component_labels(residue.factors, residue.is_core_factor, np.where(gaps > _APART / 10, -1, 0))
        return not np.ptp(regions[gaps >= _APART])


def _modes(loopy: Loopy, budget: Budget) -> list[_Mode]:
    """Start again from the opposite of each new fixed point, as a magnet has two, and may have one between them."""
    modes = [first := _Mode(loopy, _converged(loopy, budget))]
    for _ in range(2 if len(loopy.edges.factor) else 0):
        allowed = budget.part((50 + 3 * first.point.iterations) * loopy.sweep_seconds)
        rough = _Mode(loopy, loopy.solve(allowed, MOST_SWEEPS, _ROUGH_TOLERANCE, against=modes[-1].point))
        if not rough.point.is_converged or rough.is_among(modes) or any(mode.outweighs(rough) for mode in modes):
            break
        new = _Mode(loopy, loopy.solve(budget.share(0.3), MOST_SWEEPS, after=rough.point))
        if not new.point.is_converged or new.is_among(modes):
            break
        modes = [*(mode for mode in modes if not new.outweighs(mode)), new]
    return modes


def _checked(question: Question, neighbourhoods: Neighbourhoods, marginals: Floats) -> tuple[float, bool]:
    """The largest change that exact neighbourhoods make, in a sample of the targets; and whether they held all
    of those targets' barren ancestors.

    When the sample is all of the targets, their `marginals` are replaced by those of the largest neighbourhoods.
    """
    asked = np.arange(len(question.residue.variables)) if question.wants_mass else question.targets
    is_few = len(asked) <= _CENTRES and not question.wants_mass
    centres: Ints = asked[np.linspace(0, len(asked) - 1, min(_CENTRES, len(asked))).astype(np.int64)]
    cells = question.residue.states_of(centres)
    tries = (neighbourhoods.solve(centres, size, _CHECK_CELLS, question.memory) for size in _CHECK_BALLS)
    larger = (neighbourhoods.solve(centres, size, _ANSWER_CELLS, question.memory) for size in _ANSWER_BALLS * is_few)
    error, is_whole = 0.0, False
    for found, holds_all in filter(None, (next(filter(None, tries), None), *larger)):
        error, is_whole = float(np.abs(found - marginals[cells]).max()), holds_all
        if is_few:
            marginals[cells] = found
    return error, is_whole


def by_clusters(question: Question, budget: Budget, last: Estimate | None) -> Estimate | None:
    """Ever larger clusters, until two sizes agree. `last` is from plain messages; its distance stands for the error."""
    factors, best, beliefs = question.residue.factors, None, last.beliefs if last else None
    if last and beliefs is None:
        return None
    planning = 4 * SECONDS_PER_PLACE * len(factors.scope)
    cells = max(_FIRST_ITERATION_SECONDS / _CELL_SECONDS, 32.0 * len(factors.sizes))
    largest = 0
    while budget.nominal > 2 * planning + 2 * _ITERATIONS * cells * _CELL_SECONDS and budget.spend(planning):
        split = largest_split(factors, question.order, cells, question.memory, per_cell=0, per_stored=12)
        if split is None or split.largest <= largest:
            break
        largest, cells = split.largest, cells * _GROWTH
        clusters = Clusters(split)
        runs = [clusters.solve(budget.share(0.4), start) for start in ([None] if beliefs is None else [beliefs, None])]
        settled = [run for run in runs if run and run.is_converged]
        if not settled:
            continue
        found = max(settled, key=lambda run: run.log_mass)
        diagnostics = {"converged": True, "iterations": found.iterations, "residual": found.residual}
        values = question.answer_from(found.marginals, found.log_mass)
        best = Estimate("bp", values, math.inf, {**diagnostics, "cluster_cells": split.largest})
        is_whole = len(split.original) == len(factors.sizes)
        if is_whole or last:
            error = best.distance_to(last) if last and not is_whole else 0.0
            best = best._replace(doubt=error, diagnostics={**best.diagnostics, "estimated_error": error})
        if is_whole or best.doubt < GOOD_ENOUGH / 4:
            break
        last = best
    return best
