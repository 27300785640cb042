"""Gathering a program from its files and their imports."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pgmdsl.diagnostics import Diagnostic, PgmError, Source, Span, error, listing, suggest
from pgmdsl.files import format_of, is_data, read_source
from pgmdsl.formats import is_network_file, read_networks
from pgmdsl.model.imported import TableNetwork
from pgmdsl.syntax import tree
from pgmdsl.syntax.grammar import shipped_folder
from pgmdsl.syntax.parser import parse_with_runs

Parsed: TypeAlias = dict[Path | Source, list[tree.Statement] | TableNetwork]
_Step: TypeAlias = Path | Source | tree.Import | list[tree.Statement]  # something to read, or statements to add


class Gathered(NamedTuple):
    statements: list[tree.Statement]
    imported: TableNetwork
    tables: list[Path]


def gather(sources: Sequence[Path | Source], parsed: Parsed) -> Gathered:
    """Each file once, with its imports before it. Raises the syntax errors of all the files together."""
    gatherer = _Gatherer(parsed)
    pending: list[_Step] = [*reversed(sources)]
    problems: list[Diagnostic] = []
    while pending:
        try:
            pending += reversed(gatherer.take(pending.pop()))
        except PgmError as failure:
            problems += failure.diagnostics
    if problems:
        raise PgmError(*problems)
    parts = [[each for part in column for each in part] for column in zip(*gatherer.networks)]
    return Gathered(gatherer.statements, TableNetwork(*parts), gatherer.tables)


class _Gatherer:
    def __init__(self, parsed: Parsed) -> None:
        self.statements: list[tree.Statement] = []
        self.networks: list[TableNetwork] = []
        self.tables: list[Path] = []
        self._parsed = parsed
        self._seen: set[Path] = set()

    def take(self, step: _Step) -> Sequence[_Step]:
        """Returns the steps that it leads to."""
        if isinstance(step, list):
            self.statements += (each for each in step if not isinstance(each, tree.Import))
            return ()
        source, named_at = (_imported_path(step), step.span) if isinstance(step, tree.Import) else (step, None)
        if isinstance(source, Path):
            if (whole := source.resolve()) in self._seen:
                return ()
            self._seen.add(whole)
            if is_data(source):
                self.tables.append(source)
                return ()
        if source not in self._parsed:
            self._parsed[source] = _read(source, named_at) if isinstance(source, Path) else parse_with_runs(source)
        if isinstance(content := self._parsed[source], TableNetwork):
            self.networks.append(content)
            return content.programs
        return [*(each for each in content if isinstance(each, tree.Import)), content]


def _read(path: Path, named_at: Span | None) -> list[tree.Statement] | TableNetwork:
    if is_network_file(path) and path.exists():
        return read_networks([path])
    if format_of(path) not in (".pgm", "") and path.exists():
        hint = "a model's name ends in .pgm, and a table's in .csv, .tsv or .parquet; `load` reads any other table"
        raise error(named_at, f"cannot tell what {path} holds", hint)
    return parse_with_runs(read_source(path, named_at))


@cache
def _modules() -> dict[str, Path]:
    return {f"std.{path.stem}": path for path in sorted(shipped_folder("stdlib").glob("*.pgm"))}


def module_with(definition: str) -> str | None:
    """The module of the standard library that has a def of this name."""
    return next((name for name, path in _modules().items() if f"\ndef {definition}(" in read_source(path).text), None)


def _imported_path(statement: tree.Import) -> Path:
    if isinstance(statement.target, tree.String):
        return Path(statement.span.source.name).parent / statement.target.text
    name, modules = ".".join(part.text for part in statement.target), _modules()
    if name not in modules:
        otherwise = f'the modules are {listing(modules)}; import a file of your own as `import "name.pgm"`'
        raise error(statement.span, f"there is no module `{name}`", suggest(name, modules, otherwise))
    return modules[name]
