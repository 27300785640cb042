"""From the options that commands share to models, networks, settings and paths."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmdsl import api
from pgmdsl.api.options import settings_of
from pgmdsl.diagnostics import Diagnostic, PgmError, error
from pgmdsl.files import TABLE_FORMATS, is_data
from pgmdsl.sizes import parse_bytes
from pgmdsl.syntax.tree import Query

if TYPE_CHECKING:
    from pgmdsl.api.cases import CaseSet


def table_path(options: Namespace) -> Path | None:
    if options.output is None:
        return None
    if Path(options.output).suffix.lower() not in TABLE_FORMATS:
        raise error(None, f"cannot tell the format of {options.output}", f"end its name in {', '.join(TABLE_FORMATS)}")
    return output_path(options)


def output_path(options: Namespace) -> Path:
    path = Path(options.output)
    inputs = {Path(given).resolve() for given in filter(None, [*options.files, vars(options).get("cases")])}
    if path.exists() and {path.resolve(), path.resolve().parent} & inputs:
        raise error(None, f"{path} is among the inputs, and would be overwritten", "write to another place")
    if not path.parent.is_dir():
        raise error(None, f"cannot write {path}: there is no folder {path.parent}", "make the folder first")
    return path


def load_model(options: Namespace) -> tuple[api.Model, list[Path]]:
    paths = [Path(each) for each in options.files]
    data = [path for path in paths if is_data(path)]
    if len(data) == len(paths):
        raise error(None, "only data was given, and no model", "name a `.pgm` file or a network file too")
    model = api.load(*(path for path in paths if path not in data), set=options.settings)
    print_warnings(model.warnings)
    return model, data


def checked_queries(model: api.Model, texts: list[str]) -> list[Query]:
    queries = []
    problems: list[Diagnostic] = []
    for text in texts:
        try:
            queries.append(model.check_query(text))
        except PgmError as failure:
            problems += failure.diagnostics
    if problems:
        raise PgmError(*problems)
    return queries


def ground_model(model: api.Model, data: list[Path], options: Namespace) -> api.Network:
    network = model.ground(*data, steps=options.steps)
    print_warnings(network.warnings)
    return network


def network_or_cases(model: api.Model, data: list[Path], options: Namespace) -> "api.Network | CaseSet":
    if options.cases is None:
        return ground_model(model, data, options)
    cases = model.cases(options.cases, *data, steps=options.steps)
    print_warnings(cases.warnings)
    return cases


def query_settings(options: Namespace) -> dict[str, Any]:
    memory = None if options.memory is None else parse_bytes(options.memory)
    settings_of(options.method, memory, options.time, options.seed)  # so that a slip is reported before data is read
    names = ("method", "time", "seed", "scheduler")
    return {"memory": memory, **{name: value for name, value in vars(options).items() if name in names}}


def print_warnings(warnings: Iterable[Diagnostic]) -> None:
    for warning in warnings:
        print(warning, file=sys.stderr)
