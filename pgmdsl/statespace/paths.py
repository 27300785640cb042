"""The particle filter over all slices, and the smoother, which draws paths back through what it left."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.weights import resampled
from pgmdsl.relational.frame import Fault
from pgmdsl.statespace.batches import Unit
from pgmdsl.statespace.conditionals import has_density, log_density
from pgmdsl.statespace.islands import Cloud, Islands
from pgmdsl.statespace.runs import Belief
from pgmdsl.statespace.tallies import Tally

_MOVES = 2  # tries, in each slice, to give a smoothed path another past
_MOST_KEPT = 2**25  # numbers; slices beyond that are filtered again when the smoother reaches them


class _Future(NamedTuple):
    units: Sequence[Unit]  # those that read the state
    position: int
    joints: Sequence[Floats]  # of the paths, in the slices after `position` that may read it


class Paths(Islands):
    def run(self, tallies: list[Tally]) -> Belief:
        job, length = self._job, int(self._lengths[0])
        cells = len(self._sequences) * self._share * (self._batch.width + 2)
        stride = max(min(_MOST_KEPT, job.memory(cells * length) // 16) // cells, int(length**0.5), 1)
        is_smoothed = job.is_smoothed
        job.require_room(cells * (4 + is_smoothed * (min(stride, length) + length // stride)))
        cloud, checkpoints, block = self._start(), [], list[Cloud]()
        for position in job.positions("particle filter", range(length)):
            if is_smoothed and position % stride == 0:
                checkpoints.append(cloud)
                block.clear()
            cloud = self._advance(cloud, position, is_scored=True)
            if is_smoothed:
                block.append(cloud)
            else:
                self._report(tallies, position, cloud.joints, np.exp(cloud.log_weights).ravel())
        if is_smoothed:
            self._smooth(self._backward(checkpoints[:-1], block, stride), tallies)
        return Belief(cloud.log_weights.ravel(), cloud.joints[self._batch.keep].T, None)

    def _backward(self, checkpoints: list[Cloud], block: list[Cloud], stride: int) -> Iterator[Cloud]:
        while block:
            yield block.pop()
            if checkpoints and not block:
                cloud = checkpoints.pop()
                for position in range(len(checkpoints) * stride, (len(checkpoints) + 1) * stride):
                    block.append(cloud := self._advance(cloud, position))

    def _smooth(self, clouds: Iterator[Cloud], tallies: list[Tally]) -> None:
        """Draws paths from the end. In each slice a path follows its ancestor, or moves to another particle that
        suits its future, by a Metropolis-Hastings step. Without those moves all paths would soon share one past."""
        slots = self._batch.slots
        reading = [
            u for u in self._batch.units if any(((k.columns >= 0) & (k.columns < slots)).any() for k in u.source.links)
        ]
        may_move = all(has_density(unit.source) for unit in reading)
        future, ancestors = list[Floats](), np.empty(0, np.int64)
        for position, cloud in zip(self._job.positions("particle smoother", range(self._lengths[0])[::-1]), clouds):
            rng = self._rng(2, position)
            fresh = resampled(cloud.log_weights, self._size, rng).reshape(-1, self._size)
            chosen = np.concatenate([ancestors, fresh.ravel()[len(ancestors) :]])
            if may_move and future:
                with suppress(Fault):  # such as noise that is singular, and so has no density
                    self._move(chosen[: len(ancestors)], fresh, cloud, _Future(reading, position, future), rng)
            future = [cloud.joints.take(chosen, axis=1), *future]
            self._report(tallies, position, future[0], np.full(len(chosen), 1 / self._size))
            future, ancestors = future[: self._batch.depth], cloud.ancestors[chosen]

    def _move(self, chosen: Ints, fresh: Ints, cloud: Cloud, future: "_Future", rng: np.random.Generator) -> None:
        states = cloud.joints[self._batch.keep]
        scores = self._log_future(states.take(chosen, axis=1), future)
        for _ in range(_MOVES):
            proposed = fresh[:, rng.permutation(self._size)].ravel()[: len(chosen)]
            rivals = self._log_future(states.take(proposed, axis=1), future)
            is_taken = rivals > scores - rng.standard_exponential(len(chosen))
            chosen[is_taken], scores[is_taken] = proposed[is_taken], rivals[is_taken]

    def _log_future(self, states: Floats, future: "_Future") -> Floats:
        """The density of each path's later slices, were they to follow these states."""
        total = np.zeros(states.shape[1])
        for position, joints in enumerate(future.joints, future.position + 1):
            joints, nodes = joints.copy(), self._nodes(position)
            joints[: len(states)] = states[:, : joints.shape[1]]
            for unit in future.units:
                if (rows := unit.rows[nodes]).max() >= 0:
                    entries, frame, readings = self._places(unit, rows, joints)
                    values = joints[unit.columns, entries].T
                    values = values if readings is None else np.where(np.isnan(readings), values, readings)
                    total[: joints.shape[1]][entries] += log_density(unit.source, frame, values)
            states = joints[self._batch.keep]
        return total
