"""What a series of queries can share: plans, and the messages that a change of evidence does not reach."""

from typing import NamedTuple

import numpy as np

from pgmdsl.infer.indexing import FUNCTION, children_of
from pgmdsl.infer.problem import Problem
from pgmdsl.infer.propagate import Propagation
from pgmdsl.network.factors import Factors

_MOST_RUNS = 16


class _Entry(NamedTuple):
    run: Propagation
    factors: Factors  # a copy, as the caller's arrays may change
    memory: int | None
    bytes: int


class Memo:
    """Keeps the latest runs, up to `most_bytes` of them, for one thread's queries.

    A run serves again when only the values of observations differ. It then has the very plan, and does the very
    arithmetic, that a fresh run would. It is not held while in use, so an error or an interrupt merely loses it.
    """

    def __init__(self, most_bytes: int = 1 << 28) -> None:
        self._most_bytes = most_bytes
        self._entries: list[_Entry] = []  # the latest first
        self._taken: _Entry | None = None

    @property
    def held_bytes(self) -> int:
        return sum(entry.bytes for entry in self._entries)

    def take(self, problem: Problem, memory: int | None) -> Propagation | None:
        """Remove a run that suits the problem, and revise it."""
        self._taken = None
        for position, entry in enumerate(self._entries):
            if entry.memory == memory and _suits(entry, problem):
                self._taken = self._entries.pop(position)
                entry.run.revise(problem)
                return entry.run
        return None

    def keep(self, run: Propagation, memory: int | None) -> None:
        """Hold a finished run, and forget the oldest ones to make room."""
        entry, self._taken = self._taken, None
        if entry is None or entry.run is not run:
            size = _bytes_of(run.parts) + _bytes_of(run.problem.factors)
            if size > self._most_bytes:
                return
            entry = _Entry(run, Factors._make(array.copy() for array in run.problem.factors), memory, size)
        while len(self._entries) >= _MOST_RUNS or self.held_bytes + entry.bytes > self._most_bytes:
            self._entries.pop()
        self._entries.insert(0, entry)


def _suits(entry: _Entry, new: Problem) -> bool:
    old = entry.run.problem
    shapes = [
        (old.targets, new.targets),
        (old.source, new.source),
        (old.states < 0, new.states < 0),
        (old.graph.variables, new.graph.variables),
        *zip(entry.factors, new.factors),
    ]
    if not all(np.array_equal(*pair) for pair in shapes):
        return False
    # A FUNCTION may serve many cliques, and the state of its child is written into its table.
    views = np.flatnonzero(new.factors.role[new.source] == FUNCTION)
    children = children_of(new.factors, new.source[views])
    is_unmoved = np.array_equal(old.views.start[views], new.views.start[views])
    return is_unmoved and np.array_equal(old.states[children], new.states[children])


def _bytes_of(value: object) -> int:
    """The size of the arrays in nested tuples. A slice keeps the whole of its array alive."""
    owners: dict[int, int] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, tuple):
            waiting += item
        elif isinstance(item, np.ndarray):
            owner = item.base if isinstance(item.base, np.ndarray) else item
            owners[id(owner)] = owner.nbytes
    return sum(owners.values())
