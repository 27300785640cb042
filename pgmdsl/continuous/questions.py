"""What a query wants to know of a posterior, and how samples tell it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, owners, runs

_NO_VARIABLES = np.empty(0, np.int64)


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


class Statistics:
    """Functions of a particle whose means answer a question. Products come last, after the `plain` ones."""

    def __init__(self, question: Question, sizes: Ints) -> None:
        self._question, lengths = question, sizes[question.finite]
        self._finite, self._states = question.finite[owners(lengths)], runs(np.zeros_like(lengths), lengths)
        self._centres: list[Floats] = []
        self.plain = len(self._states) + 3 * len(question.signs) + sum(group.size for group in question.groups)
        self.count = self.plain + sum(group.size * group.shape[1] for group in question.groups)
        first = len(self._states) + 3 * len(question.signs)
        self.numbers = slice(first, self.count if question.wants_spread else self.plain)  # those that must be finite

    def __call__(self, states: Floats, typical: int = 0) -> Floats:
        """(statistic, particle). Numbers are taken about the first `typical` particle, so that squares keep digits."""
        question, count = self._question, states.shape[1]
        self._centres = self._centres or [states[group, typical] for group in question.groups]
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
            moments.append(
                (centre + mean, np.where(np.eye(group.shape[1], dtype=bool), covariance.clip(0), covariance))
            )
        return Findings(marginals, moments, signs.reshape(-1, 3))
