"""Estimates from independent draws, which may be weighted by the likelihood of the evidence."""

from collections.abc import Callable

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats
from pgmdsl.continuous.questions import Estimate, Statistics
from pgmdsl.continuous.simulation import CELL_SECONDS, batch_size
from pgmdsl.continuous.weights import normalised
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.mixing import LEAST_EFFECTIVE_SIZE
from pgmdsl.infer.provenance import Provenance

_ENOUGH, _FEW = 1_000_000, 4_000  # effective samples
_WORK = 1e8  # cells to evaluate, unless that gives too few samples


def weighted(
    method: str,
    draw: Callable[[int], tuple[Floats, Floats]],
    cost: int,
    statistics: Statistics,
    budget: Budget,
    effort: float = 1,
) -> Estimate:
    """`draw` gives states and their log weights, at about `cost` cells for each."""
    count, total, drawn, effective = batch_size(cost + statistics.count), -np.inf, 0, 0.0
    mean, squares, spread = np.zeros(statistics.count), 0.0, np.zeros((2, statistics.plain))
    while budget.spend(count * cost * CELL_SECONDS) or not drawn:
        progress.report(f"sampling: {effective:,.0f} effective samples")
        (states, logs), drawn = draw(count), drawn + count
        if not (is_possible := logs > -np.inf).any():
            continue
        shares, log_total = normalised(np.append(total, logs[is_possible]))
        kept, weights, total = shares[0], shares[1:], float(log_total)
        values = statistics(states[:, is_possible], int(weights.argmax()))
        mean, plain = (kept * mean + values @ weights) / shares.sum(), values[: statistics.plain]
        squares = kept**2 * squares + weights @ weights
        spread, effective = kept**2 * spread + [plain @ weights**2, plain**2 @ weights**2], 1 / squares
        if effective > (effort * _ENOUGH if drawn * cost < effort * _WORK else _FEW):
            break
    if effective < LEAST_EFFECTIVE_SIZE:
        raise NotConverged(f"the time ran out after {effective:.0f} effective samples", "allow more `--time`")
    own, mass_error = mean[: statistics.plain], max(squares - 1 / drawn, 0) ** 0.5
    errors = np.sqrt((spread[1] - 2 * own * spread[0] + own**2 * squares).clip(0))
    error = float(errors.max() if len(errors) else mass_error)
    diagnostics = {"samples": drawn, "effective_sample_size": round(effective), "standard_error": error}
    return Estimate(
        statistics.findings(mean), total - np.log(drawn), mass_error, Provenance(method, False, diagnostics)
    )
