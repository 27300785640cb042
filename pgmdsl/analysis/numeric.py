"""Independence in a model's distribution itself, by exact inference."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import comb, prod
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.oracles import GraphOracle, Nodes, Oracle, subsets
from pgmdsl.analysis.separation import Separator, ids
from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.diagnostics import error, listing
from pgmdsl.infer.sampling import sample
from pgmdsl.network.factors import numbered
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import Engine, completed
from pgmdsl.query.failures import explained
from pgmdsl.query.settings import Provenance, Settings
from pgmdsl.query.situation import Situation

MOST_CELLS = 2**23  # in the joint of the variables that one test is about
TOLERANCE = 1e-10  # relative, so that a dependence among rare events counts
_MOST_SHARED_CELLS = 2**16  # in a joint that is made for many tests to sum over
_MOST_AXES = 32
_PROBES = 200
_MOST_WITNESSES = 2**16  # that are tried for one pair
_ROUNDING = 1e-13  # of a correlation
_ASK_THE_GRAPH = "ask the graph, with `independent` or `--structural`"


class Departure(NamedTuple):
    is_independent: bool
    size: float
    measure: str  # what the size is of


class NumericOracle(GraphOracle):
    """Where the graph does not show an independence, the numbers decide."""

    is_generic = False

    @abstractmethod
    def departure(self, left: Nodes, right: Nodes, given: Nodes) -> Departure: ...

    def expect(self, nodes: Nodes) -> None:
        """Many tests among these will follow."""

    def holds(self, left: Nodes, right: Nodes, given: Nodes) -> bool:
        return super().holds(left, right, given) or self.departure(left, right, given).is_independent

    def boundary(self, node: int, among: Nodes) -> set[int]:
        return Oracle.boundary(self, node, among)

    def witness(self, x: int, y: int, most_given: int | None) -> set[int] | None:
        """With a perfect map, either variable's blanket holds a witness if there is one."""
        if (found := super().witness(x, y, most_given)) is not None:
            return found
        pool = min(self.blankets[x] - {y}, self.blankets[y] - {x}, key=len)
        most = len(pool) if most_given is None else min(most_given, len(pool))
        if sum(comb(len(pool), size) for size in range(most + 1)) > _MOST_WITNESSES:
            message = f"any subset of {len(pool):,} variables might separate {self.names[x]} and {self.names[y]}"
            hint = f"bound its size with `--most-given N`, or {_ASK_THE_GRAPH}"
            raise error(None, f"{message}: too many to try", hint)
        self.expect([x, y, *pool])
        return next((set(each) for each in subsets(pool, most) if self.departure([x], [y], each).is_independent), None)


class TableOracle(NumericOracle):
    def __init__(
        self, situation: Situation, separator: Separator, variables: Ints, names: Sequence[str], memory: int | None
    ) -> None:
        super().__init__(separator, variables, names)
        self._situation, self._settings = situation, Settings("exact", memory)
        self._sizes = situation.factors.sizes[variables].tolist()
        self._joints: dict[tuple[int, ...], Floats] = {}  # the last that was inferred, and then those summed from it
        self.expect(range(len(names)))

    @property
    def provenance(self) -> Provenance:
        return Provenance("junction tree")

    @property
    def is_small(self) -> bool:
        return super().is_small and self._fits(range(len(self.names)), _MOST_SHARED_CELLS)

    def has_zeros(self, node: int) -> bool:
        if not self._fits(family := [node, *self.blankets[node]], _MOST_SHARED_CELLS):
            return True
        joint = self._joint(family)
        return bool(((joint == 0) & joint.any(axis=0)).any())

    def departure(self, left: Nodes, right: Nodes, given: Nodes) -> Departure:
        """One likely value of the given variables is enough to show a dependence, and needs no large table."""
        sides, shape = [*left, *right], (-1, self._cells(left), self._cells(right))
        if given and not self._fits([*given, *sides], _MOST_SHARED_CELLS):
            for values in sorted(set(map(tuple, self._samples[list(given)].T.tolist()))):
                states = self._situation.states.copy()
                states[self._ids(given)] = values
                if not (found := _departure(self._inferred(sides, states).reshape(shape))).is_independent:
                    return found._replace(measure=f"for one value of z, {found.measure}")
        return _departure(self._joint([*given, *sides]).reshape(shape))

    @cached_property
    def _samples(self) -> Ints:
        """(node, sample). They only choose where to look first, so no answer depends on them."""
        situation, memory = self._situation, self._settings.memory
        with explained(situation, None):
            ready = completed(situation, self._variables, memory)
            drawn = sample(ready.factors, ready.states, _PROBES, np.random.default_rng(0), memory)
        return drawn.states[self._variables]

    def _fits(self, nodes: Nodes, most_cells: int) -> bool:
        return len(nodes) <= _MOST_AXES and self._cells(nodes) <= most_cells

    def _cells(self, nodes: Nodes) -> int:
        return prod(self._sizes[node] for node in nodes)

    def expect(self, nodes: Nodes) -> None:
        if self._fits(nodes, _MOST_SHARED_CELLS):
            self._joint(list(nodes))

    def _joint(self, nodes: list[int]) -> Floats:
        """With an axis for each node."""
        key, whole = tuple(sorted(nodes)), next(iter(self._joints), None)
        if whole is None or not set(key) <= set(whole):
            self._joints = {key: self._inferred(key, self._situation.states)}
        elif key not in self._joints:  # From a table with one axis more, so that each costs only its own size.
            self._joints[key] = self._joint([min(set(whole) - set(key)), *key]).sum(axis=0)
        return self._joints[key].transpose([key.index(node) for node in nodes])

    def _inferred(self, nodes: Sequence[int], states: Ints) -> Floats:
        if not self._fits(nodes, MOST_CELLS):
            message = f"this needs the joint of {listing(self.names[node] for node in nodes)}, which is too large"
            hint = f"the limit is {MOST_CELLS:,} outcomes: name fewer variables, or {_ASK_THE_GRAPH}"
            raise error(None, message, hint)
        factors, states, joint = numbered(self._situation.factors, states, self._ids(nodes)[None])
        situation = self._situation._replace(factors=factors, states=states)
        with explained(situation, None):
            chances = Engine(self._settings).marginals(situation, joint)
        return chances.reshape([self._sizes[node] for node in nodes])


def _departure(joint: Floats) -> Departure:
    """Of a table (z, x, y)."""
    mass = joint.sum(axis=(1, 2))
    joint = joint[mass > 0] / mass[mass > 0, None, None]
    apart = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
    gaps, measure = np.abs(joint - apart), "the largest gap between P(x, y | z) and P(x | z) P(y | z)"
    return Departure(bool((gaps <= TOLERANCE * apart).all()), float(gaps.max()), measure)


class GaussianOracle(NumericOracle):
    """Jointly Gaussian variables are independent if their partial correlations are zero."""

    def __init__(self, situation: Situation, separator: Separator, variables: Ints, names: Sequence[str]) -> None:
        from pgmdsl.continuous.forms import gaussian_of

        super().__init__(separator, variables, names)
        covariance = gaussian_of(situation, variables).covariance
        sd = np.sqrt(covariance.diagonal()).clip(min=np.finfo(np.float64).tiny)
        self._correlations = covariance / sd / sd[:, None]
        widths = [prod(situation.network.block_of(each).shape or ()) for each in variables.tolist()]
        self._starts = offsets(np.array(widths))

    @property
    def provenance(self) -> Provenance:
        return Provenance("Gaussian")

    def has_zeros(self, node: int) -> bool:
        return bool(np.linalg.eigvalsh(self._left_over([node], self.blankets[node]))[0] <= _ROUNDING)

    def departure(self, left: Nodes, right: Nodes, given: Nodes) -> Departure:
        left_over, count = self._left_over([*left, *right], given), len(self._numbers(left))
        sd, across = np.sqrt(left_over.diagonal().clip(min=_ROUNDING)), np.abs(left_over[:count, count:])
        size = float(np.where(across > _ROUNDING, across / sd[:count, None] / sd[count:], 0).max())
        return Departure(size <= TOLERANCE, size, "the largest partial correlation")

    def _numbers(self, nodes: Nodes) -> Ints:
        return ids(*(np.arange(self._starts[node], self._starts[node + 1]) for node in nodes))

    def _left_over(self, nodes: Nodes, given: Nodes) -> Floats:
        own, known, whole = self._numbers(nodes), self._numbers(given), self._correlations
        across = whole[np.ix_(known, own)]
        slopes = np.linalg.lstsq(whole[np.ix_(known, known)], across, _ROUNDING)[0]
        return whole[np.ix_(own, own)] - across.T @ slopes


def numeric_oracle(
    situation: Situation, separator: Separator, variables: Ints, names: Sequence[str], memory: int | None
) -> NumericOracle:
    require_values(situation.grounding.world)
    network = situation.network
    is_real = [each < network.named_count and network.block_of(each).is_real for each in variables.tolist()]
    if not any(is_real):
        return TableOracle(situation, separator, variables, names, memory)
    if not all(is_real):
        message = f"{names[is_real.index(True)]} is continuous and {names[is_real.index(False)]} is finite"
        hint = f"a numeric test takes finite variables or jointly Gaussian ones: name one kind, or {_ASK_THE_GRAPH}"
        raise error(None, message, hint)
    return GaussianOracle(situation, separator, variables, names)
