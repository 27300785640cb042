"""The Kalman filter and smoother."""

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.errors import NotConverged
from pgmdsl.kernels import simd
from pgmdsl.query.settings import Provenance
from pgmdsl.statespace.batches import frame_at
from pgmdsl.statespace.conditionals import log_density
from pgmdsl.statespace.linear import Lanes
from pgmdsl.statespace.recursions import Scratch, System, Trail, filter_nodes, smooth_nodes
from pgmdsl.statespace.runs import Belief, Impossible, Job, Run, overflow
from pgmdsl.statespace.sources import Unfit

_SECONDS_PER_CUBE = 2e-10  # of the width of the joint, for one node


def kalman(job: Job, lanes: Lanes) -> Run:
    require_one_gaussian(job, lanes)
    for source, _, _ in lanes.nonlinear:
        raise Unfit(f"`{source.name}` is not a linear Gaussian in its hidden parents", source.span)
    return solved(job, lanes, lanes.system(), Provenance("kalman"))


def require_one_gaussian(job: Job, lanes: Lanes) -> None:
    for source, _, _ in lanes.finite:
        raise Unfit(f"`{source.name}` is finite and hidden", source.span)
    if job.start and (job.start.roots is None or len(job.start.means) > 1):
        raise Unfit("the belief so far is not one Gaussian")
    if not job.affords(seconds := _SECONDS_PER_CUBE * job.batch.node_count * job.batch.width**3, is_needed=True):
        message = f"with {job.batch.width:,} numbers in a slice, the filter may take {seconds:,.1f} s"
        raise NotConverged(message, "allow that with `--time`")


def first_beliefs(job: Job) -> tuple[Floats, Floats]:
    if job.start and job.start.roots is not None:
        return job.start.means.copy(), job.start.roots.copy()
    count, slots = len(job.batch.first), job.batch.slots
    return np.zeros((count, slots)), np.zeros((count, slots, slots))


def solved(job: Job, lanes: Lanes, system: System, provenance: Provenance) -> Run:
    batch, wanted = job.batch, len(system.wanted)
    is_smoothed = job.is_smoothed and wanted > 0
    job.require_room(
        batch.node_count * (batch.width + wanted**2 + is_smoothed * batch.slots * (2 * batch.slots + wanted))
    )
    means, roots = first_beliefs(job)
    trail = whole_pass(system, batch.bounds, means, roots, is_smoothed)
    scores = trail.scores
    _add_constants(scores, lanes)
    if np.isnan(scores).any() or not (np.isfinite(means).all() and np.isfinite(roots**2).all()):
        raise overflow()
    if (is_impossible := np.isneginf(scores)).any():
        raise Impossible(int(is_impossible.argmax()))
    tallies = job.tallies()
    for tally in tallies:
        tally.add_gaussians(trail.means, trail.covariances)
    return Run(float(scores.sum()), tallies, provenance, Belief(np.zeros(1), means[:1], roots[:1]))


def _add_constants(scores: Floats, lanes: Lanes) -> None:
    batch = lanes.batch
    for source, columns, rows in lanes.others:
        nodes = np.flatnonzero(rows >= 0)
        readings = batch.readings[nodes, columns.start - batch.slots : columns.stop - batch.slots]
        scores[nodes] += log_density(source, frame_at(source, rows[nodes], np.empty((0, 0))), readings)


def whole_pass(system: System, bounds: Ints, means: Floats, roots: Floats, is_smoothed: bool) -> Trail:
    """The moments of sequences that lie end to end, with no evidence after them."""
    trail = filtered(system, bounds[:-1], bounds[1:], means, roots, is_smoothed)
    if is_smoothed:
        smoothed(trail, bounds[:-1], bounds[1:], np.zeros_like(means), np.zeros_like(roots) + np.eye(means.shape[1]))
    return trail


def filtered(system: System, begins: Ints, ends: Ints, means: Floats, roots: Floats, is_smoothed: bool) -> Trail:
    """Moves `means` and `roots` on to the end of each sequence."""
    (nodes, lanes), slots, wanted = system.readings.shape, len(system.keep), len(system.wanted)
    kept = nodes * is_smoothed
    trail = Trail(
        scores=np.empty(nodes),
        surprises=np.empty(nodes, np.int64),
        means=np.empty((nodes, wanted)),
        covariances=np.empty((nodes, wanted, wanted)),
        shifts=np.empty((kept, slots)),
        block_of=np.empty(kept, np.int64),
        gains=np.empty(kept * slots * (slots + wanted) + simd.WIDTH),
        rests=np.empty((kept, slots, slots)),
    )
    with np.errstate(all="ignore"):
        run = filter_nodes.sized(nodes * 25 * (slots + lanes) ** 2 * (1 + slots // 8))
        run(system, begins, ends, means, roots, trail, _scratch(system))
    return trail


def _scratch(system: System) -> Scratch:
    lanes, slots = system.readings.shape[1], len(system.keep)
    joint, shown = slots + lanes, [*system.wanted.tolist(), *range(slots, slots + lanes), *system.keep.tolist()]
    places, columns = np.full(joint, -1), list(dict.fromkeys(shown))
    places[columns], stride = slots + np.arange(len(columns)), simd.padded(slots + len(columns))
    effects, noises, loads, centre, variances = (_aligned(rows * stride) for rows in (joint, lanes, joint, 1, 1))
    (starts, pivots), (reflector, constants) = np.empty((2, joint), np.int64), np.empty((2, joint))
    unit = np.eye(1, 2 * stride + 1, stride)[0]
    rows = effects, noises, loads, centre, variances
    return Scratch(stride, places, unit, *rows, reflector, starts, pivots, constants)


def _aligned(count: int) -> Floats:
    """It starts on a cache line, or each load of a pack would straddle two."""
    room = np.zeros(count + 8)
    return room[-room.ctypes.data % 64 // 8 :][:count]


def smoothed(trail: Trail, begins: Ints, ends: Ints, means: Floats, covariances: Floats) -> None:
    """Moves the posterior of each sequence's z back to its start, and completes the trail's moments."""
    slots, width = means.shape[1], means.shape[1] + trail.means.shape[1]
    with np.errstate(all="ignore"):
        run = smooth_nodes.sized(len(trail.scores) * (10 + 10 * width**2))
        run(trail, begins, ends, means, covariances, _aligned((slots + 1) * simd.padded(width)))
