"""Each table that grounding made, as a function of the params."""

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.ground.layout import Layout, cell_frame
from pgmdsl.ground.tape import Tabulated
from pgmdsl.learn.tracing import graph
from pgmdsl.learn.tracing.formulas import Formulas
from pgmdsl.learn.tracing.graph import Node, Untraceable, Value
from pgmdsl.learn.tracing.outcomes import TracedArithmetic
from pgmdsl.network.factors import Role
from pgmdsl.relational.draws import Outcomes, outcomes
from pgmdsl.relational.frame import Frame

_FAULTY = -1e300  # a helper's state below this stands for a fault


class TracedTables:
    """Follows grounding through its tables. A helper's states are fixed, but their values may depend on the params."""

    def __init__(self, formulas: Formulas) -> None:
        self._formulas = formulas
        self._helper_values: list[tuple[int, Node]] = []  # where each run starts among the builder's values

    def cells_of(self, entry: Tabulated) -> Value | None:
        expr, layout, found, builder, place = entry
        group, formulas = builder.groups[place], self._formulas
        if not (builder.tape.learns(expr) or (self._helper_values and layout.parents)):
            return None
        is_fault = (found.values < _FAULTY) & (found.values > -np.inf)
        is_sound = np.zeros(layout.bounds[-1], bool)
        is_sound[found.rows[~is_fault]] = True
        cells = np.flatnonzero(is_sound)
        with formulas.scope():
            frame = self._frame(entry, cells)
            if not formulas.depends(expr):
                return None
            own = outcomes(expr, frame, TracedArithmetic(formulas))
            has_ties = any(getattr(part, "operator", "") in ("min", "max", "abs") for part in expr.walk())
        own = own._replace(rows=cells[own.rows])
        if group.role == Role.POTENTIAL:
            return graph.summed(own.values, own.rows, len(group.cells))
        children, tables = group.scopes[layout.examples, -1], layout.tables_of_cells(own.rows)
        if children[0] >= builder.first_helper:
            if has_ties and isinstance(own.values, Node):
                raise Untraceable  # which states are the same would depend on the params
            states = self._helper_states(entry, children, tables, own)
        else:
            states = graph.now(own.values).astype(np.int64)
        if group.role == Role.FUNCTION:
            return None
        sizes = np.diff(np.append(group.table_start, len(group.cells))) // np.diff(layout.bounds)
        places = group.table_start[tables] + (own.rows - layout.bounds[tables]) * sizes[tables] + states
        faults = np.where(np.repeat(is_sound, np.repeat(sizes, np.diff(layout.bounds))), 0, group.cells)
        return graph.added(graph.summed(own.weights, places, len(group.cells)), faults)

    def _frame(self, entry: Tabulated, cells: Ints) -> Frame:
        layout, builder = entry.layout, entry.builder
        frame = cell_frame(layout, cells, builder)
        for place, parent in enumerate(layout.parents if self._helper_values else ()):
            if parent.attribute is None:
                helpers = layout.frame[parent.slot][layout.examples].clip(builder.first_helper)
                starts = builder.value_starts_of(helpers)[layout.tables_of_cells(cells)]
                values = self._values_at(starts + _states(layout, cells, place), builder.values)
                frame = frame.extended(self._formulas.bind(parent.slot, values, np.arange(len(cells))))
        return frame

    def _values_at(self, indices: Ints, known: Floats) -> Value:
        parts: list[Value] = []
        rest, (low, high) = known[indices], (indices.min(initial=len(known)), indices.max(initial=0))
        for start, node in self._helper_values:
            if start <= high and low < start + len(node):
                rows = np.flatnonzero((indices >= start) & (indices < start + len(node)))
                parts.append(graph.summed(node[indices[rows] - start], rows, len(indices)))
                rest[rows] = 0
        return graph.added(rest, *parts)

    def _helper_states(self, entry: Tabulated, helpers: Ints, tables: Ints, own: Outcomes) -> Ints:
        """The state of each outcome: the one with the nearest value, since sums may have been rounded otherwise."""
        builder, values = entry.builder, graph.now(own.values)
        known, sizes = builder.values_of(helpers), builder.sizes_of(helpers)
        bounds = offsets(sizes)
        found = np.searchsorted(_pairs(np.repeat(np.arange(len(sizes)), sizes), known), _pairs(tables, values))
        above = np.minimum(found, bounds[tables + 1] - 1)
        below = np.maximum(found - 1, bounds[tables])
        found = np.where(np.abs(known[below] - values) < np.abs(known[above] - values), below, above)
        if isinstance(own.values, Node):
            states, examples = np.unique(found, return_index=True)
            rest = known.copy()
            rest[states] = 0
            node = graph.added(graph.summed(own.values[examples], states, len(known)), rest)
            assert isinstance(node, Node)
            self._helper_values.append((int(builder.value_starts_of(helpers[:1])[0]), node))
        return found - bounds[tables]


def _pairs(first: Ints, second: Floats) -> np.ndarray:
    """Complex numbers sort as pairs do."""
    return np.column_stack([first, second]).astype(np.float64).view(np.complex128).ravel()


def _states(layout: Layout, cells: Ints, place: int) -> Ints:
    tables = layout.tables_of_cells(cells)
    axis = layout.sources[tables, place]
    states = (cells - layout.bounds[tables]) // layout.strides[tables, axis] % layout.sizes[tables, axis]
    return np.where(axis < 0, 0, states)
