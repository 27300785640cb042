"""The extended Kalman filter: each slice is linearised at the mean that the filter predicts for it."""

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask, offsets, runs
from pgmdsl.query.settings import Provenance
from pgmdsl.relational.frame import Fault
from pgmdsl.statespace.kalman import filtered, first_beliefs, require_one_gaussian, solved
from pgmdsl.statespace.linear import Lanes, roots_of
from pgmdsl.statespace.recursions import System
from pgmdsl.statespace.runs import Job, Run, overflow

_MOST_NONLINEARITY = 0.2  # both in standard deviations
_MOST_SHIFT = 0.05
_SAME_POINT = 1e-11  # as a share of its size and its sd
_LONGEST_WINDOW = 1024
_PROBES = 32  # points at which each node's linear form is tried
_PROBED_AT_ONCE = 4096


def extended(job: Job, lanes: Lanes) -> Run:
    require_one_gaussian(job, lanes)
    if not lanes.nonlinear:
        return solved(job, lanes, lanes.system(), Provenance("ekf"))
    job.require_room(3 * job.batch.node_count * job.batch.width**2)
    system = lanes.linearised(np.arange(job.batch.node_count), _points(job, lanes))
    return solved(job, lanes, system, Provenance("ekf", False, _errors(job, lanes, system)))


def is_trusted(run: Run) -> bool:
    figures = run.provenance.diagnostics
    is_close = figures.get("nonlinearity", np.inf) <= _MOST_NONLINEARITY and figures["estimated_error"] <= _MOST_SHIFT
    return run.provenance.exact or is_close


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
        positions = runs(np.zeros_like(lengths), lengths)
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
        filtered(system, bounds[:-1].copy(), bounds[:-1] + np.minimum(lengths, count), *after, False)
        if not np.isfinite(after[0]).all():
            raise overflow()
        (means[live], roots[live]), done, guessed = after, done + count, done + size
        size = min(2 * size, 32 + 8 * count, max(_LONGEST_WINDOW // len(live), 1))
    return points


def _next_guesses(system: System, bounds: Ints, means: Floats, roots: Floats, guesses: Floats) -> tuple[Floats, Mask]:
    """The state that the filter brings to each node, and whether the guess was that."""
    trail = filtered(system, bounds[:-1].copy(), bounds[1:].copy(), means, roots, False)
    states, variances = np.roll(trail.means, 1, axis=0), np.roll(np.einsum("nii->ni", trail.covariances), 1, axis=0)
    states[bounds[:-1]], variances[bounds[:-1]] = guesses[bounds[:-1]], 0
    with np.errstate(invalid="ignore"):
        return states, (np.abs(states - guesses) <= _SAME_POINT * (np.abs(guesses) / 100 + np.sqrt(variances))).all(
            axis=1
        )


def _errors(job: Job, lanes: Lanes, system: System) -> dict[str, float]:
    """How far a lane strays from its linear form over its predicted parents; and how far correcting that on average
    moves a filtered mean. Each is the worst case, in standard deviations."""
    batch, slots, bounds = job.batch, job.batch.slots, job.batch.bounds
    whole = system._replace(wanted=np.arange(batch.width))
    trail = filtered(whole, bounds[:-1].copy(), bounds[1:].copy(), *first_beliefs(job), False)
    means = np.roll(trail.means[:, batch.keep], 1, axis=0)
    roots = np.roll(roots_of(trail.covariances[:, batch.keep[:, None], batch.keep]), 1, axis=0)
    starts = bounds[:-1][batch.lengths > 0]
    means[starts], roots[starts] = (each[batch.lengths > 0] for each in first_beliefs(job))
    sds = np.sqrt(np.einsum("nii->ni", trail.covariances)) + 1e-9 * np.abs(trail.means) + 1e-150
    own = np.einsum("nii->ni", system.noise)
    scales = np.where(np.isnan(system.readings), sds[:, slots:], np.maximum(own, sds[:, slots:]))
    biases, strays = np.zeros_like(scales), np.zeros_like(scales)
    try:
        for start in range(0, batch.node_count, _PROBED_AT_ONCE):
            nodes = np.arange(start, min(start + _PROBED_AT_ONCE, batch.node_count))
            biases[nodes], strays[nodes] = _probed(lanes, system, nodes, means[nodes], roots[nodes])
    except Fault:
        return {"defined_near_the_mean": False}
    corrected = whole._replace(offsets=whole.offsets + biases)
    moved = filtered(corrected, bounds[:-1].copy(), bounds[1:].copy(), *first_beliefs(job), False).means
    shifts = np.abs(moved - trail.means) / sds
    return {"nonlinearity": float((strays / scales).max()), "estimated_error": float(shifts.max())}


def _probed(lanes: Lanes, system: System, nodes: Ints, means: Floats, roots: Floats) -> tuple[Floats, Floats]:
    """For each lane, the mean error of its linear mean, and the root mean square error of its mean and its sd."""
    slots, width = lanes.batch.slots, lanes.batch.width
    normals = np.random.default_rng(0).standard_normal((_PROBES // 2, width))
    normals = np.concatenate([normals, -normals]) / np.sqrt((normals**2).mean(axis=0))
    joints, linear = np.zeros((len(nodes), _PROBES, width)), np.zeros((len(nodes), _PROBES, width - slots))
    joints[:, :, :slots] = means[:, None] + normals[:, :slots] @ roots.swapaxes(1, 2)
    for lane in range(width - slots):
        linear[:, :, lane] = system.offsets[nodes, lane, None] + (joints @ system.slopes[nodes, lane, :, None])[:, :, 0]
        joints[:, :, slots + lane] = linear[:, :, lane] + system.noise[nodes, lane] @ normals[:, slots:].T
    each, flat = np.repeat(nodes, _PROBES), linear.reshape(-1, width - slots)
    errors, squares = np.zeros_like(flat), np.zeros_like(flat)
    for lane, entries, mean, sd in lanes.at_points(each, joints.reshape(-1, width)):
        errors[entries, lane] = mean - flat[entries, lane]
        squares[entries, lane] = errors[entries, lane] ** 2 + (sd - system.noise[each[entries], lane, lane]) ** 2
    return errors.reshape(linear.shape).mean(axis=1), np.sqrt(squares.reshape(linear.shape).mean(axis=1))
