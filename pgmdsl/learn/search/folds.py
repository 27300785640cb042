"""The observed values, dealt into folds for cross-validation."""

from collections.abc import Iterator, Sequence

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.learn.params import Params
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance, Stated
from pgmdsl.relational.keys import group_rows

FOLDS = 5


class Folds:
    def __init__(self, instances: Sequence[Instance], params: Params, seed: int) -> None:
        self._stated, subjects = [each.stated or () for each in instances], _subjects(instances[0].template, params)
        self._folds = [_folds(items, subjects, seed + at) for at, items in enumerate(self._stated)]
        self.is_empty = all(own is None for each in self._folds for own in each)

    def training(self, fold: int) -> list[Stated]:
        """For each instance, its evidence with the fold's values blank."""
        return [list(_split(items, own, fold, "observe")) for items, own in zip(self._stated, self._folds)]

    def testing(self, fold: int) -> list[Stated]:
        """Only the fold's values are scored, and the others are given."""
        return [list(_split(items, own, fold, "given")) for items, own in zip(self._stated, self._folds)]


def _subjects(template: Template, params: Params) -> set[Attribute]:
    """The attributes that a param with a prior bears on."""
    names = {param.name for param in params.params if param.is_chance or param.role == "weight"}
    bearing: set[Attribute] = set()

    def has_prior(value: ex.Expr) -> bool:
        return any(
            (isinstance(part, ex.Lookup) and part.table.name in names)
            or (isinstance(part, ex.Read) and part.attribute in bearing)
            for part in value.walk()
        )

    bearing |= {each.attribute for each in template.cpds if not each.value.has_draws and has_prior(each.value)}
    subjects = {each.attribute for each in template.cpds if each.value.has_draws and has_prior(each.value)}
    nodes = {node.name for node in template.imported.nodes}
    has_tables = any(name in nodes or name.startswith("factor(") for name in names)
    subjects |= {each for each in template.attributes if has_tables and each.name in nodes}
    for factor in (each for each in template.factors if has_prior(each.value)):
        reads = ex.attributes_read(factor.value)
        subjects |= {each for each in reads if not factor.component or each.component is factor.component}
    return subjects


def _folds(items: Stated, subjects: set[Attribute], seed: int) -> list[Ints | None]:
    """The fold of each row. Rows that are about the same variable are in the same fold."""
    random = np.random.default_rng(seed)
    found: list[Ints | None] = [None] * len(items)
    scored: dict[Attribute, dict[int, Values]] = {}
    for at, each in enumerate(items):
        if isinstance(each, Values) and each.target.keyword == "observe" and each.target.attribute in subjects:
            scored.setdefault(each.target.attribute, {})[at] = each
    for own in scored.values():
        lengths = [len(each.values) for each in own.values()]
        if sum(lengths):
            keys = [np.concatenate(columns) for columns in zip(*(each.keys for each in own.values()))]
            variables = group_rows(keys, sum(lengths))
            folds = ((random.permutation(len(variables.first)) + random.integers(FOLDS)) % FOLDS)[variables.of_row]
            for at, part in zip(own, np.split(folds, np.cumsum(lengths)[:-1])):
                found[at] = part
    return found


def _split(items: Stated, folds: Sequence[Ints | None], fold: int, kept_as: str) -> Iterator[Values | Statement]:
    for item, own in zip(items, folds):
        if isinstance(item, Statement):
            keyword = kept_as if item.observation.keyword == "observe" else item.observation.keyword
            yield item._replace(observation=item.observation._replace(keyword=keyword))
            continue
        kept = item.values if own is None else np.where(own == fold, np.nan, item.values)
        keyword = kept_as if item.target.keyword == "observe" else item.target.keyword
        yield item._replace(target=item.target._replace(keyword=keyword), values=kept)
        if own is not None and kept_as == "given":
            yield item._replace(values=np.where(own == fold, item.values, np.nan))
