"""Which classes a bare id belongs to, for the places where no type says so: `ann.age`, or `Sibling(ann, bob)`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat

from pgmdsl.check.labels import label_of
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Scope
from pgmdsl.check.types import integer_range, named_type, resolve_relation
from pgmdsl.diagnostics import PgmError
from pgmdsl.model.types import Class, Type
from pgmdsl.syntax import tree
from pgmdsl.syntax.runs import rows


class WrittenIds:
    """As far as these facts show. In a load block, an id is a column's name."""

    def __init__(self, facts: Sequence[tree.Fact | tree.Evidence | tree.Run], names: Names) -> None:
        self._facts = facts
        self._names = names

    def classes_of(self, label: str) -> set[Type]:
        """With their ancestors."""
        labelled, ranges = self._types
        number = int(label) if label.removeprefix("-").isdecimal() else None
        types = [*labelled.get(label, ()), *(type_ for ids, type_ in ranges if number is not None and number in ids)]
        return {each for type_ in types for each in (type_.lineage if isinstance(type_, Class) else [type_])}

    @cached_property
    def _types(self) -> tuple[dict[str | None, set[Type]], list[tuple[range, Type]]]:
        labelled: dict[str | None, set[Type]] = {}
        ranges = []
        for fact in self._facts:
            with suppress(PgmError):  # reported when the fact itself is checked
                for key, type_ in self._typed_keys(fact.content if isinstance(fact, tree.Fact) else fact):
                    if isinstance(key, tree.Range):
                        ranges.append((integer_range(key, Scope(self._names)), type_))
                    else:
                        labelled.setdefault(key.strip("`") if isinstance(key, str) else label_of(key), set()).add(type_)
        return labelled, ranges

    def _typed_keys(
        self, content: tree.Listing | tree.Claim | tree.Evidence | tree.Run
    ) -> Iterator[tuple[tree.Expr | str, Type]]:
        if isinstance(content, tree.Run):
            for _, _, head, keys, _, _, members in rows(content.span):
                name = tree.Name(content.span, head.strip("`"))
                yield from zip(members, self._listed(name)) if members else zip(keys, self._places(name.text))
        elif not isinstance(content, tree.Listing):
            for call in tree.calls_in(content):
                yield from zip((item.value for item in call.arguments), self._places(label_of(call.callee) or ""))
        elif isinstance(content.owner, tree.Name):
            yield from zip(content.members, self._listed(content.owner))

    def _listed(self, owner: tree.Name) -> Iterator[Type]:
        return repeat(named_type(owner, self._names))

    def _places(self, name: str) -> Sequence[Type]:
        if isinstance(declaration := self._names.declared.get(name), tree.Relation):
            return resolve_relation(declaration, self._names).place_types
        attribute = self._names.attributes.get(name)
        return [binder.type for binder in attribute.arguments] if attribute else ()
