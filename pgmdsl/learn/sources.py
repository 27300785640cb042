"""What the fitting loop asks of the data: the log likelihood and its slopes, for any values of the params."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Diagnostic, PgmError, Span
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.provenance import Provenance, merged

COUNTING = Provenance("counting")
IMPOSSIBLE_HINT = "correct the data, allow for errors with some noise, or give the params other initial values"


class OutOfRange(PgmError):
    """At these values the model is not defined, as when a probability leaves [0, 1]. The fit may try others."""


class ImpossibleData(PgmError, ImpossibleEvidence):
    """The fit may try other values of the params. If it has none left, this is the error."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        self.args = self.diagnostics = diagnostics
        self.variables = np.empty(0, np.int64)

    @staticmethod
    def of(what: str, span: Span | None = None) -> ImpossibleData:
        message = f"{what} has probability zero at the initial values of the params"
        return ImpossibleData(Diagnostic(span, message, IMPOSSIBLE_HINT))


def together(provenances: Sequence[Provenance]) -> Provenance:
    """Counting is worth a mention only if nothing else was needed."""
    return merged([each for each in provenances if each != COUNTING] or [COUNTING])


@dataclass(frozen=True)
class Score:
    """A slope is by the value for a Real, and by its logarithm otherwise: for a chance, it is the expected count.

    The last three come only with `detail`, and only from sources that know them.
    """

    log_likelihood: float
    slopes: Floats
    provenance: Provenance
    curvature: Floats | None = None  # roughly, the second derivatives, with their sign changed
    exposure: Floats | None = None  # for a rate or a spread, what its slope subtracts; for a mean, the weight on it
    normal_matrix: Any = None  # sparse: the normal equations of the means

    def __add__(self, other: Score) -> Score:
        details = (a if b is None else b if a is None else a + b for a, b in zip(self._details, other._details))
        provenance = together([self.provenance, other.provenance])
        return Score(self.log_likelihood + other.log_likelihood, self.slopes + other.slopes, provenance, *details)

    @property
    def _details(self) -> tuple[Any, ...]:
        return self.curvature, self.exposure, self.normal_matrix


@dataclass(frozen=True)
class Traits:
    has_em: bool = True  # the likelihood has no normaliser that depends on the params
    is_complete: bool = False  # nothing is summed out
    is_latent: bool = False  # some attribute is never observed, so there may be many optima
    objective: str = "likelihood"
    is_costly: bool = False  # a score takes a run of inference for each param

    def __add__(self, other: Traits) -> Traits:
        return Traits(
            self.has_em and other.has_em,
            self.is_complete and other.is_complete,
            self.is_latent and other.is_latent,
            other.objective if self.objective == "likelihood" else self.objective,
            self.is_costly or other.is_costly,
        )


class Source(Protocol):
    @property
    def traits(self) -> Traits: ...

    def score(self, values: Floats, detail: bool = False) -> Score:
        """Raises `ImpossibleEvidence` or `OutOfRange` for values that are of no use."""
