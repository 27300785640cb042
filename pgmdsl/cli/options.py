"""From the options that commands share to models, networks, settings and paths."""

import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pgmdsl import api
from pgmdsl.api.options import Options, settings_of
from pgmdsl.api.outputs import checked_output
from pgmdsl.diagnostics import Diagnostic, PgmError, error
from pgmdsl.files import is_data
from pgmdsl.syntax.tree import Query

if TYPE_CHECKING:
    from pgmdsl.api.cases import CaseSet

T = TypeVar("T")
MOST_ROWS_ON_A_TERMINAL = 50


def output_path(options: Namespace, model: api.Model | None = None) -> Path:
    """The path after `-o`, unless that is an input: one that is named, or that the model reads."""
    named = filter(None, [*options.files, vars(options).get("cases")])
    return checked_output(Path(options.output), [*named, *(model.files if model else ())])


def load_model(options: Namespace) -> tuple[api.Model, list[Path]]:
    paths = [Path(each) for each in options.files]
    for path in (path for path in paths if re.fullmatch(r"\w+\(.*\)", str(path)) and not path.exists()):
        raise error(None, f"there is no file {path}", "a query needs `-q` before it")
    data = [path for path in paths if is_data(path)]
    if len(data) == len(paths):
        raise error(None, "only data was given, and no model", "name a `.pgm` file or a network file too")
    model = api.load(*(path for path in paths if path not in data), set=options.settings)
    print_warnings(model.warnings)
    return model, data


def checked_all(check: Callable[[Any], T], queries: Iterable[str | Query]) -> list[T]:
    """Check each query, and report the errors of them all."""
    checked = []
    problems: list[Diagnostic] = []
    for query in queries:
        try:
            checked.append(check(query))
        except PgmError as failure:
            problems += failure.diagnostics
    if problems:
        raise PgmError(*problems)
    return checked


def ground_model(model: api.Model, data: list[Path], options: Namespace, queries: Sequence[Query] = ()) -> api.Network:
    network = model.ground_for(queries, data, {}, options.steps)
    print_warnings(network.warnings)
    return network


def network_or_cases(
    model: api.Model, data: list[Path], options: Namespace, queries: Sequence[Query] = ()
) -> "api.Network | CaseSet":
    if options.cases is None:
        return ground_model(model, data, options, queries)
    cases = model.cases(options.cases, *data, steps=options.steps)
    print_warnings(cases.warnings)
    return cases


def query_settings(options: Namespace) -> dict[str, Any]:
    """The keywords for a query, checked now so that a slip is reported before any data is read."""
    keywords = {name: value for name, value in vars(options).items() if name in Options.__annotations__}
    settings_of(**keywords)
    if (memory := keywords.get("memory")) and memory.isdecimal() and 0 < int(memory) < 1000:
        hint = f"give it a unit, as in {memory}GB"
        print_warnings([Diagnostic(None, f"`--memory {memory}` is only {memory} bytes", hint, "warning")])
    return keywords | ({"scheduler": options.scheduler} if "scheduler" in options else {})


def print_warnings(warnings: Iterable[Diagnostic]) -> None:
    for warning in warnings:
        print(warning, file=sys.stderr)


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
