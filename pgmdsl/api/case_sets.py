"""Many independent cases of one model: the rows of a table, or whole worlds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Unpack, cast

import numpy as np
import polars as pl

from pgmdsl.api.answer import Answer
from pgmdsl.api.network import Network
from pgmdsl.api.options import Options, settings_of
from pgmdsl.api.routes import answered, readied
from pgmdsl.api.scores import Scores, asked, tallied
from pgmdsl.arrays import Ints
from pgmdsl.cases.answers import CaseResults
from pgmdsl.cases.blame import in_world
from pgmdsl.cases.querying import Answers, Job, answer_cases, joined, of_one
from pgmdsl.cases.scoring import Tally, scored_attribute, tally_cases
from pgmdsl.cases.spreading import Cluster, connected, mapped
from pgmdsl.cases.table import Cases
from pgmdsl.diagnostics import Diagnostic, counted, error, listing, printable, squeezed
from pgmdsl.ground.evidence import variables_with_evidence
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.model.template import Query
from pgmdsl.query.results import Result
from pgmdsl.query.settings import Settings
from pgmdsl.query.subjects import named_variables
from pgmdsl.syntax import tree
from pgmdsl.text.frames import render_frame
from pgmdsl.text.provenance import render_provenance


class CaseAnswers(Answer):
    """`result` is a list with an answer for each case, and `cases` has their names. Equal cases share one object."""

    def __init__(self, query: str, answers: Answers, of_case: Ints, names: pl.Series) -> None:
        self._results, self.cases = CaseResults(answers.pieces, of_case, names), names
        super().__init__(query, cast(Result, self._results), merged(answers.provenances))

    def to_dict(self) -> dict[str, Any]:
        names = self.cases if self.cases.dtype.is_integer() else self.cases.cast(pl.String)
        return {**super().to_dict(), "cases": names.to_list()}

    def to_frame(self) -> pl.DataFrame:
        return self._results.frame()

    def lines(self, most_rows: int | None = None, before: Any = None) -> list[str]:
        title = printable(squeezed(self.query))
        return [title, *render_frame(self.to_frame(), most_rows), *render_provenance(self.provenance)]

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


@dataclass(frozen=True, eq=False, repr=False)
class CaseSet(ABC):
    """`scheduler` is the address of a Dask scheduler, or a client. The other options are those of `Network.query`."""

    names: pl.Series
    warnings: Sequence[Diagnostic]

    def query(self, query: str | tree.Query, *, scheduler: Any = None, **options: Unpack[Options]) -> CaseAnswers:
        settings = settings_of(**options)
        with connected(scheduler) as cluster:
            return self._query(query, settings, cluster)

    def score(self, target: str, labels: Any = None, *, scheduler: Any = None, **options: Unpack[Options]) -> Scores:
        """Hide the target in every case, and predict it. `labels` is a second table, if the cases lack its values."""
        settings = settings_of(**options)
        with connected(scheduler) as cluster:
            return self._score(target, labels, settings, cluster)

    @abstractmethod
    def _query(self, query: str | tree.Query, settings: Settings, cluster: Cluster | None) -> CaseAnswers: ...

    @abstractmethod
    def _score(self, target: str, labels: Any, settings: Settings, cluster: Cluster | None) -> Scores: ...

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False, repr=False)
class Rows(CaseSet):
    network: Network
    cases: Cases

    def _query(self, query: str | tree.Query, settings: Settings, cluster: Cluster | None) -> CaseAnswers:
        checked = self.network.checked(query)
        job = Job(answered, readied(self.network.instance), checked, settings)
        return CaseAnswers(checked.span.text, *answer_cases(job, self.cases, cluster), self.names)

    def _score(self, target: str, labels: Any, settings: Settings, cluster: Cluster | None) -> Scores:
        query, grounding = asked(self.network, target), self.network.grounding
        variables, labelled = named_variables(grounding, query), self if labels is None else self._labelled(labels)
        truth = labelled.cases.findings(grounding).of(variables)
        scored = variables[(truth >= 0).any(axis=1)]
        for known in np.intersect1d(scored, variables_with_evidence(self.network.evidence))[:1]:
            message = f"{grounding.network.name_of(int(known))} is scored, but the shared evidence gives it away"
            raise error(query.span, message, "remove that evidence")
        job = Job(answered, self.network.instance, query, settings)
        answers, of_case = answer_cases(job, self.cases.without(variables, grounding), cluster)
        states = grounding.blocks[scored_attribute(query)].states
        counts = tally_cases(states, CaseResults(answers.pieces, of_case, self.names), truth)
        return Scores(target, [(counts, merged(answers.provenances))], () if labels is None else labelled.warnings)

    def _labelled(self, labels: Any) -> Rows:
        labelled = self.network.cases(labels)
        assert isinstance(labelled, Rows)
        if len(labelled) != len(self):
            message = f"there are {counted(len(self), 'case')}, but labels for {len(labelled):,}"
            raise error(None, message, "give a row of labels for each case, in the same order")
        names, others = self.names.cast(pl.String), labelled.names.cast(pl.String)
        if names.name == others.name and not names.equals(others):
            raise error(None, f"the labels and the cases differ in `{names.name}`", "put them in the same order")
        return labelled

    def __repr__(self) -> str:
        names = dict.fromkeys(each.attribute.name for each in self.cases.columns)
        return f"<{counted(len(self), 'case')} of {listing(names)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Worlds(CaseSet):
    networks: Sequence[Network]

    def _jobs(self, check: Callable[[Network], Query], settings: Settings) -> list[tuple[str, Job]]:
        jobs = []
        for name, network in zip(self.names, self.networks):
            with in_world(name):
                jobs.append((name, Job(answered, network.instance, check(network), settings)))
        return jobs

    def _query(self, query: str | tree.Query, settings: Settings, cluster: Cluster | None) -> CaseAnswers:
        jobs = self._jobs(lambda network: network.checked(query), settings)
        answers = joined(mapped(_answer_world, jobs, cluster))
        return CaseAnswers(jobs[0][1].query.span.text, answers, np.arange(len(self)), self.names)

    def _score(self, target: str, labels: Any, settings: Settings, cluster: Cluster | None) -> Scores:
        if labels is not None:
            raise error(None, "worlds take no table of labels", "put each world's labels among its own tables")
        return Scores(target, mapped(_score_world, self._jobs(lambda each: asked(each, target), settings), cluster))

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'world')}: {listing(self.names)}>"


def _answer_world(world: tuple[str, Job]) -> Answers:
    name, job = world
    with in_world(name):
        return of_one(job.route(readied(job.instance), job.query, job.settings))


def _score_world(world: tuple[str, Job]) -> tuple[Tally, Provenance]:
    name, job = world
    with in_world(name):
        return tallied(job.instance, job.query, job.settings)
