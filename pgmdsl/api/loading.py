"""Models from files, from text and from other libraries."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pgmdsl.api.model import Model
from pgmdsl.check.program import check_program
from pgmdsl.check.sources import Parsed, gather
from pgmdsl.diagnostics import Source, error
from pgmdsl.files import is_data
from pgmdsl.garbage import without_collecting
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.template import TableFile
from pgmdsl.model.types import label_of
from pgmdsl.syntax.parser import parse_statement, parse_with_runs

Overrides: TypeAlias = Mapping[str, Any] | Sequence[str]


def load(*paths: str | PathLike[str], set: Overrides = ()) -> Model:
    """Check the program that these `.pgm` files and network files form.

    `set` overrides consts and params: `{"w": 1.37}` or `["w = 1.37"]`.
    """
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise error(None, "`load` takes the paths of one or more files", 'write `load("a.pgm", "b.pgm")`')
    if any("\n" in str(path) for path in paths):
        raise error(None, "this is text, not a path", "`loads` takes the text of a model")
    files = [Path(path) for path in paths]
    if data := next(filter(is_data, files), None):
        raise error(None, f"{data} is data, not a model", "give tables to `ground`, after the model is loaded")
    return load_sources(files, set)


def loads(text: str, *, set: Overrides = ()) -> Model:
    """Check a program given as text. Its paths are relative to the working folder."""
    if not isinstance(text, str):
        raise error(None, f"a {type(text).__name__} is not the text of a model", "`load` takes the path of a file")
    return load_sources([Source("<model>", text)], set)


@without_collecting()
def load_sources(sources: Sequence[Path | Source], settings: Overrides = (), parsed: Parsed | None = None) -> Model:
    """`parsed` keeps what has been read, so that a later call need not read it again."""
    parsed = {} if parsed is None else parsed
    statements, imported, tables = gather(sources, parsed)
    if isinstance(settings, Mapping):
        settings = [f"{name} = {_written(value)}" for name, value in settings.items()]
    for setting in [settings] if isinstance(settings, str) else settings:
        statements.append(parse_statement(Source("--set", f"set {setting}")))
    files = [each for each in parsed if isinstance(each, Path)]
    return Model(check_program(statements, imported, _headers_of), tables, files)


@without_collecting()
def extended(model: Model, source: Source) -> Model:
    """The model with these statements after its own."""
    statements = [*model.program.statements, *parse_with_runs(source)]
    return model.with_program(check_program(statements, model.program.template.imported, _headers_of))


def from_pgmpy(network: Any) -> Model:
    """The model of a pgmpy Bayesian or Markov network."""
    from pgmdsl.formats import peers

    return of_tables(peers.from_pgmpy(network))


def from_pyagrum(network: Any) -> Model:
    """The model of a pyAgrum Bayesian network or Markov random field."""
    from pgmdsl.formats import peers

    return of_tables(peers.from_pyagrum(network))


def of_tables(network: TableNetwork) -> Model:
    return Model(check_program([], network, _headers_of))


def _written(value: Any) -> str:
    value = np.asarray(value).tolist() if hasattr(value, "__array__") else value
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"`{_written(key)}`: {_written(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_written, value))}]"
    return label_of(value)


def _headers_of(file: TableFile) -> Sequence[str]:
    from pgmdsl.data.tables import read_headers  # polars is slow to import

    return read_headers(file)
