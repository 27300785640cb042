"""What is asked of one part of a network, and what an engine answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.approximate.residue import Residue


class Question(NamedTuple):
    residue: Residue
    targets: Ints  # in rising order, whose marginals are wanted; with none, the log mass is
    memory: int
    seed: int
    order: Ints | None = None  # the best order of elimination that is known, though its tree is too large

    @property
    def wants_mass(self) -> bool:
        return not len(self.targets)

    @property
    def no_evidence(self) -> Ints:
        return np.full(len(self.residue.variables), -1, np.int32)

    def pick(self, of_all: Floats) -> Floats:
        """The targets' states, from an array whose last axis has every variable's."""
        is_target = np.zeros(len(self.residue.variables), np.bool_)
        is_target[self.targets] = True
        return of_all if is_target.all() else of_all[..., np.repeat(is_target, self.residue.factors.sizes)]

    def answer_from(self, marginals: Floats, log_mass: float) -> Floats:
        return np.array([log_mass]) if self.wants_mass else self.pick(marginals)


class Estimate(NamedTuple):
    method: str
    values: Floats  # the targets' marginals end to end, or only the log mass
    doubt: float  # about how wrong the worst value may be, for comparing estimates
    diagnostics: Mapping[str, Any] = {}  # empty if it is exact
    beliefs: Floats | None = None  # every variable's marginal at one fixed point, for clusters to start from

    def distance_to(self, other: "Estimate") -> float:
        return float(np.abs(self.values - other.values).max())
