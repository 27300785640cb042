"""Checking a whole program: declarations first, then plates, then everything that reads them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pgmdsl.check import facts
from pgmdsl.check.constants import check_constant
from pgmdsl.check.declarations import declare, declare_fields, declare_imported, register_values
from pgmdsl.check.defs import check_unread_arguments
from pgmdsl.check.evidence import check_evidence, check_finding
from pgmdsl.check.expressions import check_expression
from pgmdsl.check.ids import WrittenIds
from pgmdsl.check.labels import label_of
from pgmdsl.check.names import Names
from pgmdsl.check.placing import Placed, Placer
from pgmdsl.check.queries import check_query, check_retraction
from pgmdsl.check.scope import Scope, forbid_draws, invalid
from pgmdsl.check.sources import gather
from pgmdsl.check.types import named_type, resolve_relation
from pgmdsl.diagnostics import PgmError, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Relation
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.template import Cpd, Fact, Factor, Load, Observation, TableFile, Template
from pgmdsl.model.types import REAL, TIME, UNKNOWN, is_unbounded
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_run

_HeadersOf = Callable[[TableFile], Sequence[str]]  # the columns of a file that is loaded


class Program(NamedTuple):
    """A template, with its queries and the names that any query is checked against."""

    template: Template
    names: Names
    statements: Sequence[tree.Statement]
    amendments: Sequence[tree.Evidence | tree.Retract]  # applied in order, once the network is ground

    @property
    def queries(self) -> list[tree.Query]:
        return [statement for statement in self.statements if isinstance(statement, tree.Query)]


def check_program(statements: Sequence[tree.Statement], imported: TableNetwork, headers_of: _HeadersOf) -> Program:
    """Raises every error in the program at once."""
    names = Names(check_expression)
    declare_imported(imported.nodes, names)
    declare(statements, names)
    register_values(statements, names)
    fields = declare_fields(statements, names)
    placer = Placer(names)
    placer.walk(statements, Scope(names))
    for constant in (each for each in statements if isinstance(each, tree.Constant)):
        with names.reporting():  # In order, so that a long chain of them needs no deep recursion.
            check_constant(constant, Scope(names))
    cpds, factors = _check_bodies(placer.placed, names)
    for scope in placer.def_scopes:
        check_unread_arguments(scope)
    data, amendments = _check_data(statements, imported, names, headers_of)
    relations = _check_unread(statements, names)
    names.raise_errors()
    classes = [named_type(each.name, names) for each in names.types.values() if isinstance(each, tree.Class)]
    template = Template(
        classes=(*classes, TIME) if names.uses_time else tuple(classes),
        relations=tuple(relations),
        fields=tuple(fields),
        attributes=tuple(names.attributes.values()),
        cpds=tuple(cpds),
        imported=imported,
        factors=tuple(factors),
        components=tuple(placer.components),
        data=tuple(data),
        warnings=tuple(names.problems),
    )
    return Program(template, names, statements, amendments)


def _check_bodies(placed: list[Placed], names: Names) -> tuple[list[Cpd], list[Factor]]:
    cpds, factors = [], []
    for statement, scope in placed:
        with names.reporting():
            if isinstance(statement, tree.Factor):
                factors.append(_factor(statement, scope))
            elif statement.cpd is not None:
                cpds.append(_cpd(statement, statement.cpd, scope))
    return cpds, factors


def _cpd(syntax: tree.Attribute, body: tree.Expr, scope: Scope) -> Cpd:
    attribute = scope.owner
    if attribute is None:
        scope.expr(body, UNKNOWN)
        raise PgmError()
    value = scope.value(body, attribute.type)
    if syntax.deterministic:
        forbid_draws(value, "an attribute defined with `=`", "write `~` in place of `=`")
    if is_unbounded(attribute.type):
        return Cpd(attribute, value)
    if isinstance(value, ex.Draw) and value.type == REAL:
        hint = "for values that are equally likely write `Choice(1 for x: T)`; round a Real with `floor`"
        raise error(body.span, f"{value.family} draws a Real, but `{attribute.name}` is {attribute.type}", hint)
    return Cpd(attribute, ex.Apply(attribute.type, body.span, (value,), "state"))


def _factor(syntax: tree.Factor, scope: Scope) -> Factor:
    label = syntax.label and label_of(syntax.label)
    if syntax.label and label is None:
        raise error(syntax.label.span, "a label is a name", f"write `{syntax.keyword} name: expression`")
    value = scope.condition(syntax.value) if syntax.keyword == "constraint" else scope.number(syntax.value)
    forbid_draws(value, f"a {syntax.keyword}", "draws belong after `~`: give this one an attribute")
    return Factor(syntax.keyword, label, scope.plate, value, syntax.value.span, scope.component)


def with_files(program: Program, paths: Sequence[Path], headers_of: _HeadersOf) -> Program:
    """With one world's own facts and evidence, checked against the declarations that all worlds share."""
    own = gather(paths, {}).statements
    for other in (each for each in own if not isinstance(each, tree.Skeleton | tree.Evidence | tree.Run | tree.Load)):
        hint = "the model is the same in every world: move this to it"
        raise error(other.span, "a world's file holds only `skeleton`, `load` and evidence", hint)
    names, statements = replace(program.names, problems={}), [*program.statements, *own]
    data, amendments = _check_data(statements, program.template.imported, names, headers_of)
    names.raise_errors()
    return Program(replace(program.template, data=tuple(data)), names, statements, amendments)


def _check_data(
    statements: Sequence[tree.Statement], imported: TableNetwork, names: Names, headers_of: _HeadersOf
) -> tuple[list[Fact | Observation | Load], list[tree.Evidence | tree.Retract]]:
    data: list[Fact | Observation | Load] = []
    amendments: list[tree.Evidence | tree.Retract] = []
    written = [fact for each in statements if isinstance(each, tree.Skeleton) for fact in each.facts]
    evidence = (each for each in statements if isinstance(each, tree.Evidence | tree.Run))
    names.classes_of = WrittenIds([*written, *evidence], names).classes_of
    for statement in statements:
        with names.reporting():
            if isinstance(statement, tree.Retract):
                amendments.append(statement)
                check_retraction(statement, replace(names, awaits_data=True))
            elif isinstance(statement, tree.Evidence | tree.Run) and amendments:
                for each in parse_run(statement.span) if isinstance(statement, tree.Run) else [statement]:
                    amendments.append(each)
                    with names.reporting():
                        check_evidence(each, Scope(replace(names, awaits_data=True), names_objects=True))
            elif isinstance(statement, tree.Evidence | tree.Skeleton | tree.Run):
                data += facts.check_written(statement, names)
            elif isinstance(statement, tree.Load):
                data.append(facts.check_load(statement, names, headers_of))
            elif isinstance(statement, tree.Query):
                check_query(statement, replace(names, awaits_data=True))
    with names.reporting():
        data += (check_finding(finding, names) for finding in imported.findings)
    return data, amendments


def _check_unread(statements: Sequence[tree.Statement], names: Names) -> list[Relation]:
    """Check the declarations that nothing has needed so far. Returns all the relations."""
    relations = []
    for statement in statements:
        with names.reporting():
            if isinstance(statement, tree.Relation):
                relations.append(resolve_relation(statement, names))
            elif isinstance(statement, tree.Def) and statement.name.text not in names.called:
                _check_uncalled(statement, names)
    return relations


def _check_uncalled(definition: tree.Def, names: Names) -> None:
    """Only a call tells what the parameters are, so all that can be found is a name that means nothing."""
    trial = replace(names, problems={})
    unknown = {each.name.text: invalid(each.span) for each in definition.parameters}
    with suppress(PgmError):
        Scope(trial, unknown, expanding=(definition.name.text,)).expr(definition.body, UNKNOWN)
    for problem in trial.problems:
        word = problem.span.text if problem.span else ""
        if word.isidentifier() and word not in unknown and word not in names.declared:
            names.problems[problem] = None
