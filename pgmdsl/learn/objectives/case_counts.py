"""The statistics of fitting: the log mass and each cell's expected count, summed over cases or over components."""

import math

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.cases.batch import Batch, ImpossibleCase, unshared
from pgmdsl.cases.columns import distinct_cases
from pgmdsl.cases.components import Share, renumbered, shares_of
from pgmdsl.cases.spread_chooser import SpreadChooser
from pgmdsl.cases.spreading import Spread
from pgmdsl.cases.views import Findings, NotBatched
from pgmdsl.infer.choose import Chooser
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.problem import Goal
from pgmdsl.infer.provenance import merged
from pgmdsl.learn.objectives.counters import Counted, Counter
from pgmdsl.learn.objectives.exact import TREE
from pgmdsl.learn.objectives.masses import late_counter
from pgmdsl.learn.sources import COUNTING
from pgmdsl.network.factors import Factors
from pgmdsl.query.settings import Settings

_MOST_PLANNED_PLACES = 2_000_000  # in the scopes of all the plans that are kept


def case_counter(findings: Findings, first: int, settings: Settings, factors: Factors, shared: Ints) -> Counter:
    """It raises `ImpossibleCase`, with the case's place counted from `first`."""
    findings = unshared(findings, shared)
    cases, weights = np.arange(findings.codes.shape[1]), np.ones(findings.codes.shape[1])
    is_complete = findings.codes.min(initial=0) >= 0 and len(findings.variables) == np.count_nonzero(shared < 0)
    if not is_complete:  # else counting the repeats is quicker than finding them
        groups = distinct_cases(findings.codes)
        order = np.argsort(groups.first)
        cases, weights = groups.first[order], np.bincount(groups.of_row)[order].astype(np.float64)
        findings = findings.take(cases)
    try:
        if not is_complete and settings.method not in ("auto", "exact"):
            raise NotBatched
        batch = Batch(factors, shared, findings, Goal.MASS, settings.memory, weights=weights)
    except NotBatched:
        count = _one_by_one(findings, weights, settings, factors, shared)
    else:

        def count(cells: Floats, /) -> Counted:
            return Counted(*batch.expected_counts(cells), COUNTING if is_complete else TREE)

    def placed(cells: Floats) -> Counted:
        try:
            return count(cells)
        except ImpossibleCase as impossible:
            raise ImpossibleCase(first + int(cases[impossible.case])) from None

    return placed


def _one_by_one(findings: Findings, weights: Floats, settings: Settings, factors: Factors, shared: Ints) -> Counter:
    kept = _MOST_PLANNED_PLACES // max(len(factors.scope), 500)

    def counter(case: int) -> Counter:
        return late_counter(factors, findings.states_of(case, shared), settings)

    planned = list(map(counter, range(min(kept, len(weights)))))

    def count(cells: Floats) -> Counted:
        log_mass, total, provenances = 0.0, np.zeros(len(cells)), []
        for case, weight in enumerate(weights):
            try:
                own_mass, own, provenance, _ = (planned[case] if case < kept else counter(case))(cells)
            except ImpossibleEvidence:
                raise ImpossibleCase(case) from None
            log_mass += weight * own_mass
            total += weight * own
            provenances.append(provenance)
        return Counted(log_mass, total, merged(provenances, is_sum=True))

    return count


def component_counter(factors: Factors, states: Ints, settings: Settings) -> Counter:
    """For settings that spread. A worker plans for its components once; after that only cells and counts travel."""
    chooser, here = settings.new_chooser(), settings._replace(chooser=Chooser)
    assert isinstance(chooser, SpreadChooser)
    shares = shares_of(factors, states, np.empty(0, np.int64), chooser.cluster.tasks)
    work = Spread(shares, lambda share: (share, late_counter(share.factors, share.states, here)), chooser.cluster)

    def count(cells: Floats) -> Counted:
        parts, total = work.map(_count_share, cells), np.zeros(len(cells))
        for share, part in zip(shares, parts):
            np.add.at(total, share.cells, part.counts)
        provenance = merged([part.provenance for part in parts] or [COUNTING], is_sum=True)
        return Counted(math.fsum(part.value for part in parts), total, provenance)

    return count


def _count_share(state: tuple[Share, Counter], cells: Floats) -> Counted:
    share, count = state
    with renumbered(share.variables):
        return count(cells[share.cells])
