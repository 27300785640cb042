"""The pseudo-likelihood of all the variables at once.

Hidden variables are summed out by a few rounds of belief propagation, and the gradient goes back through those rounds.
"""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.objectives.counters import Counted
from pgmdsl.learn.objectives.entries import Entries, TableSums
from pgmdsl.learn.sources import COUNTING
from pgmdsl.learn.tracing import graph
from pgmdsl.learn.tracing.graph import Node, Value
from pgmdsl.network.factors import Factors, Role
from pgmdsl.query.settings import Provenance
from pgmdsl.relational.fingerprints import alike_owners
from pgmdsl.relational.keys import group_rows


def has_stars(entries: Entries, factors: Factors, states: Ints) -> bool:
    """Whether all the factors are potentials, and those with a hidden variable are pairwise, alike and positive."""
    if (factors.role[entries.factor] != Role.POTENTIAL).any():
        return False
    is_wide = (np.bincount(entries.factor)[entries.factor] > 2) & (entries.hidden_others > 0)
    is_regular = not (
        is_wide.any() or np.isneginf(factors.cells).any() or np.diff(factors.sizes[entries.variable]).any()
    )
    return is_regular or not entries.hidden_others.any()


class Stars:
    """Scores are laid out by state and then by variable, and so are messages by edge."""

    def __init__(self, factors: Factors, states: Ints, entries: Entries) -> None:
        is_open = np.zeros(len(states), bool)
        is_open[entries.variable] = True
        self._variables, number = np.flatnonzero(is_open), np.cumsum(is_open) - 1
        sizes, self._states = factors.sizes[is_open], states[is_open]
        self._width, self._count = int(sizes.max(initial=1)), len(sizes)
        entries = entries._replace(variable=number[entries.variable])
        self._cells = Node((), factors.cells)
        scores: Value = _Fields(self._cells, entries, sizes)
        self._provenance = COUNTING
        if entries.hidden_others.any():
            scores = self._with_messages(scores, entries)
        self._scored = np.flatnonzero(self._states >= 0)
        self._output = scores[self._rows(self._scored, self._count)]
        assert isinstance(self._output, Node)
        self._graph = graph.Graph(self._cells, [self._output])

    def _rows(self, which: Ints, count: int) -> Ints:
        return (np.arange(self._width)[:, None] * count + which).ravel()

    def _with_messages(self, fields: Value, entries: Entries) -> Value:
        senders, receivers, tables, table_of = self._edges(entries)
        is_inner, width, count = self._states[receivers] < 0, self._width, self._count
        inner, outer = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
        totals = fields
        rounds = (2 if 2 * np.count_nonzero(self._states < 0) <= count else 5) if len(inner) else 0
        reverse = self._rows(np.lexsort((senders[inner], receivers[inner])), len(inner))
        back: Value = np.zeros(len(reverse))
        for _ in range(rounds):
            cavities = totals[self._rows(senders[inner], count)] - back
            messages = _Message(cavities, tables, table_of[inner], width)
            totals = fields + graph.summed(messages, self._rows(receivers[inner], count), width * count)
            back = messages[reverse]
        self._provenance = Provenance("belief propagation", False, {"iterations": rounds}) if rounds else COUNTING
        if not len(outer):
            return fields
        # What the receiver's own value told the sender is taken out again.
        table_count = len(tables) // width**2
        told = (np.arange(width)[:, None] * width + self._states[receivers[outer]]) * table_count + table_of[outer]
        cavities = totals[self._rows(senders[outer], count)] - tables[told.ravel()]
        messages = _Message(cavities, tables, table_of[outer], width)
        return fields + graph.summed(messages, self._rows(receivers[outer], count), width * count)

    def _edges(self, entries: Entries) -> tuple[Ints, Ints, Value, Ints]:
        """From each hidden variable to each neighbour, in order, with the sum of the factors that the two share."""
        receiving = np.flatnonzero(entries.hidden_others > 0)
        is_second = entries.factor[receiving - 1] == entries.factor[receiving]
        sending = np.where(is_second & (receiving > 0), receiving - 1, receiving + 1)
        senders, receivers = entries.variable[sending], entries.variable[receiving]
        shape = (entries.base[receiving], entries.stride[sending], entries.stride[receiving])
        edges = group_rows([senders, receivers], len(senders))
        examples, table_of = alike_owners(shape, edges.of_row, len(edges.first))
        own, state = np.flatnonzero(np.isin(edges.of_row, examples, kind="table")), np.arange(self._width)
        cells = shape[0][own] + shape[1][own] * state[:, None, None] + shape[2][own] * state[:, None]
        places = np.arange(self._width**2)[:, None] * len(examples) + table_of[edges.of_row[own]]
        tables = graph.summed(self._cells[cells.ravel()], places.ravel(), self._width**2 * len(examples))
        return senders[edges.first], receivers[edges.first], tables, table_of

    def __call__(self, cells: Floats) -> Counted:
        assert isinstance(self._output, Node)
        results = self._graph.forward(cells)
        scores = results[self._output].reshape(self._width, -1)
        chosen = (self._states[self._scored], np.arange(len(self._scored)))
        if (is_impossible := np.isneginf(scores[chosen])).any():
            raise ImpossibleEvidence(self._variables[self._scored[is_impossible][:1]])
        chances, log_totals = graph.softmax(scores)
        seed = -chances
        seed[chosen] += 1
        counts = self._graph.backward(results, [seed.ravel()])[self._cells]

        def weights() -> Floats:
            return self._graph.backward(results, [(chances * (1 - chances)).ravel()], squared=True)[self._cells]

        return Counted(float((scores[chosen] - log_totals).sum()), counts, self._provenance, weights)


class _Fields(Node):
    """For each state and variable, the sum of the factors whose other variables are all observed."""

    def __init__(self, cells: Node, entries: Entries, sizes: Ints) -> None:
        own, state = np.flatnonzero(entries.hidden_others == 0), np.arange(sizes.max(initial=1))
        variable, base, stride = entries.variable[own], entries.base[own], entries.stride[own]
        first, tables = group_rows([base, stride, sizes[variable]], len(own))
        places = base[first, None] + stride[first, None] * np.minimum(state, sizes[variable[first], None] - 1)
        self._sums = TableSums(places, tables, variable, len(sizes), len(cells))
        self._padding = np.where(state[:, None] < sizes, 0, -np.inf)
        super().__init__([cells], self.forward(cells.now))

    def forward(self, *inputs: Floats) -> Floats:
        return (self._sums.of(inputs[0]) + self._padding).ravel()

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        yield self._sums.by_cell(seed.reshape(self._padding.shape))


class _Message(Node):
    """For each edge and each state of its receiver: the log of the sum, over the sender's, of exp(cavity + table).

    That is up to a constant for each edge, which no probability depends on.
    """

    def __init__(self, cavities: Value, tables: Value, table_of: Ints, width: int) -> None:
        assert isinstance(cavities, Node) and isinstance(tables, Node)
        self._width, count, edges = width, len(tables) // width**2, len(table_of)
        # A row for each edge, with a number for each state, in the columns of the edge's table.
        columns, bounds = (table_of[:, None] * width + np.arange(width)).ravel(), np.arange(edges + 1) * width
        self._spread = graph.by_rows(np.zeros(edges * width), columns, bounds, count * width)
        self._gathered = self._spread.T
        super().__init__([cavities, tables], self.forward(cavities.now, tables.now))

    def _holding(self, numbers: Floats) -> None:
        self._spread.data = self._gathered.data = numbers.T.ravel()

    def forward(self, *inputs: Floats) -> Floats:
        cavities, tables = inputs[0].reshape(self._width, -1), inputs[1].reshape(self._width, self._width, -1)
        self._beliefs = np.exp(cavities - cavities.max(axis=0))
        self._tables = np.exp((tables - tables.max(axis=(0, 1))).clip(min=-600)).transpose(2, 0, 1)
        self._holding(self._beliefs)
        self._sums: Floats = (self._spread @ self._tables.reshape(-1, self._width)).T.copy()
        return np.log(self._sums).ravel()

    def backward(self, seed: Floats, result: Floats, inputs: list[Floats], squared: bool) -> Iterator[Floats]:
        ratios = seed.reshape(self._width, -1) / self._sums
        self._holding(ratios)
        yield (self._beliefs * (self._spread @ self._tables.swapaxes(1, 2).reshape(-1, self._width)).T).ravel()
        self._holding(self._beliefs)
        yield ((self._gathered @ ratios.T).reshape(self._tables.shape) * self._tables).transpose(1, 2, 0).ravel()
