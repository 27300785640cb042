"""What the data stage hands to grounding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from pgmdsl.arrays import Floats, Ints
from pgmdsl.diagnostics import Diagnostic, Span
from pgmdsl.model.template import Observation, Observed
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.skeleton import Skeleton

_Place = TypeVar("_Place")


def among(locate: Callable[[int], _Place], rows: Ints) -> Callable[[int], _Place]:
    """Where each of some rows came from. It holds on to nothing else, since it outlives the tables."""
    return lambda row: locate(int(rows[row]))


class Values(NamedTuple):
    """Values of one attribute, row by row; NaN is unobserved."""

    target: Observed
    keys: Sequence[Ints]
    values: Floats
    locate: Callable[[int], Span]


class Statement(NamedTuple):
    """Evidence as an expression. From a load block, it holds on each row of `frame`."""

    observation: Observation
    frame: Frame | None = None

    def frame_in(self, world: World) -> Frame:
        """The rows that it holds on."""
        if self.frame is None:
            return Frame(world, 1)
        return Frame(world.reading(self.frame.world.texts), self.frame.size, self.frame.columns, self.frame.binders)


class LineReport(NamedTuple):
    """What one line of a load block did with the rows of its file."""

    span: Span
    used: int
    filtered: int
    missing: int


class Dataset(NamedTuple):
    skeleton: Skeleton
    evidence: Sequence[Values | Statement] = ()
    reports: Sequence[LineReport] = ()
    notes: Sequence[Diagnostic] = ()
