"""Filtering many sequences that share hidden static variables, in time linear in the slices.

Each sequence is filtered alone, with a copy of the shared variables. The copy's posterior at a slice is in proportion
to the sequence's likelihood so far, so the product over the sequences is the posterior of the shared variables.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, runs, softmax_by, sums_by
from pgmdsl.ground.grounding import Grounding
from pgmdsl.infer import relevance
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.network.factors import Factors, Role
from pgmdsl.relational.keys import group_rows
from pgmdsl.temporal.grouping import NEVER, STATIC, Delays, connected, factor_slices
from pgmdsl.temporal.planning import Aim, Budget, Unsuited, plan, with_probes

_MOST_SHARED_STATES = 4096
_MOST_CELLS = 2**26  # in the posteriors of all the copies


def candidates(grounding: Grounding, slices: Ints, states: Ints) -> Iterator[Ints]:
    """Ever larger sets of hidden static variables. An attribute with fewer instances is shared more widely."""
    is_static, shared = (slices == STATIC) & (states[: len(slices)] < 0), np.empty(0, np.int64)
    blocks = [block.variables[is_static[block.variables]] for block in grounding.blocks.values()]
    for count in sorted({len(each) for each in blocks} - {0}):
        shared = np.concatenate([shared, *(each for each in blocks if len(each) == count)])
        yield np.sort(shared)


class _Apart(NamedTuple):
    """A network whose sequences share nothing. A *family* is the sequences that did."""

    factors: Factors
    states: Ints
    copies: Ints  # (sequence, place): its copies of all its family's shared variables, and then -1
    family: Ints  # (sequence,)
    step_sequence: Ints  # (step,): a step is a sequence at a slice in which it has factors. They ascend.
    step_time: Ints
    target_step: Ints


def filtered(
    factors: Factors, states: Ints, slices: Ints, targets: Ints, shared: Ints, budget: Budget, delays: Delays
) -> Floats:
    """The posteriors of these open variables, end to end."""
    apart = _taken_apart(factors, states, slices, targets, shared, delays)
    copies, sizes = apart.copies[apart.step_sequence], factors.sizes[targets]
    joint = np.where(copies < 0, 1, apart.factors.sizes[copies]).prod(axis=1)
    width, target_joint = int(joint.max()), joint[apart.target_step]
    if width * (len(joint) + int(sizes.sum())) > _MOST_CELLS:
        raise Unsuited("the sequences share too many states")
    own = np.append(np.full(len(copies), -1), targets)
    probes = np.column_stack([np.vstack([copies, copies[apart.target_step]]), own])
    times = np.append(apart.step_time, apart.step_time[apart.target_step])
    delays = delays.joined(Delays(len(factors.role) + np.arange(len(probes)), times))
    course = plan(apart.factors, apart.states, slices, probes, Aim.FILTER, budget, delays)
    starts = offsets(np.append(np.full(len(joint), width), target_joint * sizes))
    _, logs = course.passes(starts[:-1]).posteriors(starts[-1], in_logs=True)
    likelihoods, tables = logs[: starts[len(joint)]].reshape(-1, width), logs[starts[len(joint)] :]
    weights = _of_others(likelihoods, apart)[apart.target_step]
    target = owners(target_joint * sizes)
    shared_state, state = np.divmod(runs(np.zeros_like(target_joint), target_joint * sizes), sizes[target])
    shares, totals = softmax_by(tables + weights[target, shared_state], target_joint * sizes)
    if np.isneginf(totals).any():
        raise ImpossibleEvidence(targets[:0])
    return sums_by(offsets(sizes)[target] + state, shares, int(sizes.sum()))


def _taken_apart(factors: Factors, states: Ints, slices: Ints, targets: Ints, shared: Ints, delays: Delays) -> _Apart:
    if np.isin(targets, shared).any():
        raise Unsuited("it asks about a variable that the sequences share")
    probed, count, is_shared = with_probes(factors, targets[:, None]), len(factors.role), np.zeros(len(states), bool)
    kept, is_shared[shared] = probed.role != Role.DELETED, True
    relevance.drop_barren(probed, kept, states >= 0)
    times = factor_slices(probed, kept, slices, delays)
    times[count:][times[count:] == STATIC] = NEVER
    sequences, families = (connected(probed, kept, joins)[kept] for joins in ((states < 0) & ~is_shared, states < 0))
    (examples, sequences), families = group_rows([sequences], len(sequences)), _numbered(families)
    sequence_of = np.full(len(kept), -1)
    sequence_of[kept] = sequences
    owner = sequence_of[owners(np.diff(factors.scope_start))]
    uses = np.flatnonzero(is_shared[factors.scope] & (owner >= 0))
    family = families[examples]
    members, places = _members(family[owner[uses]], factors.scope[uses], factors.sizes, families.max() + 1)
    originals = members[family]
    copies = np.where(originals < 0, -1, len(states) + np.cumsum(originals >= 0).reshape(originals.shape) - 1)
    scope, sizes = factors.scope.copy(), np.append(factors.sizes, factors.sizes[originals[originals >= 0]])
    scope[uses] = copies[owner[uses], places]
    role = np.where(kept[:count], factors.role, Role.DELETED).astype(factors.role.dtype)
    keys, step_of = np.unique((sequences.astype(np.int64) << 32) + times[kept].clip(min=0), return_inverse=True)
    states = np.append(states, np.full(len(sizes) - len(states), -1))
    factors = factors._replace(sizes=sizes, role=role, scope=scope)
    return _Apart(factors, states, copies, family, keys >> 32, keys & NEVER, step_of[len(step_of) - len(targets) :])


def _numbered(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]


def _members(families: Ints, variables: Ints, sizes: Ints, count: int) -> tuple[Ints, Ints]:
    """A row of variables for each family, filled with -1, and the place in its row of each that was given."""
    if not len(variables):
        raise Unsuited("the sequences share no hidden variable")
    distinct, first, which = np.unique(variables, return_index=True, return_inverse=True)
    if sums_by(families[first], np.log(sizes[distinct]), count).max() > np.log(_MOST_SHARED_STATES + 0.5):
        raise Unsuited("the sequences share too many states")
    lengths, places = np.bincount(families[first], minlength=count), np.empty(len(distinct), np.int64)
    places[np.argsort(families[first], kind="stable")] = runs(np.zeros_like(lengths), lengths)
    members = np.full((count, lengths.max()), -1)
    members[families[first], places] = distinct
    return members, places[which]


def _of_others(likelihoods: Floats, apart: _Apart) -> Floats:
    """For each step, the log likelihood up to its slice of the other sequences of its family."""
    is_zero = np.isneginf(likelihoods)
    logs = np.where(is_zero, 0, likelihoods)
    zeros, is_last = _family_totals(is_zero.astype(np.float64), apart)
    if zeros[is_last].all(axis=1).any():
        raise ImpossibleEvidence(apart.family[:0])
    return np.where(zeros > 0, -np.inf, _family_totals(logs, apart)[0] - logs)


def _family_totals(values: Floats, apart: _Apart) -> tuple[Floats, Mask]:
    """For each step, the sum over its family of each sequence's latest row; and whether its slice is the last."""
    changes, goes_on = values.astype(np.longdouble), np.flatnonzero(np.diff(apart.step_sequence) == 0)
    changes[goes_on + 1] -= values[goes_on]
    keys = (apart.family[apart.step_sequence].astype(np.int64) << 32) + apart.step_time
    order = np.argsort(keys, kind="stable")
    running = np.vstack([np.zeros_like(changes[:1]), np.cumsum(changes[order], axis=0)])
    start, now, end = (np.searchsorted(keys[order], each) for each in (keys & ~NEVER, keys + 1, (keys | NEVER) + 1))
    return (running[now] - running[start]).astype(np.float64), now == end
