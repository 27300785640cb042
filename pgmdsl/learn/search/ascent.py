"""One climb from one start: EM steps for the params that have a closed form, then L-BFGS for all.

L-BFGS moves a Real by addition, and the others by a factor, so every value stays within its type.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Mask
from pgmdsl.diagnostics import Diagnostic, rounded
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.params import Params
from pgmdsl.learn.search.closed_forms import CLOSED_ROLES, SMALLEST, maximised
from pgmdsl.learn.sources import OutOfRange, Score, Source

_EM_STEPS = 30  # EM is the safer far from an optimum, and the slower near one
_HISTORY = 12
_MOST_SLIDING = 200
_FLATTEST = 0.01
_HOPELESS = -1e12  # below this objective, rounding hides what a step gains
_LONGEST_STEP = 5.0  # in the logarithm of a chance or a Positive


class Options(NamedTuple):
    prior: float = 1.0
    restarts: int | None = None  # how many starts in all; by default several if hidden states are symmetric
    seed: int = 0
    iterations: int | None = None  # if given, the fit stops there, converged or not
    roughness: float = 1.0  # multiplies the tolerance


class Point(NamedTuple):
    values: Floats
    score: Score
    objective: float


class Ascent:
    def __init__(self, source: Source, params: Params, options: Options, start: Floats) -> None:
        self._source, self._params, self._prior = source, params, options.prior
        self._roughness, self._penalty = options.roughness, options.prior * params.in_role("weight")
        is_closed = params.in_role(*CLOSED_ROLES) & source.traits.has_em
        self._is_all_counts = bool(params.in_role("count").all())
        self._em_steps_left = _EM_STEPS if is_closed.any() else 0
        self._has_em, self._last_rest = bool(is_closed.any()) and not source.traits.is_complete, -np.inf
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_HISTORY)
        self._quiet_steps, self._has_met_edge = 0, False
        self._curvature: Floats | None = None
        self._is_idle = np.ones(params.size, bool)
        self.point = self._at(start, detail=True)
        self.iterations = 0
        self.has_converged = False
        self.obstacle: OutOfRange | None = None  # what stopped it short of a level place
        self.methods: dict[str, None] = {}

    def climb(self, until: int) -> None:
        while not self.has_converged and self.iterations < until:
            self.iterations += 1
            if self._em_steps_left:
                self._em_step()
            else:
                self._gradient_step()
            progress.report(f"fitting: iteration {self.iterations}, objective {rounded(self.point.objective)}")

    @property
    def is_idle(self) -> Mask:
        """The cells that nothing in the data has been seen to bear on."""
        return self._is_idle & (self._curvature is not None)

    @property
    def _tolerance(self) -> float:
        """In nats. It leaves each param within about a hundredth of its standard error."""
        count = self._params.size
        noise = 1e-13 if self.point.score.provenance.exact else 1e-8
        return self._roughness * min(1e-10 * count**2, 1e-5 * count) + noise * abs(self.point.objective)

    def _at(self, values: Floats, detail: bool = False) -> Point:
        score = self._source.score(values, detail)
        if score.curvature is not None:
            self._curvature = score.curvature
            self._is_idle &= score.curvature + (0 if score.exposure is None else score.exposure) == 0
        objective = score.log_likelihood - float(self._penalty * values @ values) / 2
        if self._prior:
            with np.errstate(divide="ignore"):
                objective += self._prior * float(np.log(values[self._params.chances]).sum())
        return Point(values, score, objective)

    def _em_step(self) -> None:
        before, is_complete = self.point, self._source.traits.is_complete
        self.methods["closed form" if is_complete else "EM"] = None
        self.point = self._at(maximised(self._params, before.values, before.score, self._prior), detail=True)
        self._em_steps_left -= 1
        is_settled = abs(self.point.objective - before.objective) <= self._tolerance * (1e-3 if is_complete else 1)
        self.has_converged = is_complete and self._is_all_counts
        if is_settled:
            self._em_steps_left = 0

    def _gradient(self, point: Point) -> Floats:
        chances, gradient = self._params.chances, point.score.slopes - self._penalty * point.values
        if len(chances):
            counts = gradient[chances] + self._prior
            gradient[chances] = counts - point.values[chances] * self._params.row_totals(counts)
        return gradient

    def _scales(self) -> Floats:
        """The inverse of a guess at each second derivative. For chances, it makes the first step that of EM."""
        params, (values, score, _), chances = self._params, self.point, self._params.chances
        guess = np.where(params.is_real, np.maximum(values**2, 1) ** -1, 1.0)
        curvature = (guess if self._curvature is None else self._curvature) + self._penalty
        curvature = np.where(params.is_real, curvature, np.maximum(curvature, np.abs(score.slopes)))
        if len(chances):
            counts = np.abs(score.slopes[chances]) + self._prior
            own = np.where(params.in_role("count")[chances] & self._source.traits.has_em, 0, curvature[chances])
            curvature[chances] = np.maximum(np.maximum(counts, own), values[chances] * params.row_totals(counts))
        return 1 / np.where(params.is_real, np.where(curvature > 1e-200, curvature, 1), curvature.clip(_FLATTEST))

    def _direction(self, gradient: Floats) -> Floats:
        direction, scales, shares = gradient.copy(), self._scales(), []
        for step, change, product in reversed(self._history):
            shares.append(step @ direction / product)
            direction -= shares[-1] * change
        direction *= scales
        if self._history:
            _, change, product = self._history[-1]
            direction *= product / (change * scales @ change)
        for (step, change, product), share in zip(self._history, reversed(shares)):
            direction += (share - change @ direction / product) * step
        return direction

    def _moved(self, step: Floats) -> Floats:
        params, values = self._params, self.point.values
        if params.is_real.all():
            return values + step
        scaled = values * np.exp(np.where(params.is_real, 0, step))
        scaled = np.where(values > 0, np.maximum(scaled, SMALLEST), 0)
        return params.normalised(np.where(params.is_real, values + step, scaled))

    def _gradient_step(self) -> None:
        before, gradient = self.point, self._gradient(self.point)
        direction = self._direction(gradient)
        promise = float(gradient @ direction)
        if 0 <= promise < self._tolerance * 1e-3:
            self.obstacle = None
            return self._rest()
        self.methods["L-BFGS"] = None
        step = self._search(direction, promise) if promise > 0 else None
        if step is None:
            # With no history, not even the steepest way leads up.
            return self._history.clear() if self._history else self._rest()
        change = gradient - self._gradient(self.point)
        if (product := float(step @ change)) > 1e-10 * float(step @ gradient):
            self._history.append((step, change, product))
        is_quiet = self.point.objective - before.objective < self._tolerance
        self._quiet_steps = self._quiet_steps + 1 if is_quiet else 0
        if self._quiet_steps >= 3:
            self._rest()

    def _rest(self) -> None:
        """L-BFGS can hardly move a chance that is near zero, and EM can, so they take turns until neither gains."""
        if self._has_met_edge and self._slide():
            return
        self.has_converged = not self._has_em or self.point.objective - self._last_rest < 10 * self._tolerance
        if self.has_converged and self.point.objective < _HOPELESS:
            message = f"the fit cannot climb from values at which the objective is {rounded(self.point.objective)}"
            self.obstacle = OutOfRange(Diagnostic(None, message, "give the params initial values nearer to the data"))
        if not self.has_converged:
            self._last_rest, self._em_steps_left, self._quiet_steps = self.point.objective, _EM_STEPS // 3, 0
            self._history.clear()
            self.point = self._at(self.point.values, detail=True)

    def _slide(self) -> bool:
        """Where the data is about to become impossible, as at an end of a Uniform, the other values may still move."""
        before, self._has_met_edge, self._quiet_steps = self.point.objective, False, 0
        self._history.clear()
        for at in np.flatnonzero(self._params.in_role("other"))[:_MOST_SLIDING]:
            gradient, direction = self._gradient(self.point), np.zeros(self._params.size)
            direction[at] = gradient[at] * self._scales()[at]
            if direction[at]:
                self._search(direction, float(gradient @ direction))
        return self.point.objective - before > self._tolerance

    def _search(self, direction: Floats, promise: float) -> Floats | None:
        """Move to a higher point along the direction, and return the step. Where it is still as steep, go further."""
        longest = np.abs(direction[~self._params.is_real]).max(initial=0)
        limit = _LONGEST_STEP / longest if longest > 1e-300 else np.inf
        length, best, self.obstacle = min(1.0, limit), None, None
        for attempt in range(60):
            trial = self._trial(length * direction)
            gain = -np.inf if trial is None else trial.objective - (best[1] if best else self.point).objective
            if trial is not None and gain > (0 if best else 1e-4 * length * promise):
                is_lengthening, best = attempt == 0 or best is not None, (length, trial)
                if not is_lengthening or self._gradient(trial) @ direction < 0.9 * promise or 4 * length > limit:
                    break
                length *= 4
            elif best or length * promise < self._tolerance * 1e-3:
                break
            else:
                length *= np.clip(length * promise / (2 * (length * promise - gain)), 0.1, 0.5)
        if best is None:
            return None
        self.point = best[1]
        return best[0] * direction

    def _trial(self, step: Floats) -> Point | None:
        try:
            point = self._at(self._moved(step), detail=self.iterations % 10 == 0)
        except OutOfRange as obstacle:
            self.obstacle = obstacle
            return None
        except ImpossibleEvidence:
            self.obstacle, self._has_met_edge = None, True
            return None
        return point if np.isfinite(point.objective) and np.isfinite(point.score.slopes).all() else None
