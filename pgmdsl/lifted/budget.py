"""How much work counting may do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pgmdsl.lifted.terms import NotLiftable

_T = TypeVar("_T")


@dataclass
class Budget:
    """The work that is allowed and done, estimated in seconds from sizes alone, so that the choice can be repeated."""

    allowed: float
    only_plans: bool = False
    spent: float = 0.0

    def expect(self, seconds: float, what: str) -> None:
        if self.spent + seconds > self.allowed:
            raise NotLiftable(None, f"there are {what}, too many for {self.allowed:g} s")

    def spend(self, seconds: float, what: str) -> None:
        self.expect(seconds, what)
        self.spent += seconds

    def paced(self, jobs: Sequence[_T], what: str) -> Iterator[_T]:
        """Gives up as soon as the rest, at the cost of those done, would take too long."""
        start = self.spent
        for done, job in enumerate(jobs, 1):
            yield job
            self.expect((self.spent - start) * (len(jobs) / done - 1), f"{len(jobs):,} {what}")
