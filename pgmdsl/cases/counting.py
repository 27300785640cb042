"""The statistics of fitting: the log mass and each cell's expected count, summed over cases or over components."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.cases.batch import Batch, ImpossibleCase, unshared
from pgmdsl.cases.columns import distinct_cases
from pgmdsl.cases.components import Share, shares_of
from pgmdsl.cases.spreading import Cluster, Spread
from pgmdsl.cases.views import Findings, NotBatched
from pgmdsl.infer import counts
from pgmdsl.infer.errors import ImpossibleEvidence, PlanTooLarge
from pgmdsl.infer.problem import Goal
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.network.factors import Factors
from pgmdsl.query.settings import Settings

Counted: TypeAlias = tuple[float, Floats, Provenance]
Counter: TypeAlias = Callable[[Floats], Counted]  # from the cells of the factors

_NO_TARGETS = np.empty(0, np.int64)
_MOST_PLANNED_PLACES = 2_000_000  # in the scopes of all the plans that are kept


def one_counter(factors: Factors, states: Ints, settings: Settings, is_planned: bool = True) -> Counter:
    if is_planned and settings.method in ("auto", "exact"):
        with suppress(PlanTooLarge, ImpossibleEvidence):
            count = counts.prepare(factors, states, settings.memory)
            return lambda cells: (*count(cells), Provenance("junction tree"))

    def afresh(cells: Floats) -> Counted:
        chooser = settings.new_chooser()
        return (*chooser.expected_counts(factors._replace(cells=cells), states), chooser.provenance)

    return afresh


def case_counter(findings: Findings, settings: Settings, factors: Factors, shared: Ints) -> Counter:
    """It raises `ImpossibleCase`, with the case's place among these."""
    findings = unshared(findings, shared)
    cases, weights = np.arange(findings.codes.shape[1]), np.ones(findings.codes.shape[1])
    is_complete = findings.codes.min(initial=0) >= 0 and len(findings.variables) == np.count_nonzero(shared < 0)
    if not is_complete:  # else counting the repeats is quicker than finding them
        groups = distinct_cases(findings.codes)
        order = np.argsort(groups.first)
        cases, weights = groups.first[order], np.bincount(groups.of_row)[order].astype(np.float64)
        findings = findings.take(cases)
    try:
        if not is_complete and (settings.method not in ("auto", "exact") or len(cases) == 1):
            raise NotBatched
        batch = Batch(factors, shared, findings, Goal.MASS, settings.memory, weights=weights)
    except NotBatched:
        count = _one_by_one(findings, weights, settings, factors, shared)
    else:

        def count(cells: Floats, /) -> Counted:
            return (*batch.expected_counts(cells), Provenance("counting" if is_complete else "junction tree"))

    def placed(cells: Floats) -> Counted:
        try:
            return count(cells)
        except ImpossibleCase as impossible:
            raise ImpossibleCase(int(cases[impossible.case])) from None

    return placed


def _one_by_one(findings: Findings, weights: Floats, settings: Settings, factors: Factors, shared: Ints) -> Counter:
    is_planned = len(weights) * len(factors.scope) < _MOST_PLANNED_PLACES
    counters = [
        one_counter(factors, findings.states_of(at, shared), settings, is_planned) for at in range(len(weights))
    ]

    def count(cells: Floats) -> Counted:
        log_mass, total, provenances = 0.0, np.zeros(len(cells)), []
        for case, (counter, weight) in enumerate(zip(counters, weights)):
            try:
                own_mass, own, provenance = counter(cells)
            except ImpossibleEvidence:
                raise ImpossibleCase(case) from None
            log_mass, total = log_mass + weight * own_mass, total + weight * own
            provenances.append(provenance)
        return log_mass, total, merged(provenances, True)

    return count


def component_counter(cluster: Cluster, settings: Settings, factors: Factors, states: Ints) -> Counter:
    """Each worker plans for its own components once. After that only cells and counts travel."""

    def prepare(share: Share) -> tuple[Share, Counter]:
        return share, one_counter(share.factors, share.states, settings)

    def step(state: tuple[Share, Counter], cells: Floats) -> Counted:
        with state[0].as_a_part():
            return state[1](cells[state[0].cells])

    shares = shares_of(factors, states, _NO_TARGETS, cluster.tasks)
    work = Spread(shares, prepare, cluster)

    def count(cells: Floats) -> Counted:
        parts, total = work.map(step, cells), np.zeros(len(cells))
        for share, (_, own, _) in zip(shares, parts):
            np.add.at(total, share.cells, own)
        provenances = [part[2] for part in parts] or [Provenance("counting")]
        return math.fsum(part[0] for part in parts), total, merged(provenances, True)

    return count
