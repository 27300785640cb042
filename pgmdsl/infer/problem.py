"""A query reduced to what elimination needs: the relevant factors, as views over their open variables."""

import math
from enum import Enum
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.forcing import fix_forced
from pgmdsl.infer.indexing import CPD, DELETED, FUNCTION, axes_end, is_zero, locate, required_state
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors

NO_TARGETS = np.empty(0, np.int64)


class Goal(Enum):
    MARGINALS = "marginals"  # With no targets, this asks only whether the mass is zero.
    MASS = "mass"
    MAXIMUM = "maximum"


class Views(NamedTuple):
    """Strided tables. A cell lies at the view's `start` plus, for each variable, its state times its stride."""

    bounds: Ints  # (view + 1,): bounds in `variable` and `stride`
    variable: Ints
    stride: Ints  # zero for a FUNCTION's child
    start: Ints  # (view,)


class Graph(NamedTuple):
    """All that a plan depends on."""

    sizes: Ints  # (variable,)
    variables: Ints  # those to eliminate
    is_maximised: Mask  # (variable,): these go after all that are summed
    definition: Ints  # (variable,): the view of the FUNCTION that gives its state, or -1
    bounds: Ints  # (view + 1,): bounds in `scope`
    scope: Ints
    is_stepwise: bool = False  # whether each clique is to eliminate only one variable

    def without(self, fixed: Ints) -> "Graph":
        """What is left when these variables are observed."""
        is_open = np.ones(len(self.sizes), np.bool_)
        is_open[fixed] = False
        scope = self.scope[: self.bounds[-1]]
        bounds = offsets(is_open[scope])[self.bounds]
        is_kept = np.diff(bounds) > 0
        definition = np.where(is_open & (self.definition >= 0), offsets(is_kept)[self.definition], -1)
        variables, bounds = self.variables[is_open[self.variables]], np.append(0, bounds[1:][is_kept])
        return self._replace(variables=variables, definition=definition, bounds=bounds, scope=scope[is_open[scope]])


class Problem(NamedTuple):
    factors: Factors
    evidence: Ints
    targets: Ints
    is_target: Mask  # (variable,)
    states: Ints  # (variable,): the evidence and what it determines, -1 elsewhere
    graph: Graph
    views: Views  # each starts relative to its factor's table
    source: Ints  # (view,): its factor
    constants: Floats  # (factor,): the logarithm of a factor with no open variable, zero for the others

    def impossible(self, seeds: Ints) -> ImpossibleEvidence:
        """The error for a zero found among these variables."""
        return ImpossibleEvidence(relevance.component_around(self.factors, self.evidence, self.is_target, seeds))

    def component_labels(self) -> Ints:
        kept = np.zeros(len(self.factors.role), np.bool_)
        kept[self.source] = True
        return relevance.component_labels(self.factors, kept, self.states)

    def is_above_evidence(self) -> Mask:
        """For each view, whether it would stay if there were no targets."""
        kept = self.factors.role != DELETED
        relevance.drop_barren(self.factors, kept, self.evidence >= 0)
        return kept[self.source]

    def check_constants(self) -> None:
        if len(self.constants) and self.constants[lowest := self.constants.argmin()] == -math.inf:
            raise self.impossible(indexing.scopes_of(self.factors, np.array([lowest]))[0])


def in_kernel_form(factors: Factors) -> Factors:
    """Sizes of another type, or read-only, would compile the kernels again."""
    is_usual = factors.sizes.dtype == np.int32 and factors.sizes.flags.carray
    return factors if is_usual else factors._replace(sizes=np.array(factors.sizes, np.int32))


def reduce(factors: Factors, evidence: Ints, targets: Ints, goal: Goal) -> Problem:
    """Apply the evidence, and leave out every factor that cannot change the answer."""
    factors = in_kernel_form(factors)
    states, kept = evidence.astype(np.int64), factors.role != DELETED
    is_target = np.zeros(len(states), np.bool_)
    is_target[targets] = True
    is_needed = is_target | (states >= 0)
    barren = relevance.drop_barren(factors, kept, is_needed)
    states[factors.sizes == 1] = 0
    fix_forced(factors, kept, states)
    is_maximised, is_used = np.zeros(len(states), np.bool_), is_target.copy()
    if goal is Goal.MAXIMUM:
        is_maximised[targets] = True
        relevance.follow_functions(factors, kept, states, is_maximised)
    if goal is Goal.MASS:
        is_used[:] = True
        is_used[indexing.children_of(factors, barren)] = False
    elif len(targets) < len(states):
        is_aside = relevance.cut_off(factors, kept, states, is_target, with_fixed=False)
        if np.count_nonzero(is_aside):
            relevance.drop_positive(factors, kept, states, is_aside)
            relevance.drop_barren(factors, kept, is_needed | (states >= 0))

    count, places = len(kept), len(factors.scope)
    views = Views(_ints(count + 1), _ints(places), _ints(places), _ints(count))
    source, constants = _ints(count), np.zeros(count)
    variables, definition = _ints(len(states)), _ints(len(states))
    take_views = _take_views.sized(indexing.job_steps(factors))
    count, used = take_views(factors, kept, states, is_used, views, source, constants, variables, definition)
    bounds = views.bounds[: count + 1]
    graph = Graph(factors.sizes.astype(np.int64), variables[:used], is_maximised, definition, bounds, views.variable)
    return Problem(factors, evidence, targets, is_target, states, graph, views, source[:count], constants)


def _ints(count: int) -> Ints:
    return np.empty(count, np.int64)


@helper
def _log_cell(factors: Factors, factor: int, states: Ints, offset: int) -> float:
    role, cell = factors.role[factor], factors.cells[factors.table_start[factor] + offset]
    if is_zero(role, cell, required_state(factors, factor, states)):
        return -math.inf
    return 0.0 if role == FUNCTION else math.log(cell) if role == CPD else cell


@Kernel
def _take_views(
    factors: Factors,
    kept: Mask,
    states: Ints,
    is_used: Mask,
    views: Views,
    source: Ints,
    constants: Floats,
    variables: Ints,
    definition: Ints,
) -> tuple[int, int]:
    """Fill the arguments from `views` on. Returns the numbers of views and of variables to eliminate."""
    for variable in range(len(states)):
        definition[variable] = -1
    count = end = views.bounds[0] = 0
    for factor in range(len(kept)):
        if not kept[factor]:
            continue
        offset, _, stride = locate(factors, factor, states)
        for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
            variable = factors.scope[place]
            stride = stride // factors.sizes[variable] if place < axes_end(factors, factor) else 0
            if states[variable] < 0:
                views.variable[end], views.stride[end], is_used[variable] = variable, stride, True
                end += 1
                if stride == 0:
                    definition[variable] = count
        if end == views.bounds[count]:
            constant = _log_cell(factors, factor, states, offset)
            if constant != 0:  # Memory that is never written costs nothing.
                constants[factor] = constant
        else:
            source[count], views.start[count], views.bounds[count + 1] = factor, offset, end
            count += 1
    used = 0
    for variable in range(len(states)):
        if is_used[variable] and states[variable] < 0:
            variables[used] = variable
            used += 1
    return count, used
