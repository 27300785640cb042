"""What a query wants to know of a posterior, and how samples tell it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, owners, places_in_runs
from pgmdsl.continuous.weights import normalised, pooled_stack
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.provenance import Provenance, merged

_NO_VARIABLES = np.empty(0, np.int64)
_MOST_SHARE_ERROR = 0.04


class Question(NamedTuple):
    finite: Ints = _NO_VARIABLES  # for their marginals
    groups: Sequence[Ints] = ()  # each (group, member), of numbers: for their means and covariances
    signs: Ints = _NO_VARIABLES  # numbers: for the chances that each is below, at and above 0
    wants_spread: bool = True  # if not, a group of one number is asked only for its mean

    @property
    def variables(self) -> Ints:
        return np.concatenate([self.finite, *(group.ravel() for group in self.groups), self.signs])


class Findings(NamedTuple):
    marginals: Floats  # end to end
    moments: list[tuple[Floats, Floats]]  # (group, member) and (group, member, member)
    signs: Floats  # (number, 3)


class Estimate(NamedTuple):
    findings: Findings
    log_mass: float
    mass_error: float  # the standard error of that
    provenance: Provenance


def mixed(parts: Sequence[Estimate], is_of_mass: bool) -> Estimate:
    """The whole, from disjoint parts."""
    shares, log_mass = normalised(np.array([part.log_mass for part in parts]))
    mass_errors, (marginals, moments, signs) = [p.mass_error for p in parts], zip(*(p.findings for p in parts))
    if not (error := float(np.linalg.norm(shares * (1 - shares) * mass_errors))) < _MOST_SHARE_ERROR:
        message = f"the chances of the finite variables have a standard error of {error:.2g}"
        raise NotConverged(message, "observe them, or tighten a vague prior")
    pooled = []
    for means, covariances in (map(np.array, zip(*group)) for group in zip(*moments)):
        pooled.append(pooled_stack(shares, means, covariances))
        error = max(error, np.linalg.norm((means - pooled[-1][0]).T * shares * mass_errors, axis=-1).max(initial=0))
    mass_error = float(np.linalg.norm(shares * mass_errors))
    within = np.linalg.norm(shares * [part.provenance.diagnostics.get("standard_error", 0) for part in parts])
    whole = merged(part.provenance for part, share in zip(parts, shares) if share > 1e-6)
    figures = {**whole.diagnostics, "standard_error": mass_error if is_of_mass else float(np.hypot(error, within))}
    findings = Findings(np.tensordot(shares, marginals, 1), pooled, np.tensordot(shares, signs, 1))
    return Estimate(findings, float(log_mass), mass_error, whole._replace(diagnostics=figures))


class Statistics:
    """Functions of a particle whose means answer a question. Products come last, after the `plain` ones."""

    def __init__(self, question: Question | None, sizes: Ints) -> None:
        question = question or Question()
        self._question, lengths = question, sizes[question.finite]
        self._finite, self._states = question.finite[owners(lengths)], places_in_runs(lengths)
        self._centres, self._is_centred = [np.zeros(group.shape) for group in question.groups], False
        self.plain = len(self._states) + 3 * len(question.signs) + sum(group.size for group in question.groups)
        self.count = self.plain + sum(group.size * group.shape[1] for group in question.groups)
        first = len(self._states) + 3 * len(question.signs)
        self.numbers = slice(first, self.count if question.wants_spread else self.plain)  # those that must be finite

    def __call__(self, states: Floats, typical: int = 0) -> Floats:
        """(statistic, particle). Numbers are taken about the first `typical` particle, so that squares keep digits."""
        question, count = self._question, states.shape[1]
        if not self._is_centred:
            self._centres, self._is_centred = [states[group, typical] for group in question.groups], True
        signs = np.sign(states[question.signs])[:, None] == np.arange(-1, 2)[:, None]
        apart = [states[group] - centre[:, :, None] for group, centre in zip(question.groups, self._centres)]
        products = [each[:, :, None] * each[:, None, :] for each in apart]
        parts = [states[self._finite] == self._states[:, None], signs, *apart, *products]
        return np.concatenate([part.reshape(-1, count) for part in parts], dtype=np.float64)

    def findings(self, means: Floats) -> Findings:
        groups = self._question.groups
        lengths = [len(self._states), 3 * len(self._question.signs), *(group.size for group in groups)]
        marginals, signs, *parts = np.split(means, np.cumsum([*lengths, *(g.size * g.shape[1] for g in groups)]))
        moments = []
        for group, centre, first, second in zip(groups, self._centres, parts, parts[len(groups) :]):
            mean = first.reshape(group.shape)
            covariance = second.reshape(*group.shape, group.shape[1]) - mean[:, :, None] * mean[:, None, :]
            np.einsum("gii->gi", covariance).clip(0, out=np.einsum("gii->gi", covariance))
            moments.append((centre + mean, covariance))
        return Findings(marginals, moments, signs.reshape(-1, 3))
