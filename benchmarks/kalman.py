"""Kalman smoothing of 100,000 steps, from arrays to every mean and covariance."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from timing import duration, header, ratio, require_agreement, row, warm

import pgmdsl

STEPS = 100_000
MODEL = """
const F = {moves}
const H = {sees}
plate t: Time {{
  attribute State(t): Real[{size}]
    ~ if first(t) then Normal({start}, cov: {prior}) else Normal(F @ State(t - 1), cov: {drift})
  attribute Fix(t): Real[{seen}] ~ Normal(H @ State(t), cov: {noise})
}}
"""


class System(NamedTuple):
    moves: Any
    drift: Any
    sees: Any
    noise: Any


def constant_velocity(axes: int) -> System:
    """With one axis, a local linear trend."""
    blocks = ([[1, 1], [0, 1]], [[0.1, 0.02], [0.02, 0.05]], [[1, 0]], [[4]])
    return System(*(np.kron(np.eye(axes), block) for block in blocks))


def readings_of(system: System, missing: float) -> Any:
    rng, axes = np.random.default_rng(0), len(system.sees)
    readings = rng.normal(0, 0.2, (STEPS, axes)).cumsum(axis=0) + rng.normal(0, 2, (STEPS, axes))
    readings[rng.random(STEPS) < missing] = np.nan
    return readings


def ours(system: System, readings: Any) -> tuple[Any, Any]:
    seen, size = system.sees.shape
    matrices = {name: each.tolist() for name, each in system._asdict().items()}
    text = MODEL.format(size=size, seen=seen, start=[0] * size, prior=(100 * np.eye(size)).tolist(), **matrices)
    table = pl.DataFrame({"id": np.arange(STEPS)} | {f"Fix[{at}]": each for at, each in enumerate(readings.T)})
    found: Any = pgmdsl.loads(text).ground(Time=table).query("P(State)").content
    return found.mean, found.covariance


def theirs(system: System, readings: Any, is_univariate: bool) -> tuple[Any, Any]:
    from statsmodels.tsa.statespace import kalman_smoother

    seen, size = system.sees.shape
    matrices = {"transition": system.moves, "state_cov": system.drift, "design": system.sees, "obs_cov": system.noise}
    smoother = kalman_smoother.KalmanSmoother(seen, size, selection=np.eye(size), **matrices)
    smoother.bind(readings)
    smoother.initialize_known(np.zeros(size), 100 * np.eye(size))
    smoother.filter_univariate = is_univariate
    found = smoother.smooth(kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV)
    return found.smoothed_state.T, found.smoothed_state_cov.T


def run(data: Path, scratch: Path) -> None:
    header(f"Kalman smoothing, {STEPS:,} steps", "pgmdsl", "statsmodels", "ratio")
    for axes in (1, 3):
        for missing in (0, 0.1):
            system = constant_velocity(axes)
            readings = readings_of(system, missing)
            for found, expected in zip(ours(system, readings), theirs(system, readings, False)):
                require_agreement(found, expected, 1e-6)
            own = warm(partial(ours, system, readings), 1)
            peer = min(warm(partial(theirs, system, readings, each), 1) for each in (False, True))
            row(f"{2 * axes} states, {missing:.0%} missing", duration(own), duration(peer), ratio(peer, own))
