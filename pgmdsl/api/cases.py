"""Reading the cases of a model: a table, or worlds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pgmdsl.api.case_sets import CaseSet, Rows, Worlds
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network
from pgmdsl.cases.blame import in_world
from pgmdsl.cases.headers import Header, mentions, read_headers
from pgmdsl.cases.opening import CaseTable, open_cases
from pgmdsl.cases.table import case_names, read_cases, unused_columns
from pgmdsl.check.program import with_files
from pgmdsl.data import tables as table_files
from pgmdsl.diagnostics import Diagnostic, counted, error, listing
from pgmdsl.files import is_table_file

__all__ = ["CaseSet", "cases_of", "rows_of"]


def cases_of(model: Model, source: Any, paths: Sequence[Any], tables: Mapping[str, Any], steps: int | None) -> CaseSet:
    """`paths` and `tables` are data that every case shares."""
    if isinstance(source, CaseSet):
        raise error(None, "these cases have been read already", "pass the path or the frame that they came from")
    notes: list[Diagnostic] = []
    if (worlds := _worlds_in(source, notes)) is not None:
        return _read_worlds(model, worlds, paths, tables, steps, notes)
    table, template = open_cases(source), model.program.template
    headers = read_headers(table, template.attributes)
    model = model.with_program(
        model.program._replace(template=replace(template, data=(*template.data, *mentions(table, headers))))
    )
    network = model.populated(paths, tables, steps)
    return _rows(network, table, headers, network.warnings)


def rows_of(network: Network, source: Any) -> Rows:
    if _worlds_in(source, []) is not None:
        raise error(None, "each world has a skeleton of its own, unlike a network", "write `model.cases(worlds)`")
    table = open_cases(source)
    return _rows(network, table, read_headers(table, network.instance.template.attributes), ())


def _rows(network: Network, table: CaseTable, headers: list[Header], warnings: Sequence[Diagnostic]) -> Rows:
    names, unused = case_names(table, headers)
    notes = unused_columns(table, unused, headers, network.instance.template.attributes)
    cases = read_cases(table, headers, network.dataset.skeleton)
    is_unnamed = names.is_null().to_numpy() | (names.dtype != pl.String)
    if is_table_file(Path(table.name)) and len(blank := np.flatnonzero(cases.blank_rows() & is_unnamed)):
        message = f"{counted(len(blank), 'row')} with nothing observed"
        hint = "each counts as a case; delete any that is not one"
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
