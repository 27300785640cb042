"""The extended Kalman filter: each slice is linearised at the mean that the filter predicts for it."""

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask, offsets, places_in_runs, runs
from pgmdsl.query.settings import Provenance
from pgmdsl.relational.frame import Fault
from pgmdsl.statespace.kalman import filtered, first_beliefs, require_one_gaussian, solved, whole_pass
from pgmdsl.statespace.linear import Lanes
from pgmdsl.statespace.probing import errors_of
from pgmdsl.statespace.recursions import System
from pgmdsl.statespace.runs import Job, Run, overflow

_SAME_POINT = 1e-11  # as a share of its size and its sd
_LONGEST_WINDOW = 1024


def extended(job: Job, lanes: Lanes) -> Run:
    require_one_gaussian(job, lanes)
    if not lanes.nonlinear:
        return solved(job, lanes, lanes.system(), Provenance("ekf"))
    job.require_room(8 * job.batch.node_count * job.batch.width**2)
    system = lanes.linearised(np.arange(job.batch.node_count), _points(job, lanes))
    return solved(job, lanes, system, Provenance("ekf", False, errors_of(job, lanes, system)))


def _points(job: Job, lanes: Lanes) -> Floats:
    """The joint of each node, with the filter's mean as its state.

    Each point needs the filter up to it. So that expressions are evaluated for many slices at once, a window is
    linearised at guesses and filtered, which gives better guesses. Its first point is right already, and each later
    one is right once the points before it are and it no longer moves.
    """
    batch, (means, roots) = job.batch, first_beliefs(job)
    points, done, guessed, size = np.zeros((batch.node_count, batch.width)), 0, 0, 4
    while done < batch.lengths.max():
        progress.report(f"linearising: slice {done + 1:,} of {batch.lengths.max():,}")
        job.require_time()
        live = np.flatnonzero(batch.lengths > done)
        lengths = np.minimum(batch.lengths[live] - done, size)
        nodes, bounds = runs(batch.bounds[live] + done, lengths), offsets(lengths)
        positions = places_in_runs(lengths)
        points[nodes[bounds[:-1]], : batch.slots] = means[live]
        joints = points[nodes - np.maximum(positions - max(guessed - done - 1, 0), 0)]
        try:
            system = lanes.linearised(nodes, joints)._replace(wanted=batch.keep)
        except Fault:
            if size == 1:
                raise
            size, guessed = 1, done  # A guess may lie where an expression has no value.
            continue
        states, is_right = _next_guesses(system, bounds, means[live], roots[live], joints[:, : batch.slots])
        points[nodes, : batch.slots] = np.where(np.isfinite(states), states, 0)
        count = int(positions[~is_right].min(initial=size))
        after = means[live], roots[live]
        filtered(system, bounds[:-1], bounds[:-1] + np.minimum(lengths, count), *after, False)
        if not np.isfinite(after[0]).all():
            raise overflow()
        (means[live], roots[live]), done, guessed = after, done + count, done + size
        size = min(2 * size, 32 + 8 * count, max(_LONGEST_WINDOW // len(live), 1))
    return points


def _next_guesses(system: System, bounds: Ints, means: Floats, roots: Floats, guesses: Floats) -> tuple[Floats, Mask]:
    """The state that the filter brings to each node, and whether the guess was that."""
    trail = whole_pass(system, bounds, means, roots, False)
    states, variances = np.roll(trail.means, 1, axis=0), np.roll(np.einsum("nii->ni", trail.covariances), 1, axis=0)
    states[bounds[:-1]], variances[bounds[:-1]] = guesses[bounds[:-1]], 0
    with np.errstate(invalid="ignore"):
        slack = _SAME_POINT * (np.abs(guesses) / 100 + np.sqrt(variances))
        return states, (np.abs(states - guesses) <= slack).all(axis=1)
