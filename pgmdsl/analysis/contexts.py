"""What a context does to the factors near it: the states that it rules out, and the links that it makes spurious."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.analysis.potentials import logarithm
from pgmdsl.analysis.web import CUT, DETACHED, INSIDE, Web
from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.garbage import without_collecting
from pgmdsl.network.factors import Factors, Role

States: TypeAlias = "range | tuple[int, ...]"
_ROUNDING = 1e-13  # between logarithms that are meant to be equal, for each unit of their size


class Reduced(NamedTuple):
    web: Web
    fixed: dict[int, int]  # the variables that have one state left, and that state
    weighted: list[int]  # those that something below them says something about
    unspurious: list[int]  # the parents that are cut off from a known child only because its likelihood splits


class _Table(NamedTuple):
    """What holds of a table over the states that are left. Each has an item for each variable."""

    supports: tuple[tuple[int, ...], ...]
    is_constant: tuple[bool, ...]
    is_separable: tuple[bool, ...]  # the table is a function of this variable times a function of the others
    is_function: bool
    weighed: tuple[int, ...] | None  # the parents that a narrowed child is evidence of, if it is of each one apart


_Look: TypeAlias = tuple[list[int], list[States], _Table]  # the variables of a factor, and the states left to them


class Reducer:
    def __init__(self, web: Web, factors: Factors, is_opaque: Mask, is_held: Mask) -> None:
        self._web, self._factors, self._is_opaque, self._is_held = web, factors, is_opaque, is_held
        self._examined = cache(self._examine)

    @without_collecting()
    def reduced(self, context: Mapping[int, int], conditions: Sequence[int]) -> Reduced | None:
        """None if it is plain that the context cannot hold. `conditions` are factors that are part of it."""
        possible: dict[int, States] = {variable: (state,) for variable, state in context.items()}
        weighted = set(context)
        waiting = deque(dict.fromkeys([*conditions, *(factor for each in context for factor in self._holders(each))]))
        looks, queued = dict[int, _Look](), set(waiting)
        while waiting:
            queued.remove(factor := waiting.popleft())
            looks[factor] = self._look(factor, possible)
            if (narrowed := self._narrow(factor, looks[factor], possible, weighted)) is None:
                return None
            new = [each for each in dict.fromkeys(f for v in narrowed for f in self._holders(v)) if each not in queued]
            waiting += new
            queued.update(new)
        web = self._web._replace(link=self._web.link.copy(), is_function=self._web.is_function.copy())
        looks |= {factor: self._look(factor, possible) for factor in conditions}  # An opaque one is not queued again.
        passed_up = {own[-1]: [own[at] for at in t.weighed] for own, _, t in looks.values() if t.weighed is not None}
        weighted = weighted.difference(passed_up).union(*(passed_up[each] for each in weighted & passed_up.keys()))
        result = Reduced(web, {each: left[0] for each, left in possible.items() if len(left) == 1}, list(weighted), [])
        for factor, look in looks.items():
            self._cut(factor, look, possible, result)
        return result

    def _holders(self, variable: int) -> list[int]:
        factors = self._web.factor_of[self._web.uses(variable)]
        return list(factors[~self._is_opaque[factors] & (self._factors.role[factors] != Role.DELETED)].tolist())

    def _look(self, factor: int, possible: Mapping[int, States]) -> _Look:
        factors = self._factors
        scope = factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]]
        sizes, variables = tuple(factors.sizes[scope].tolist()), scope.tolist()
        states = [possible.get(variable, range(size)) for variable, size in zip(variables, sizes)]
        table = self._examined(int(factors.role[factor]), int(factors.table_start[factor]), sizes, tuple(states))
        return variables, states, table

    def _narrow(self, factor: int, look: _Look, possible: dict[int, States], weighted: set[int]) -> list[int] | None:
        """A CPD narrows its child. It narrows its parents only if something has weighted the child."""
        variables, states, table = look
        if not all(table.supports):
            return None
        child = None if int(self._factors.role[factor]) == Role.POTENTIAL else variables[-1]
        narrowed = []
        for variable, before, after in zip(variables, states, table.supports):
            if len(after) < len(before) and (child is None or variable == child or child in weighted):
                possible[variable] = after
                narrowed.append(variable)
        weighted.update(set(narrowed) - {child})
        return narrowed

    def _cut(self, factor: int, look: _Look, possible: Mapping[int, States], result: Reduced) -> None:
        web, (variables, states, table) = result.web, look
        entries = range(web.start[factor], web.start[factor + 1])
        web.is_function[factor] |= table.is_function
        # A component's normaliser sums over all the states inside it, whatever the context says of them.
        is_summed_over = self._is_held[factor] and any(
            web.link[entry] & INSIDE and variable in possible for entry, variable in zip(entries, variables)
        )
        for entry, variable, left, is_constant, is_separable in zip(entries, variables, states, *table[1:3]):
            if len(left) == 1 and variable in possible:
                continue
            if is_constant and not is_summed_over:
                web.link[entry] |= CUT
            elif (is_constant or is_separable) and self._is_held[factor]:
                web.link[entry] |= DETACHED
            elif is_separable:
                web.link[entry] |= CUT
                result.weighted.append(variable)
                result.unspurious.extend([entry] * (not web.is_loose[factor]))

    def _examine(self, role: int, start: int, sizes: tuple[int, ...], states: tuple[States, ...]) -> _Table:
        axes = len(sizes) - (role == Role.FUNCTION)
        table = self._factors.cells[start : start + prod(sizes[:axes])].reshape(sizes[:axes])
        for axis, left in enumerate(states[:axes]):
            table = table if len(left) == sizes[axis] else table.take(left, axis)
        logs = logarithm(table) if role == Role.CPD else table
        if role == Role.FUNCTION:  # Its cells are states, which serve as well as logarithms to see what varies.
            logs = np.where(np.isin(table, states[-1]), table, -np.inf)
        is_possible = logs > -np.inf
        supports = [tuple(np.take(states[axis], _rows_held(is_possible, axis)).tolist()) for axis in range(axes)]
        if role == Role.FUNCTION:
            supports.append(tuple(np.unique(logs[is_possible]).astype(np.int64).tolist()))
        is_weight = (role == Role.POTENTIAL or len(states[-1]) == 1) and sum(len(left) > 1 for left in states) > 1
        shapes = [_dependence(logs, axis) for axis in range(len(sizes) - (role != Role.POTENTIAL))]
        shapes += [(False, False)] * (len(sizes) - len(shapes))
        is_function = role == Role.CPD and bool(is_possible.sum(axis=-1).max() <= 1)
        is_constant, is_separable = tuple(each for each, _ in shapes), tuple(each and is_weight for _, each in shapes)
        masses = table.sum(axis=-1) if role == Role.CPD else is_possible
        weighed = None if role == Role.POTENTIAL else _factors_of(logarithm(masses.astype(np.float64)))
        return _Table(tuple(supports), is_constant, is_separable, is_function, weighed)


def _rows_held(is_possible: Mask, axis: int) -> Ints:
    return np.flatnonzero(is_possible.any(axis=tuple(each for each in range(is_possible.ndim) if each != axis)))


def _factors_of(logs: Floats) -> tuple[int, ...] | None:
    """The axes that a table varies along, if it is a product of a function of each."""
    shapes = [_dependence(logs, axis) for axis in range(logs.ndim)]
    varying = tuple(axis for axis, (is_constant, _) in enumerate(shapes) if not is_constant)
    return varying if all(is_separable for _, is_separable in shapes) else None


def _dependence(logs: Floats, axis: int) -> tuple[bool, bool]:
    """Whether the table is constant along the axis, and whether its slices along it are in proportion."""
    slices = np.moveaxis(logs, axis, 0).reshape(logs.shape[axis], -1)
    is_possible = slices > -np.inf
    if not is_possible.any() or (is_possible != is_possible[0]).any():
        return False, False
    slices = slices[:, is_possible[0]]
    ratios, rounding = slices - slices[0], _ROUNDING * (1 + np.abs(slices).max())
    return bool(np.abs(ratios).max() <= rounding), bool(np.ptp(ratios, axis=1).max() <= rounding)
