"""The ground network. Named variables come first, in one block of ids for each attribute; helpers follow."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.diagnostics import Span
from pgmdsl.naming import name_pattern
from pgmdsl.network.factors import FactorGroup, Factors, flatten

if TYPE_CHECKING:
    import polars as pl


class Argument(NamedTuple):
    """One argument of some variables, as positions among labels."""

    name: str
    labels: Sequence[str] | range | pl.Series
    positions: Ints
    segment: int = 0  # which dotted part of the attribute's name takes it

    def take(self, rows: Ints | slice) -> Argument:
        return self._replace(positions=self.positions[rows])

    def column(self) -> Sequence[str] | Ints | pl.Series:
        if isinstance(self.labels, range):
            return self.positions + self.labels.start
        if isinstance(self.labels, Sequence):
            return [self.labels[position] for position in self.positions.tolist()]
        return self.labels.gather(self.positions)

    def texts(self) -> list[str]:
        column = self.column()
        if isinstance(column, np.ndarray):
            return list(map(str, column.tolist()))
        return list(column) if isinstance(column, Sequence) else column.to_list()


def instance_names(name: str, arguments: Sequence[Argument], count: int) -> list[str]:
    if not arguments:
        return [name] * count
    pattern = name_pattern(name, [argument.segment for argument in arguments])
    return list(map(pattern.format, *(argument.texts() for argument in arguments)))


class Block(NamedTuple):
    """The variables `first` to `first + size - 1`: the instances of one attribute."""

    name: str
    first: int
    size: int
    states: tuple[str, ...]
    arguments: tuple[Argument, ...]
    shape: tuple[int, ...] | None = None  # of a value that is a number, a vector or a matrix; it then has one state
    first_element: int = 0  # the elements of vectors are helpers
    is_whole: bool = False  # for an unbounded Int

    @property
    def is_real(self) -> bool:
        return self.shape is not None

    def elements(self, rows: Ints) -> Ints:
        """(row, element): the variables that hold the numbers."""
        width = prod(self.shape or ())
        return (self.first_element if self.shape else self.first) + rows[:, None] * width + np.arange(width)

    def holds(self, variable: int) -> bool:
        """Whether this is one of its elements."""
        return 0 <= variable - (self.first_element if self.shape else self.first) < self.size * prod(self.shape or ())

    def element_names(self, rows: Ints) -> list[str]:
        places = [str(list(place)) if place else "" for place in np.ndindex(self.shape or ())]
        return [name + place for name in self.names(rows) for place in places]

    @property
    def variables(self) -> Ints:
        return np.arange(self.first, self.first + self.size)

    def names(self, rows: Ints) -> list[str]:
        return instance_names(self.name, [argument.take(rows) for argument in self.arguments], len(rows))


class Part(NamedTuple):
    """What one statement was ground to."""

    kind: str  # "cpd", "factor", "feature", "constraint", or "tables" for a whole imported network
    name: str
    span: Span
    instances: int
    groups: tuple[FactorGroup, ...]


class GroundComponent(NamedTuple):
    """The instances of one `component` block. Its factors are not normalised: that depends on what is observed."""

    span: Span
    instances: int
    variables: Ints  # those inside
    variable_instances: Ints
    factors: Ints  # its potentials
    factor_instances: Ints


@dataclass(frozen=True)
class Network:
    blocks: tuple[Block, ...]
    sizes: Ints  # int32 (variable,)
    parts: tuple[Part, ...]
    components: tuple[GroundComponent, ...] = ()

    @cached_property
    def factors(self) -> Factors:
        return flatten(self.sizes, [group for part in self.parts for group in part.groups])

    @property
    def part_bounds(self) -> Ints:
        """(part + 1,): the bounds of each part's factors."""
        return offsets(np.array([sum(len(group.scopes) for group in part.groups) for part in self.parts], np.int64))

    @property
    def named_count(self) -> int:
        return self.blocks[-1].first + self.blocks[-1].size if self.blocks else 0

    def block_of(self, variable: int) -> Block:
        return self.blocks[bisect_right(self.blocks, variable, key=lambda block: block.first) - 1]

    def number_name(self, variable: int) -> str:
        """Of a variable that holds a number: a Real, an element of a vector, or a helper."""
        for block in (block for block in self.blocks if block.is_real and block.holds(variable)):
            row, at = divmod(variable - int(block.elements(np.zeros(1, np.int64))[0, 0]), prod(block.shape or ()))
            return block.element_names(np.array([row]))[at]
        return "an unnamed draw"

    def name_of(self, variable: int, quote: Callable[[str], str] = str) -> str:
        block = self.block_of(variable)
        row = slice(variable - block.first, variable - block.first + 1)
        pattern = name_pattern(block.name, [argument.segment for argument in block.arguments], quote)
        return pattern.format(*(quote(argument.take(row).texts()[0]) for argument in block.arguments))
