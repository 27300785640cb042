"""Batches to a skeleton: objects and slices first, then tuples, then fields."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, assign
from pgmdsl.data.batches import Batch
from pgmdsl.data.cells import read_keys, read_values
from pgmdsl.data.objects import find_classes
from pgmdsl.data.tables import Column
from pgmdsl.data.timeline import find_timeline
from pgmdsl.diagnostics import Diagnostic, error
from pgmdsl.model.declarations import Field, Relation
from pgmdsl.model.template import Target, Template, key_types
from pgmdsl.model.types import TIME, Class, Maybe, Type, base_of
from pgmdsl.relational.keys import distinct_rows
from pgmdsl.relational.skeleton import Rows, Skeleton


class Assembly:
    """`only` names the relations and fields to build, for a look at the skeleton before all data is in."""

    def __init__(
        self,
        template: Template,
        batches: Sequence[Batch],
        steps: int | None,
        only: Collection[Relation | Field | Type] | None = None,
    ) -> None:
        self.notes: list[Diagnostic] = []
        self._batches: dict[Target, list[Batch]] = defaultdict(list)
        for batch in batches:
            self._batches[batch.target].append(batch)
        self._keys: dict[tuple[Column, Type], Ints] = {}
        names, membership = find_classes(
            [each for each in template.classes if isinstance(each, Class)], batches, self.notes
        )
        self.skeleton = Skeleton(names, membership, find_timeline(batches, steps, self.notes))
        tuples = {each: self._tuples(each) for each in template.relations if only is None or each in only}
        self.skeleton = replace(self.skeleton, tuples=tuples)
        fields = {each: self._field(each, only is None) for each in template.fields if only is None or each in only}
        self.skeleton = replace(self.skeleton, fields=fields)

    def keys(self, batch: Batch) -> list[Ints]:
        """The batch's keys as values. A table's key columns serve several batches, and are read once."""
        for key in batch.typed_keys():
            if key not in self._keys:
                self._keys[key] = read_keys(*key, self.skeleton)
        return [self._keys[key] for key in batch.typed_keys()]

    def _tuples(self, relation: Relation) -> Rows:
        parts = [self.keys(batch) for batch in self._batches[relation]]
        parts += [part[::-1] for part in parts] if relation.symmetric else []
        parts = parts or [[np.empty(0, np.int64)] * len(relation.place_types)]
        columns = parts[0] if len(parts) == 1 else [np.concatenate(column) for column in zip(*parts)]
        positions = [self.skeleton.positions(type_, column) for type_, column in zip(relation.place_types, columns)]
        if (rows := distinct_rows(positions, len(columns[0]))) is None:
            return Rows(self.skeleton, relation.place_types, tuple(columns), len(columns[0]))
        source = (columns, rows) if len(rows) == len(columns[0]) and len(parts) == 1 else None
        return Rows(self.skeleton, relation.place_types, tuple(column[rows] for column in columns), len(rows), source)

    def _field(self, field: Field, must_be_whole: bool) -> Floats:
        skeleton, owner, type_ = self.skeleton, field.owner, base_of(field.type)
        count = skeleton.tuples[owner].count if isinstance(owner, Relation) else skeleton.extent(owner)
        values = np.full(count, np.nan)
        for batch in self._batches[field]:
            assert batch.value is not None
            keys, given = self.keys(batch), read_values(batch.value, type_, skeleton)
            for ordered in (keys, keys[::-1]) if isinstance(owner, Relation) and owner.symmetric else (keys,):
                self._fill(field, values, ordered, given, batch.value)
        if field.default is not None:
            values[np.isnan(values)] = field.default
        elif must_be_whole and not isinstance(field.type, Maybe):
            self._require_whole(field, values)
        return values

    def _fill(self, field: Field, values: Floats, keys: list[Ints], given: Floats, column: Column) -> None:
        owner, present = field.owner, np.flatnonzero(~np.isnan(given))
        keys, given = [key[present] for key in keys], given[present]
        if isinstance(owner, Relation):
            rows = self.skeleton.tuples[owner].find(keys, len(present))
        else:
            rows = self.skeleton.positions(owner, keys[0])
        if (rows < 0).any():
            row = int(np.argmax(rows < 0))
            name = self._owner_name(field, keys, row)
            raise error(column.locate(int(present[row])), f"{name} is not listed", f"state {name} as well as its field")
        if (clash := assign(values, rows, given)) is not None:
            row, earlier = clash
            both = " and ".join(self.skeleton.label(field.type, value) for value in (earlier, given[row]))
            message = f"{self._owner_name(field, keys, row)}.{field.name} is given as both {both}"
            raise error(column.locate(int(present[row])), message, "remove or correct one of them")

    def _owner_name(self, field: Field, keys: Sequence[Array], row: int) -> str:
        labels = ", ".join(self.skeleton.label(type_, key[row]) for type_, key in zip(key_types(field), keys))
        return f"{field.owner.name}({labels})" if isinstance(field.owner, Relation) else labels

    def _require_whole(self, field: Field, values: Floats) -> None:
        owner = field.owner
        if isinstance(owner, Relation):
            keys, lacking = self.skeleton.tuples[owner].columns, np.isnan(values)
        else:
            keys = (self.skeleton.values(owner),)
            lacking = np.isnan(values[self.skeleton.positions(owner, keys[0])])
        if lacking.any():
            name, others = self._owner_name(field, keys, int(lacking.argmax())), np.count_nonzero(lacking) - 1
            message = f"{'time ' * (owner == TIME)}{name} has no `{field.name}`"
            hint = (
                f"give it one, or write `{field.name}: {field.type}?` or a default `{field.name}: {field.type} = ...`"
            )
            raise error(field.span, message + (f", nor have {others:,} more" if others else ""), hint)
