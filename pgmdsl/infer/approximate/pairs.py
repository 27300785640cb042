"""Messages of the commonest factor: a mild, positive table over two binary variables.

They and the beliefs are held as odds, so an update needs no exponential or logarithm. A belief can outgrow a float,
so its odds stand only for the change since it was last settled into the logarithms.
"""

import math
from typing import NamedTuple

from pgmdsl.arrays import Floats, Ints
from pgmdsl.kernels import Kernel, helper, unsigned

MILD_SPREAD = 30.0  # of a table's logarithms
_CERTAIN = 150.0  # Log odds beyond this say the same to any mild table.
_DRIFT = 1e20  # Odds are settled when they have moved by this factor.


class Pairs(NamedTuple):
    places: Ints  # int32 (pair, 3): each variable's first cell among the beliefs, and the table's among the weights
    members: Ints  # int32: those first cells of beliefs, each once
    weights: Floats


class Odds(NamedTuple):
    beliefs: Floats  # logarithms
    odds: Floats  # laid out alike; for each variable, its odds now, and when it was last settled


@helper
def _odds_of(beliefs: Floats, cell: int) -> float:
    logs = beliefs[unsigned(cell + 1)] - beliefs[unsigned(cell)]
    logs = logs if logs < _CERTAIN else _CERTAIN
    return math.exp(logs if logs > -_CERTAIN else -_CERTAIN)


@helper
def _settle(state: Odds, cell: int) -> None:
    state.beliefs[unsigned(cell + 1)] += math.log(state.odds[unsigned(cell)] / state.odds[unsigned(cell + 1)])
    state.odds[unsigned(cell)] = state.odds[unsigned(cell + 1)] = _odds_of(state.beliefs, cell)


@Kernel
def settle(members: Ints, state: Odds) -> None:
    """Move the changes of the odds into the logarithms, and take up those that other factors made there."""
    for cell in members:
        _settle(state, cell)


@helper
def _send(state: Odds, cell: int, messages: Floats, slot: int, ratio: float, damping: float) -> float:
    """`ratio` is the new message over the old. Returns its relative change."""
    step = ratio + damping * (1 - ratio)
    messages[unsigned(slot)] *= step
    odds = state.odds[unsigned(cell)] = state.odds[unsigned(cell)] * step
    settled = state.odds[unsigned(cell + 1)]
    if (odds > _DRIFT * settled) | (settled > _DRIFT * odds):
        _settle(state, cell)
    return abs(ratio - 1)


@Kernel
def sweep_pairs(pairs: Pairs, heard: Floats, state: Odds, messages: Floats, is_backward: bool, damping: float) -> float:
    """A pair has two cells of `messages`: the odds for each variable. Returns the largest change."""
    count, residual, weights = len(pairs.places), 0.0, pairs.weights
    for position in range(count):
        pair = count - 1 - position if is_backward else position
        one, other = int(pairs.places[unsigned(pair), 0]), int(pairs.places[unsigned(pair), 1])
        cell, slot = int(pairs.places[unsigned(pair), 2]), 2 * pair
        a, b = weights[unsigned(cell)], weights[unsigned(cell + 1)]
        c, d = weights[unsigned(cell + 2)], weights[unsigned(cell + 3)]
        # A cavity is a belief over a message. Both sides are multiplied by the message, as division is slow.
        x, y = heard[unsigned(one)], heard[unsigned(other)]
        to_x, to_y = messages[unsigned(slot)], messages[unsigned(slot + 1)]
        first = _send(state, one, messages, slot, (c * to_y + d * y) / ((a * to_y + b * y) * to_x), damping)
        second = _send(state, other, messages, slot + 1, (b * to_x + d * x) / ((a * to_x + c * x) * to_y), damping)
        change = first if first > second else second
        residual = change if change > residual else residual
    return min(residual / 4, 1.0)


@Kernel
def log_totals(pairs: Pairs, beliefs: Floats, messages: Floats, of_edges: Floats, counts: Floats) -> None:
    """As `edges.log_totals`."""
    weights = pairs.weights
    for pair in range(len(pairs.places)):
        one, other, cell = pairs.places[pair, 0], pairs.places[pair, 1], pairs.places[pair, 2]
        x0, x1, x_peak = _cavity(beliefs, one, messages[2 * pair])
        y0, y1, y_peak = _cavity(beliefs, other, messages[2 * pair + 1])
        cells = (
            weights[cell] * x0 * y0,
            weights[cell + 1] * x0 * y1,
            weights[cell + 2] * x1 * y0,
            weights[cell + 3] * x1 * y1,
        )
        mass = cells[0] + cells[1] + cells[2] + cells[3]
        for number in range(4 if len(counts) else 0):
            counts[cell + number] += cells[number] / mass * of_edges[pair]
        of_edges[pair] = x_peak + y_peak + math.log(mass)


@helper
def _cavity(beliefs: Floats, cell: int, message: float) -> tuple[float, float, float]:
    """Its two weights over the larger belief, and the logarithm of that."""
    first, second = beliefs[unsigned(cell)], beliefs[unsigned(cell + 1)]
    less = math.exp(-abs(second - first))
    return (1.0, less / message, first) if first > second else (less, 1 / message, second)
