"""Which variables and factors each instance of a component holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.model.declarations import Component
from pgmdsl.network.network import GroundComponent, Part
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import plate_frame, plate_rows, rows_of_plate

Held = dict[int, tuple[Component, Frame]]  # by the identity of a group: whose it is, and the rows of its factors


def ground_components(
    components: Sequence[Component], held: Held, parts: Sequence[Part], builder: Builder
) -> Iterator[GroundComponent]:
    variables, factors, first = defaultdict(list), defaultdict(list), 0
    for attribute, block in builder.blocks.items():
        if own := attribute.component:
            variables[own].append(
                (block.variables, rows_of_plate(own.plate, plate_frame(attribute.plate, builder.world)))
            )
    for group in (group for part in parts for group in part.groups):
        if id(group) in held:
            own, rows = held[id(group)]
            factors[own].append((first + np.arange(rows.size), rows_of_plate(own.plate, rows)))
        first += len(group.scopes)
    for own in components:
        count = plate_rows(own.plate, builder.world).count
        yield GroundComponent(own.span, count, *_columns(variables[own]), *_columns(factors[own]))


def _columns(pairs: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    none = np.empty(0, np.int64)
    return np.concatenate([none, *(ids for ids, _ in pairs)]), np.concatenate([none, *(each for _, each in pairs)])
