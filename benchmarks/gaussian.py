"""All means and sds of two large Gaussian models: crossed random effects on InstEval, and a field on a grid."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve
from timing import apart, duration, header, once, peak_megabytes, ratio, require_agreement, row, warm

import pgmdsl

RATINGS = """
class Student
class Lecturer
relation Rated(Student, Lecturer)
attribute Average: Real ~ Normal(0, sd: 10)
plate s: Student { attribute Leniency(s): Real ~ Normal(0, var: 0.106) }
plate l: Lecturer { attribute Quality(l): Real ~ Normal(0, var: 0.274) }
plate s: Student, l: Lecturer where Rated(s, l) {
  attribute Rating(s, l): Real ~ Normal(Average + Leniency(s) + Quality(l), var: 1.387)
}
"""
SIDE, COUPLING = 500, 4.0
FIELD = f"""
type Side = 0..{SIDE - 1}
plate i: Side, j: Side {{
  attribute Level(i, j): Real
  attribute Reading(i, j): Real ~ Normal(Level(i, j), sd: 1)
}}
plate i: Side, j: Side where i + 1 in Side {{ feature -0.5 * {COUPLING} * (Level(i, j) - Level(i + 1, j)) ** 2 }}
plate i: Side, j: Side where j + 1 in Side {{ feature -0.5 * {COUPLING} * (Level(i, j) - Level(i, j + 1)) ** 2 }}
"""


def run(data: Path, scratch: Path) -> None:
    header("all means and sds", "pgmdsl", "peer", "peer's time", "ratio")
    ratings(pl.read_csv(data / "tables/InstEval.csv.gz").select("s", "d", Rating="y"))
    field()


def ratings(table: pl.DataFrame) -> None:
    def job() -> np.ndarray:
        found = pgmdsl.loads(RATINGS).ground(Rated=table).marginals()
        return np.vstack([found.array(name) for name in ("Average", "Leniency", "Quality")])

    codes = [
        table[name].cast(pl.String).cast(pl.Enum(table[name].unique(maintain_order=True).cast(pl.String)))
        for name in "sd"
    ]
    effects = [
        sparse.csr_array((np.ones(len(table)), (np.arange(len(table)), each.to_physical().to_numpy())))
        for each in codes
    ]
    design = sparse.hstack([np.ones((len(table), 1)), *effects]).tocsr()
    priors = np.repeat([100, 0.106, 0.274], [1, *(each.shape[1] for each in effects)])
    precision = (design.T @ design / 1.387).toarray() + np.diag(1 / priors)
    covariance = np.linalg.inv(precision)
    mean = covariance @ (design.T @ table["Rating"].to_numpy() / 1.387)
    require_agreement(job(), np.column_stack([mean, np.sqrt(covariance.diagonal())]))
    ours, theirs = warm(job), min(once(lambda: np.linalg.inv(precision)) for _ in range(2))
    row("InstEval, from a frame", duration(ours), "numpy's dense inverse", duration(theirs), ratio(theirs, ours))


def readings() -> pl.DataFrame:
    i, j = np.divmod(np.arange(SIDE**2), SIDE)
    return pl.DataFrame(
        {"i": i, "j": j, "Reading": np.sin(i / 40) * np.cos(j / 25) + np.random.default_rng(1).normal(size=len(i))}
    )


def levels(table: pl.DataFrame) -> np.ndarray:
    return pgmdsl.loads(FIELD).ground(Reading=table).query("P(Level)").to_frame().select("mean", "sd").to_numpy()


def peak_of_levels() -> float:
    levels(readings())
    return peak_megabytes()


def field() -> None:
    table, steps = readings(), sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(SIDE - 1, SIDE))
    precision = (COUPLING * sparse.kronsum(steps.T @ steps, steps.T @ steps) + sparse.eye_array(SIDE**2)).tocsc()
    potential, found = table["Reading"].to_numpy(), levels(table)
    some = np.random.default_rng(2).integers(SIDE**2, size=8)
    units = sparse.eye_array(SIDE**2, format="csc")[:, some].toarray()
    solved = splu(precision, "MMD_AT_PLUS_A").solve(np.column_stack([potential, units]))
    require_agreement(found[:, 0], solved[:, 0])
    require_agreement(found[some, 1], np.sqrt(solved[some, 1:].diagonal()))
    ours = min(once(lambda: levels(table)) for _ in range(3))
    theirs = min(once(lambda: spsolve(precision, potential, "MMD_AT_PLUS_A")) for _ in range(3))
    name = f"{SIDE} × {SIDE} field, from a frame, in {apart(peak_of_levels):,.0f} MB"
    row(name, duration(ours), "scipy's sparse solve, means alone", duration(theirs), f"{ours / theirs:.1f}× as long")
