"""One world's own facts and evidence, checked against the declarations that all worlds share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pgmdsl.check.facts import check_finding
from pgmdsl.check.program import Program, check_data
from pgmdsl.check.sources import gather
from pgmdsl.diagnostics import error
from pgmdsl.model.template import TableFile
from pgmdsl.syntax import tree


def with_files(program: Program, paths: Sequence[Path], headers_of: Callable[[TableFile], Sequence[str]]) -> Program:
    own = gather(paths, {}).statements
    for other in (each for each in own if not isinstance(each, tree.Skeleton | tree.Evidence | tree.Run | tree.Load)):
        hint = "the model is the same in every world: move this to it"
        raise error(other.span, "a world's file holds only `skeleton`, `load` and evidence", hint)
    names, statements = replace(program.names, problems={}), [*program.statements, *own]
    data, amendments = check_data(statements, names, headers_of)
    data += (check_finding(finding, names) for finding in program.template.imported.findings)
    names.raise_errors()
    return Program(replace(program.template, data=tuple(data)), names, statements, amendments)
