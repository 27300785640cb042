"""A distribution as p(x) = h(x) exp(θ·t(x) - A(θ)). Logarithms are natural, and the entropy is in bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.tabular import bare_tabular
from pgmdsl.arrays import Floats, offsets
from pgmdsl.diagnostics import counted, error, rounded
from pgmdsl.information.laws import Law
from pgmdsl.information.meter import BIT, Meter, not_negative
from pgmdsl.information.span import Span, span_of
from pgmdsl.information.statistics import Tied, statistics_of
from pgmdsl.network.factors import FactorGroup, Role, flatten
from pgmdsl.query.engines import completed
from pgmdsl.query.reports import Report
from pgmdsl.query.situation import Situation

MOST_STATISTICS = 2_000_000
_VERDICTS = {True: "yes", False: "no", None: "not decided: there are too many statistics"}


class FamilyView(NamedTuple):
    statistics: Sequence[str]
    natural: Sequence[float]
    expected: Sequence[float]
    log_partition: float
    entropy: float
    span: Span
    instances: Sequence[int] = ()  # that each statistic adds up
    notes: Sequence[str] = ()

    def report(self) -> Report:
        span, names = self.span, list(self.statistics)
        value = {
            "statistics": names,
            "natural_parameters": list(self.natural),
            "expected_statistics": list(self.expected),
            "log_partition": self.log_partition,
            "entropy": self.entropy,
            "linear": span.is_linear,
            "redundant": span.is_redundant,
            "dimension": span.dimension,
        }
        rows: list[tuple[str, Sequence[object]]] = [("statistic", names)]
        rows += [("instances", self.instances)] * any(count != 1 for count in self.instances)
        rows += [("natural parameter", self.natural), ("expected", self.expected)]
        because = "" if span.first_dependent is None else f": those before `{names[span.first_dependent]}` determine it"
        notes = [
            *self.notes,
            f"log-partition function: {rounded(self.log_partition)}",
            f"entropy: {rounded(self.entropy)} bits",
            f"linear: {_VERDICTS[span.is_linear]}",
            f"redundant: {_VERDICTS[span.is_redundant]}{because}",
        ]
        dimensions = "" if span.dimension is None else f" in {counted(span.dimension, 'dimension')}"
        return Report(value, counted(len(names), "statistic") + dimensions, list(rows), notes)


def finite_view(situation: Situation, meter: Meter) -> FamilyView:
    """Zeros, interventions and evidence are part of the base measure h."""
    network = situation.network
    ready = completed(situation, np.arange(network.named_count), meter.chooser.memory)
    law, (features, tables) = Law(ready.factors, ready.states), (statistics := statistics_of(situation, ready))
    if (count := sum(table.cells.size for table in tables)) > MOST_STATISTICS:
        message = f"this model has {count:,} statistics; the limit is {MOST_STATISTICS:,}"
        raise error(None, message, "objects share a table when the fields that it reads are equal: round them")
    log_partition = meter.chooser.log_partition(*law)
    found = iter(_counts([*(table for feature in features for table in feature.tables), *tables], law, meter))
    rows = [
        (each.text, each.weight, float(sum(next(found) @ table.cells.ravel() for table in each.tables)), each.instances)
        for each in features
    ]
    names, base = bare_tabular(network), 0.0
    for table, counts in zip(tables, found):
        is_allowed, scope = np.isfinite(table.cells), table.scopes[0].tolist()
        logs, counts = table.cells[is_allowed], counts[is_allowed.ravel()]
        if table.has_indicators:
            prefix = "normaliser: " * (table.kind == "normaliser")
            cases = (prefix + names.case(scope, states) for states in np.argwhere(is_allowed).tolist())
            rows += zip(cases, logs.tolist(), counts.tolist(), [len(table.scopes)] * len(logs))
        else:
            base += float(counts @ logs)
    texts, natural, expected, instances = zip(*rows) if rows else [()] * 4
    energy = float(np.dot(natural, expected)) + base
    entropy = not_negative(log_partition - energy, log_partition, energy) / BIT
    span = span_of(statistics, law, network.named_count)
    notes = ["a shared table is named by its first instance"] * (max(instances[len(features) :], default=1) > 1)
    if situation.evidence.findings or situation.evidence.weightings:
        notes.append("the evidence is part of the base measure")
    return FamilyView(texts, natural, expected, log_partition, entropy, span, instances, notes)


def _counts(tables: list[Tied], law: Law, meter: Meter) -> list[Floats]:
    """For each table, the expected count of each cell."""
    zeros = np.zeros(max((len(table.scopes) for table in tables), default=0), np.int64)
    groups = [
        FactorGroup(Role.POTENTIAL, scopes.astype(np.int32), zeros[: len(scopes)], zeros[:1], cells.ravel())
        for _, scopes, cells in tables
    ]
    counts = meter.counts_under(law, flatten(law.factors.sizes, groups))
    return np.split(counts, offsets(np.array([table.cells.size for table in tables], np.int64))[1:-1])
