"""How a query is to be answered, and how it was."""

from collections.abc import Callable
from typing import NamedTuple

from pgmdsl.infer.choose import Chooser
from pgmdsl.infer.memo import Memo
from pgmdsl.infer.provenance import Provenance as Provenance
from pgmdsl.query.results import Result

GROUND_METHODS = ("auto", "exact", "bp", "gibbs", "importance")
TIME_METHODS = ("interface", "kalman", "ekf", "particle", "switching")
METHODS = (*GROUND_METHODS, "lifted", *TIME_METHODS)


class Settings(NamedTuple):
    method: str = "auto"
    memory: int | None = None  # bytes; by default half of what is free
    time: float | None = None  # seconds for one query
    seed: int = 0
    memo: Memo | None = None
    chooser: Callable[..., Chooser] = Chooser  # or a subclass that spreads the work over a cluster

    def new_chooser(self) -> Chooser:
        return self.chooser(self.method, self.memory, self.time, self.seed, self.memo)


class Answered(NamedTuple):
    content: Result
    provenance: Provenance
