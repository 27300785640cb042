"""Filtering many sequences that share hidden static variables, in time linear in the slices.

Each sequence is filtered alone, with a copy of the shared variables. The copy's posterior at a slice is in proportion
to the sequence's likelihood so far, so the product over the sequences is the posterior of the shared variables.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from pgmdsl.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    offsets,
    owners,
    places_in_runs,
    ranks_within,
    runs,
    softmax_by,
    sums_by,
)
from pgmdsl.infer import relevance
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.network.factors import FactorGroup, Factors, Role
from pgmdsl.query.situation import Situation
from pgmdsl.relational.keys import group_rows
from pgmdsl.temporal.grouping import NEVER, STATIC, Delays, connected, factor_slices
from pgmdsl.temporal.planning import Aim, Budget, Unsuited, joint_sizes, plan, with_probes
from pgmdsl.temporal.slices import variable_slices

_T = TypeVar("_T")
_NARROW = 256  # joint states
_MOST_SHARED_STATES = 4096
_MOST_CELLS = 2**26  # in the posteriors of all the copies
_TOO_MANY = "the sequences share too many states"


def narrowest(
    situation: Situation,
    may_share: Mask,
    budget: Budget,
    together: Callable[[Budget], _T],
    apart: Callable[[Ints, Budget], _T],
) -> _T:
    """Sequences are carried together while they are narrow, and else taken apart at a set of static variables."""
    choices, narrow = list(_candidates(situation, may_share)), budget._replace(widest=_NARROW)
    if choices:
        with suppress(Unsuited):
            return together(narrow)
    for limit, shared in ((limit, shared) for limit in (narrow, budget) for shared in choices):
        with suppress(Unsuited):
            return apart(shared, limit)
    return together(budget)


def _candidates(situation: Situation, may_share: Mask) -> Iterator[Ints]:
    """Ever larger sets of open variables. An attribute with fewer instances is shared more widely."""
    is_open, shared = may_share & (situation.states[: len(may_share)] < 0), np.empty(0, np.int64)
    blocks = [block.variables[is_open[block.variables]] for block in situation.network.blocks] if is_open.any() else []
    for count in sorted({len(each) for each in blocks} - {0}):
        shared = np.concatenate([shared, *(each for each in blocks if len(each) == count)])
        yield shared


class Joints(NamedTuple):
    """For each probe, the log posterior of its variables with all that its sequence shares, which come first."""

    sizes: Ints  # (variable,)
    shared: Ints  # (probe, place), filled with -1
    own: Ints  # (probe, place)
    family: Ints  # (probe,): the same for probes that share variables
    logs: Floats  # the tables, end to end
    log_mass: float

    def take(self, probes: Ints) -> "Joints":
        lengths = joint_sizes(self.sizes, np.hstack([self.shared, self.own]))
        logs = self.logs[runs(offsets(lengths)[probes], lengths[probes])]
        return self._replace(shared=self.shared[probes], own=self.own[probes], family=self.family[probes], logs=logs)

    def marginals(self, targets: Ints) -> Floats:
        """Of one variable of each probe, end to end."""
        scopes, sizes = np.hstack([self.shared, self.own]), self.sizes[targets]
        is_after = np.arange(scopes.shape[1]) > (scopes == targets[:, None]).argmax(axis=1)[:, None]
        lengths, strides = (joint_sizes(self.sizes, each) for each in (scopes, np.where(is_after, scopes, -1)))
        probe, cell = owners(lengths), places_in_runs(lengths)
        places = offsets(sizes)[probe] + cell // strides[probe] % sizes[probe]
        return sums_by(places, np.exp(self.logs), int(sizes.sum()))

    def product(self) -> FactorGroup:
        """Tables whose product is the joint of all: each but the first of a family is given what they share."""
        outer, inner = joint_sizes(self.sizes, self.shared), joint_sizes(self.sizes, self.own)
        is_first = np.zeros(len(outer), np.bool_)
        is_first[np.unique(self.family, return_index=True)[1]] = True
        totals = np.logaddexp.reduceat(self.logs, offsets(inner.repeat(outer))[:-1])
        totals[is_first.repeat(outer) | np.isneginf(totals)] = 0
        logs, scopes = self.logs - totals.repeat(inner.repeat(outer)), np.hstack([self.shared, self.own])
        return FactorGroup(Role.POTENTIAL, scopes, np.arange(len(outer)), offsets(outer * inner)[:-1], logs)


class _Apart(NamedTuple):
    """A network whose sequences share nothing. A *family* is the sequences that did."""

    factors: Factors
    states: Ints
    originals: Ints  # (sequence, place): its family's shared variables, and then -1
    copies: Ints  # (sequence, place)
    family: Ints  # (sequence,)
    step_sequence: Ints  # (step,): a step is a sequence at a slice in which it has factors. They ascend.
    step_time: Ints
    probe_step: Ints


def filtered(situation: Situation, probes: Ints, shared: Ints, budget: Budget, delays: Delays, gone: Ints) -> Joints:
    """The arguments are as for `plan`. The variables that are `gone` add nothing to the mass if no factor has them."""
    factors, slices = situation.factors, variable_slices(situation.grounding)
    apart = _taken_apart(factors, situation.states, slices, probes, shared, delays)
    copies, own = apart.copies[apart.step_sequence], np.where(np.isin(probes, shared), -1, probes)
    steps, sequences = len(copies), apart.step_sequence[apart.probe_step]
    outer, inner = joint_sizes(apart.factors.sizes, copies), joint_sizes(factors.sizes, own)
    width, lengths = int(outer.max()), outer[apart.probe_step] * inner
    if width * steps + lengths.sum() > _MOST_CELLS:
        raise Unsuited(_TOO_MANY)
    probes = np.block([[copies, np.full((steps, own.shape[1]), -1)], [copies[apart.probe_step], own]])
    times = np.append(apart.step_time, apart.step_time[apart.probe_step])
    of_terms = Delays(*(each[delays.factors < len(factors.role)] for each in delays))
    delays = of_terms.joined(Delays(len(factors.role) + np.arange(len(probes)), times))
    course = plan(apart.factors, apart.states, slices, probes, Aim.FILTER, budget, delays)
    starts = offsets(np.append(np.full(steps, width), lengths))
    log_mass, logs = course.without(np.append(gone, apart.originals)).passes(starts[:-1]).posteriors(starts[-1], True)
    weights, agreement = _of_others(logs[: starts[steps]].reshape(steps, width), apart)
    probe, cell = owners(lengths), places_in_runs(lengths)
    logs = logs[starts[steps] :] + weights[apart.probe_step[probe], cell // inner[probe]]
    logs -= softmax_by(logs, lengths)[1][probe]
    return Joints(factors.sizes, apart.originals[sequences], own, apart.family[sequences], logs, log_mass + agreement)


def _taken_apart(factors: Factors, states: Ints, slices: Ints, probes: Ints, shared: Ints, delays: Delays) -> _Apart:
    probed, count, is_shared = with_probes(factors, probes), len(factors.role), np.zeros(len(states), np.bool_)
    kept, is_shared[shared] = probed.role != Role.DELETED, True
    relevance.drop_barren(probed, kept, states >= 0)
    times = factor_slices(probed, kept, slices, delays)
    times[count:][times[count:] == STATIC] = NEVER
    sequences, families = (connected(probed, kept, joins)[kept] for joins in ((states < 0) & ~is_shared, states < 0))
    (examples, sequences), (_, families) = (group_rows([each], len(each)) for each in (sequences, families))
    sequence_of, family = np.full(len(kept), -1), families[examples]
    sequence_of[kept] = sequences
    owner = sequence_of[owners(np.diff(probed.scope_start))]
    uses = np.flatnonzero(is_shared[probed.scope] & (owner >= 0))
    members, places = _members(family[owner[uses]], probed.scope[uses], factors.sizes, families.max(initial=0) + 1)
    originals = members[family]
    copies = np.where(originals < 0, -1, len(states) + np.cumsum(originals >= 0).reshape(originals.shape) - 1)
    scope, sizes = probed.scope.copy(), np.append(factors.sizes, factors.sizes[originals[originals >= 0]])
    scope[uses] = copies[owner[uses], places]
    keys, step_of = np.unique((sequences.astype(np.int64) << 32) + times[kept].clip(min=0), return_inverse=True)
    states = np.append(states, np.full(len(sizes) - len(states), -1))
    factors = factors._replace(sizes=sizes, scope=scope[: len(factors.scope)])
    return _Apart(factors, states, originals, copies, family, keys >> 32, keys & NEVER, step_of[kept[:count].sum() :])


def _members(families: Ints, variables: Ints, sizes: Ints, count: int) -> tuple[Ints, Ints]:
    """A row of variables for each family, filled with -1, and the place in its row of each that was given."""
    if not len(variables):
        raise Unsuited("the sequences share no hidden variable")
    distinct, first, which = np.unique(variables, return_index=True, return_inverse=True)
    if sums_by(families[first], np.log(sizes[distinct]), count).max() > np.log(_MOST_SHARED_STATES + 0.5):
        raise Unsuited(_TOO_MANY)
    members, places = in_rows(families[first], distinct, count)
    return members, places[which]


def in_rows(rows: Ints, values: Ints, count: int) -> tuple[Ints, Ints]:
    """A matrix with each value in its row, filled with -1; and the column of each."""
    lengths, columns = np.bincount(rows, minlength=count), ranks_within(rows)
    matrix = np.full((count, lengths.max(initial=1)), -1)
    matrix[rows, columns] = values
    return matrix, columns


def _of_others(likelihoods: Floats, apart: _Apart) -> tuple[Floats, float]:
    """For each step, the log likelihood up to its slice of the other sequences of its family.

    Also the log probability that in the end all the copies agree.
    """
    is_zero = np.isneginf(likelihoods)
    logs = np.where(is_zero, 0, likelihoods)
    (zeros, lasts), totals = _family_totals(is_zero, apart), _family_totals(logs, apart)[0]
    totals[zeros > 0] = -np.inf
    if (agreement := float(np.logaddexp.reduce(totals[lasts], axis=1).sum())) == -np.inf:
        raise ImpossibleEvidence(apart.family[:0])
    return totals - logs, agreement


def _family_totals(values: Array, apart: _Apart) -> tuple[Floats, Ints]:
    """For each step, the sum over its family of each sequence's latest row; and each family's last step."""
    changes, goes_on = values.astype(np.longdouble), np.flatnonzero(np.diff(apart.step_sequence) == 0)
    changes[goes_on + 1] -= values[goes_on]
    keys = (apart.family[apart.step_sequence].astype(np.int64) << 32) + apart.step_time
    order = np.argsort(keys, kind="stable")
    running = np.vstack([np.zeros_like(changes[:1]), np.cumsum(changes[order], axis=0)])
    start, now = (np.searchsorted(keys[order], each) for each in (keys & ~NEVER, keys + 1))
    return (running[now] - running[start]).astype(np.float64), order[np.diff(keys[order] >> 32, append=-1) != 0]
