"""The ball's path as a trail among the variables that users know."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.ball import BACKWARD, FORWARD, LINE, TIE, Path, Roll
from pgmdsl.analysis.web import CUT, INSIDE, Web
from pgmdsl.arrays import Ints, Mask

_SHARED = 16  # both read a draw that has no name
_MOST_EXPLAINED = 300


class Trail(NamedTuple):
    variables: Ints
    steps: Ints  # (variable - 1,): flags
    descents: list[list[int]]  # from each collider that is not itself known, down to what opens it

    def marks(self) -> list[str]:
        return list(map(_mark, self.steps.tolist()))

    def written(self, names_of: Callable[[Ints], list[str]], most: int | None = None) -> list[str]:
        """Names and marks in turn. Past `most` variables, a count stands for those in the middle."""
        if most is not None and len(self.variables) > most:
            half = most // 2
            first = Trail(self.variables[:half], self.steps[:half], []).written(names_of)
            last = Trail(self.variables[-half:], self.steps[1 - half :], []).written(names_of)
            return [*first, f"({len(self.variables) - 2 * half:,} more)", _mark(int(self.steps[-half])), *last]
        words = [""] * (len(self.variables) + len(self.steps))
        words[::2], words[1::2] = names_of(self.variables), self.marks()
        return words


def _mark(step: int) -> str:
    return "<->" if step & _SHARED else {FORWARD: "->", BACKWARD: "<-"}.get(step & ~LINE, "--")


def trail_of(web: Web, roll: Roll, path: Path, is_shown: Mask) -> Trail:
    """Where the path turns at a helper variable, the trail turns at a named one below or above it."""
    variables, steps = path.variables.copy(), path.steps.copy()
    is_turn = (steps[:-1] | steps[1:]) == FORWARD | BACKWARD
    for at in (np.flatnonzero(is_turn & ~is_shown[variables[1:-1]]) + 1).tolist():
        is_collider, helper = steps[at] == BACKWARD, int(variables[at])
        named = _descent(roll, helper, is_shown) if is_collider else _unknown_input(web, roll, helper, is_shown)
        if named:
            variables[at] = named[0]
        else:
            steps[at] |= TIE if is_collider else _SHARED
    kept = np.flatnonzero(is_shown[variables])
    variables, steps = variables[kept], np.bitwise_or.reduceat(steps, kept[:-1]) if len(steps) else steps
    moves = variables[1:] != variables[:-1]
    variables, steps = variables[np.append(True, moves)], steps[moves]
    colliders = variables[1:-1][(steps[:-1] == FORWARD) & (steps[1:] == BACKWARD)]
    descents = [_descent(roll, each, is_shown) for each in colliders[:_MOST_EXPLAINED].tolist()]
    return Trail(variables, steps, [each for each in descents if len(each) > 1])


def _descent(roll: Roll, variable: int, is_shown: Mask) -> list[int]:
    chain = [variable]
    while (below := int(roll.below[chain[-1]]) - 1) not in (chain[-1], -1):
        chain.append(below)
    return [each for each in chain if is_shown[each]]


def _unknown_input(web: Web, roll: Roll, helper: int, is_shown: Mask) -> list[int]:
    waiting, seen = [helper], {helper}
    for variable in waiting:
        if is_shown[variable]:
            return [variable]
        for use in web.uses(variable):
            factor = web.factor_of[use]
            if use == web.start[factor + 1] - 1 and web.link[use] == INSIDE:
                entries = np.arange(web.start[factor], use)
                inputs = web.variable[entries[web.link[entries] & CUT == 0]]
                waiting += (new := set(inputs[roll.known[inputs] == 0].tolist()) - seen)
                seen |= new
    return []
