"""One chain of a Gibbs sampler. It is handed its random numbers, so threads and compiling change nothing."""

import math
from typing import NamedTuple

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.approximate.blocks import Steps
from pgmdsl.infer.indexing import FUNCTION, axes_end
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.network.factors import Factors


class Chain(NamedTuple):
    cells: Floats  # its own copy of the program's, for the sake of the messages
    states: Ints  # (variable,)
    sums: Floats  # of each state's chance, whenever its variable is drawn
    logs: Floats  # for the states of one variable


@helper
def _locate(factors: Factors, states: Ints, factor: int, variable: int) -> tuple[int, int]:
    """The cell for the variable's first state, with the others as they are; and the stride to its next."""
    cell = stride = 0
    for place in range(factors.scope_start[unsigned(factor)], axes_end(factors, factor)):
        member = factors.scope[unsigned(place)]
        size = int(factors.sizes[unsigned(member)])
        cell = cell * size + (0 if member == variable else int(states[unsigned(member)]))
        stride = 1 if member == variable else stride * size
    return factors.table_start[unsigned(factor)] + cell, stride


@helper
def _add(factors: Factors, chain: Chain, factor: int, variable: int, size: int, penalty: float) -> None:
    cell, stride = _locate(factors, chain.states, factor, variable)
    if factors.role[unsigned(factor)] != FUNCTION:
        for state in range(size):
            chain.logs[unsigned(state)] += chain.cells[unsigned(cell + state * stride)]
        return
    child = factors.scope[factors.scope_start[factor + 1] - 1]
    for state in range(size):
        if chain.cells[unsigned(cell + state * stride)] != (state if child == variable else chain.states[child]):
            chain.logs[unsigned(state)] += penalty


@helper
def _weigh(factors: Factors, steps: Steps, chain: Chain, step: int, function: int, penalty: float) -> float:
    """Fill `logs` from the step's tables, and from `function` unless it is -1. Returns the highest."""
    variable = steps.variable[unsigned(step)]
    size, end, peak = int(factors.sizes[unsigned(variable)]), steps.bounds[unsigned(step + 1)], -math.inf
    for state in range(size):
        chain.logs[unsigned(state)] = 0.0
    for entry in range(steps.bounds[unsigned(step)], end + (function >= 0)):
        _add(factors, chain, int(steps.table[unsigned(entry)]) if entry < end else function, variable, size, penalty)
    for state in range(size):
        peak = max(peak, chain.logs[unsigned(state)])
    return peak


@helper
def _log_add(one: float, other: float) -> float:
    low, high = min(one, other), max(one, other)
    return high + math.log(1 + math.exp(low - high)) if low > high - 40 else high


@helper
def _eliminate(factors: Factors, steps: Steps, chain: Chain, step: int, penalty: float) -> None:
    """Sum the step's variable out, for every state of its separator. That loses the separator's present states."""
    variable, message, function, states = steps.variable[step], steps.message[step], steps.function[step], chain.states
    child = factors.scope[factors.scope_start[function + 1] - 1] if function >= 0 else -1
    first, end, length = factors.scope_start[message], factors.scope_start[message + 1], 1
    for place in range(first, end):
        states[factors.scope[place]], length = 0, length * int(factors.sizes[factors.scope[place]])
    for cell in range(factors.table_start[message], factors.table_start[message] + length):
        chain.cells[unsigned(cell)] = -math.inf
    turned = first
    while turned >= first:
        _weigh(factors, steps, chain, step, -1, penalty)
        target, target_stride = _locate(factors, states, message, child)
        source, stride = _locate(factors, states, function, variable) if function >= 0 else (0, 0)
        for state in range(factors.sizes[variable]):
            value = int(chain.cells[source + state * stride]) if function >= 0 else 0
            if value >= 0:
                cell = target + value * target_stride
                chain.cells[cell] = _log_add(chain.cells[cell], chain.logs[state])
        turned = end - 1
        while turned >= first:
            member = factors.scope[turned]
            if member != child and states[member] + 1 < factors.sizes[member]:
                states[member] += 1
                break
            states[member], turned = 0, turned - 1


@helper
def _draw(starts: Ints, chain: Chain, variable: int, peak: float, uniform: float) -> None:
    start, logs, total, drawn = starts[unsigned(variable)], chain.logs, 0.0, 0
    size = starts[unsigned(variable + 1)] - start
    for state in range(size):
        logs[unsigned(state)] = math.exp(logs[unsigned(state)] - peak)
        total += logs[unsigned(state)]
    scale = 1 / total
    for state in range(size):
        chance = logs[unsigned(state)] * scale
        chain.sums[unsigned(start + state)] += chance
        drawn = state if (chance > 0) & (uniform >= 0) else drawn
        uniform -= chance
    chain.states[unsigned(variable)] = drawn


@Kernel
def run_sweeps(
    factors: Factors, steps: Steps, starts: Ints, chain: Chain, uniform: Floats, penalty: float, stop: Ints
) -> int:
    """`uniform` is (sweep, step), and `penalty` the logarithm for a broken FUNCTION.

    Returns a variable that had no possible state, or -1.
    """
    for sweep in range(len(uniform)):
        first = 0
        for last in range(len(steps.variable)):
            if steps.message[last] >= 0:
                _eliminate(factors, steps, chain, last, penalty)
                continue
            for step in range(last, first - 1, -1):
                peak = _weigh(factors, steps, chain, step, int(steps.function[unsigned(step)]), penalty)
                if peak == -math.inf:
                    return int(steps.variable[step])
                _draw(starts, chain, steps.variable[unsigned(step)], peak, uniform[sweep, unsigned(step)])
            first = last + 1
        if stop[0]:
            break
    return -1
