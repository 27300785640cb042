"""The helper variables and factor groups that grounding has made so far."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, offsets, runs
from pgmdsl.diagnostics import Diagnostic, PgmError, Span, error
from pgmdsl.ground.tape import Tape
from pgmdsl.limits import MOST_CELLS, MOST_VARIABLES
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import Finite
from pgmdsl.network.factors import FactorGroup
from pgmdsl.network.network import Block
from pgmdsl.relational.frame import World


class TooLarge(PgmError):
    """A table past a limit, which fewer unknown parents might bring within it."""

    def __init__(self, span: Span, message: str, hint: str) -> None:
        super().__init__(Diagnostic(span, message, hint))


class _Growing:
    """An array that is appended to in amortised constant time."""

    def __init__(self, dtype: Any) -> None:
        self._buffer: Array = np.empty(64, dtype)
        self._length = 0

    def append(self, values: Array) -> int:
        start, self._length = self._length, self._length + len(values)
        if self._length > len(self._buffer):
            grown = np.empty(max(4 * self._length, 8 * len(values)), self._buffer.dtype)
            grown[:start] = self._buffer[:start]
            self._buffer = grown
        self._buffer[start : self._length] = values
        return start

    def cut(self, length: int) -> None:
        self._length = length

    @property
    def array(self) -> Array:
        return self._buffer[: self._length]


class Builder:
    """Adds to a network that has `first_helper` variables. Each helper has values of its own, found by tabulating."""

    def __init__(self, world: World, blocks: Mapping[Attribute, Block], first_helper: int) -> None:
        self.world = replace(world, deferred=[])
        self.blocks = blocks
        self.first_helper = first_helper
        self.groups: list[FactorGroup] = []
        self.tape = Tape()
        self.shared: dict[int, Ints] = {}  # the helpers of each `Shared` expression, by the row of its plate
        self.known_states: Ints | None = None  # if set, a variable that has a state here is read as known
        self.ranks: Callable[[], Ints] | None = None  # if set, it gives the order for aggregates to read variables in
        self.now: int | None = None  # the slot of the slice that the CPD being ground lies in
        self.widths: dict[int, int] = {}  # for each slot of variables, the most states that one has
        self._sizes = _Growing(np.int32)
        self._value_starts = _Growing(np.int32)
        self._values = _Growing(np.float64)
        self._slots = count(2**30)
        self._cell_count = 0

    def scratch(self) -> "Builder":
        """A builder for a trial, whose work is dropped."""
        trial = Builder(self.world, self.blocks, self.first_helper)
        trial.now, trial._slots = self.now, self._slots
        return trial

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        stores = (self._sizes, self._value_starts, self._values)
        lengths, group_count, cell_count = [len(store.array) for store in stores], len(self.groups), self._cell_count
        try:
            yield
        except PgmError:
            for store, length in zip(stores, lengths):
                store.cut(length)
            del self.groups[group_count:]
            self._cell_count = cell_count
            raise

    def domain(self, attribute: Attribute) -> Finite:
        return self.world.skeleton.finite(attribute.type)

    def new_slot(self) -> int:
        return next(self._slots)

    @property
    def helper_sizes(self) -> Ints:
        return self._sizes.array

    @property
    def values(self) -> Floats:
        """The values of all helpers' states."""
        return self._values.array

    def sizes_of(self, helpers: Ints) -> Ints:
        return self._sizes.array[helpers - self.first_helper]

    def value_starts_of(self, helpers: Ints) -> Ints:
        """Where in `values` each helper's values begin. Helpers with the same start have the same values."""
        return self._value_starts.array[helpers - self.first_helper]

    def values_of(self, helpers: Ints) -> Floats:
        """The values of these helpers' states, end to end."""
        return self.values[runs(self.value_starts_of(helpers), self.sizes_of(helpers))]

    def new_helpers(self, table_of: Ints, sizes: Ints, values: Array, span: Span) -> Ints:
        """A variable for each entry of `table_of`; `sizes` and `values` describe the states for each table."""
        starts = offsets(sizes)[:-1] + self._values.append(values)
        first = self.first_helper + self._sizes.append(per_row(sizes, table_of))
        self._value_starts.append(per_row(starts, table_of))
        require_room(first + len(table_of), span)
        return np.arange(first, first + len(table_of), dtype=np.int32)

    def new_numbers(self, count: int, span: Span) -> Ints:
        """Helpers with one state, as numbers are."""
        return self.new_helpers(np.zeros(count, np.int8), np.ones(1, np.int64), np.zeros(1), span)

    def reserve_cells(self, cell_count: int, span: Span) -> None:
        self._cell_count += cell_count
        if self._cell_count > MOST_CELLS:
            message = f"with this, the network's tables have {self._cell_count:,} cells; the limit is {MOST_CELLS:,}"
            raise TooLarge(span, message, "objects share a table when the fields that it reads are equal: round them")


def per_row(by_table: Array, table_of: Ints) -> Array:
    return np.broadcast_to(by_table[0], len(table_of)) if len(by_table) == 1 else by_table[table_of]


def require_room(variable_count: int, span: Span) -> None:
    if variable_count > MOST_VARIABLES:
        message = f"with this, the network has {variable_count:,} variables; the limit is {MOST_VARIABLES:,}"
        raise error(span, message, "ground a part of the data at a time")
