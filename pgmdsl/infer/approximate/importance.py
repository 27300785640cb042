"""Importance sampling. The core is drawn from a proposal, and then the barren variables forward.

Particles are drawn side by side, and resampled when their weights grow uneven. That ties them together, so the
standard errors come from independent runs.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, offsets, sums_by
from pgmdsl.infer import indexing, mixing, sampling
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.minibuckets import Conditional, MiniBuckets
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.approximate.splitting import SECONDS_PER_PLACE, largest_split
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge
from pgmdsl.network.factors import Factors

_LEAST_RUNS = 12
_TARGET_ERROR = 1.5e-3  # the standard error of a probability, or of the log mass
_LEAST_PARTICLES, _MOST_PARTICLES, _RUN_STATES = 8, 4096, 4_000_000
_UNEVEN = 0.3  # Particles worth less than this share of their number are resampled.
_TIGHTENINGS = 4
_CELL_SECONDS, _BUCKET_SECONDS, _DRAW_SECONDS, _FORWARD_SECONDS = 8e-8, 1e-4, 8e-8, 1e-8


class _Run(NamedTuple):
    log_mass: float
    effective_size: float
    marginals: Floats


class _Proposal(NamedTuple):
    draw: Callable[[int, np.random.Generator], tuple[Ints, Floats]]  # states (variable, particle), and log weights
    seconds: float  # for each particle
    overhead: float  # for each run
    cluster_cells: int


def by_importance(question: Question, budget: Budget) -> Estimate:
    residue, rng = question.residue, np.random.default_rng(question.seed)
    proposal = _exact_proposal(question) or _bounded_proposal(question, budget)
    affordable = (budget.nominal / (2 * _LEAST_RUNS) - proposal.overhead) / proposal.seconds
    particles = int(np.clip(min(_RUN_STATES / len(residue.variables), affordable), _LEAST_PARTICLES, _MOST_PARTICLES))
    runs: list[_Run] = []
    while budget.spend(proposal.overhead + particles * proposal.seconds):
        states, log_weights = proposal.draw(particles, rng)
        runs.append(_summary(question, states, log_weights))
        if len(runs) >= _LEAST_RUNS and len(runs) % 4 == 0 and (found := _pooled(question, runs, particles, proposal)):
            progress.report(f"importance sampling: standard error {found.diagnostics['standard_error']:.2g}")
            if found.diagnostics["standard_error"] < _TARGET_ERROR or len(runs) * len(found.values) > 50_000_000:
                return found
    if len(runs) >= _LEAST_RUNS and (found := _pooled(question, runs, particles, proposal)):
        return found
    if len(runs) < _LEAST_RUNS:
        raise NotConverged("there is no time for enough runs of importance sampling to tell their error", "")
    worth = f"fewer than {mixing.LEAST_EFFECTIVE_SIZE} independent ones"
    raise NotConverged(f"the {len(runs) * particles:,} samples of importance sampling are worth {worth}", "")


def _summary(question: Question, states: Ints, log_weights: Floats) -> _Run:
    starts = offsets(question.residue.factors.sizes[question.targets])
    if (peak := log_weights.max()) == -np.inf:
        return _Run(-math.inf, 0.0, np.zeros(starts[-1]))
    weights, cells = np.exp(log_weights - peak), states[question.targets] + starts[:-1, None]
    marginals = sums_by(cells.ravel(), np.tile(weights / weights.sum(), len(cells)), starts[-1])
    return _Run(peak + math.log(weights.mean()), mixing.effective_size(log_weights), marginals)


def _pooled(question: Question, runs: list[_Run], particles: int, proposal: _Proposal) -> Estimate | None:
    """None if a few runs hold most of the weight, since then others that were never drawn might too."""
    log_masses = np.array([run.log_mass for run in runs])
    worth = mixing.effective_size(log_masses)
    if worth < max(_LEAST_RUNS / 2, len(runs) / 20):
        return None
    shares = np.exp(log_masses - log_masses.max())
    effective_size = shares.sum() ** 2 / (shares**2 @ [1 / max(run.effective_size, 1) for run in runs])
    if question.wants_mass:
        values = np.array([log_masses.max() + math.log(shares.mean())])
        error = float(shares.std(ddof=1) / shares.mean()) / math.sqrt(len(runs))
    else:
        values, errors = mixing.weighted_mean(np.array([run.marginals for run in runs]), log_masses)
        error = float(errors.max()) * math.sqrt(worth / (worth - 1))
    effective_size = min(effective_size, (1 if question.wants_mass else 0.25) / max(error, 1e-12) ** 2)
    if effective_size < mixing.LEAST_EFFECTIVE_SIZE:
        return None
    diagnostics = {"samples": len(runs) * particles, "effective_sample_size": round(effective_size)}
    sized = {"cluster_cells": proposal.cluster_cells} if proposal.cluster_cells else {}
    return Estimate("importance", values, 2 * error, {**diagnostics, "standard_error": error, **sized})


def _exact_proposal(question: Question) -> _Proposal | None:
    """The posterior itself, if the core's junction tree fits."""
    factors = question.residue.factors
    try:
        sampler = sampling.Sampler(factors, question.no_evidence, question.memory)
    except PlanTooLarge:
        return None

    def draw(count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        return sampler.draw(count, rng).states, np.full(count, sampler.log_mass)

    return _Proposal(draw, _FORWARD_SECONDS * (len(factors.scope) + len(factors.sizes)), 2e-4, 0)


def _bounded_proposal(question: Question, budget: Budget) -> _Proposal:
    residue = question.residue
    core, variables, order = _core_of(residue, question.order)
    overhead = _BUCKET_SECONDS * len(variables)
    cells = max(budget.nominal / 4 / (2 * _TIGHTENINGS + 2) - overhead, overhead / 4) / _CELL_SECONDS
    split = None
    if budget.nominal > 1.5 * _LEAST_RUNS * overhead and budget.spend(8 * SECONDS_PER_PLACE * len(core.scope)):
        split = largest_split(core, order, cells, question.memory, per_cell=4, per_stored=8)
    if split is None:
        raise NotConverged(f"a proposal for {len(variables):,} variables does not fit in the time and memory", "")
    progress.report("fitting a proposal")
    buckets, seconds = MiniBuckets(split, residue.logs), 2 * (overhead + split.cells * _CELL_SECONDS)
    if buckets.log_bound == -math.inf:
        raise ImpossibleEvidence(variables)
    budget.spend(seconds)
    tightening = budget.share(0.25)
    for _ in range(_TIGHTENINGS):
        if not (tightening.spend(seconds) and buckets.tighten()):
            break
    draw = partial(_draw, residue, variables, buckets.log_bound, buckets.conditionals())
    seconds = _DRAW_SECONDS * len(split.original) + _FORWARD_SECONDS * 3 * len(residue.barren)
    return _Proposal(draw, seconds, overhead / 2, split.largest)


def _core_of(residue: Residue, order: Ints | None) -> tuple[Factors, Ints, Ints | None]:
    """The core numbered afresh, its variables, and the order in the new numbers."""
    core, number = indexing.narrowed(residue.factors, np.flatnonzero(residue.is_core_factor), residue.is_core)
    return core, np.flatnonzero(residue.is_core), None if order is None else number[order[residue.is_core[order]]]


def _draw(
    residue: Residue,
    variables: Ints,
    log_bound: float,
    conditionals: list[tuple[int, list[Conditional]]],
    count: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    sizes = residue.factors.sizes[variables].tolist()
    states = sampling.empty_states(residue.factors, count)
    drawn, log_weights = np.zeros((len(variables), count), states.dtype), np.full(count, log_bound)
    for variable, tables in conditionals:
        logs = np.zeros((sizes[variable], count), np.float32)
        for parents, table in tables:
            cell = np.zeros(count, np.int32)
            for parent in parents:
                cell *= sizes[parent]
                cell += drawn[parent]
            logs += table.take(cell, axis=1)
        peaks = logs.max(axis=0)
        totals = np.exp(logs - np.maximum(peaks, -1e30)).cumsum(axis=0, dtype=np.float64)
        drawn[variable] = (totals[:-1] <= rng.random(count) * totals[-1]).sum(axis=0)
        if len(tables) > 1:
            log_weights += peaks + np.log(np.maximum(totals[-1], 1))
            if 0 < mixing.effective_size(log_weights) < _UNEVEN * count:
                drawn, log_weights = _resampled(drawn, log_weights, rng)
    states[variables] = drawn
    sampling.draw_forward(residue.factors, residue.barren, states, rng)
    return states, log_weights


def _resampled(drawn: Ints, log_weights: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    count, peak = len(log_weights), log_weights.max()
    totals = np.exp(log_weights - peak).cumsum()
    chosen = np.searchsorted(totals, (np.arange(1, count + 1) - rng.random()) / count * totals[-1])
    return drawn.take(chosen, axis=1), np.full(count, peak + math.log(totals[-1] / count))
