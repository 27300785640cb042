"""Many independent cases of one model: the rows of a table, or whole worlds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from pgmdsl import progress
from pgmdsl.api.answer import Answer
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network, settings_of
from pgmdsl.api.routes import answered, is_grounding_deferred
from pgmdsl.api.scores import Scores, asked, tallied
from pgmdsl.arrays import Ints
from pgmdsl.cases.answers import CaseResults
from pgmdsl.cases.columns import CaseTable, open_cases
from pgmdsl.cases.headers import Header, mentions, read_headers
from pgmdsl.cases.querying import Answers, Job, answer_cases, in_world, joined, of_one
from pgmdsl.cases.scoring import Tally, scored_attribute, tally_cases
from pgmdsl.cases.spreading import Cluster, connected, mapped
from pgmdsl.cases.table import Cases, case_names, read_cases, unused_columns
from pgmdsl.check.worlds import with_files
from pgmdsl.data import tables as table_files
from pgmdsl.diagnostics import Diagnostic, counted, error, listing, printable
from pgmdsl.files import is_table_file
from pgmdsl.ground.evidence import variables_with_evidence
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.query.instance import Instance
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
        title = printable(" ".join(self.query.split()))
        return [title, *render_frame(self.to_frame(), most_rows), *render_provenance(self.provenance)]

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


@dataclass(frozen=True, eq=False, repr=False)
class CaseSet(ABC):
    """`scheduler` is the address of a Dask scheduler, or a client. The other options are those of `Network.query`."""

    names: pl.Series
    warnings: Sequence[Diagnostic]

    def query(
        self,
        query: str | tree.Query,
        *,
        method: str = "auto",
        memory: int | str | None = None,
        time: float | None = None,
        seed: int = 0,
        scheduler: Any = None,
    ) -> CaseAnswers:
        settings = settings_of(method, memory, time, seed)
        with connected(scheduler) as cluster:
            return self._query(query, settings, cluster)

    def score(
        self,
        target: str,
        labels: Any = None,
        *,
        method: str = "auto",
        memory: int | str | None = None,
        time: float | None = None,
        seed: int = 0,
        scheduler: Any = None,
    ) -> Scores:
        """Hide the target in every case, and predict it. `labels` is a second table, if the cases lack its values."""
        settings = settings_of(method, memory, time, seed)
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
        job = Job(answered, _ready(self.network.instance), checked, settings)
        return CaseAnswers(checked.span.text, *answer_cases(job, self.cases, cluster), self.names)

    def _score(self, target: str, labels: Any, settings: Settings, cluster: Cluster | None) -> Scores:
        query, grounding = asked(self.network, target), self.network.grounding
        variables, labelled = (
            named_variables(grounding, query),
            self if labels is None else rows_of(self.network, labels),
        )
        if len(labelled) != len(self):
            message = f"there are {counted(len(self), 'case')}, but labels for {len(labelled):,}"
            raise error(None, message, "give a row of labels for each case, in the same order")
        if labelled.names.name == self.names.name and not self.names.cast(pl.String).equals(
            labelled.names.cast(pl.String)
        ):
            raise error(None, f"the labels and the cases differ in `{self.names.name}`", "put them in the same order")
        found = labelled.cases.findings(grounding)
        column_of = np.full(len(grounding.network.sizes), -1)
        column_of[found.variables] = np.arange(len(found.variables))
        truth = np.concatenate([found.codes, np.full((1, len(self)), -1, np.int8)])[column_of[variables]]
        for variable in np.intersect1d(
            variables_with_evidence(self.network.evidence), variables[column_of[variables] >= 0]
        )[:1]:
            message = (
                f"{grounding.network.name_of(int(variable))} is scored, but the model's own evidence gives it away"
            )
            raise error(query.span, message, "remove that evidence")
        job = Job(answered, self.network.instance, query, settings)
        answers, of_case = answer_cases(job, self.cases.without(variables, grounding), cluster)
        states = grounding.blocks[scored_attribute(query)].states
        counts = tally_cases(states, CaseResults(answers.pieces, of_case, self.names), truth)
        return Scores(target, [(counts, merged(answers.provenances))], () if labels is None else labelled.warnings)

    def __repr__(self) -> str:
        names = dict.fromkeys(each.attribute.name for each in self.cases.columns)
        return f"<{counted(len(self), 'case')} of {listing(names)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Worlds(CaseSet):
    networks: Sequence[Network]

    def _jobs(self, check: Any, settings: Settings) -> list[tuple[str, Job]]:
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


def _ready(instance: Instance) -> Instance:
    """As `Model.ground` leaves it, so that a case takes the route that it would take alone."""
    if not is_grounding_deferred(instance):
        _ = instance.evidence
    return instance


def _answer_world(world: tuple[str, Job]) -> Answers:
    name, job = world
    with in_world(name):
        return of_one(job.route(_ready(job.instance), job.query, job.settings))


def _score_world(world: tuple[str, Job]) -> tuple[Tally, Provenance]:
    name, job = world
    with in_world(name):
        return tallied(job.instance, job.query, job.settings)


def cases_of(model: Model, source: Any, paths: Sequence[Any], tables: Mapping[str, Any], steps: int | None) -> CaseSet:
    """`paths` and `tables` are data that every case shares."""
    if isinstance(source, CaseSet):
        raise error(None, "these cases have been read already", "pass the path or the frame that they came from")
    notes: list[Diagnostic] = []
    if (worlds := _worlds_in(source, notes)) is not None:
        return _read_worlds(model, worlds, paths, tables, steps, notes)
    table, template = _opened(source), model.program.template
    headers = read_headers(table, template.attributes)
    model = model.with_program(
        model.program._replace(template=replace(template, data=(*template.data, *mentions(table, headers))))
    )
    network = model.populated(paths, tables, steps)
    return _rows(network, table, headers, network.warnings)


def rows_of(network: Network, source: Any) -> Rows:
    if _worlds_in(source, []) is not None:
        raise error(None, "each world has a skeleton of its own, unlike a network", "write `model.cases(worlds)`")
    table = _opened(source)
    return _rows(network, table, read_headers(table, network.instance.template.attributes), ())


def _opened(source: Any) -> CaseTable:
    progress.report("reading the cases")
    return open_cases(source)


def _rows(network: Network, table: CaseTable, headers: list[Header], warnings: Sequence[Diagnostic]) -> Rows:
    names, unused = case_names(table, headers)
    notes = unused_columns(table, unused, headers, network.instance.template.attributes)
    cases = read_cases(table, headers, network.dataset.skeleton)
    is_unnamed = names.is_null().to_numpy() | (names.dtype != pl.String)
    if is_table_file(Path(table.name)) and len(blank := np.flatnonzero(cases.blank_rows() & is_unnamed)):
        message, hint = (
            f"{counted(len(blank), 'row')} with nothing observed",
            "each counts as a case; delete any that is not one",
        )
        notes.append(Diagnostic(table.row_span(int(blank[0])), message, hint, "note"))
    return Rows(names, [*warnings, *notes], network, cases)


def _worlds_in(source: Any, notes: list[Diagnostic]) -> Mapping[str, Any] | None:
    """Each world's folder or frames, by name. None if the source is a table."""
    if isinstance(source, list | tuple) and all(map(_is_world, source)):
        return {str(number): world for number, world in enumerate(source, 1)}
    if isinstance(source, Mapping) and all(map(_is_world, source.values())):
        return {str(name): world for name, world in source.items()}
    if not (isinstance(source, str | PathLike) and Path(source).is_dir()):
        return None
    entries = sorted(each for each in Path(source).iterdir() if not each.name.startswith("."))
    if not (worlds := {each.name: each for each in entries if each.is_dir()}):
        hint = "give each world a subfolder with its tables; for the tables of one world, leave out `--cases`"
        raise error(None, f"the folder {source} has no subfolders, so it holds no worlds", hint)
    if loose := [each.name for each in entries if is_table_file(each)]:
        hint = "name a table on the command line for every world to share it"
        notes.append(Diagnostic(None, f"in no world of {source}, and not read as one: {listing(loose)}", hint, "note"))
    return worlds


def _is_world(source: Any) -> bool:
    return isinstance(source, Mapping | str | PathLike)


def _read_worlds(
    model: Model,
    worlds: Mapping[str, Any],
    paths: Sequence[Any],
    tables: Mapping[str, Any],
    steps: int | None,
    notes: list[Diagnostic],
) -> Worlds:
    if not worlds:
        raise error(None, "no cases were given", "give a table with a row for each, or some worlds")
    networks = []
    for name, world in worlds.items():
        with in_world(name):
            if isinstance(world, Mapping):
                networks.append(model.populated(paths, {**tables, **world}, steps))
                continue
            files = sorted(Path(world).glob("*.pgm"))
            own = [] if files and not any(map(is_table_file, Path(world).iterdir())) else [world]
            program = with_files(model.program, files, table_files.read_headers) if files else model.program
            networks.append(model.with_program(program).populated([*paths, *own], tables, steps))
    distinct = {note.message: note for network in reversed(networks) for note in network.warnings}
    return Worlds(pl.Series("world", list(worlds)), [*notes, *distinct.values()], networks)
