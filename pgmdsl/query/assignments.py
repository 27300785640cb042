"""Evidence from Python: a mapping such as `{"Grade(ann, cs170)": "A"}`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pgmdsl.data.dataset import Values
from pgmdsl.diagnostics import Source, Span, counted, error, suggest
from pgmdsl.ground.evidence import Evidence, Finding, with_evidence, with_findings
from pgmdsl.ground.grounding import Grounding
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Observed
from pgmdsl.model.types import Finite, element_type, label_of, shape_of
from pgmdsl.relational.skeleton import Skeleton

_CALL = re.compile(r"\s*(`[^`]+`|[^(]*?)\s*(?:\((.*)\)\s*)?", re.DOTALL)
_INDEXED = re.compile(r"(.*)\[([\d,\s]+)\]\s*", re.DOTALL)
_PARENTHESES = re.compile(r"\(((?:`[^`]*`|[^()`])*)\)")
_ARGUMENT = re.compile(r"\s*(`[^`]+`|[^,]+)\s*,?")


def with_assignments(
    grounding: Grounding,
    evidence: Evidence,
    attributes: Mapping[str, Attribute],
    keyword: str,
    given: Mapping[str, Any],
) -> Evidence:
    """A value of None is unobserved. Variables with no arguments skip the table readers, which are slow to start."""
    keys, variables, states, others = [], [], [], {}
    for key, value in given.items():
        attribute = attributes.get(key)
        type_ = attribute.type if attribute and not attribute.arguments else None
        state = type_.state_by_label.get(label_of(value)) if isinstance(type_, Finite) and value is not None else None
        if attribute is not None and state is not None:
            keys.append(key)
            variables.append(grounding.blocks[attribute].first)
            states.append(state)
        elif value is not None:
            others[key] = value
    if keys:
        finding = Finding(
            keyword, np.array(variables), np.array(states), lambda row: _span(keys[row], given[keys[row]])
        )
        evidence = with_findings(grounding.network, evidence, [finding])
    if others:
        evidence = with_evidence(grounding, evidence, as_values(grounding.world.skeleton, attributes, keyword, others))
    return evidence


def as_values(
    skeleton: Skeleton, attributes: Mapping[str, Attribute], keyword: str, given: Mapping[str, Any]
) -> list[Values]:
    rows: dict[Observed, list[tuple[str, list[str]]]] = {}
    for key, value in given.items():
        if value is not None:
            indexed = None if key in attributes else _INDEXED.fullmatch(str(key))
            attribute, arguments = _parsed(indexed[1] if indexed else key, value, attributes)
            for element, each in _elements(attribute, indexed and indexed[2], value, _span(key, value)):
                rows.setdefault(Observed(keyword, attribute, element=element), []).append(
                    (key, [*arguments, label_of(each)])
                )
    return [_values(target, each, given, skeleton) for target, each in rows.items()]


def _elements(attribute: Attribute, index: str | None, value: Any, span: Span) -> list[tuple[int, Any]]:
    """The elements that a key and its value give. In a vector, None or NaN leaves one unobserved."""
    shape = shape_of(attribute.type)
    if index is not None:
        places = [",".join(map(str, place)) for place in np.ndindex(shape)]
        if (place := "".join(index.split())) not in places:
            raise error(span, f"{attribute.type} has no such element", "indices start at 0")
        return [(places.index(place), value)]
    if not shape:
        return [(0, value)]
    if (cells := np.array(value, object)).shape != shape:
        raise error(span, f"`{attribute.name}` is a {attribute.type}, and this is not", "give a list or an array")
    return [(at, each) for at, each in enumerate(cells.ravel()) if each is not None]


def _span(key: str, value: Any) -> Span:
    text = f"{key} = {label_of(value)}"
    return Span(Source("<evidence>", text), 0, len(text))


def _parsed(key: str, value: Any, attributes: Mapping[str, Attribute]) -> tuple[Attribute, list[str]]:
    call = _CALL.fullmatch(str(key))
    name, inside = (call[1].strip("`"), call[2]) if call and key not in attributes else (str(key), None)
    if key not in attributes and (dotted := _PARENTHESES.sub("", str(key)).strip()) in attributes and "." in dotted:
        name, inside = dotted, ", ".join(_PARENTHESES.findall(key))
    if name not in attributes:
        hint = suggest(name, attributes, 'a key names one variable, as in "Grade(ann, cs170)"')
        raise error(_span(key, value), f"no attribute named `{name}`", hint)
    attribute, arguments = attributes[name], [each.strip().strip("`") for each in _ARGUMENT.findall(inside or "")]
    if len(arguments) != len(attribute.arguments):
        message = f"`{name}` takes {counted(len(attribute.arguments), 'argument')}, not {len(arguments)}"
        raise error(
            _span(key, value), message, f"write `{attribute.signature}`, with backticks around an id with commas"
        )
    return attribute, arguments


def _values(
    target: Observed, rows: list[tuple[str, list[str]]], given: Mapping[str, Any], skeleton: Skeleton
) -> Values:
    import polars as pl

    from pgmdsl.data.cells import read_keys, read_values
    from pgmdsl.data.tables import Column

    def locate(row: int) -> Span:
        return _span(rows[row][0], given[rows[row][0]])

    attribute = target.attribute
    *columns, last = (Column(pl.Series(cells), locate, is_written=True) for cells in zip(*(row for _, row in rows)))
    keys = [read_keys(column, binder.type, skeleton) for column, binder in zip(columns, attribute.arguments)]
    return Values(target, keys, read_values(last, element_type(attribute.type), skeleton), locate)
