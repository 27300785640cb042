"""Queries, and evidence that is added to a network after it is ground."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pgmdsl.check.analysis_queries import MEASURES, STRUCTURE_KINDS, check_analysis_query
from pgmdsl.check.evidence import check_evidence, is_intervention
from pgmdsl.check.names import Names
from pgmdsl.check.reads import attribute_path
from pgmdsl.check.scope import Scope, forbid_draws, present
from pgmdsl.check.types import resolve_binders
from pgmdsl.diagnostics import error, listing, suggest
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Observation, Query
from pgmdsl.model.types import BOOL, REAL, UNKNOWN, base_of
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.syntax import tree

# The fewest and the most expressions that each kind takes.
_TARGETS = {"P": (1, None), "filter": (1, None), "E": (1, 1), "map": (0, None), "loglik": (0, 0), "logZ": (0, 0)}
_TARGETS["stationary"] = (1, 1)
QUERY_KINDS = (*_TARGETS, *MEASURES, *STRUCTURE_KINDS)


@contextmanager
def checking_more(names: Names, skeleton: Skeleton | None) -> Iterator[Names]:
    """The names of a checked program, for one more query or piece of evidence. Raises its errors at the end."""
    names = replace(names, problems={}, awaits_data=skeleton is None)
    if skeleton is not None:
        names.classes_of = skeleton.classes_of
    with names.reporting():
        yield names
    names.raise_errors()


def check_query(syntax: tree.Query, names: Names) -> Query:
    kind, span = syntax.kind.text, syntax.span
    if kind in (*STRUCTURE_KINDS, *MEASURES):
        return check_analysis_query(syntax, names, check_query)
    if kind not in _TARGETS:
        hint = suggest(kind, QUERY_KINDS, f"the queries are {listing(QUERY_KINDS, 20)}; try `P({span.text})`")
        raise error(syntax.kind.span, f"there is no query `{kind}`", hint)
    written = _targets(syntax)
    outer = Scope(names, names_objects=True)
    binders = resolve_binders(syntax.generator.binders, outer) if syntax.generator else ()
    scope = outer.binding(binders, span)
    guard: ex.Expr = ex.constant(1, BOOL, span)
    if syntax.generator and syntax.generator.guard:
        guard = replace(scope, known_only="the `where` of a query").condition(syntax.generator.guard)
        forbid_draws(guard, "a query", "draws belong after `~`")
    if kind == "E" and (whole := _whole_attribute(written[0], scope)):
        binders, guard = whole.plate.binders, ex.all_of(list(whole.plate.guards), span)
        read = ex.Read(whole.type, written[0].span, tuple(ex.variable(each, span) for each in whole.arguments), whole)
        targets: tuple[ex.Expr | Attribute, ...] = (scope.coerce(read, REAL),)
    else:
        targets = tuple(_target(target, kind, len(written) == 1 or kind == "map", scope) for target in written)
    conditions = tuple(observation for each in syntax.conditions for observation in _condition(each, outer))
    return Query(kind, targets, binders, guard, conditions, span)


def check_retraction(syntax: tree.Retract, names: Names) -> Query:
    """It names variables in the way that `map` does."""
    return check_query(tree.Query(syntax.span, tree.Name(syntax.span, "map"), (syntax.targets,), None, ()), names)


def _targets(syntax: tree.Query) -> tuple[tree.Expr, ...]:
    kind, generator = syntax.kind.text, syntax.generator
    if len(syntax.targets) > 1:
        raise error(syntax.span, f"`{kind}` takes no `;`", "separate its variables with commas")
    written = syntax.targets[0] if syntax.targets else ()
    least, most = (1, 1) if generator and kind in ("P", "filter", "E") else _TARGETS[kind]
    if len(written) < least or (most is not None and len(written) > most) or (generator and not written):
        example = {0: f"{kind}()", 1: f"{kind}(X)", None: f"{kind}(X, Y | Z = z)"}[most]
        raise error(syntax.span, f"`{kind}` cannot take {len(written)} expressions here", f"write `{example}`")
    if generator and generator.fallback:
        raise error(generator.fallback.span, "only an aggregate has an `else`", "remove it")
    if kind == "logZ" and not all(map(is_intervention, syntax.conditions)):
        raise error(syntax.span, "`logZ` ignores evidence", "`loglik(| ...)` gives the log probability of conditions")
    return written


def _whole_attribute(syntax: tree.Expr, scope: Scope) -> Attribute | None:
    """The attribute whose every instance a bare name asks about."""
    path = attribute_path(syntax, scope) if isinstance(syntax, tree.Name | tree.FieldOf) and not scope.locals else None
    return path.attribute if path and path.attribute.arguments and not path.written else None


def _target(syntax: tree.Expr, kind: str, may_be_whole: bool, scope: Scope) -> ex.Expr | Attribute:
    if may_be_whole and (attribute := _whole_attribute(syntax, scope)):
        return attribute
    scope = replace(scope, names_objects=False) if isinstance(syntax, tree.Name) else scope
    target = scope.number(syntax) if kind == "E" else present(scope.expr(syntax))
    target = replace(target, span=syntax.span)  # a def's body is named as it was called
    forbid_draws(target, "a query", "draws belong after `~`: give this one an attribute")
    if kind == "map" and target.type == REAL and not isinstance(target, ex.Read):
        raise error(target.span, "`map` takes finite variables", "ask for the mean of a Real with `E` or `P`")
    return target


def _condition(syntax: tree.Expr, scope: Scope) -> list[Observation]:
    if isinstance(syntax, tree.Call) and is_intervention(syntax):
        settings = [tree.Evidence(item.span, "do", item.value, None, None) for item in syntax.arguments]
        return [check_evidence(setting, scope) for setting in settings]
    if isinstance(syntax, tree.Name | tree.Call | tree.FieldOf):
        type_ = base_of(scope.expr(syntax).type)
        if type_ not in (BOOL, UNKNOWN):
            value = getattr(type_, "labels", ("value",))[0]
            hint = f"say which value, as in `{syntax.span.text} = {value}`"
            raise error(syntax.span, f"`{syntax.span.text}` is not a Bool, so it is not a condition", hint)
    return [check_evidence(tree.Evidence(syntax.span, "observe", syntax, None, None), scope)]
