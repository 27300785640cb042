"""Arrays as functions of the params, recorded once and then run forward and backward many times.

A node can be indexed by rows, added, subtracted and multiplied, as an array can. Whatever is linear (picking rows,
summing groups, scaling by known values) collapses into one sparse matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from pgmdsl.arrays import Floats, Ints, offsets, sums_by

_serials = count()


class Untraceable(Exception):
    """The network's tables cannot be written as functions of the params."""


class Node:
    """On its own, the vector of params. `now` is its value where it was recorded."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to the node

    def __init__(self, inputs: Sequence[Node], now: Floats) -> None:
        self.inputs, self.now, self.serial = tuple(inputs), now, next(_serials)

    def forward(self, *inputs: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        """The seed times the derivatives by each input, or times their squares."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.now)

    def __getitem__(self, rows: Ints) -> Node:
        if _is_identity(rows, len(self)):
            return self
        return self.mapped(by_rows(np.ones(len(rows)), rows, np.arange(len(rows) + 1), len(self)))

    def __add__(self, other: Value) -> Value:
        return added(self, other)

    def __mul__(self, other: Value) -> Node:
        if isinstance(other, Node):
            return Pointwise(np.multiply, lambda place, _, *operands: operands[1 - place], self, other)
        return self if (other == 1).all() else self.mapped(_diagonal(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Node:
        return self * np.full(len(self), -1.0)

    def __sub__(self, other: Value) -> Value:
        return added(self, -other)

    def __rsub__(self, other: Value) -> Value:
        return added(other, -self)

    def mapped(self, matrix: Any) -> Linear:
        return Linear({self: matrix}, np.zeros(matrix.shape[0]))

    def as_linear(self) -> Linear:
        return self.mapped(_diagonal(np.ones(len(self))))


Value: TypeAlias = Node | Floats


def now(value: Value) -> Floats:
    return value.now if isinstance(value, Node) else value


class Linear(Node):
    def __init__(self, terms: dict[Node, Any], offset: Floats) -> None:
        self.terms, self.offset = terms, offset
        super().__init__(list(terms), self.forward(*(node.now for node in terms)))

    def forward(self, *inputs: Floats) -> Floats:
        return sum((matrix @ each for matrix, each in zip(self.terms.values(), inputs)), self.offset)

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        return (matrix @ seed for matrix in (self.squares if squared else self.transposes).values())

    @cached_property
    def transposes(self) -> dict[Node, Any]:
        return {source: matrix.T for source, matrix in self.terms.items()}

    @cached_property
    def squares(self) -> dict[Node, Any]:
        """The transposes, with each number squared."""
        return {source: matrix.power(2) for source, matrix in self.transposes.items()}

    def normal_matrix(self, source: Node, weights: Floats) -> Any:
        """Of least squares with these weights on the rows."""
        design = self.terms[source]
        numbers = design.data * np.repeat(weights, np.diff(design.indptr))
        return self.transposes[source] @ by_rows(numbers, design.indices, design.indptr, len(source))

    def mapped(self, matrix: Any) -> Linear:
        return Linear({source: matrix @ own for source, own in self.terms.items()}, matrix @ self.offset)

    def as_linear(self) -> Linear:
        return self


class Pointwise(Node):
    """`function(*operands)`, whose derivative by the operand at `place` is `partial(place, result, *operands)`."""

    def __init__(self, function: Callable[..., Floats], partial: Callable[..., Floats], *operands: Value) -> None:
        self._function, self._partial, self.operands = function, partial, operands
        nodes = [each for each in operands if isinstance(each, Node)]
        super().__init__(nodes, function(*map(now, operands)))

    def arguments(self, inputs: Sequence[Floats]) -> list[Floats]:
        given = iter(inputs)
        return [next(given) if isinstance(each, Node) else each for each in self.operands]

    def forward(self, *inputs: Floats) -> Floats:
        return self._function(*self.arguments(inputs))

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        arguments = self.arguments(inputs)
        for place, operand in enumerate(self.operands):
            if isinstance(operand, Node):
                partial = self._partial(place, result, *arguments)
                yield np.where(seed == 0, 0, seed * (partial**2 if squared else partial))


class Softmax(Node):
    """Over the choices, which lie one whole run of rows after another."""

    def __init__(self, scores: Node, choices: int) -> None:
        self._choices = choices
        super().__init__([scores], self.forward(scores.now))

    def forward(self, *inputs: Floats) -> Floats:
        return softmax(inputs[0].reshape(self._choices, -1))[0].ravel()

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        chances = result.reshape(self._choices, -1)
        pulled = (seed * result ** (1 + squared)).reshape(chances.shape)
        if squared:
            yield (pulled * (1 - 2 * chances) + chances**2 * pulled.sum(axis=0)).ravel()
        else:
            yield (pulled - chances * pulled.sum(axis=0)).ravel()


def softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Each column as chances, and the logarithm of its total. Both are NaN for a column of nothing but -inf."""
    with np.errstate(invalid="ignore"):
        chances = np.exp(scores - (tops := scores.max(axis=0)))
    chances /= (totals := chances.sum(axis=0))
    return chances, tops + np.log(totals)


def by_rows(numbers: Floats, columns: Ints, bounds: Ints, width: int) -> Any:
    """A sparse matrix. Each row has the numbers between its bounds, in their columns."""
    return csr_array((numbers, np.asarray(columns, np.int32), np.asarray(bounds, np.int32)), (len(bounds) - 1, width))


def _diagonal(numbers: Floats) -> Any:
    rows = np.flatnonzero(numbers)
    return by_rows(numbers[rows], rows, offsets(numbers != 0), len(numbers))


def _is_identity(rows: Ints, size: int) -> bool:
    return len(rows) == size and bool((rows == np.arange(size)).all())


def pointwise(function: Callable[..., Floats], partial: Callable[..., Floats], *operands: Value) -> Value:
    is_fixed = not any(isinstance(each, Node) for each in operands)
    return function(*operands) if is_fixed else Pointwise(function, partial, *operands)


def passed(check: Callable[[Floats], Floats], value: Value) -> Value:
    """The value, after a function that at most looks at it."""
    return pointwise(check, lambda *_: np.ones(1), value)


def logarithm(value: Value) -> Value:
    return pointwise(np.log, lambda _, __, x: np.where(x > 0, 1 / x, 0), value)


def exponential(value: Value) -> Value:
    return pointwise(np.exp, lambda _, result, __: result, value)


def summed(value: Value, groups: Ints, size: int) -> Value:
    """Each row added into the row of its group."""
    if not isinstance(value, Node):
        return sums_by(groups, value, size)
    if _is_identity(groups, size):
        return value
    return value.mapped(by_rows(np.ones(len(groups)), groups, np.arange(len(groups) + 1), size).T.tocsr())


def added(*values: Value) -> Value:
    terms: dict[Node, Any] = {}
    offset = np.zeros(len(values[0]))
    for value in values:
        if isinstance(value, Node):
            linear = value.as_linear()
            terms |= {node: terms[node] + own if node in terms else own for node, own in linear.terms.items()}
            value = linear.offset
        offset = offset + value
    return Linear(terms, offset) if terms else offset


def joined(values: Sequence[Value]) -> Value:
    """End to end."""
    if len(values) == 1:
        return values[0]
    if not any(isinstance(each, Node) for each in values):
        return np.concatenate([now(each) for each in values])
    linears = [each.as_linear() if isinstance(each, Node) else Linear({}, each) for each in values]
    offset, terms = np.concatenate([each.offset for each in linears]), {}
    for source in dict.fromkeys(source for each in linears for source in each.terms):
        blocks = [each.terms[source] for each in linears if source in each.terms]
        lengths = [np.diff(e.terms[source].indptr) if source in e.terms else np.zeros(len(e), int) for e in linears]
        numbers, columns = np.concatenate([e.data for e in blocks]), np.concatenate([e.indices for e in blocks])
        terms[source] = by_rows(numbers, columns, offsets(np.concatenate(lengths)), len(source))
    return Linear(terms, offset)


class Graph:
    def __init__(self, source: Node, outputs: Sequence[Node]) -> None:
        self._source, self._outputs = source, outputs
        found, pending = set(outputs), list(outputs)
        while pending:
            new = set(pending.pop().inputs) - found
            found |= new
            pending += new
        self.nodes = sorted(found - {source}, key=lambda node: node.serial)

    def forward(self, values: Floats) -> dict[Node, Floats]:
        results = {self._source: values}
        for node in self.nodes:
            results[node] = node.forward(*(results[each] for each in node.inputs))
        return results

    def backward(self, results: dict[Node, Floats], seeds: list[Floats], squared: bool = False) -> dict[Node, Floats]:
        """For each node, the derivative of the sum of the outputs, each times its seed."""
        found = {self._source: np.zeros(len(self._source))}

        def gather(nodes: Sequence[Node], parts: Iterable[Floats]) -> None:
            for node, part in zip(nodes, parts):
                found[node] = found[node] + part if node in found else part

        gather(self._outputs, seeds)
        for node in reversed(self.nodes):
            inputs = [results[each] for each in node.inputs]
            gather(node.inputs, node.backward(found[node], results[node], inputs, squared))
        return found
