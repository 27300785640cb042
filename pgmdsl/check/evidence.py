"""`observe`, `given` and `do`, as conditions or likelihoods."""

from pgmdsl.check.labels import by_state, label_of
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Scope, forbid_draws
from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.imported import TableFinding
from pgmdsl.model.template import Observation
from pgmdsl.model.types import BOOL, Finite, Type, is_unbounded
from pgmdsl.syntax import tree
from pgmdsl.syntax.spelling import LOGICAL_WORDS


def check_evidence(syntax: tree.Evidence, scope: Scope) -> Observation:
    if syntax.likelihood is not None:
        return _likelihood(syntax, syntax.likelihood, scope)
    written = syntax.subject if syntax.value is None else tree.Binary(syntax.span, "==", syntax.subject, syntax.value)
    subject = scope.condition(written)
    value = syntax.value
    if isinstance(value, tree.Binary) and _is_bare_logic(value) and not ex.as_assignment(subject):
        hint = f"write `== ({value.span.text})`, or write `==` without the parentheses to compare first"
        raise error(value.span, "it is unclear how much of this the `=` covers", hint)
    forbid_draws(subject, "evidence", "give the draw an attribute, and observe that")
    if syntax.keyword == "do" and not scope.names.has_errors and not all(map(ex.as_assignment, ex.conjuncts(subject))):
        raise error(subject.span, "an intervention sets an attribute to a value", "write `X(object) = value` in it")
    return Observation(syntax.keyword, subject, None, syntax.span)


def is_intervention(syntax: tree.Expr) -> bool:
    """Whether a condition of a query is `do(...)`."""
    return isinstance(syntax, tree.Call) and isinstance(syntax.callee, tree.Name) and syntax.callee.is_word("do")


def _is_bare_logic(syntax: tree.Binary) -> bool:
    return syntax.operator in LOGICAL_WORDS and syntax.span.start == syntax.left.span.start


def _likelihood(syntax: tree.Evidence, weights: tree.Expr, scope: Scope) -> Observation:
    subject = scope.expr(syntax.subject)
    if is_unbounded(subject.type):
        hint = "observe a noisy reading of it, or write a `factor`"
        raise error(syntax.subject.span, "a likelihood is evidence about a finite attribute", hint)
    if not isinstance(subject, ex.Read) or syntax.value or syntax.keyword == "do":
        hint = "write `observe X(object) likelihood {value: weight, ...}`"
        raise error(syntax.subject.span, "a likelihood is evidence about one attribute", hint)
    pairs = tuple((value, scope.number(weight)) for value, weight in _weighed(weights, subject.type, scope))
    if random := next((weight for _, weight in pairs if not weight.is_known), None):
        raise error(random.span, "a likelihood weight cannot be random", "write a `factor` instead")
    return Observation(syntax.keyword, subject, pairs, syntax.span)


def _weighed(weights: tree.Expr, type_: Type, scope: Scope) -> list[tuple[ex.Expr, tree.Expr]]:
    if isinstance(type_, Finite):
        entries = by_state(weights, type_, may_omit=True).items()
        return [(ex.constant(type_.held_as[state], type_, entry.span), entry) for state, entry in entries]
    items = weights.items if isinstance(weights, tree.Braces) else ()
    keys = [item.key for item in items if item.key]
    if not items or len({label_of(key) for key in keys}) < len(items):
        raise error(weights.span, "expected each object once, with its weight", "write `{object: weight, ...}`")
    return [(scope.argument(key, type_), item.value) for key, item in zip(keys, items)]


def check_finding(finding: TableFinding, names: Names) -> Observation:
    """Evidence that came with an imported network."""
    attribute, span = names.attributes.get(finding.name), finding.span
    if (
        attribute is None
        or not isinstance(type_ := attribute.type, Finite)
        or finding.state not in type_.state_by_label
    ):
        message = f"there is no variable `{finding.name}` with the value `{finding.state}`"
        raise error(span, message, "give this evidence together with its own network")
    value = ex.constant(type_.values[type_.state_by_label[finding.state]], type_, span)
    return Observation("observe", ex.Apply(BOOL, span, (ex.Read(type_, span, (), attribute), value), "=="), None, span)
