"""Arrays as functions of the params, recorded once and then run forward and backward many times.

Whatever is linear (picking rows, summing groups, scaling by known values) collapses into one sparse matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from pgmdsl.arrays import Floats, Ints, sums_by

_serials = count()


class Untraceable(Exception):
    """The network's tables cannot be written as functions of the params."""


class Node:
    """On its own, the vector of params. `now` is its value where it was recorded."""

    def __init__(self, inputs: Sequence[Node], now: Floats) -> None:
        self.inputs, self.now, self.serial = tuple(inputs), now, next(_serials)

    def forward(self, *inputs: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        """The seed times the derivatives by each input, or times their squares."""
        raise NotImplementedError


Value: TypeAlias = Node | Floats


def now(value: Value) -> Floats:
    return value.now if isinstance(value, Node) else value


class Linear(Node):
    def __init__(self, terms: dict[Node, Any], offset: Floats) -> None:
        self.terms, self.offset = terms, offset
        super().__init__(list(terms), self.forward(*(node.now for node in terms)))
        self._transposes = [matrix.T for matrix in terms.values()]

    def forward(self, *inputs: Floats) -> Floats:
        return sum((matrix @ each for matrix, each in zip(self.terms.values(), inputs)), self.offset)

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        return ((matrix.power(2) if squared else matrix) @ seed for matrix in self._transposes)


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
        scores = inputs[0].reshape(self._choices, -1)
        weights: Floats = np.exp(scores - scores.max(axis=0))
        weights /= weights.sum(axis=0)
        return weights.ravel()

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        chances = result.reshape(self._choices, -1)
        pulled = (seed * result ** (1 + squared)).reshape(chances.shape)
        if squared:
            yield (pulled * (1 - 2 * chances) + chances**2 * pulled.sum(axis=0)).ravel()
        else:
            yield (pulled - chances * pulled.sum(axis=0)).ravel()


def pointwise(function: Callable[..., Floats], partial: Callable[..., Floats], *operands: Value) -> Value:
    is_fixed = not any(isinstance(each, Node) for each in operands)
    return function(*operands) if is_fixed else Pointwise(function, partial, *operands)


def passed(check: Callable[[Floats], Floats], value: Value) -> Value:
    """The value, after a function that at most looks at it."""
    return pointwise(check, lambda *_: np.ones(1), value)


def _mapped(matrix: Any, node: Node) -> Linear:
    if not isinstance(node, Linear):
        return Linear({node: matrix}, np.zeros(matrix.shape[0]))
    return Linear({source: matrix @ own for source, own in node.terms.items()}, matrix @ node.offset)


def taken(value: Value, rows: Ints) -> Value:
    if not isinstance(value, Node):
        return value[rows]
    if len(rows) == len(value.now) and (rows == np.arange(len(rows))).all():
        return value
    return _mapped(csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), (len(rows), len(value.now))), value)


def summed(value: Value, groups: Ints, size: int) -> Value:
    """Each row added into the row of its group."""
    if not isinstance(value, Node):
        return sums_by(groups, value, size)
    if len(groups) == size and (groups == np.arange(size)).all():
        return value
    return _mapped(csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (size, len(groups))), value)


def added(*values: Value) -> Value:
    terms: dict[Node, Any] = {}
    offset = np.zeros(len(now(values[0])))
    for value in values:
        if isinstance(value, Node):
            linear = value if isinstance(value, Linear) else _scaled(value, np.ones(len(offset)))
            terms |= {node: terms[node] + own if node in terms else own for node, own in linear.terms.items()}
            value = linear.offset
        offset = offset + value
    return Linear(terms, offset) if terms else offset


def joined(values: Sequence[Value]) -> Value:
    """End to end."""
    ends = np.cumsum([len(now(value)) for value in values])
    return added(*(summed(each, np.arange(end - len(now(each)), end), ends[-1]) for each, end in zip(values, ends)))


def _scaled(node: Node, factors: Floats) -> Linear:
    rows = np.flatnonzero(factors)
    return _mapped(csr_array((factors[rows], rows, np.append(0, np.cumsum(factors != 0))), (len(factors),) * 2), node)


def product(first: Value, second: Value) -> Value:
    for node, other in ((first, second), (second, first)):
        if isinstance(node, Node) and not isinstance(other, Node):
            return node if (other == 1).all() else _scaled(node, other)
    return pointwise(np.multiply, lambda place, _, *operands: operands[1 - place], first, second)


def negated(value: Value) -> Value:
    return product(value, np.full(len(now(value)), -1.0))


def logarithm(value: Value) -> Value:
    return pointwise(np.log, lambda _, __, x: np.where(x > 0, 1 / x, 0), value)


def exponential(value: Value) -> Value:
    return pointwise(np.exp, lambda _, result, __: result, value)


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
        found = {self._source: np.zeros(len(self._source.now))}

        def gather(nodes: Sequence[Node], parts: Iterable[Floats]) -> None:
            for node, part in zip(nodes, parts):
                found[node] = found[node] + part if node in found else part

        gather(self._outputs, seeds)
        for node in reversed(self.nodes):
            inputs = [results[each] for each in node.inputs]
            gather(node.inputs, node.backward(found[node], results[node], inputs, squared))
        return found
