"""Which variable a column's header names: `Rain`, `Grade(ann, cs170)`, `Works(pc1).Head`, `Position(3)[0]`."""

import re
from collections.abc import Sequence
from itertools import combinations, islice, pairwise, product
from typing import NamedTuple

from pgmdsl.cases.opening import CaseTable
from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder
from pgmdsl.model.template import Fact, Mentioned
from pgmdsl.model.types import Finite, has_objects, shape_of
from pgmdsl.relational.skeleton import Skeleton

_MOST_SPLITS = 100


class Header(NamedTuple):
    place: int
    attribute: Attribute
    readings: Sequence[tuple[str, ...]]  # an id for each argument; an id that holds a comma makes several readings
    element: int | None = None  # if the column holds one number of a vector

    def ids(self, skeleton: Skeleton) -> tuple[str, ...]:
        def is_known(binder: Binder, name: str) -> bool:
            if isinstance(binder.type, Finite):
                return name in binder.type.state_by_label
            return skeleton.value_named(binder.type, name) is not None

        if len(self.readings) == 1:
            return self.readings[0]
        return max(self.readings, key=lambda ids: sum(map(is_known, self.attribute.arguments, ids)))


def read_headers(table: CaseTable, attributes: Sequence[Attribute]) -> list[Header]:
    """Those that name an attribute, in any letter case."""
    plain = {attribute.name: attribute for attribute in attributes if not attribute.arguments}
    by_stem: dict[str, list[Attribute]] = {}
    for attribute in attributes:
        by_stem.setdefault(_stem(attribute.name), []).append(attribute)
    headers = []
    for place in table.places:
        text = table.headers[place]
        if text in plain:
            headers.append(Header(place, plain[text], [()]))
            continue
        indexed = re.fullmatch(r"(.+?)\s*\[([\d,\s]+)\]", text, re.DOTALL)
        text = indexed[1] if indexed else text
        near = sorted(by_stem.get(_stem(text), ()), key=lambda each: not text.startswith(each.name.split(".")[0]))
        if found := next((Header(place, each, ids) for each in near if (ids := _readings(text, each))), None):
            headers.append(_with_element(found, indexed[2], table) if indexed else found)
        elif wrong := next((each for each in near if "(" in text or each.name.casefold() == text.casefold()), None):
            hint = f"a column holds one variable: write it like `{wrong.signature}`"
            raise error(table.locate(-1, place), f"the column `{text}` does not name one variable", hint)
    return headers


def _with_element(header: Header, index: str, table: CaseTable) -> Header:
    shape = shape_of(header.attribute.type)
    elements = [",".join(map(str, each)) for each in product(*map(range, shape))]
    if (index := "".join(index.split())) not in elements:
        raise error(
            table.locate(-1, header.place), f"{header.attribute.type} has no such element", "indices start at 0"
        )
    return header._replace(element=elements.index(index))


def _stem(name: str) -> str:
    return re.split(r"[.(]", name)[0].strip("` ").casefold()


def _readings(text: str, attribute: Attribute) -> list[tuple[str, ...]]:
    parts = attribute.name.split(".") if attribute.segments else [attribute.name]
    counts = [attribute.segments.count(at) for at in range(len(parts))]
    calls = (f"`?{re.escape(part)}`?" + r"\s*\((.+)\)" * bool(count) for part, count in zip(parts, counts))
    if not (match := re.fullmatch(r"\.".join(calls), text, re.IGNORECASE | re.DOTALL)):
        return []
    return [sum(lists, ()) for lists in product(*map(_splits, match.groups(), filter(None, counts)))]


def _splits(text: str, count: int) -> list[tuple[str, ...]]:
    commas = [match.start() for match in re.finditer("`[^`]*`|,", text) if match[0] == ","]
    chosen = islice(combinations(commas, count - 1), _MOST_SPLITS)
    return [tuple(text[a + 1 : b].strip().strip("`") for a, b in pairwise((-1, *cuts, len(text)))) for cuts in chosen]


def mentions(table: CaseTable, headers: Sequence[Header]) -> list[Fact]:
    """Like any evidence, headers supply the objects and the slices that nothing lists."""
    facts = {}
    for header in headers:
        text = table.headers[header.place]
        span = Span(Source(table.name, text), 0, len(text))
        for binder, (name, *others) in zip(header.attribute.arguments, zip(*header.readings)):
            if has_objects(binder.type) and set(others) <= {name} and (binder.type, name) not in facts:
                facts[binder.type, name] = Fact(Mentioned(binder.type), (ex.Named(binder.type, span, (), name),), span)
    return list(facts.values())
