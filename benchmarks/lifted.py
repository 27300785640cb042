"""Smokers with every pair of people, counted; and the most probable state of a large grid."""

import json
import subprocess
from math import log
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special, stats
from timing import PGM, duration, header, once, require_agreement, row, warm, whole_processes

import pgmdsl

SMOKERS = """
class Person
plate p: Person {{ attribute Smokes(p): Bool; feature -0.5 * Smokes(p) }}
plate x: Person, y: Person {{
  attribute Friends(x, y): Bool
  feature 2 / {count} * (Smokes(x) and Friends(x, y) implies Smokes(y))
}}
skeleton {{ Person: 1..{count} }}
query logZ()
query P(Smokes(1))
query P(Smokes(2) | Smokes(1))
"""
GRID = """
import std.fields
type Side = 0..999
plate i: Side, j: Side {{
  attribute X(i, j): 0..{last}
  attribute Seen(i, j): 0..{last}
  feature 1.4 * (X(i, j) == Seen(i, j))
}}
use PottsGrid(X, Side, Side, 0.9)
"""


def by_hand(count: int) -> list[float]:
    """The three answers, as a sum over the number of smokers."""
    smoking, weight = np.arange(count + 1.0), 2 / count
    logs = stats.binom.logpmf(smoking, count, special.expit(-0.5))
    logs += smoking * (count - smoking) * np.log1p(np.expm1(-weight) / 2)
    log_z = count**2 * (log(2) + weight) + count * np.log1p(np.exp(-0.5)) + special.logsumexp(logs)
    first, second = special.softmax(logs) @ smoking, special.softmax(logs) @ (smoking * (smoking - 1))
    return [log_z, first / count, second / first / (count - 1)]


def counted(path: Path) -> None:
    net = pgmdsl.load(path).ground()
    assert all(net.query(query).exact for query in net.model.queries) and not net.instance.is_ground


def smokers(count: int, scratch: Path) -> None:
    path = scratch / f"smokers-{count}.pgm"
    path.write_text(SMOKERS.format(count=count))
    command = [PGM, "query", str(path), "--json"]
    log_z, *others = (each["result"] for each in json.loads(subprocess.check_output(command)))
    expected = by_hand(count)
    require_agreement([log_z / expected[0], *(each["true"] for each in others)], [1, *expected[1:]])
    (whole,) = whole_processes(command, runs=3)
    row(f"{count:,}", f"{count + count**2:,}", duration(warm(lambda: counted(path))), duration(whole))


def grid(values: int) -> None:
    random, (i, j) = np.random.default_rng(0), np.indices((1000, 1000))
    clean = ((np.sin(i / 40) * np.cos(j / 55) + 1) * values / 2.001).astype(int)
    seen = np.where(random.random(clean.shape) < 0.4, random.integers(values, size=clean.shape), clean)
    table = pl.DataFrame({"i": i.ravel(), "j": j.ravel(), "value": seen.ravel()})
    net, answers = pgmdsl.loads(GRID.format(last=values - 1)).ground(Seen=table), []
    seconds = once(lambda: answers.append(net.query("map(X)")))
    notes = answers[0].diagnostics
    row(
        values, answers[0].method, f"{notes['score']:,.2f}", f"{notes['bound'] - notes['score']:.2g}", duration(seconds)
    )


def run(_: Path, scratch: Path) -> None:
    header("Lifted smokers, three queries: people", "variables, never ground", "warm", "whole process")
    for count in (1_000, 100_000, 1_000_000):
        smokers(count, scratch)
    header("`map` of a noisy 1000 × 1000 grid: values", "method", "score", "bound less score", "query")
    for values in (2, 4):
        grid(values)
