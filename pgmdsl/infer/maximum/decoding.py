"""From the dual's beliefs to a state of positive weight: depth-first search that keeps every zero arc consistent."""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.maximum.scores import Dual, Scores, maximise_onto
from pgmdsl.kernels import Kernel, helper

FOUND, GAVE_UP, NONE_EXISTS = 0, 1, 2


class Search(NamedTuple):
    order: Ints  # of the variables
    holds_zero: Mask  # (factor,)
    failures: Floats  # (variable,): how often it was in a factor that left no state
    states: Ints  # (variable,): the answer
    trail: Ints  # the states closed so far, in order
    choices: Ints  # (depth, 4): the variable, its state, the length of the trail, and the position in `order`
    stack: Ints  # factors to look at again
    is_stacked: Mask  # (factor,)
    lengths: Ints  # of the trail and of the stack


def search_of(scores: Scores) -> Search:
    count, factors = len(scores.sizes), len(scores.start)
    states, trail, choices, stack = (np.zeros(n, np.int64) for n in (count, len(scores.unary), (count, 4), factors))
    scratch = (trail, choices, stack, np.zeros(factors, bool), np.zeros(2, np.int64))
    return Search(np.arange(count), scores.holds_zero(), np.zeros(count), states, *scratch)


@helper
def _stack(search: Search, factor: int) -> None:
    if search.holds_zero[factor] and not search.is_stacked[factor]:
        search.is_stacked[factor], search.stack[search.lengths[1]] = True, factor
        search.lengths[1] += 1


@helper
def _close(dual: Dual, search: Search, variable: int, state: int) -> None:
    dual.is_open[state], search.trail[search.lengths[0]] = False, state
    search.lengths[0] += 1
    for use in range(dual.first_use[variable], dual.first_use[variable + 1]):
        _stack(search, dual.factor[dual.uses[use]])


@helper
def _propagate(scores: Scores, dual: Dual, search: Search) -> bool:
    """Close each state that a stacked factor rules out. Returns whether every variable has one left."""
    is_consistent = True
    while search.lengths[1]:
        search.lengths[1] -= 1
        factor = search.stack[search.lengths[1]]
        for place in range(scores.bounds[factor], scores.bounds[factor + 1] if is_consistent else 0):
            maximise_onto(scores, dual, place)
            variable, left = scores.variable[place], 0
            for state in range(scores.first_state[variable], scores.first_state[variable + 1]):
                if dual.is_open[state] and dual.best[state - scores.first_state[variable]] == -math.inf:
                    _close(dual, search, variable, state)
                left += dual.is_open[state]
            if not left:
                is_consistent = False
                search.failures[variable] += 1
        search.is_stacked[factor] = False
    return is_consistent


@helper
def _choose(scores: Scores, dual: Dual, search: Search, variable: int) -> int:
    """Note the open state that looks best beside those chosen so far. Returns how many are open."""
    base, size, left = scores.first_state[variable], scores.first_state[variable + 1] - scores.first_state[variable], 0
    for state in range(size):
        dual.belief[state] = scores.unary[base + state]
        left += dual.is_open[base + state]
    for use in range(dual.first_use[variable], dual.first_use[variable + 1] if left > 1 else 0):
        maximise_onto(scores, dual, dual.uses[use])
        for state in range(size):
            dual.belief[state] += dual.best[state]
    best = -1
    for state in range(size):
        if dual.is_open[base + state] and (best < 0 or dual.belief[state] > dual.belief[best]):
            best = state
    search.states[variable] = best
    return left


@Kernel
def decode(scores: Scores, dual: Dual, search: Search, most_failures: int) -> int:
    """It closes states in `dual.is_open`, so give it a copy. The variable of the last failure is always tried first."""
    search.lengths[0] = depth = position = 0
    suspect = -1
    for factor in range(len(scores.start)):
        _stack(search, factor)
    while True:
        if not _propagate(scores, dual, search):
            if depth == 0 or most_failures == 0:
                return NONE_EXISTS if depth == 0 else GAVE_UP
            depth, most_failures = depth - 1, most_failures - 1
            variable, position = search.choices[depth, 0], search.choices[depth, 3]
            while search.lengths[0] > search.choices[depth, 2]:
                search.lengths[0] -= 1
                dual.is_open[search.trail[search.lengths[0]]] = True
            _close(dual, search, variable, search.choices[depth, 1])
            suspect = variable if suspect < 0 else suspect
            continue
        if position == len(search.order):
            return FOUND
        if depth and search.choices[depth - 1, 0] == suspect:
            suspect = -1
        variable = search.order[position] if suspect < 0 else suspect
        if _choose(scores, dual, search, variable) == 1:
            position, suspect = position + (suspect < 0), -1
            continue
        chosen = scores.first_state[variable] + search.states[variable]
        search.choices[depth, 0], search.choices[depth, 1] = variable, chosen
        search.choices[depth, 2], search.choices[depth, 3] = search.lengths[0], position
        depth += 1
        for state in range(scores.first_state[variable], scores.first_state[variable + 1]):
            if state != chosen and dual.is_open[state]:
                _close(dual, search, variable, state)
