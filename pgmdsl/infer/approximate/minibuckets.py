"""A proposal for importance sampling, by weighted mini-bucket elimination.

Hölder's inequality makes each message an upper bound, so the proposal is wider than the posterior, and does not lose
a mode as one from belief propagation can. All tables are logarithms, with axes in the order of elimination.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats
from pgmdsl.infer.approximate.splitting import Split
from pgmdsl.network.factors import Role


@dataclass(eq=False)
class _Bucket:
    """It eliminates one copy of a variable."""

    scope: list[int]  # that copy, and then later ones
    shift: Floats  # added to its copy's states; the shifts of one variable's buckets cancel
    tables: list[tuple[list[int], Floats]] = field(default_factory=list)
    children: list["_Bucket"] = field(default_factory=list)
    weight: float = 1.0
    up: Floats = field(default_factory=lambda: np.zeros(1))
    down: Floats = field(default_factory=lambda: np.zeros(1))


class Conditional(NamedTuple):
    """A bucket's table over its message. Their product over all buckets is the measure, over the bound."""

    parents: list[int]
    logs: Array  # float32 (state, the parents' states in C order)


class MiniBuckets:
    def __init__(self, split: Split, logs: Floats) -> None:
        """`logs` are the cells of the factors."""
        factors, order = split.factors, split.order.tolist()
        self._split, self._sizes = split, factors.sizes.tolist()
        position = np.argsort(split.order).tolist()
        self._buckets = {copy: _Bucket([copy], np.zeros(self._sizes[copy])) for copy in order}
        for factor in range(len(factors.role)):
            scope, table = self._table(factor, logs)
            axes = sorted(range(len(scope)), key=lambda axis: position[scope[axis]])
            self._buckets[scope[axes[0]]].tables.append(([scope[axis] for axis in axes], table.transpose(axes)))
        self._of_variable: dict[int, list[_Bucket]] = {}
        for copy, bucket in self._buckets.items():
            members = {copy}.union(*(scope for scope, _ in bucket.tables), *(c.scope[1:] for c in bucket.children))
            bucket.scope = sorted(members, key=position.__getitem__)
            if bucket.scope[1:]:
                self._buckets[bucket.scope[1]].children.append(bucket)
            self._of_variable.setdefault(int(split.original[copy]), []).append(bucket)
        for buckets in self._of_variable.values():
            for bucket in buckets:
                bucket.weight = 1 / len(buckets)
        self.log_bound = self._pass_up()

    def _table(self, factor: int, logs: Floats) -> tuple[list[int], Floats]:
        factors = self._split.factors
        scope = factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]].tolist()
        shape, is_function = [self._sizes[copy] for copy in scope], factors.role[factor] == Role.FUNCTION
        cells = logs[factors.table_start[factor] :][: np.prod(shape[: len(shape) - is_function], dtype=np.int64)]
        if is_function:
            cells = np.where(cells[:, None] == np.arange(shape[-1]), 0, -np.inf)
        return scope, cells.reshape(shape)

    def tighten(self) -> bool:
        """One more pass each way. If the bound is no better, it is undone, and the result is False."""
        before = {copy: (bucket.shift, bucket.up) for copy, bucket in self._buckets.items()}
        self._pass_down()
        if (log_bound := self._pass_up()) < self.log_bound:
            self.log_bound = log_bound
            return True
        for copy, bucket in self._buckets.items():
            bucket.shift, bucket.up = before[copy]
        return False

    def conditionals(self) -> list[tuple[int, list[Conditional]]]:
        """For each variable in the order of drawing. The messages are given up, to make room."""
        found = []
        for variable, buckets in reversed(self._of_variable.items()):
            tables = []
            for bucket in buckets:
                logs = _ratio(self._product(bucket), bucket.up).astype(np.float32).reshape(len(bucket.shift), -1)
                tables.append(Conditional(self._split.original[bucket.scope[1:]].tolist(), logs))
                bucket.up = bucket.down = np.zeros(1)
            found.append((variable, tables))
        return found

    def _product(self, bucket: _Bucket) -> Floats:
        product = np.zeros([self._sizes[copy] for copy in bucket.scope])
        messages = [(child.scope[1:], child.up) for child in bucket.children]
        for scope, table in ((bucket.scope[:1], bucket.shift), *bucket.tables, *messages):
            product += table.reshape([self._sizes[copy] if copy in scope else 1 for copy in bucket.scope])
        return product

    def _pass_up(self) -> float:
        log_bound = 0.0
        for buckets in self._of_variable.values():
            products = list(map(self._product, buckets))
            if len(buckets) > 1:
                _match(buckets, products)
            for bucket, product in zip(buckets, products):
                bucket.up = bucket.weight * _log_sum(product / bucket.weight, (0,))
                log_bound += 0 if bucket.scope[1:] else bucket.up.item()
        return log_bound

    def _pass_down(self) -> None:
        for bucket in reversed(self._buckets.values()):
            belief = (self._product(bucket) + bucket.down) / bucket.weight if bucket.children else bucket.down
            for child in bucket.children:
                summed = tuple(axis for axis, copy in enumerate(bucket.scope) if copy not in child.scope)
                marginal = _log_sum(belief, summed).reshape(child.up.shape)
                child.down = _ratio(child.weight * _ratio(marginal, marginal.max()), child.up)


def _match(buckets: list[_Bucket], products: list[Floats]) -> None:
    """Shift weight among one variable's buckets so that they agree on its marginal."""
    marginals = [
        _log_sum((product + bucket.down) / bucket.weight, tuple(range(1, product.ndim))).ravel()
        for bucket, product in zip(buckets, products)
    ]
    mean = np.mean(marginals, axis=0)
    for bucket, product, marginal in zip(buckets, products, marginals):
        change = bucket.weight * _ratio(mean, marginal)
        bucket.shift = bucket.shift + change
        product += change.reshape(-1, *[1] * (product.ndim - 1))


def _ratio(logs: Floats, other: Floats) -> Floats:
    """Zero over zero is zero."""
    with np.errstate(invalid="ignore"):
        return np.fmax(logs - other, -np.inf)


def _log_sum(logs: Floats, axes: tuple[int, ...]) -> Floats:
    peaks = np.maximum(logs.max(axis=axes, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - peaks).sum(axis=axes, keepdims=True)) + peaks
