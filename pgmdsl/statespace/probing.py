"""How far a linearised system can be trusted: its CPDs are tried at points where the state may lie."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.relational.frame import Fault
from pgmdsl.statespace.kalman import first_beliefs, whole_pass
from pgmdsl.statespace.linear import Lanes
from pgmdsl.statespace.moments import roots_of
from pgmdsl.statespace.recursions import System, Trail
from pgmdsl.statespace.runs import Job, Run

_MOST_NONLINEARITY = 0.2  # both in standard deviations
_MOST_SHIFT = 0.1
_PROBES = 32  # points at which each node's linear form is tried
_PROBED_AT_ONCE = 4096


def is_trusted(run: Run) -> bool:
    figures = run.provenance.diagnostics
    is_close = figures.get("nonlinearity", np.inf) <= _MOST_NONLINEARITY and figures["estimated_error"] <= _MOST_SHIFT
    return run.provenance.exact or is_close


def errors_of(job: Job, lanes: Lanes, system: System) -> dict[str, float]:
    """How far a lane strays from its linear form over its predicted parents; and how far the answer moves if the mean
    of that straying is put back. Each is the worst case, in standard deviations.

    A surprising reading takes the state where it was not predicted, so the second is also tried at the posteriors.
    """
    whole = system._replace(wanted=np.arange(job.batch.width))

    def moments(is_smoothed: bool, biases: Floats | float = 0) -> Trail:
        corrected = whole._replace(offsets=whole.offsets + biases)
        return whole_pass(corrected, job.batch.bounds, *first_beliefs(job), is_smoothed)

    so_far, in_hindsight = moments(False), moments(True)
    answer, posteriors = (in_hindsight, [in_hindsight]) if job.is_smoothed else (so_far, [so_far, in_hindsight])
    try:
        predicted, strays = _probed(lanes, system, partial(_predicted, system, *_states_before(job, so_far)))
        biases = [predicted, *(_probed(lanes, system, partial(_posterior, each))[0] for each in posteriors)]
    except Fault:
        return {"defined_near_the_mean": False}
    sds = _sds(so_far)[:, job.batch.slots :]
    scales = np.where(np.isnan(system.readings), sds, np.maximum(np.einsum("nii->ni", system.noise), sds))
    shifts = (np.abs(moments(job.is_smoothed, each).means - answer.means) / _sds(answer) for each in biases)
    return {"nonlinearity": float((strays / scales).max()), "estimated_error": float(max(map(np.max, shifts)))}


def _sds(trail: Trail) -> Floats:
    return np.sqrt(np.abs(np.einsum("nii->ni", trail.covariances))) + 1e-9 * np.abs(trail.means) + 1e-150


def _states_before(job: Job, trail: Trail) -> tuple[Floats, Floats]:
    batch = job.batch
    means = np.roll(trail.means[:, batch.keep], 1, axis=0)
    roots = np.roll(roots_of(trail.covariances[:, batch.keep[:, None], batch.keep]), 1, axis=0)
    starts = batch.bounds[:-1][batch.lengths > 0]
    means[starts], roots[starts] = (each[batch.lengths > 0] for each in first_beliefs(job))
    return means, roots


def _predicted(system: System, means: Floats, roots: Floats, nodes: Ints, normals: Floats) -> Floats:
    """(node, probe, column): the joints that follow these states, before any reading."""
    slots, joints = len(system.keep), np.zeros((len(nodes), *normals.shape))
    joints[:, :, :slots] = means[nodes, None] + normals[:, :slots] @ roots[nodes].swapaxes(1, 2)
    for lane in range(normals.shape[1] - slots):
        mean = system.offsets[nodes, lane, None] + (joints @ system.slopes[nodes, lane, :, None])[:, :, 0]
        joints[:, :, slots + lane] = mean + system.noise[nodes, lane] @ normals[:, slots:].T
    return joints


def _posterior(trail: Trail, nodes: Ints, normals: Floats) -> Floats:
    return trail.means[nodes, None] + normals @ roots_of(trail.covariances[nodes]).swapaxes(1, 2)


def _probed(lanes: Lanes, system: System, joints_at: Callable[[Ints, Floats], Floats]) -> tuple[Floats, Floats]:
    """(node, lane): the mean error of its linear mean, and the root mean square error of its mean and its sd."""
    count, width = lanes.batch.node_count, lanes.batch.width
    normals = np.random.default_rng(0).standard_normal((_PROBES // 2, width))
    normals = np.concatenate([normals, -normals]) / np.sqrt((normals**2).mean(axis=0))
    biases, strays = np.zeros_like(system.offsets), np.zeros_like(system.offsets)
    for start in range(0, count, _PROBED_AT_ONCE):
        nodes = np.arange(start, min(start + _PROBED_AT_ONCE, count))
        joints, each = joints_at(nodes, normals), np.repeat(nodes, _PROBES)
        linear = (system.offsets[nodes, None] + joints @ system.slopes[nodes].swapaxes(1, 2)).reshape(len(each), -1)
        errors, squares = np.zeros_like(linear), np.zeros_like(linear)
        for lane, entries, mean, sd in lanes.at_points(each, joints.reshape(-1, width)):
            errors[entries, lane] = mean - linear[entries, lane]
            squares[entries, lane] = errors[entries, lane] ** 2 + (sd - system.noise[each[entries], lane, lane]) ** 2
        biases[nodes] = errors.reshape(len(nodes), _PROBES, -1).mean(axis=1)
        strays[nodes] = np.sqrt(squares.reshape(len(nodes), _PROBES, -1).mean(axis=1))
    return biases, strays
