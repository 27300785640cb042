"""Collapsing the Gaussians that lie close together, and undoing that for the smoother."""

from math import inf
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, runs, softmax_by
from pgmdsl.continuous.weights import pooled
from pgmdsl.kernels import Kernel, helper
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.moments import roots_of
from pgmdsl.statespace.sources import Unfit

MOST_CLASSES = 512
_SAME = 1e-22  # the squared distance between Gaussians that differ by rounding
_NOT_WORTH_KEEPING = 1e-7  # a squared distance, times the square root of a weight


class Hypotheses(NamedTuple):
    """Gaussians over the state, in order of their sequences. A sequence's weights add up to 1."""

    sequences: Ints
    log_weights: Floats
    means: Floats
    roots: Floats

    def take(self, rows: Ints) -> "Hypotheses":
        return Hypotheses(self.sequences[rows], self.log_weights[rows], self.means[rows], self.roots[rows])


class Merged(NamedTuple):
    hypotheses: Hypotheses
    of_entry: Ints  # which one each of the former ones went into
    is_mixed: Mask  # (hypothesis,): whether its members differ


def merged(entries: Hypotheses, finite_slots: Ints, budget: int) -> Merged:
    """About `budget` hypotheses for each sequence. Those that differ in a finite slot stay apart."""
    count, slots = entries.means.shape
    classes = group_rows([entries.sequences, *entries.means[:, finite_slots].T], count)
    class_counts = np.bincount(entries.sequences[classes.first])
    if class_counts.max() > MOST_CLASSES:
        raise Unfit(f"the finite variables that later slices read have more than {MOST_CLASSES:,} joint values")
    order = np.lexsort((-entries.log_weights, entries.sequences))
    ranked, bounds = entries.take(order), offsets(np.bincount(entries.sequences))
    limits = np.maximum(class_counts * budget // 8, budget)
    centres, distances = np.empty(count, np.int64), np.full(count, inf)
    diagonal = np.maximum(np.einsum("hii->hi", ranked.roots), 1e-12 * np.abs(ranked.means) + 1e-100)
    gaussians = _Gaussians(
        np.array(classes.of_row[order]), np.exp(ranked.log_weights / 2), *ranked[2:], diagonal, np.log(diagonal)
    )
    _cluster.sized(count * min(budget, count) * (4 + slots**2))(
        gaussians, bounds, limits, centres, distances, np.empty(slots)
    )
    by_centre = np.argsort(centres, kind="stable")
    members, kept = ranked.take(by_centre), group_rows([centres], count)
    edges = offsets(np.bincount(kept.of_row))
    (shares, log_weights), roots = softmax_by(members.log_weights, np.diff(edges)), ranked.roots[centres[kept.first]]
    means, covariances = pooled(edges, shares, members.means, members.roots @ members.roots.swapaxes(1, 2))
    is_mixed = np.maximum.reduceat(distances[by_centre], edges[:-1]) > _SAME
    roots[is_mixed] = roots_of(covariances[is_mixed])
    of_entry = np.empty(count, np.int64)
    of_entry[order] = kept.of_row
    return Merged(Hypotheses(members.sequences[edges[:-1]], log_weights, means, roots), of_entry, is_mixed)


class _Gaussians(NamedTuple):
    classes: Ints
    importance: Floats
    means: Floats
    roots: Floats
    diagonal: Floats  # of the roots, and never quite 0
    logs: Floats  # of that


@Kernel
def _cluster(entries: _Gaussians, bounds: Ints, limits: Ints, centres: Ints, distances: Floats, gap: Floats) -> None:
    """The heaviest of each class is a centre, and then whichever is worst served by the nearest centre so far."""
    for sequence in range(len(limits)):
        centre, count = bounds[sequence], 0
        while 0 <= centre < bounds[sequence + 1]:
            chosen, worst, count = -1, _NOT_WORTH_KEEPING, count + 1
            for entry in range(bounds[sequence], bounds[sequence + 1]):
                if entries.classes[entry] == entries.classes[centre] and distances[entry] > 0:
                    distance = _distance(entries, entry, centre, distances[entry], gap)
                    if distance < distances[entry]:
                        centres[entry], distances[entry] = centre, distance
                loss = inf if distances[entry] == inf else entries.importance[entry] * distances[entry]
                if loss > worst:
                    chosen, worst = entry, loss
            centre = chosen if count < limits[sequence] or worst == inf else -1


@helper
def _distance(entries: _Gaussians, entry: int, centre: int, enough: float, gap: Floats) -> float:
    """Squared, in the centre's standard deviations. It stops at `enough`."""
    total = 0.0
    for slot in range(len(gap)):
        rest, tilt = entries.means[entry, slot] - entries.means[centre, slot], 0.0
        for earlier in range(slot):
            rest -= entries.roots[centre, slot, earlier] * gap[earlier]
            tilt += (entries.roots[entry, slot, earlier] - entries.roots[centre, slot, earlier]) ** 2
        gap[slot] = min(max(rest / entries.diagonal[centre, slot], -1e30), 1e30)
        total += gap[slot] ** 2 + 2 * (entries.logs[entry, slot] - entries.logs[centre, slot]) ** 2
        total += min(tilt / entries.diagonal[centre, slot] ** 2, 1e60)
        if total >= enough:
            break
    return total


class Smoothed(NamedTuple):
    """Hypotheses given all the evidence: each as one or more weighted Gaussians over its z."""

    homes: Ints  # which hypothesis each is about
    log_weights: Floats
    means: Floats
    covariances: Floats


def unmerged(later: Smoothed, entries: Hypotheses, into: Merged) -> Smoothed:
    """What later evidence did to a collapsed Gaussian is a likelihood, which each member meets in its own way."""
    sizes, identity = np.bincount(into.of_entry), np.eye(entries.means.shape[1])
    members = np.argsort(into.of_entry, kind="stable")[runs(offsets(sizes)[later.homes], sizes[later.homes])]
    own, entries, whole = owners(sizes[later.homes]), entries.take(members), into.hypotheses.take(later.homes)
    logs, means, covariances = entries.log_weights.copy(), later.means[own], later.covariances[own]
    rows = np.flatnonzero(into.is_mixed[later.homes[own]])
    if len(rows):
        homes = own[rows]
        inverse = np.linalg.inv(whole.roots + identity * (np.einsum("hii->hi", whole.roots) == 0)[:, None])[homes]
        shift, scale = inverse @ (entries.means[rows] - whole.means[homes])[:, :, None], inverse @ entries.roots[rows]
        strength, pull, excess = (each[homes] for each in _likelihoods(later))
        local = scale.swapaxes(1, 2) @ (pull - strength @ shift)
        posterior = np.linalg.inv(identity + scale.swapaxes(1, 2) @ strength @ scale)
        mean = posterior @ local
        exponent = (pull - strength @ shift / 2) * shift + local * mean / 2
        logs[rows] += exponent.sum(axis=(1, 2)) + np.linalg.slogdet(posterior)[1] / 2
        means[rows], covariances[rows] = mean[:, :, 0], posterior + excess
    _, totals = softmax_by(logs, sizes[later.homes])
    return Smoothed(members, logs - totals[own] + later.log_weights[own], means, covariances)


def _likelihoods(later: Smoothed) -> tuple[Floats, Floats, Floats]:
    """The posterior of z over its prior, as exp(pull z - z strength z / 2); and any variance beyond the prior's."""
    variances, axes = np.linalg.eigh(later.covariances)
    kept, across = variances.clip(1e-12, 1)[:, None, :], axes.swapaxes(1, 2)
    excess = (axes * (variances - 1).clip(0)[:, None, :]) @ across
    return (axes * (1 / kept - 1)) @ across, (axes / kept) @ across @ later.means[:, :, None], excess
