"""All of a program's data, from its own text, its load blocks and the tables given with it."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pgmdsl import progress
from pgmdsl.data.assemble import Assembly
from pgmdsl.data.batches import Batch, mentions, written_batches
from pgmdsl.data.cells import read_values
from pgmdsl.data.dataset import Dataset, Statement, Values
from pgmdsl.data.loads import LoadedLine, in_running_order, skeleton_needs
from pgmdsl.data.named_tables import Subject, doubtful_lines, hint_for_table, subject_named, table_batches
from pgmdsl.data.tables import DataTable, open_table, table_of_frame
from pgmdsl.diagnostics import Diagnostic, PgmError, error, listing
from pgmdsl.files import TABLE_FORMATS, format_of, is_table_file, unzipped
from pgmdsl.garbage import without_collecting
from pgmdsl.model.template import ROW_NUMBER, Fact, Load, LoadLine, Observation, Observed, TableFile, Template
from pgmdsl.model.types import Class, element_type
from pgmdsl.relational.skeleton import Skeleton

_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".numbers", ".txt", ".tab", ".dat", ".json", ".jsonl", ".feather", ".zip")


@without_collecting()
def collect(template: Template, paths: Sequence[Path], frames: Mapping[str, Any], steps: int | None) -> Dataset:
    notes: list[Diagnostic] = []
    try:
        return _collected(template, paths, frames, steps, notes)
    except PgmError as failure:  # A misnamed file or column is often the cause.
        raise PgmError(*failure.diagnostics, *(note for note in notes if note.severity == "warning")) from None


def _collected(
    template: Template, paths: Sequence[Path], frames: Mapping[str, Any], steps: int | None, notes: list[Diagnostic]
) -> Dataset:
    facts: list[tuple[int, Fact]] = []
    lines: list[tuple[int, LoadLine, Load, DataTable]] = []
    for item in template.data:
        rank = len(facts) + len(lines)
        if isinstance(item, Load):
            table = _loaded_table(item, notes)
            lines += [(rank + place, line, item, table) for place, line in enumerate(item.lines)]
        else:
            facts += enumerate(mentions(item) if isinstance(item, Observation) else [item], rank)
    batches = written_batches(facts)
    named = list(_named_tables(template, paths, frames, notes))
    for rank, (table, subject) in enumerate(named, len(facts) + len(lines)):
        progress.report(f"reading {table.name}")
        batches += table_batches(table, subject, template, rank, notes)
    loaded = _run_lines(lines, template, batches, steps)
    progress.report("building the skeleton")
    assembly = Assembly(template, batches, steps)
    notes += assembly.notes
    notes += (note for table, subject in named for note in doubtful_lines(table, subject, template, assembly.skeleton))
    notes += [] if paths or frames else _empty_classes(template, assembly.skeleton)
    evidence: list[Values | Statement] = [Statement(item) for item in template.data if isinstance(item, Observation)]
    evidence += _values(batches, assembly)
    evidence += filter(None, (line.statement(assembly.skeleton) for line in loaded))
    return Dataset(assembly.skeleton, evidence, [line.report for line in loaded], notes)


def _empty_classes(template: Template, skeleton: Skeleton) -> list[Diagnostic]:
    ranges = dict.fromkeys(binder.type for attribute in template.attributes for binder in attribute.arguments)
    if not (empty := [each for each in ranges if isinstance(each, Class) and not skeleton.extent(each)]):
        return []
    message = f"{listing(empty)} {'has' if len(empty) == 1 else 'have'} no objects"
    return [Diagnostic(None, message, "give a table or a folder of them, or list some in a `skeleton`", "note")]


def _loaded_table(load: Load, notes: list[Diagnostic]) -> DataTable:
    progress.report(f"reading {load.file.path}")
    table = open_table(load.file)
    if absent := [cell.column for cell in load.cells if cell.column not in (*table.headers, ROW_NUMBER)]:
        raise error(table.locate(-1, None), f"the column `{absent[0]}` is no longer here", "load the model again")
    if any(cell.column == ROW_NUMBER for cell in load.cells) and (gap := table.first_gap):
        notes.append(Diagnostic(gap, "`row` does not count this blank row", "write NA for a missing value", "warning"))
    return table


def _run_lines(
    lines: list[tuple[int, LoadLine, Load, DataTable]], template: Template, batches: list[Batch], steps: int | None
) -> list[LoadedLine]:
    """Add the lines' batches. A line that reads the skeleton sees it as the lines before it leave it."""
    done = {}
    for rank, line, load, table in (lines[at] for at in in_running_order([line for _, line, _, _ in lines])):
        needs = skeleton_needs(line)
        skeleton = Assembly(template, batches, steps, needs).skeleton if needs else Skeleton()
        done[rank] = LoadedLine(line, load, table, skeleton)
        batches += done[rank].batches(rank)
    return [done[rank] for rank in sorted(done)]


def _values(batches: Sequence[Batch], assembly: Assembly) -> Iterator[Values]:
    for batch in batches:
        if isinstance(batch.target, Observed) and batch.value is not None:
            values = read_values(batch.value, element_type(batch.target.attribute.type), assembly.skeleton)
            yield Values(batch.target, assembly.keys(batch), values, batch.value.locate)


def _named_tables(
    template: Template, paths: Sequence[Path], frames: Mapping[str, Any], notes: list[Diagnostic]
) -> Iterator[tuple[DataTable, Subject]]:
    given: list[tuple[str, Any]] = list(frames.items())
    loaded = {item.file.path.resolve() for item in template.data if isinstance(item, Load)}
    for path in paths:
        found = _tables_in(path, template, loaded, notes) if path.is_dir() else [path]
        given += [(unzipped(each).stem, each) for each in found]
    for name, source in sorted(given, key=lambda pair: pair[0].casefold()):
        is_path = isinstance(source, str | PathLike)
        table = open_table(TableFile(Path(source))) if is_path else table_of_frame(f"<{name}>", source)
        if (subject := subject_named(name, template)) is None:
            message = f"no class, relation or attribute is named `{name}`, so {table.name} cannot be read"
            raise error(None, message, hint_for_table(name, template))
        yield table, subject


def _tables_in(folder: Path, template: Template, loaded: set[Path], notes: list[Diagnostic]) -> Iterator[Path]:
    files = sorted(each for each in folder.iterdir() if each.name[0] != ".")
    if not (stems := {unzipped(each).stem.casefold() for each in files if is_table_file(each)}):
        raise error(None, f"the folder {folder} holds no tables", f"a table's name ends in {', '.join(TABLE_FORMATS)}")
    for file in (each for each in files if each.resolve() not in loaded):
        stem = unzipped(file).stem
        if is_table_file(file) and subject_named(stem, template) is not None:
            yield file
        elif is_table_file(file):
            message = f"{file} is not read: nothing in the model has its name"
            notes.append(Diagnostic(None, message, hint_for_table(stem, template), "warning"))
        elif (
            format_of(file) in _OTHER_TABLES
            and stem.casefold() not in stems
            and subject_named(stem, template) is not None
        ):
            message = f"{file} is not read: a table's name ends in {', '.join(TABLE_FORMATS)}"
            notes.append(Diagnostic(None, message, f"save it as {stem}.csv", "warning"))
