"""Messages of any factor.

A zero is only ever deduced, never rounded to, so a state that has lost its belief is impossible and stays so.
"""

import math
from typing import NamedTuple

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.indexing import axes_end
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.network.factors import Factors

_CAVITY_RANGE = 250.0  # A smaller share than e to the minus this is raised to it, so that products stay in range.
_TINY = 1e-300


class Edges(NamedTuple):
    """The core factors that have two variables or more."""

    factor: Ints
    start: Ints  # (edge + 1,): bounds in `messages`, which has a run for each variable; a pair has none
    messages: Floats
    weights: Floats  # (cell,): over the table's peak, or a FUNCTION's states
    belief_start: Ints  # (variable + 1,): a barren variable has no states here


class Space(NamedTuple):
    heard: Floats  # the beliefs to read
    beliefs: Floats  # and to update; the same array, but for the first sweep of a polarised start
    cavities: Floats  # for one factor, laid out as its messages are
    sums: Floats
    cursor: Ints  # (place,): the cell of `cavities` for the state at hand
    first: Ints  # (place + 1,): that for its first state


class Stretch(NamedTuple):
    start: int
    end: int
    is_backward: bool
    damping: float


@helper
def _listen(factors: Factors, edges: Edges, space: Space, edge: int) -> float:
    """Fill the cavities: each belief without this factor's message, over its peak. Returns the peaks' log product."""
    factor, message, cavities = edges.factor[edge], edges.start[edge], space.cavities
    start, shift, first = factors.scope_start[factor], 0.0, 0
    for axis in range(factors.scope_start[factor + 1] - start):
        variable = factors.scope[start + axis]
        belief, end, peak = edges.belief_start[variable] - first, first + int(factors.sizes[variable]), -math.inf
        for cell in range(first, end):
            heard = space.heard[unsigned(belief + cell)]
            cavities[cell] = heard - edges.messages[unsigned(message + cell)] if heard > -math.inf else heard
            peak = max(peak, cavities[cell])
        for cell in range(first, end):
            value = cavities[cell]
            cavities[cell] = math.exp(max(value - peak, -_CAVITY_RANGE)) if value > -math.inf else 0.0
            space.sums[cell] = 0.0
        space.first[axis], space.cursor[axis], space.first[axis + 1] = first, first, end
        shift, first = shift + peak, end
    return shift


@helper
def _multiply(factors: Factors, edges: Edges, space: Space, factor: int, counts: Floats, share: float) -> float:
    """Sum the table times the cavities onto each variable, and `share` of it into `counts`. Returns the total.

    A FUNCTION's child is looked up, so a link of an aggregate's chain costs its inputs and not their square.
    """
    arity = factors.scope_start[factor + 1] - factors.scope_start[factor]
    axes, cell, total = axes_end(factors, factor) - factors.scope_start[factor], factors.table_start[factor], 0.0
    cursor, turned = space.cursor, 0
    while turned >= 0:
        weight = edges.weights[unsigned(cell)]
        if axes < arity:
            cursor[axes], weight = space.first[axes] + max(int(weight), 0), 1.0 if weight >= 0 else 0.0
        for axis in range(arity if weight > 0 else 0):
            cavity = space.cavities[unsigned(cursor[axis])]
            weight = max(weight * cavity, _TINY) if (cavity > 0) & (weight > 0) else 0.0
        if weight > 0:
            total += weight
            for axis in range(arity):
                space.sums[unsigned(cursor[axis])] += weight
            if share:
                counts[cell] += weight * share
        cell, turned = cell + 1, axes - 1
        while turned >= 0:
            cursor[turned] += 1
            if cursor[turned] < space.first[turned + 1]:
                break
            cursor[turned], turned = space.first[turned], turned - 1
    return total


@helper
def _send(factors: Factors, edges: Edges, space: Space, edge: int, damping: float) -> float:
    factor, message, sums, residual = edges.factor[edge], edges.start[edge], space.sums, 0.0
    start = factors.scope_start[factor]
    for axis in range(factors.scope_start[factor + 1] - start):
        first, end, total = space.first[axis], space.first[axis + 1], 0.0
        belief = edges.belief_start[factors.scope[start + axis]] - first
        for cell in range(first, end):
            sums[cell] = sums[cell] / space.cavities[cell] if sums[cell] > 0 else 0.0
            total += sums[cell]
        for cell in range(first, end):
            chance, old = sums[cell] / total, edges.messages[unsigned(message + cell)]
            if sums[cell] > 0:
                change = math.log(max(chance, _TINY)) - old
                edges.messages[unsigned(message + cell)] += change * (1 - damping)
                space.beliefs[unsigned(belief + cell)] += change * (1 - damping)
                residual = max(residual, abs(change) * chance)
            elif space.beliefs[unsigned(belief + cell)] > -math.inf:
                space.beliefs[unsigned(belief + cell)], residual = -math.inf, 1.0
    return residual


@Kernel
def sweep_edges(factors: Factors, edges: Edges, space: Space, stretch: Stretch, stop: Ints) -> tuple[float, int]:
    """Returns the largest change of a message, and an edge that no states satisfy, or -1."""
    residual = 0.0
    for position in range(stretch.start, stretch.end):
        edge = stretch.start + stretch.end - 1 - position if stretch.is_backward else position
        if stop[0]:
            break
        _listen(factors, edges, space, edge)
        if _multiply(factors, edges, space, edges.factor[edge], space.sums, 0.0) == 0:
            return residual, edge
        residual = max(residual, _send(factors, edges, space, edge, stretch.damping))
    return residual, -1


@Kernel
def log_totals(factors: Factors, edges: Edges, space: Space, first: int, of_edges: Floats, counts: Floats) -> float:
    """For the edges from `first` on, store the logarithm of each table's total under its cavities in `of_edges`.
    Unless `counts` is empty, each table's posterior is first added to it, times what `of_edges` held.

    Returns the least total before it is scaled back."""
    least = 1.0
    for edge in range(first, len(edges.factor)):
        shift, total = _listen(factors, edges, space, edge), 0.0
        for _ in range(2 if len(counts) else 1):
            share = of_edges[edge] / total if total else 0.0
            total = _multiply(factors, edges, space, edges.factor[edge], counts, share)
        of_edges[edge], least = shift + math.log(max(total, _TINY)), min(least, total)
    return least
