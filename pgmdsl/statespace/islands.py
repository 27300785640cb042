"""Taking the particles of some sequences through a slice.

Each sequence has several islands of particles, which never meet, so that their disagreement shows the error.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, owners, runs, softmax_by
from pgmdsl.continuous.weights import effective_sizes, evenness, normalised, resampled
from pgmdsl.infer.mixing import LEAST_EFFECTIVE_SIZE
from pgmdsl.model import expressions as ex
from pgmdsl.relational.frame import Fault, Frame
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.batches import Unit, frame_at
from pgmdsl.statespace.conditionals import chances_of, drawn, is_listable, log_density, results
from pgmdsl.statespace.guiding import guide
from pgmdsl.statespace.runs import Job
from pgmdsl.statespace.sources import Source
from pgmdsl.statespace.tallies import Mixture, Tally

ISLANDS = 16
LEAST_WORTH = 2 * LEAST_EFFECTIVE_SIZE  # over all islands; each one's estimate is biased when it has few
_MOST_TRIED = 8  # values of a finite lane, each against the evidence
_FEW_LEFT = 0.02  # of the particles, after one stage
_COMMON_CASE = 0.1  # of the particles
_BEST_FEW, _FAR_OUT = 16, 2.0  # particles, and standard deviations
_Seen = Sequence[tuple[Unit, Ints]]  # units, with a row for each sequence


class Extinct(Exception):
    """No particle of some island agrees with the evidence at this step."""

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step


class Stage(NamedTuple):
    """A unit, and the observed ones that can be weighed once it has a value."""

    unit: Unit
    witnesses: list[Unit]


class Cloud(NamedTuple):
    """The particles of the sequences that have this slice, by sequence and island."""

    joints: Floats  # (column, particle)
    log_weights: Floats  # (island, particle), adding up to 1 in each
    ancestors: Ints  # (particle,): among those of the slice before


class Islands:
    def __init__(self, job: Job, schedule: Sequence[Stage], sequences: Ints, size: int) -> None:
        """The sequences go from longest to shortest, so those that have a slice come first."""
        self._job, self._batch, self._schedule, self._sequences, self._size = job, job.batch, schedule, sequences, size
        self._lengths, self._share = job.batch.lengths[sequences], ISLANDS * size
        self.log_likelihoods = np.zeros(len(sequences) * ISLANDS)
        self.effective_size, self.weakest_step = np.inf, 0

    def _rng(self, stage: int, position: int) -> np.random.Generator:
        """The same whenever a slice is done again."""
        step = int(self._batch.first[self._sequences[0]]) + position + self._job.origin
        return np.random.default_rng(
            [self._job.settings.seed, stage, self._size, int(self._sequences[0]), step % 2**63]
        )

    def _start(self) -> Cloud:
        count, belief, rng = len(self._sequences) * self._share, self._job.start, self._rng(0, 0)
        states = np.zeros((count, self._batch.slots))
        if belief is not None:
            if belief.roots is None:
                picks = resampled(belief.log_weights.reshape(ISLANDS, -1), self._size, rng)
            else:
                picks = resampled(np.tile(belief.log_weights, (ISLANDS, 1)), self._size, rng) % len(belief.means)
            states = belief.means[picks]
            if belief.roots is not None:
                states += np.einsum("pij,pj->pi", belief.roots[picks], rng.standard_normal(states.shape))
        joints = np.zeros((self._batch.width, count))
        joints[self._batch.keep] = states.T
        return Cloud(joints, np.full((count // self._size, self._size), -np.log(self._size)), np.arange(count))

    def _nodes(self, position: int) -> Ints:
        return self._batch.bounds[self._sequences[self._lengths > position]] + position

    def _places(self, unit: Unit, rows: Ints, joints: Floats) -> tuple[Ints | slice, Frame, Floats | None]:
        """For the sequences whose row is not -1: their particles, the unit's frame there, and its readings."""
        there = np.flatnonzero(rows >= 0)
        share = self._share
        entries = slice(None) if len(there) == len(rows) else runs(there * share, np.full(len(there), share))

        def each(values: Array) -> Array:
            return np.broadcast_to(values, (share, *values.shape[1:])) if len(there) == 1 else values.repeat(share, 0)

        readings = None if unit.source.readings is None else each(unit.source.readings[rows[there]])
        return entries, frame_at(unit.source, each(rows[there]), joints.T, entries), readings

    def _advance(self, last: Cloud, position: int, is_scored: bool = False) -> Cloud:
        batch, nodes, rng = self._batch, self._nodes(position), self._rng(1, position)
        count = len(nodes) * self._share
        joints = np.zeros((batch.width, count))
        joints[: batch.slots] = last.joints[batch.keep, :count]
        cloud = Cloud(joints, last.log_weights[: len(nodes) * ISLANDS].copy(), np.arange(count))
        is_uneven = True
        for stage in self._schedule:
            source, rows = stage.unit.source, stage.unit.rows[nodes]
            is_read = np.zeros((len(rows), source.width), bool)
            if source.readings is not None:
                is_read = ~np.isnan(source.readings[rows])
            if is_uneven and not is_read[rows >= 0].all():
                self._even_out(cloud, rng)
                is_uneven = False
            if (scores := self._draw(stage, is_read, position, joints, rng)) is not None:
                cloud.log_weights.ravel()[:] += scores
                self._normalise(cloud, position, is_scored)
                is_uneven = True
        return cloud

    def _draw(
        self, stage: Stage, is_read: Array, position: int, joints: Floats, rng: np.random.Generator
    ) -> Floats | None:
        """Fills in what is not read (sequence, element), and returns the log weights that the stage adds, if any."""
        nodes, is_prior = self._nodes(position), not position and self._job.start is None
        (unit, witnesses), rows = stage, stage.unit.rows[nodes]
        is_drawn, is_seen = (rows >= 0) & (~is_read).any(axis=1), (is_read.sum(axis=1) > 0) | (not unit.source.width)
        if is_drawn.all() and witnesses and _is_few(unit.source):
            return self._draw_in_sight(unit, witnesses, nodes, joints, rng)
        if is_drawn.any():
            entries, frame, readings = self._places(unit, np.where(is_drawn, rows, -1), joints)
            given = readings if is_seen[is_drawn].any() else None
            joints[unit.columns, entries] = drawn(unit.source, frame, rng, given).T
        seen = [(each, each.rows[nodes]) for each in witnesses]
        scores = self._scores([(unit, np.where(is_seen, rows, -1)), *seen], joints)
        if is_prior and scores is not None and is_drawn.all() and not is_seen.any() and _is_spread(unit.source):
            with suppress(Fault):  # such as noise that is singular, and so has no density
                self._guide(unit, rows, seen, joints, scores, rng)
        return scores

    def _guide(
        self, unit: Unit, rows: Ints, seen: _Seen, joints: Floats, scores: Floats, rng: np.random.Generator
    ) -> None:
        """Draws a Real again where the evidence that follows it has left very few particles."""
        by_island = scores.reshape(-1, self._size)
        is_weak = np.repeat(evenness(by_island[::ISLANDS]) < _FEW_LEFT, ISLANDS)
        if not is_weak.any():
            return
        frame, trial = self._places(unit, rows, joints)[1], joints.copy()

        def log_posterior(values: Floats) -> Floats:
            flat = values.reshape(-1, unit.source.width)
            priors = log_density(unit.source, frame, flat)
            trial[unit.columns] = np.where(priors > -np.inf, flat.T, joints[unit.columns])
            fits = self._scores(seen, trial)
            assert fits is not None
            return (priors + fits).reshape(by_island.shape)

        draws = joints[unit.columns].T.reshape(*by_island.shape, -1).copy()
        guide(draws, by_island, is_weak, log_posterior, rng)
        joints[unit.columns] = draws.reshape(-1, unit.source.width).T

    def _scores(self, seen: _Seen, joints: Floats) -> Floats | None:
        """The log density of what some units read, on a row for each sequence. None if they read nothing."""
        total = None
        for unit, rows in (each for each in seen if each[1].max() >= 0):
            entries, frame, readings = self._places(unit, rows, joints)
            total = np.zeros(joints.shape[1]) if total is None else total
            total[entries] += log_density(unit.source, frame, joints[:0] if readings is None else readings)
        return total

    def _draw_in_sight(
        self, unit: Unit, witnesses: Sequence[Unit], nodes: Ints, joints: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draws a finite lane given the evidence that follows it, and returns the log chance of that evidence."""
        assert unit.source.domain is not None
        domain, seen = unit.source.domain, [(each, each.rows[nodes]) for each in witnesses]
        chances, logs = chances_of(unit.source, self._places(unit, unit.rows[nodes], joints)[1]), []
        for value in domain.tolist():
            joints[unit.columns] = value
            scores = self._scores(seen, joints)
            logs.append(np.zeros(joints.shape[1]) if scores is None else scores)
        fits = np.where(chances > 0, logs, -np.inf)
        peaks = np.maximum(fits.max(axis=0), -1e300)
        totals = np.cumsum(chances * np.exp(fits - peaks), axis=0)
        joints[unit.columns] = domain[(totals[:-1] <= totals[-1] * rng.random(len(peaks))).sum(axis=0)]
        with np.errstate(divide="ignore"):
            return peaks + np.log(totals[-1])

    def _normalise(self, cloud: Cloud, position: int, is_scored: bool) -> None:
        log_weights = cloud.log_weights
        (shares, totals), steps = normalised(log_weights), self._batch.first[self._sequences] + position
        if not np.isfinite(totals).all():
            raise Extinct(int(steps[np.isfinite(totals).argmin() // ISLANDS]))
        log_weights -= totals[:, None]
        if is_scored:
            self.log_likelihoods[: len(totals)] += totals
            sizes = effective_sizes(shares).reshape(-1, ISLANDS).sum(axis=1)
            if len(self._batch.switches):
                self._lower_to_weakest_case(sizes, cloud)
            if sizes.min() < self.effective_size:
                self.effective_size, self.weakest_step = float(sizes.min()), int(steps[sizes.argmin()])

    def _lower_to_weakest_case(self, sizes: Floats, cloud: Cloud) -> None:
        """A value of the switches may die out only because none of its particles drew the Reals that it needs.

        One whose best particles lie far out in a tail has missed no narrow range: the evidence is against it.
        """
        logs = cloud.log_weights.ravel()
        first, case = group_rows([np.arange(len(logs)) // self._share, *cloud.joints[self._batch.switches]], len(logs))
        counts, order = np.bincount(case), np.argsort(case, kind="stable")
        (shares, totals), ends, sequences = softmax_by(logs[order], counts), np.cumsum(counts), first // self._share
        worths = 1 / np.bincount(owners(counts), shares**2)
        is_judged = (counts >= _COMMON_CASE * self._share) & (totals > -np.inf) & (worths < sizes[sequences])
        for at in np.flatnonzero(is_judged & (worths < LEAST_WORTH)).tolist():
            own = order[ends[at] - counts[at] : ends[at]]
            is_judged[at] = not _is_in_a_tail(cloud.joints[:, own], logs[own])
        np.minimum.at(sizes, sequences[is_judged], worths[is_judged])

    def _even_out(self, cloud: Cloud, rng: np.random.Generator) -> None:
        """Resamples the islands whose weights are worth less than half as many particles."""
        weak = np.flatnonzero(np.exp(2 * cloud.log_weights).sum(axis=1) * self._size > 2)
        if len(weak):
            picks = np.arange(len(cloud.ancestors)).reshape(-1, self._size)
            chosen = picks[weak].ravel()[resampled(cloud.log_weights[weak], self._size, rng)]
            picks[weak] = chosen.reshape(-1, self._size)
            cloud.joints[:] = cloud.joints.take(picks.ravel(), axis=1)
            cloud.ancestors[:] = cloud.ancestors[picks.ravel()]
            cloud.log_weights[weak] = -np.log(self._size)

    def _report(self, tallies: list[Tally], position: int, joints: Floats, weights: Floats) -> None:
        nodes = self._nodes(position)
        bounds, islands = np.arange(len(nodes) * ISLANDS + 1) * self._size, np.tile(np.arange(ISLANDS), len(nodes))
        for tally in tallies:
            tally.add(Mixture(nodes.repeat(ISLANDS), bounds, weights, joints[self._batch.wanted].T, None, islands))


def _is_in_a_tail(values: Floats, logs: Floats) -> bool:
    values = values - values[:, :1]  # so that what all agree on is exactly 0
    best = values[:, np.argpartition(logs, -_BEST_FEW)[-_BEST_FEW:]]
    return bool((np.abs(best.mean(axis=1) - values.mean(axis=1)) > _FAR_OUT * values.std(axis=1)).any())


def _is_spread(source: Source) -> bool:
    """Whether it is a Real with no point masses."""
    return source.is_real and all(
        isinstance(each, ex.Draw) and not is_listable(each) and each.type == source.type
        for each in results(source.value)
    )


def _is_few(source: Source) -> bool:
    return source.domain is not None and len(source.domain) <= _MOST_TRIED and is_listable(source.value)
