"""The queries `entropy(X | Z)` and `information(X; Y | Z)`."""

from collections.abc import Callable

from pgmdsl.check.scope import Names, Scope
from pgmdsl.diagnostics import error
from pgmdsl.model.template import Query
from pgmdsl.model.types import BOOL, base_of
from pgmdsl.syntax import tree

MEASURES = ("entropy", "information")


def check_measure(syntax: tree.Query, names: Names, check: Callable[[tree.Query, Names], Query]) -> Query:
    """Its `parts` are X, perhaps Y, and the bare conditions Z, each as one `P` for each variable."""
    sides, scope = _sides(syntax), Scope(names, names_objects=True)
    bare = tuple(each for each in syntax.conditions if _is_bare(each, scope))
    fixed = tuple(each for each in syntax.conditions if each not in bare)

    def part(target: tree.Expr, generator: tree.Generator | None) -> Query:
        return check(tree.Query(syntax.span, tree.Name(syntax.span, "P"), ((target,),), generator, ()), names)

    parts = [tuple(part(target, syntax.generator) for target in side) for side in sides]
    parts.append(tuple(part(target, None) for target in bare))
    conditions = check(tree.Query(syntax.span, tree.Name(syntax.span, "loglik"), (), None, fixed), names)
    return conditions._replace(kind=syntax.kind.text, parts=tuple(parts))


def _sides(syntax: tree.Query) -> tuple[tuple[tree.Expr, ...], ...]:
    kind, sides = syntax.kind.text, syntax.targets or ((),)
    if kind == "entropy" and len(sides) > 1:
        raise error(syntax.span, "`entropy` takes no `;`", "separate its variables with commas, or ask `information`")
    if kind == "information" and len(sides) != 2:
        hint = "write `information(X; Y)` or `information(X, W; Y | Z)`"
        raise error(syntax.span, "`information` takes two lists of variables, with a `;` between them", hint)
    if syntax.generator and not sides[0]:
        raise error(syntax.span, "`for` needs a variable before it", "write `entropy(X(p) for p: Person)`")
    return sides


def _is_bare(syntax: tree.Expr, scope: Scope) -> bool:
    """Whether a condition is averaged over. `Z`, `Z(a)` and `A + B` are; `Z = z`, `not Z` and `do(...)` are fixed."""
    if isinstance(syntax, tree.Call) and isinstance(syntax.callee, tree.Name) and syntax.callee.is_word("do"):
        return False
    return isinstance(syntax, tree.Name | tree.Call | tree.FieldOf) or base_of(scope.expr(syntax).type) != BOOL
