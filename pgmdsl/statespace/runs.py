"""What every engine is given, and what it gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgmdsl import kernels, progress
from pgmdsl.arrays import Floats
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.plan import memory_limit
from pgmdsl.model.types import TIME
from pgmdsl.query.settings import Provenance, Settings
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.sizes import format_bytes
from pgmdsl.statespace.batches import Batch
from pgmdsl.statespace.sources import Unfit
from pgmdsl.statespace.tallies import Tally

_USUAL_SECONDS = 120  # of estimated work, for an answer that is accepted
_SPARE_SECONDS = 8  # and for a better one


class Belief(NamedTuple):
    """About the state of one sequence: a mixture of Gaussians or, with no roots, of points."""

    log_weights: Floats
    means: Floats  # (part, slot)
    roots: Floats | None  # (part, slot, slot)
    rougher: "Belief | None" = None  # the same with fewer hypotheses, kept to see how much that matters


class Impossible(Exception):
    """The evidence of a sequence, up to this node, has probability zero."""

    def __init__(self, node: int) -> None:
        super().__init__(node)
        self.node = node


@dataclass(frozen=True)
class Job:
    batch: Batch
    is_smoothed: bool
    settings: Settings
    deadline: float  # as `kernels.clock` gives
    skeleton: Skeleton
    is_stream: bool = False  # A stream is one sequence,
    start: Belief | None = None  # and goes on from a belief.

    @property
    def origin(self) -> int:
        """The time of step 0."""
        return self.skeleton.timeline.start

    def label(self, step: int) -> str:
        return self.skeleton.label(TIME, self.origin + step)

    def tallies(self, replicates: int = 1) -> list[Tally]:
        return [Tally(self.batch, reader, replicates) for reader in self.batch.readers]

    def positions(self, activity: str, positions: Sequence[int]) -> Iterator[int]:
        """Shows progress, and stops when the time is up."""
        for done, position in enumerate(positions):
            if done % 256 == 0:
                progress.report(f"{activity}: slice {position + 1:,} of {self.batch.lengths.max():,}")
            self.require_time()
            yield position

    def require_time(self) -> None:
        if kernels.clock() > self.deadline:
            raise NotConverged(f"there is no answer after {self.settings.time:g} s", "allow more with `--time`")

    def require_room(self, cells: float) -> None:
        if 8 * cells > (limit := self.memory(cells)):
            raise Unfit(f"it needs {format_bytes(int(8 * cells))} of memory, and the limit is {format_bytes(limit)}")

    def memory(self, cells: float) -> int:
        """The limit. Asking the system takes time, which a small job is spared."""
        return memory_limit(self.settings.memory) if self.settings.memory or cells > 2**22 else 2**25

    def affords(self, seconds: float, is_needed: bool) -> bool:
        """Whether to begin work of this estimated length. With no `time`, the clock has no say."""
        if self.settings.time is None:
            return seconds <= (_USUAL_SECONDS if is_needed else _SPARE_SECONDS)
        return kernels.clock() + seconds * (1 if is_needed else 2) <= self.deadline


class Run(NamedTuple):
    log_likelihood: float
    tallies: list[Tally]
    provenance: Provenance
    end: Belief  # after the last node of some sequence


def overflow() -> NotConverged:
    return NotConverged("the state grows past the largest number", "predict fewer slices, or damp the dynamics")


def scale_of_likelihood(log_likelihood: float) -> float:
    return max(5.0, abs(log_likelihood) / 20)
