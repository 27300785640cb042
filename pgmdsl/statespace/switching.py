"""Switching linear systems: a Kalman filter for each history of the finite variables, collapsed where they agree."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, softmax_by
from pgmdsl.continuous.weights import pooled
from pgmdsl.infer.errors import NotConverged
from pgmdsl.query.settings import Provenance
from pgmdsl.relational.keys import starts_of_runs
from pgmdsl.statespace import runs
from pgmdsl.statespace.batches import frame_at
from pgmdsl.statespace.conditionals import log_density, outcomes_of
from pgmdsl.statespace.kalman import filtered, first_beliefs, smoothed
from pgmdsl.statespace.linear import Lanes
from pgmdsl.statespace.merging import Hypotheses, Merged, Smoothed, merged, unmerged
from pgmdsl.statespace.moments import roots_of
from pgmdsl.statespace.recursions import Trail
from pgmdsl.statespace.runs import Belief, Impossible, Job, Run, overflow
from pgmdsl.statespace.sources import Unfit
from pgmdsl.statespace.tallies import ACCEPTED_ERROR, Mixture, Tally

MOST_HISTORIES = 2**13  # that are all followed by default,
MOST_EXACT_HISTORIES = 2**19  # and on request
_BUDGETS = (16, 64, 256, 1024)  # hypotheses for each sequence
_STREAMING_BUDGETS = (32, 128)
_MOST_BRANCHES = 2**17  # of one sequence in one slice
_GOOD_ERROR = 0.002


class _TooMany(Unfit):
    pass


def switching(job: Job, lanes: Lanes, is_checked: bool = True) -> Run:
    """Exact if the histories are few. Otherwise the budget grows until the answer no longer depends on it."""
    if job.start and job.start.roots is None:
        raise Unfit("the belief so far is a set of particles")
    is_exact = job.settings.method == "exact"
    with suppress(_TooMany):
        if not job.start:
            return _Pass(job, lanes, None, MOST_EXACT_HISTORIES if is_exact else MOST_HISTORIES).run()
    if not is_checked:
        return _Pass(job, lanes, _BUDGETS[1]).run()
    best, error = _streamed(job, lanes) if job.is_stream else _refined(job, lanes)
    if is_exact and not best.provenance.exact:
        raise Unfit(f"its finite variables have more than {MOST_EXACT_HISTORIES:,} histories")
    if not best.provenance.exact and error > ACCEPTED_ERROR:
        moves = f"with {best.provenance.diagnostics['hypotheses']:,} hypotheses it still moves by {error:.2g}"
        raise NotConverged(f"the switching filter has not settled: {moves}", "allow more `--time`, or try `particle`")
    return best


def _refined(job: Job, lanes: Lanes) -> tuple[Run, float]:
    last = _Pass(job, lanes, _BUDGETS[0])
    best, error = last.run(), np.inf
    for budget in () if job.settings.method == "exact" else _BUDGETS[1:]:
        if last.is_lossless or error <= _GOOD_ERROR:
            break
        if np.isfinite(error) and not job.affords(last.seconds(4), error > ACCEPTED_ERROR):
            break
        last = _Pass(job, lanes, budget)
        best, error = _compared(last.run(), best)
    return best, 0.0 if last.is_lossless else error


def _streamed(job: Job, lanes: Lanes) -> tuple[Run, float]:
    """A stream cannot go back to do better, so it carries two beliefs all along."""
    start = job.start and (job.start.rougher or job.start)
    rough = _Pass(replace(job, start=start), lanes, _STREAMING_BUDGETS[0]).run()
    best, error = _compared(_Pass(job, lanes, _STREAMING_BUDGETS[1]).run(), rough)
    return best._replace(end=best.end._replace(rougher=rough.end)), error


def _compared(run: Run, earlier: Run) -> tuple[Run, float]:
    """The run with how far it lies from the earlier one, and that on the scale of probabilities."""
    gaps = [(0.0, 0.0)]
    if not run.tallies:
        gap = abs(run.log_likelihood - earlier.log_likelihood)
        gaps.append((gap, gap / runs.scale_of_likelihood(run.log_likelihood)))
    for tally, other in zip(run.tallies, earlier.tallies):
        before, scale = other.estimates(), tally.scale()
        for key, estimate in tally.estimates().items():
            moves = np.abs(estimate - before.get(key, 0))
            gaps.append((moves.max(), (moves / scale).max()))
    largest, error = np.max(gaps, axis=0).tolist()
    figures = {**run.provenance.diagnostics, "estimated_error": largest}
    return run if run.provenance.exact else run._replace(provenance=run.provenance._replace(diagnostics=figures)), error


class _Slice(NamedTuple):
    """Each hypothesis with each value of the slice's finite lanes."""

    nodes: Ints
    parents: Ints  # among the hypotheses that the slice before left
    entries: Hypotheses
    trail: Trail
    merged: Merged | None


class _Pass:
    def __init__(self, job: Job, lanes: Lanes, budget: int | None, most: int = _MOST_BRANCHES) -> None:
        self._job, self._lanes, self._batch, self._budget, self._most = job, lanes, job.batch, budget, most
        self._finite_slots = np.flatnonzero(~job.batch.real_slots)
        self._log_likelihood, self._entry_count = 0.0, 0
        self.is_lossless, self.largest = True, 0

    def seconds(self, growth: int) -> float:
        """Roughly how long a pass with this many times the budget would take."""
        each = 2e-6 * self._batch.width + 2e-9 * growth * self.largest * self._batch.slots
        return (1 + self._job.is_smoothed) * (6e-4 * self._batch.lengths.max() + growth * self._entry_count * each)

    def run(self) -> Run:
        job, tallies, slices = self._job, self._job.tallies(), list[_Slice]()
        means, roots = first_beliefs(job)
        sequences = np.zeros(len(means), np.int64) if job.start else np.arange(len(means))
        left = Hypotheses(sequences, job.start.log_weights if job.start else np.zeros(len(means)), means, roots)
        for position in job.positions("switching filter", range(self._batch.lengths.max())):
            latest = self._advance(left, position)
            left = latest.merged.hypotheses if latest.merged else latest.entries
            if job.is_smoothed:
                slices.append(latest)
                job.require_room(self._entry_count * (4 * self._batch.slots**2 + 2 * len(self._batch.wanted) ** 2 + 20))
            else:
                _report(tallies, latest.nodes, latest.trail, latest.entries.log_weights)
        later = None
        for _ in job.positions("switching smoother", range(len(slices))[::-1]):
            later = self._retreat(slices.pop(), later, tallies)
        is_exact = self.is_lossless and not self._lanes.nonlinear
        figures = {"hypotheses": self.largest} | ({"linearised": True} if self._lanes.nonlinear else {})
        provenance = Provenance("switching", is_exact, {} if is_exact else figures)
        return Run(self._log_likelihood, tallies, provenance, Belief(*left[1:]))

    def _advance(self, left: Hypotheses, position: int) -> _Slice:
        batch = self._batch
        parents, log_weights, joints = self._branches(left, position)
        sequences, own = left.sequences[parents], np.arange(len(parents) + 1)
        nodes, means, roots = batch.bounds[sequences] + position, left.means[parents], left.roots[parents]
        system = self._lanes.linearised(nodes, joints)
        trail = filtered(system, own[:-1], own[1:], means, roots, self._job.is_smoothed)
        if np.isnan(trail.scores).any() or not np.isfinite(means).all():
            raise overflow()
        log_weights, bounds = log_weights + trail.scores, _bounds(sequences)
        # A reading that some hypothesis fixes is infinitely more likely under it than under a density.
        surprises = np.where(log_weights > -np.inf, trail.surprises, batch.width)
        log_weights[surprises > np.repeat(np.minimum.reduceat(surprises, bounds[:-1]), np.diff(bounds))] = -np.inf
        _, totals = softmax_by(log_weights, np.diff(bounds))
        self._require_possible(sequences[bounds[:-1]][totals > -np.inf], position)
        self._log_likelihood += float(totals.sum())
        self._entry_count += len(parents)
        entries = Hypotheses(sequences, log_weights - np.repeat(totals, np.diff(bounds)), means, roots)
        if not (is_possible := log_weights > -np.inf).all():
            rows = np.flatnonzero(is_possible)
            nodes, parents, entries, trail = nodes[rows], parents[rows], entries.take(rows), _taken(trail, rows)
        if self._budget is None:
            return _Slice(nodes, parents, entries, trail, None)
        fewer = merged(entries, self._finite_slots, self._budget)
        self.is_lossless &= not fewer.is_mixed.any()
        self.largest = max(self.largest, int(np.bincount(fewer.hypotheses.sequences).max()))
        return _Slice(nodes, parents, entries, trail, fewer)

    def _branches(self, left: Hypotheses, position: int) -> tuple[Ints, Floats, Floats]:
        """For each: its hypothesis, its weight so far, and its joint with the finite lanes filled in."""
        batch = self._batch
        parents = np.flatnonzero(batch.lengths[left.sequences] > position)
        log_weights, joints = left.log_weights[parents], np.zeros((len(parents), batch.width))
        known = slice(batch.slots) if self._lanes.nonlinear else self._finite_slots
        joints[:, known] = left.means[parents][:, known]
        for unit in self._lanes.others:
            source, columns, rows = unit
            rows = rows[batch.bounds[left.sequences[parents]] + position]
            entries, absent = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
            frame = frame_at(source, rows[entries], joints, entries)
            readings = np.full((len(entries), 1), np.nan) if source.readings is None else source.readings[rows[entries]]
            if not any(unit is each for each in self._lanes.finite):
                log_weights[entries] += log_density(source, frame, readings)
                continue
            found = outcomes_of(source, frame)
            agrees = ~(np.abs(readings[found.rows, 0] - found.values) > 0)
            picks = np.concatenate([absent, entries[found.rows[agrees]]])
            order, nothing = np.argsort(picks, kind="stable"), np.zeros(len(absent))
            self._require_few(left.sequences[parents[picks]], source.name)
            parents, log_weights, joints = (each[picks[order]] for each in (parents, log_weights, joints))
            log_weights += np.concatenate([nothing, np.log(found.weights[agrees])])[order]
            joints[:, columns.start] = np.concatenate([nothing, found.values[agrees]])[order]
        is_possible = log_weights > -np.inf
        self._require_possible(np.unique(left.sequences[parents[is_possible]]), position)
        return parents[is_possible], log_weights[is_possible], joints[is_possible]

    def _require_few(self, sequences: Ints, name: str) -> None:
        if np.bincount(sequences).max(initial=0) > self._most or (
            self._budget is None and len(sequences) > 16 * self._most
        ):
            raise _TooMany(f"with `{name}`, the finite variables of a slice have too many joint values")
        self._job.require_room(3 * len(sequences) * self._batch.width**2)

    def _require_possible(self, survivors: Ints, position: int) -> None:
        if len(survivors) < len(live := np.flatnonzero(self._batch.lengths > position)):
            raise Impossible(int(self._batch.bounds[np.setdiff1d(live, survivors)[0]]) + position)

    def _retreat(self, latest: _Slice, later: Smoothed | None, tallies: list[Tally]) -> Smoothed:
        """`later` is about some of the hypotheses that this slice left. The result is about some that it took."""
        left, slots = latest.merged.hypotheses if latest.merged else latest.entries, self._batch.slots
        ended = np.flatnonzero(np.isin(self._batch.bounds[left.sequences + 1] - 1, latest.nodes))
        standard = np.zeros((len(ended), slots)), np.tile(np.eye(slots), (len(ended), 1, 1))
        found = Smoothed(ended, left.log_weights[ended], *standard)
        found = Smoothed._make(map(np.concatenate, zip(found, later))) if later else found
        found = unmerged(found, latest.entries, latest.merged) if latest.merged else found
        order = np.argsort(found.homes, kind="stable")
        found = Smoothed._make(each[order] for each in found)
        own, trail = np.arange(len(found.homes) + 1), _taken(latest.trail, found.homes)
        smoothed(trail, own[:-1], own[1:], found.means, found.covariances)
        _report(tallies, latest.nodes[found.homes], trail, found.log_weights)
        return self._fewer(found._replace(homes=latest.parents[found.homes]), tallies)

    def _fewer(self, futures: Smoothed, tallies: list[Tally]) -> Smoothed:
        """One Gaussian for all the futures of a hypothesis keeps its moments, but not its shape."""
        homes, log_weights, means, covariances = futures
        if not any(tally.needs_shape for tally in tallies):
            bounds = _bounds(homes)
            shares, totals = softmax_by(log_weights, np.diff(bounds))
            return Smoothed(homes[bounds[:-1]], totals, *pooled(bounds, shares, means, covariances))
        self._entry_count += len(homes)
        if self._budget is None:
            return futures
        each = Hypotheses(homes, log_weights, means, roots_of(covariances))
        (homes, log_weights, means, roots), _, is_mixed = merged(each, self._finite_slots[:0], self._budget // 8)
        self.is_lossless &= not is_mixed.any()
        return Smoothed(homes, log_weights, means, roots @ roots.swapaxes(1, 2))


def _bounds(keys: Ints) -> Ints:
    return np.append(np.flatnonzero(starts_of_runs(keys)), len(keys))


def _taken(trail: Trail, rows: Ints) -> Trail:
    own = ("scores", "surprises", "means", "covariances", *(("shifts", "block_of") if len(trail.shifts) else ()))
    return trail._replace(**{name: getattr(trail, name)[rows] for name in own})


def _report(tallies: list[Tally], nodes: Ints, trail: Trail, log_weights: Floats) -> None:
    bounds = _bounds(nodes)
    for tally in tallies:
        tally.add(Mixture(nodes[bounds[:-1]], bounds, np.exp(log_weights), trail.means, trail.covariances))
