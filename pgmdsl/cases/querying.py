"""One query in every case of a table: in one batch if it can be, else stacked, else a case at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints
from pgmdsl.cases.answers import Alike, Piece
from pgmdsl.cases.batch import ImpossibleCase
from pgmdsl.cases.blame import noting
from pgmdsl.cases.questions import NeedsEvidence, in_one_batch
from pgmdsl.cases.spreading import Cluster, even_slices, mapped, shares
from pgmdsl.cases.stacking import Stacking
from pgmdsl.cases.table import Cases
from pgmdsl.cases.views import Findings, NotBatched
from pgmdsl.diagnostics import Diagnostic, PgmError, error
from pgmdsl.ground.evidence import Evidence, Finding, with_findings
from pgmdsl.limits import MOST_CELLS
from pgmdsl.model.template import Query
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Provenance, Settings

Route: TypeAlias = Callable[[Instance, Query, Settings], Answered]
_OfInstances: TypeAlias = results.Posteriors | results.Summaries | results.VectorSummaries

_WITHOUT_EVIDENCE = ("logZ", "independent", "parents", "blanket")
_VARIABLES_FOR_A_CASE = 25  # planning a batch takes as long, for this many variables, as a query of one case
_CASES_THAT_ALWAYS_PAY = 200
_MOST_BATCH_VARIABLES = 200_000
_STACKED_VARIABLES = 1_000_000


class Answers(NamedTuple):
    pieces: list[Piece]
    provenances: list[Provenance]


def joined(parts: Sequence[Answers]) -> Answers:
    return Answers([each for part in parts for each in part.pieces], [e for part in parts for e in part.provenances])


def of_one(answered: Answered, count: int = 1) -> Answers:
    return Answers([Alike(answered.content, {}, count)], [answered.provenance])


class _CaseFailed(PgmError):
    """It knows no place in the table, since the table's text stays with the caller."""

    def __init__(self, case: int, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.case, self.args = case, (case, *diagnostics)


class Job(NamedTuple):
    route: Route
    instance: Instance
    query: Query
    settings: Settings

    def alone(self, cases: Cases, case: int, findings: Findings | None = None) -> Answered:
        """With the cases' `findings` it is quicker on a wide table, but an error cannot point at a cell."""
        instance = self.instance

        def applied() -> Evidence:
            assert findings is not None
            seen = np.flatnonzero(findings.codes[:, case] >= 0)
            finding = Finding("observe", findings.variables[seen], findings.codes[seen, case], lambda _: None)
            return with_findings(instance.grounding.network, instance.evidence, [finding])

        with progress.listening(lambda _: None):
            stated = partial(cases.evidence, case, instance.skeleton)
            return self.route(instance.stating(stated, applied if findings else None), self.query, self.settings)


def answer_cases(job: Job, cases: Cases, cluster: Cluster | None) -> tuple[Answers, Ints]:
    """The answers in the distinct cases, and which of them each case is."""
    if job.query.kind in _WITHOUT_EVIDENCE:
        return of_one(job.route(job.instance, job.query, job.settings)), np.zeros(cases.count, np.int64)
    progress.report(f"answering {' '.join(job.query.span.text.split())} in {cases.count:,} cases")
    firsts, of_case = cases.distinct()
    distinct = cases if len(firsts) == cases.count else cases.take(firsts)
    first = _located(job, distinct, 0)
    if job.instance.is_ground:
        cases.take(slice(0)).findings(job.instance.grounding)  # A header that names no variable is reported here.
    _require_room(first, cases.count, job.query)
    if distinct.count == 1:
        return of_one(first), of_case
    parts = [(job, own.start, distinct.take(own).portable()) for own in shares(distinct.count, cluster)]
    try:
        return joined(mapped(partial(_answer_part, first, distinct.count), parts, cluster)), of_case
    except _CaseFailed as failure:
        _located(job, distinct, failure.case)
        with noting(partial(distinct.locate, failure.case, None), "in this case"):
            raise


def _located(job: Job, cases: Cases, case: int) -> Answered:
    with noting(partial(cases.locate, case, None), "in this case"):
        return job.alone(cases, case)


def _require_room(first: Answered, count: int, query: Query) -> None:
    numbers = count * sum(np.size(getattr(first.content, name, ())) for name in ("probabilities", "mean", "covariance"))
    if numbers > MOST_CELLS:
        message = f"the answers in {count:,} cases would hold {numbers:,} numbers; the limit is {MOST_CELLS:,}"
        raise error(query.span, message, "ask about fewer variables, or split the cases")


def _answer_part(first: Answered, total: int, part: tuple[Job, int, Cases]) -> Answers:
    job, start, cases = part
    try:
        if job.settings.method in ("auto", "exact") and first.provenance.exact:
            with suppress(NotBatched):
                return _together(job, first, cases, total)
    except ImpossibleCase as impossible:
        message, hint = "the evidence is impossible", "its probability is zero under the model"
        raise _CaseFailed(start + impossible.case, Diagnostic(None, message, hint)) from None
    parts, is_plain = [], job.instance.is_ground and all(each.is_finite for each in cases.columns)
    findings = cases.findings(job.instance.grounding) if is_plain else None
    for case in range(cases.count):
        progress.report(f"answering case {start + case + 1:,} of {total:,}")
        try:
            parts.append(of_one(job.alone(cases, case, findings)))
        except PgmError as failure:
            raise _CaseFailed(start + case, *failure.diagnostics) from None
    return joined(parts)


def _together(job: Job, first: Answered, cases: Cases, total: int) -> Answers:
    instance = job.instance
    if instance.is_ground:
        variables = sum(block.size for block in instance.grounding.blocks.values())
    else:
        extent = instance.skeleton.extent
        variables = sum(prod(extent(b.type) for b in each.arguments) for each in instance.template.attributes)
    if variables > (_MOST_BATCH_VARIABLES if total > _CASES_THAT_ALWAYS_PAY else _VARIABLES_FOR_A_CASE * total):
        raise NotBatched
    if not instance.template.has_reals:
        with suppress(NeedsEvidence):
            piece = in_one_batch(instance, job.query, cases, first.content, job.settings.memory)
            return Answers([piece], [Provenance("junction tree")])
    runs = even_slices(cases.count, 1 + cases.count * variables // _STACKED_VARIABLES)
    return joined([_stacked(job, first.content, cases.take(own)) for own in runs])


def _stacked(job: Job, first: results.Result, cases: Cases) -> Answers:
    """An answer for each instance of the stacked template, taken apart by case."""
    if job.query.kind not in ("P", "E") or len(job.query.targets) > 1:
        raise NotBatched
    try:
        content, provenance = job.route(
            *Stacking(job.instance, cases).asking(job.query), job.settings._replace(method="exact")
        )
    except PgmError:
        raise NotBatched from None
    if not isinstance(content, _OfInstances):
        raise NotBatched
    rows = _sorted_rows(content.instances).reshape(cases.count, -1)
    if isinstance(first, _OfInstances):
        rows = rows[:, np.argsort(_sorted_rows(first.instances))]
    if isinstance(content, results.Posteriors):
        fields = {"probabilities": content.probabilities[rows]}
    elif isinstance(content, results.VectorSummaries):
        fields = {"mean": content.mean[rows], "covariance": content.covariance[rows]}
    elif content.sd is None:
        fields = {"value" if isinstance(first, results.Number) else "mean": content.mean[rows]}
    elif isinstance(first, results.Moments):
        fields = {"mean": content.mean[rows], "covariance": content.sd[rows] ** 2}
    else:
        fields = {"mean": content.mean[rows], "sd": content.sd[rows]}
    if any(array[0].size != np.size(getattr(first, name, ())) for name, array in fields.items()):
        raise NotBatched
    return Answers([Alike.shaped(first, fields)], [provenance])


def _sorted_rows(instances: results.Instances) -> Ints:
    return np.lexsort([np.arange(instances.size), *(each.positions for each in reversed(instances.arguments))])
