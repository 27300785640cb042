"""`observe X(ann) = value` with nothing but bare words, read directly: a program may hold 100,000 of them."""

from pgmdsl.check.scope import Names
from pgmdsl.check.types import label_of
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Fact, Observed
from pgmdsl.model.types import BOOL, REAL, TIME, Class, Finite, Type
from pgmdsl.syntax import tree


def plain_fact(syntax: tree.Evidence, names: Names) -> Fact | None:
    """None for anything else, right or wrong, which is left to the checker of expressions."""
    call = syntax.subject
    if syntax.likelihood or not isinstance(call, tree.Call) or not isinstance(call.callee, tree.Name):
        return None
    attribute = names.attributes.get(call.callee.text)
    if attribute is None or not 0 < len(attribute.arguments) == len(call.arguments):
        return None
    parts = [_key(item, binder.type, names) for item, binder in zip(call.arguments, attribute.arguments)]
    parts.append(_value(syntax, attribute.type, names))
    found = tuple(part for part in parts if part is not None)
    return Fact(Observed(syntax.keyword, attribute), found, syntax.span) if len(found) == len(parts) else None


def _key(item: tree.Item, type_: Type, names: Names) -> ex.Expr | None:
    word = item.value
    if item.key or not isinstance(word, tree.Name | tree.Number) or word.text in names.declared:
        return None
    is_id = isinstance(type_, Class) or (type_ == TIME and word.span.text.isdecimal())
    return ex.Named(type_, word.span, (), word.text) if is_id else None


def _value(syntax: tree.Evidence, type_: Type, names: Names) -> ex.Expr | None:
    value = syntax.value
    if value is None:
        return ex.constant(1, BOOL, syntax.span) if type_ == BOOL else None
    label = label_of(value)
    if label is None or label in names.declared or label != value.span.text:
        return None
    if isinstance(type_, Finite) and label in type_.state_by_label:
        return ex.constant(float(type_.values[type_.state_by_label[label]]), type_, value.span)
    return ex.constant(float(label), REAL, value.span) if type_ == REAL and not isinstance(value, tree.Name) else None
