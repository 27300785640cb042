"""Estimates from independent draws, which may be weighted by the likelihood of the evidence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pgmdsl import progress
from pgmdsl.arrays import Floats
from pgmdsl.continuous.questions import Statistics
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.provenance import Provenance

_BATCH_CELLS = 2**21
_ENOUGH = 1_000_000  # effective samples
_WORK = 1e8  # cells to evaluate, unless that gives too few samples
_FEW = 4_000
CELL_SECONDS, STEP_SECONDS = 2e-8, 1.5e-4  # a model of the work, so that a seed gives the same answer on any machine


class Estimate(NamedTuple):
    means: Floats  # of the statistics
    log_mass: float
    provenance: Provenance


def batch_size(cost: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(cost, 1), 16, 2**16))


def weighted(
    method: str, draw: Callable[[int], tuple[Floats, Floats]], statistics: Statistics, cost: int, budget: Budget
) -> Estimate:
    """`draw` gives states and their log weights, at about `cost` cells for each."""
    count = batch_size(cost + statistics.count)
    totals: list[float] = []
    squares: list[float] = []
    mean, spread, drawn, effective = np.zeros(statistics.count), np.zeros((3, statistics.plain)), 0, 0.0
    while budget.spend(count * cost * CELL_SECONDS) or not drawn:
        progress.report(f"sampling: {effective:,.0f} effective samples")
        (states, logs), drawn = draw(count), drawn + count
        if logs.max() == -np.inf:
            continue
        before = logsumexp(totals) if totals else -np.inf
        totals.append(logsumexp(logs))
        squares.append(logsumexp(2 * logs))
        total = np.logaddexp(before, totals[-1])
        kept, weights = np.exp(before - total), np.exp(logs - total)
        values = statistics(states[:, logs > -np.inf], int(logs[logs > -np.inf].argmax()))
        weights, plain = weights[logs > -np.inf], values[: statistics.plain]
        mean = (kept * mean + values @ weights) / (kept + weights.sum())  # which is 1 but for rounding
        spread = kept**2 * spread + [np.full(len(plain), weights @ weights), plain @ weights**2, plain**2 @ weights**2]
        effective = float(np.exp(2 * total - logsumexp(squares)))
        if effective > (_ENOUGH if drawn * cost < _WORK else _FEW):
            break
    own = mean[: statistics.plain]
    errors = np.sqrt((spread[2] - 2 * own * spread[1] + own**2 * spread[0]).clip(0))
    error = errors.max() if len(errors) else np.sqrt(max(1 / max(effective, 1) - 1 / drawn, 0))
    diagnostics = {"samples": drawn, "effective_sample_size": round(effective), "standard_error": float(error)}
    log_mass = logsumexp(totals) - np.log(drawn) if totals else -np.inf
    return Estimate(mean, float(log_mass), Provenance(method, False, diagnostics))
