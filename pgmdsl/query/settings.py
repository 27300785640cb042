"""How a query is to be answered, and how it was."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pgmdsl.infer.memo import Memo
from pgmdsl.query.results import Result

GROUND_METHODS = ("auto", "exact", "bp", "gibbs", "importance")
METHODS = (*GROUND_METHODS, "lifted", "interface", "kalman", "ekf", "particle", "switching")


class Settings(NamedTuple):
    method: str = "auto"
    memory: int | None = None  # bytes; by default half of what is free
    time: float | None = None  # seconds for one query
    seed: int = 0
    memo: Memo | None = None


class Provenance(NamedTuple):
    method: str
    exact: bool = True
    diagnostics: Mapping[str, Any] = {}  # plain JSON values; never empty unless the answer is exact


class Answered(NamedTuple):
    content: Result
    provenance: Provenance
