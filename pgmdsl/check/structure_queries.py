"""The queries `independent`, `parents` and `blanket`. Each variable in them is checked as if `P` asked for it."""

from collections.abc import Callable

from pgmdsl.check.reads import attribute_path
from pgmdsl.check.scope import Names, Scope
from pgmdsl.check.types import resolve_binders
from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Query
from pgmdsl.model.types import BOOL, base_of
from pgmdsl.syntax import tree

_EXAMPLES = {"independent": "independent(X; Y | Z, C = c)", "parents": "parents(X)", "blanket": "blanket(X)"}
STRUCTURE_KINDS = tuple(_EXAMPLES)


def check_structure_query(syntax: tree.Query, names: Names, check: Callable[[tree.Query, Names], Query]) -> Query:
    """Its `parts` are the groups between semicolons, and then the bare conditions."""
    kind, scope = syntax.kind.text, Scope(names, names_objects=True)
    if len(syntax.targets) != (2 if kind == "independent" else 1):
        takes = "two groups of variables, with `;` between them" if kind == "independent" else "one group of variables"
        raise error(syntax.span, f"`{kind}` takes {takes}", f"write `{_EXAMPLES[kind]}`")
    if kind != "independent" and (stray := next((each for each in syntax.conditions if not _is_do(each)), None)):
        raise error(stray.span, f"`{kind}` takes no condition but `do(...)`", "`independent` takes a context")

    def part(target: tree.Expr, generator: tree.Generator | None) -> Query:
        return check(tree.Query(syntax.span, tree.Name(syntax.span, "P"), ((target,),), generator, ()), names)

    def generator_for(target: tree.Expr) -> tree.Generator | None:
        """A whole attribute may stand beside one that the generator ranges over."""
        if not syntax.generator or not isinstance(target, tree.Name):
            return syntax.generator
        inner = scope.binding(resolve_binders(syntax.generator.binders, scope), syntax.span)
        return None if attribute_path(target, inner) else syntax.generator

    bare = [each for each in syntax.conditions if _is_bare(each, scope)]
    fixed = tuple(each for each in syntax.conditions if not any(each is other for other in bare))
    context = check(tree.Query(syntax.span, tree.Name(syntax.span, "loglik"), (), None, fixed), names)
    groups = [tuple(part(each, generator_for(each)) for each in group) for group in syntax.targets]
    return context._replace(kind=kind, parts=(*groups, tuple(part(each, None) for each in bare)))


def _is_do(syntax: tree.Expr) -> bool:
    return isinstance(syntax, tree.Call) and isinstance(syntax.callee, tree.Name) and syntax.callee.is_word("do")


def _is_bare(syntax: tree.Expr, scope: Scope) -> bool:
    """A variable, a whole attribute or a quantity, whose value is known but not stated."""
    if _is_do(syntax):
        return False
    if isinstance(syntax, tree.Name | tree.Call | tree.FieldOf) and attribute_path(syntax, scope):
        return True
    checked = scope.expr(syntax)
    return isinstance(checked, ex.Read) or base_of(checked.type) != BOOL
