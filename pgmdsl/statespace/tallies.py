"""The posterior of a target, from that of the columns that it reads."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, runs, sums_by
from pgmdsl.continuous.weights import pooled
from pgmdsl.infer.errors import NotConverged
from pgmdsl.model import expressions as ex
from pgmdsl.model.derivatives import derivative
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.batches import Batch, Reader
from pgmdsl.statespace.conditionals import degree
from pgmdsl.statespace.moments import hermite, roots_of, sobol
from pgmdsl.statespace.sums import margin_of

# An error is measured as a probability. In a mean or an sd, a twentieth of the sd is as bad as 0.01 in that.
ACCEPTED_ERROR = 0.02
_SDS = 5
_CANCELLED = 1e-7  # a variance, as a share of those of its terms
_FINEST_RULE = 2**16
_MOST_POINTS = 2**20  # evaluated at a time
_ALL_POINTS = 2**24  # for one target, unless that leaves a row very few


class Mixture(NamedTuple):
    """The posteriors of the wanted columns at some nodes. Each is a run of weighted Gaussians, or of points."""

    nodes: Ints
    bounds: Ints  # (posterior + 1,)
    weights: Floats  # (entry,), adding up to 1 in each run
    means: Floats  # (entry, wanted)
    covariances: Floats | None
    replicates: Ints | None = None  # (posterior,): which of several independent estimates it is


class _Cells(NamedTuple):
    """Entries, in a run for each row and replicate that is being estimated."""

    places: tuple[Ints | int, Ints]
    bounds: Ints
    weights: Floats


class Tally:
    """The estimates for a target's rows in one batch. Arrays begin (replicate, row)."""

    def __init__(self, batch: Batch, reader: Reader, replicates: int = 1) -> None:
        self.reader, self._source, self._elements = reader, reader.source, reader.source.value.operands
        self._shape, width = (replicates, len(reader.rows)), len(self._elements)
        self._node_count = batch.node_count
        self._position = np.zeros(batch.width + 1, np.int64)
        self._position[batch.wanted] = np.arange(len(batch.wanted))
        self._parents = [each for each in self._source.parents() if each[1].columns[reader.rows].max() >= 0]
        self.is_table = not self._source.is_real
        self.chances: dict[tuple[float, ...], Floats] = {}
        self.mean, self.covariance = np.empty((*self._shape, width)), np.empty((*self._shape, width, width))
        self.points = 0  # the fewest that stood for a Gaussian, if they did so only approximately
        self.integration_error = 0.0
        self.has_cancelled = False  # whether a variance has lost its digits

    @cached_property
    def _starts(self) -> Ints:
        return offsets(np.bincount(self.reader.nodes, minlength=self._node_count))

    @cached_property
    def needs_shape(self) -> bool:
        """Whether the means and covariances of its parents are not enough."""
        slots = self._source.real_slots
        return bool(slots) and (self.is_table or degree(self._source.value, slots) > 1)

    def add_gaussians(self, means: Floats, covariances: Floats) -> None:
        """One for every node."""
        _, rows, nodes = self.reader
        own = np.arange(len(rows) + 1)
        entries = slice(None) if len(nodes) == len(means) and np.array_equal(nodes, own[:-1]) else nodes
        cells = _Cells((0, own[:-1]), own, np.broadcast_to(1.0, len(rows)))
        self._add(cells, rows, *self._of_parents(rows, means, covariances, entries))

    def add(self, mixture: Mixture) -> None:
        counts, sizes = self._starts[mixture.nodes + 1] - self._starts[mixture.nodes], np.diff(mixture.bounds)
        own, posteriors = runs(self._starts[mixture.nodes], counts), owners(counts)
        if not len(own):
            return
        is_each = len(own) == len(counts) and counts.all()
        entries = slice(None) if is_each else runs(mixture.bounds[posteriors], sizes[posteriors])
        replicates = 0 if mixture.replicates is None else mixture.replicates[posteriors]
        cells = _Cells((replicates, own), offsets(sizes[posteriors]), mixture.weights[entries])
        rows = np.repeat(self.reader.rows[own], sizes[posteriors])
        self._add(cells, rows, *self._of_parents(rows, mixture.means, mixture.covariances, entries))

    def _add(self, cells: _Cells, rows: Ints, means: Floats, covariances: Floats | None) -> None:
        if covariances is None or not self._source.real_slots:
            self._add_points(cells, self._values(rows, means))
        elif not self.needs_shape:
            self._add_moments(cells, *self._mapped(self._elements, rows, means, covariances))
        elif (gap := self._threshold()) is not None:
            self._add_threshold(cells, gap, rows, means, covariances)
        else:
            self._integrate(cells, rows, means, roots_of(covariances))

    def _of_parents(
        self, rows: Ints, means: Floats, covariances: Floats | None, entries: Ints | slice
    ) -> tuple[Floats, Floats | None]:
        """The moments of each entry, in the order of the target's parents."""
        starts = {link: link.columns[rows] for link in {link for _, link, _ in self._parents}}
        is_uniform = all(each.min() == each.max() for each in starts.values())
        picks = np.zeros((1 if is_uniform else len(rows), len(self._parents)), np.int64)
        for place, (_, link, element) in enumerate(self._parents):
            columns = starts[link][: len(picks)]
            picks[:, place] = self._position[np.where(columns < 0, -1, columns + element)]
        if is_uniform and np.array_equal(picks[0], np.arange(means.shape[1])):
            return means[entries], None if covariances is None else covariances[entries]
        each = np.arange(len(means))[entries, None]
        if covariances is not None:
            covariances = covariances[each[:, :, None], picks[:, :, None], picks[:, None, :]]
        return means[each, picks], covariances

    def _frame(self, rows: Ints, parents: Floats) -> Frame:
        return self._source.frame.take(rows, {slot: parents[:, at] for at, (slot, _, _) in enumerate(self._parents)})

    def _values(self, rows: Ints, parents: Floats, elements: tuple[ex.Expr, ...] = ()) -> Floats:
        frame = self._frame(rows, parents)
        checked = (ex.Apply(each.type, each.span, (each,), "finite") for each in elements or self._elements)
        return np.column_stack([evaluate(each, frame) for each in checked]).astype(np.float64, copy=False)

    def _mapped(
        self, elements: tuple[ex.Expr, ...], rows: Ints, means: Floats, covariances: Floats
    ) -> tuple[Floats, Floats]:
        """The moments of linear expressions."""
        slots = [slot for slot, _, _ in self._parents]
        if [each.slot if isinstance(each, ex.Parent) else None for each in elements] == slots:
            return means, covariances
        frame, slopes = self._frame(rows, means), np.zeros((len(rows), len(elements), len(slots)))
        for place, element in enumerate(elements):
            for parent in {part.slot: part for part in element.parts(ex.Parent)}.values():
                if parent.slot in slots and parent.slot in self._source.real_slots:
                    slopes[:, place, slots.index(parent.slot)] = evaluate(derivative(element, parent), frame)
        mapped = slopes @ covariances @ slopes.swapaxes(1, 2)
        variances, terms = np.einsum("rii->ri", mapped), np.einsum("rep,rpp->re", slopes**2, covariances)
        self.has_cancelled |= bool((variances < _CANCELLED * terms).any())
        variances.clip(0, out=variances)
        return self._values(rows, means, elements), mapped

    def _threshold(self) -> ex.Expr | None:
        """What must be above zero, if the target compares linear expressions."""
        gap = margin_of(self._elements[0]) if len(self._elements) == 1 else None
        return gap if gap and degree(gap, self._source.real_slots) <= 1 else None

    def _add_threshold(self, cells: _Cells, gap: ex.Expr, rows: Ints, means: Floats, covariances: Floats) -> None:
        from scipy.special import ndtr

        mean, variance = (each.ravel() for each in self._mapped((gap,), rows, means, covariances))
        certain = np.where(self._values(rows, means)[:, 0], np.inf, -np.inf)
        scores = np.divide(mean, np.sqrt(variance), out=certain, where=variance > 0)
        for outcome, sign in ((0.0, -1), (1.0, 1)):
            chances = cells.weights * ndtr(sign * scores)
            self._column((outcome,))[cells.places] = np.add.reduceat(chances, cells.bounds[:-1])

    def _integrate(self, cells: _Cells, rows: Ints, means: Floats, roots: Floats) -> None:
        power, size = degree(self._source.value, self._source.real_slots), means.shape[1]
        if not self.is_table and (power + 1) ** size <= 4096:
            self._add_rule(cells, rows, means, roots, *hermite(int(power) + 1, size))
            return
        share = _ALL_POINTS * len(cells.places[1]) // (self._shape[1] * len(rows))
        count = 2 ** int(np.log2(np.clip(share, 64 if len(rows) > len(cells.places[1]) else 1024, _FINEST_RULE)))
        while not self._add_scrambles(cells, rows, means, roots, count):
            if count == _FINEST_RULE or count * len(rows) > 4 * _ALL_POINTS:
                hint = "its tails are heavy: ask for its logarithm, or for the chance that it passes a value"
                raise NotConverged(f"this target has not settled at {count:,} points", hint)
            count = min(4 * count, _FINEST_RULE)

    def _add_scrambles(self, cells: _Cells, rows: Ints, means: Floats, roots: Floats, count: int) -> bool:
        """Whether two sets of points agree well enough. They differ by about the error of each."""
        estimates = []
        for seed in (0, 1):
            self._add_rule(cells, rows, means, roots, sobol(count, means.shape[1], seed), np.full(count, 1 / count))
            estimates.append({key: each[cells.places] for key, each in self.estimates().items()})
        first, last = estimates
        gaps = np.array([np.abs(each - first.get(key, 0)) for key, each in last.items()])
        if not self.is_table:
            is_settled = (gaps <= ACCEPTED_ERROR * _scale(last["mean"], last["sd"] ** 2)).all(axis=0)
            if not self._source.wants_spread:  # Heavy tails unsettle an sd long before a mean.
                gaps, is_settled = gaps[0], is_settled | (gaps[0] <= ACCEPTED_ERROR * np.abs(last["mean"]))
            if not is_settled.all():
                return False
        self.points = min(self.points or count, count)
        self.integration_error = max(self.integration_error, float(gaps.max()))
        return True

    def _add_rule(
        self, cells: _Cells, rows: Ints, means: Floats, roots: Floats, points: Floats, shares: Floats
    ) -> None:
        """Replaces each Gaussian by weighted points, a few cells at a time."""
        (replicates, own), bounds = cells.places, cells.bounds
        stride = max(1, _MOST_POINTS // (len(points) * int(np.diff(bounds).max())))
        for start in range(0, len(own), stride):
            part, edges = slice(start, start + stride), bounds[start : start + stride + 1]
            entries = slice(edges[0], edges[-1])
            parents = (means[entries, None, :] + points @ roots[entries].swapaxes(1, 2)).reshape(-1, means.shape[1])
            weights = np.outer(cells.weights[entries], shares).ravel()
            finer = _Cells((replicates, own[part]), (edges - edges[0]) * len(points), weights)
            self._add_points(finer, self._values(np.repeat(rows[entries], len(points)), parents))

    def _add_points(self, cells: _Cells, values: Floats) -> None:
        if not self.is_table:
            self._add_moments(cells, values, None)
            return
        alike, count = group_rows(list(values.T), len(values)), len(cells.bounds) - 1
        table = sums_by(alike.of_row * count + owners(np.diff(cells.bounds)), cells.weights, len(alike.first) * count)
        for column in self.chances.values():
            column[cells.places] = 0
        for outcome, chances in zip(values[alike.first].tolist(), table.reshape(-1, count)):
            self._column(tuple(outcome))[cells.places] = chances

    def _column(self, outcome: tuple[float, ...]) -> Floats:
        if outcome not in self.chances:
            self.chances[outcome] = np.zeros(self._shape)
        return self.chances[outcome]

    def _add_moments(self, cells: _Cells, means: Floats, covariances: Floats | None) -> None:
        if covariances is None or len(means) > len(cells.places[1]):
            means, covariances = pooled(cells.bounds, cells.weights, means, covariances)
        if self._shape == (1, len(means)) and is_ascending(cells.places[1]):
            self.mean, self.covariance = means[None], covariances[None]
        else:
            self.mean[cells.places], self.covariance[cells.places] = means, covariances

    def expectations(self) -> Floats:
        """Of the first element."""
        if not self.is_table:
            return self.mean[:, :, 0]
        return sum((outcome[0] * chances for outcome, chances in self.chances.items()), np.zeros(self._shape))

    def estimates(self) -> dict[object, Floats]:
        """Every number that the answer shows."""
        if self.is_table:
            return dict(self.chances.items())
        return {"mean": self.mean, "sd": np.sqrt(np.abs(np.einsum("arii->ari", self.covariance)))}

    def scale(self) -> Floats:
        """What an error in each of the estimates is divided by."""
        if self.is_table:
            return np.ones(1)
        return _scale(self.mean[0], np.einsum("arii->ari", self.covariance).mean(axis=0) + self.mean.var(axis=0))


def _scale(mean: Floats, variance: Floats) -> Floats:
    return _SDS * np.sqrt(np.abs(variance)) + 1e-9 * np.abs(mean) + 1e-300


def is_ascending(rows: Ints) -> bool:
    return bool((rows[1:] > rows[:-1]).all())
