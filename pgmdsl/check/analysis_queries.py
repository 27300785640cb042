"""The queries about structure and information. Each variable in them is checked as if `P` asked for it."""

from collections.abc import Callable

from pgmdsl.check.evidence import is_intervention
from pgmdsl.check.names import Names
from pgmdsl.check.reads import attribute_path
from pgmdsl.check.scope import Scope
from pgmdsl.check.types import resolve_binders
from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Query
from pgmdsl.model.types import BOOL, base_of
from pgmdsl.syntax import tree

STRUCTURE_KINDS = ("independent", "parents", "blanket")
MEASURES = ("entropy", "information")
_EXAMPLES = {
    "independent": "independent(X; Y | Z, C = c)",
    "information": "information(X, W; Y | Z)",
    "entropy": "entropy(X, Y | Z)",
    "parents": "parents(X)",
    "blanket": "blanket(X)",
}


def check_analysis_query(syntax: tree.Query, names: Names, check: Callable[[tree.Query, Names], Query]) -> Query:
    """Its `parts` are the groups between semicolons, and then the bare conditions, with one `P` for each variable."""
    sides, scope = _sides(syntax), Scope(names, names_objects=True)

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
    groups = [tuple(part(each, generator_for(each)) for each in group) for group in sides]
    return context._replace(kind=syntax.kind.text, parts=(*groups, tuple(part(each, None) for each in bare)))


def _sides(syntax: tree.Query) -> tuple[tuple[tree.Expr, ...], ...]:
    kind = syntax.kind.text
    sides, example = syntax.targets or ((),) * (kind == "entropy"), _EXAMPLES[kind]
    if len(sides) != 1 + example.count(";"):
        takes = "two groups of variables, with `;` between them" if ";" in example else "one group of variables"
        raise error(syntax.span, f"`{kind}` takes {takes}", f"write `{example}`")
    if "|" not in example and (stray := next((each for each in syntax.conditions if not is_intervention(each)), None)):
        raise error(stray.span, f"`{kind}` takes no condition but `do(...)`", "`independent` takes a context")
    if syntax.generator and not sides[0]:
        raise error(syntax.span, "`for` needs a variable before it", "write `entropy(X(p) for p: Person)`")
    return sides


def _is_bare(syntax: tree.Expr, scope: Scope) -> bool:
    """Whether its value is known but not stated. So are `Z`, `Z(a)` and `A + B`, but not `Z = z` or `not Z`."""
    if isinstance(syntax, tree.Name | tree.Call | tree.FieldOf):
        return not is_intervention(syntax)
    checked = scope.expr(syntax)
    return isinstance(checked, ex.Read) or base_of(checked.type) != BOOL
