"""Answers by message passing, each with a test of how far it can be trusted."""

import math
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
from pgmdsl.infer.approximate.splitting import SECONDS_PER_PLACE, largest_split
from pgmdsl.infer.errors import NotConverged

GOOD_ENOUGH = 2e-3  # An estimate with less doubt is not refined.
MOST_SWEEPS = 2_000
_APART = 0.02  # Marginals that differ by more belong to different fixed points.
_ROUGH_TOLERANCE = 1e-3  # is enough to see whether a second start returns to the first fixed point
_CENTRES = 16
_CHECK_BALLS = (48, 20, 8)  # variables; the first that is narrow enough is used
_ANSWER_BALLS = (400, 3_000)
_CHECK_CELLS, _ANSWER_CELLS = 2.0**12, 2.0**18
_FIRST_ITERATION_SECONDS, _GROWTH = 1e-3, 8  # of the clusters from one try to the next
_ITERATIONS = 60  # that clusters usually take to agree
_CELL_SECONDS = 1e-8


def converged(loopy: Loopy, budget: Budget) -> FixedPoint:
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
    points = _fixed_points(loopy, converged(loopy, budget), budget)
    found = [all_marginals(question.residue, loopy.marginals(point)) for point in points]
    log_masses = np.array([loopy.bethe(each)[0] if question.wants_mass or points[1:] else 0.0 for each in points])
    shares, (log_mass,) = softmax_by(log_masses, np.array([len(points)]))
    best = int(shares.argmax())
    error = _checked(question, Neighbourhoods(loopy, points[best], found[best]), found[best])
    marginals = found[0] if len(points) == 1 else shares @ np.array(found)
    diagnostics: dict[str, Any] = {"converged": True, "iterations": points[best].iterations}
    diagnostics["residual"] = points[best].residual
    if error is None:
        diagnostics["ignores_correlation"] = True
    else:
        diagnostics["marginal_error" if question.wants_mass else "estimated_error"] = error
    doubt = 1.0 if error is None else error * (len(question.residue.variables) if question.wants_mass else 1) ** 0.5
    if len(points) > 1:
        diagnostics["fixed_points"], doubt = len(points), max(doubt, _APART)
    return Estimate("bp", question.answer_from(marginals, log_mass), doubt, diagnostics)


def _fixed_points(loopy: Loopy, first: FixedPoint, budget: Budget) -> list[FixedPoint]:
    """Start again from the opposite of each new fixed point, as a magnet has two, and may have one between them."""
    points, found = [first], [loopy.marginals(first)]
    while len(points) < 3 and len(loopy.edges.factor):
        allowed = budget.part((50 + 3 * first.iterations) * loopy.sweep_seconds)
        rough = loopy.solve(allowed, MOST_SWEEPS, _ROUGH_TOLERANCE, against=points[-1])
        if not rough.is_converged or any(np.abs(loopy.marginals(rough) - each).max() < _APART for each in found):
            break
        point = loopy.solve(budget.share(0.3), MOST_SWEEPS, after=rough)
        marginals = loopy.marginals(point)
        if not point.is_converged or any(np.abs(marginals - each).max() < _APART for each in found):
            break
        points, found = [*points, point], [*found, marginals]
    return points


def _checked(question: Question, neighbourhoods: Neighbourhoods, marginals: Floats) -> float | None:
    """The largest change that exact neighbourhoods make, in a sample of the targets. None if they cannot tell.

    When the sample is all of the targets, their `marginals` are replaced by those of the largest neighbourhoods.
    """
    asked = np.arange(len(question.residue.variables)) if question.wants_mass else question.targets
    is_few = len(asked) <= _CENTRES and not question.wants_mass
    centres: Ints = asked[np.linspace(0, len(asked) - 1, min(_CENTRES, len(asked))).astype(np.int64)]
    cells = question.residue.states_of(centres)
    tries = (neighbourhoods.solve(centres, size, _CHECK_CELLS, question.memory) for size in _CHECK_BALLS)
    larger = (neighbourhoods.solve(centres, size, _ANSWER_CELLS, question.memory) for size in _ANSWER_BALLS * is_few)
    error = None
    for solved in filter(None, (next(filter(None, tries), None), *larger)):
        error = float(np.abs(solved[0] - marginals[cells]).max()) if solved[1] else None
        if is_few:
            marginals[cells] = solved[0]
    return error


def by_clusters(question: Question, budget: Budget, last: Estimate | None) -> Estimate | None:
    """Ever larger clusters, until two sizes agree. `last` is from plain messages; its distance stands for the error."""
    factors, best = question.residue.factors, None
    planning = 4 * SECONDS_PER_PLACE * len(factors.scope)
    cells = max(_FIRST_ITERATION_SECONDS / _CELL_SECONDS, 32.0 * len(factors.sizes))
    largest = 0
    while budget.nominal > 2 * planning + _ITERATIONS * cells * _CELL_SECONDS and budget.spend(planning):
        split = largest_split(factors, question.order, cells, question.memory, per_cell=0, per_stored=12)
        if split is None or split.largest <= largest:
            break
        largest, cells = split.largest, cells * _GROWTH
        found = Clusters(split).solve(budget.share(0.5))
        if found is None or not found.is_converged:
            continue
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
