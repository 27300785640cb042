"""Independence in a model's distribution itself, by exact inference."""

from collections.abc import Sequence
from math import comb, prod
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.oracles import GraphOracle, Nodes, Oracle, subsets
from pgmdsl.analysis.separation import Separator
from pgmdsl.arrays import Floats, Ints
from pgmdsl.diagnostics import error, listing
from pgmdsl.network.factors import append, numbering
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.settings import Provenance, Settings
from pgmdsl.query.situation import Situation

MOST_CELLS = 2**23  # in the joint of the variables that one test is about
TOLERANCE = 1e-10  # relative, so that a dependence among rare events counts
_MOST_SHARED_CELLS = 2**16  # in a joint that is made for many tests to sum over
_MOST_WITNESSES = 2**16  # that are tried for one pair
_GAP = "the largest gap between P(x, y | z) and P(x | z) P(y | z)"


class Departure(NamedTuple):
    is_independent: bool
    size: float
    measure: str  # what the size is of


class ModelOracle(GraphOracle):
    """Where the graph does not show an independence, the numbers decide."""

    def __init__(
        self, situation: Situation, separator: Separator, variables: Ints, names: Sequence[str], memory: int | None
    ) -> None:
        super().__init__(separator, variables, names)
        require_values(situation.grounding.world)
        self._situation, self._settings = situation, Settings("exact", memory)
        self._sizes = situation.factors.sizes[variables].tolist()
        self._kept: tuple[list[int], Floats] = [], np.ones(())
        self._share(range(len(names)))

    @property
    def provenance(self) -> Provenance:
        return Provenance("junction tree")

    def is_generic(self) -> bool:
        return False

    def holds(self, left: Nodes, right: Nodes, given: Nodes) -> bool:
        return super().holds(left, right, given) or self.departure(left, right, given).is_independent

    def boundary(self, node: int, among: Nodes) -> set[int]:
        return Oracle.boundary(self, node, among)

    def has_zeros(self, node: int) -> bool:
        joint = self._joint([node, *self.blankets[node]])
        return bool(((joint == 0) & joint.any(axis=0)).any())

    def witness(self, x: int, y: int, most_given: int | None) -> set[int] | None:
        """With a perfect map, either variable's blanket holds a witness if there is one."""
        if (found := super().witness(x, y, most_given)) is not None:
            return found
        pool = min(self.blankets[x] - {y}, self.blankets[y] - {x}, key=len)
        most = len(pool) if most_given is None else min(most_given, len(pool))
        if (count := sum(comb(len(pool), size) for size in range(most + 1))) > _MOST_WITNESSES:
            message = f"{self.names[x]} and {self.names[y]} have {count:,} possible witnesses, too many to try"
            raise error(None, message, "bound their size with `--most-given N`, or ask the graph with `--structural`")
        self._share([x, y, *pool])
        found_in = (each for each in subsets(pool, most) if self.departure([x], [y], each).is_independent)
        return next(map(set, found_in), None)

    def departure(self, left: Nodes, right: Nodes, given: Nodes) -> Departure:
        shape = [self._cells(each) for each in (given, left, right)]
        joint = self._joint([*given, *left, *right]).reshape(shape)
        mass = joint.sum(axis=(1, 2))
        joint = joint[mass > 0] / mass[mass > 0, None, None]
        apart = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
        gaps = np.abs(joint - apart)
        return Departure(bool((gaps <= TOLERANCE * apart).all()), float(gaps.max()), _GAP)

    def _cells(self, nodes: Nodes) -> int:
        return prod(self._sizes[node] for node in nodes)

    def _share(self, nodes: Nodes) -> None:
        if self._cells(nodes) <= _MOST_SHARED_CELLS and len(nodes) <= 32:
            self._joint(list(nodes))

    def _joint(self, nodes: list[int]) -> Floats:
        """With an axis for each node. The last one that was inferred serves again while it can."""
        if not set(nodes) <= set(self._kept[0]):
            self._kept = nodes, self._inferred(nodes)
        held, table = self._kept
        return np.einsum(table, range(len(held)), [held.index(node) for node in nodes])

    def _inferred(self, nodes: list[int]) -> Floats:
        if (count := self._cells(nodes)) > MOST_CELLS or len(nodes) > 32:
            message = f"this needs the joint of {listing(self.names[node] for node in nodes)}, which is too large"
            hint = f"the limit is {MOST_CELLS:,} outcomes: name fewer variables, or ask the graph with `--structural`"
            raise error(None, message, hint)
        situation, joint = self._situation, len(self._situation.states)
        numbers = numbering(self._ids(nodes).tolist(), joint, count)
        factors = append(situation.factors, np.array([count], np.int32), [numbers])
        situation = situation._replace(factors=factors, states=np.append(situation.states, np.int32(-1)))
        with explained(situation, None):
            chances = Engine(self._settings).marginals(situation, np.array([joint]))
        return chances.reshape([self._sizes[node] for node in nodes])


def numeric_oracle(
    situation: Situation, separator: Separator, variables: Ints, names: Sequence[str], memory: int | None
) -> ModelOracle:
    return ModelOracle(situation, separator, variables, names, memory)
