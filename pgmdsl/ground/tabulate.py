"""An expression whose attribute reads have become parents, to a group of factors."""

import numpy as np

from pgmdsl.arrays import Ints, offsets, sums_by
from pgmdsl.ground.builder import Builder, TooLarge
from pgmdsl.ground.layout import Layout, cell_frame, lay_out, require_small
from pgmdsl.ground.reachable import reachable_cell
from pgmdsl.ground.tape import Tabulated
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model import expressions as ex
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.relational.draws import Outcomes, comparable, outcomes
from pgmdsl.relational.frame import DeferredFault, Fault, Frame
from pgmdsl.relational.keys import group_rows

_CHUNK = 2**17  # cells evaluated at a time, so that the temporary arrays stay in the cache


def add_cpd(expr: ex.Expr, frame: Frame, builder: Builder, children: Ints, size: int) -> None:
    """The expression gives each child's state."""
    layout = lay_out(expr, frame, builder)
    sizes = np.full(len(layout.examples), size)
    _reserve(expr, layout, sizes, builder)
    found = _evaluate(expr, layout, builder, defer=False)
    _add_conditional(expr, layout, found._replace(values=found.values.astype(np.int64)), sizes, children, builder)


def add_potential(expr: ex.Expr, frame: Frame, builder: Builder) -> None:
    """The expression gives the logarithm of each factor."""
    layout = lay_out(expr, frame, builder)
    builder.reserve_cells(int(layout.bounds[-1]), expr.span)
    found = _evaluate(expr, layout, builder, defer=False)
    cells = np.zeros(layout.bounds[-1])
    cells[found.rows] = found.values
    builder.groups.append(
        FactorGroup(Role.POTENTIAL, layout.scopes[:, :-1], layout.table_of, layout.bounds[:-1], cells)
    )


def add_helpers(expr: ex.Expr, frame: Frame, builder: Builder, defer: bool = True) -> Ints:
    """A variable for each row, whose states are the values that the expression can take there.

    A fault is deferred by default: it becomes one more state, since whatever reads the helper may rule it out.
    """
    layout = lay_out(expr, frame, builder)
    builder.reserve_cells(int(layout.bounds[-1]), expr.span)
    found = _evaluate(expr, layout, builder, defer)
    tables = layout.tables_of_cells(found.rows)
    states = group_rows([tables, comparable(found.values, expr.type)], len(tables))
    sizes = np.bincount(tables[states.first])
    if sizes.max() > MOST_VALUES:
        message = f"this takes more than {MOST_VALUES:,} different values"
        raise TooLarge(expr.span, message, "round its terms so that fewer totals arise, or observe more of them")
    if expr.has_draws:
        _reserve(expr, layout, sizes, builder)
    helpers = builder.new_helpers(layout.table_of, sizes, found.values[states.first], expr.span)
    found = found._replace(values=states.of_row - offsets(sizes)[tables])
    _add_conditional(expr, layout, found, sizes, helpers, builder)
    return helpers


def _reserve(expr: ex.Expr, layout: Layout, sizes: Ints, builder: Builder) -> None:
    cell_counts = np.diff(layout.bounds) * (sizes if expr.has_draws else 1)
    require_small(cell_counts.max(), len(layout.parents) + 1, expr)
    builder.reserve_cells(int(cell_counts.sum()), expr.span)


def _add_conditional(
    expr: ex.Expr, layout: Layout, states: Outcomes, sizes: Ints, children: Ints, builder: Builder
) -> None:
    layout.scopes[:, -1] = children
    if expr.has_draws:
        role, starts, tables = Role.CPD, offsets(np.diff(layout.bounds) * sizes), layout.tables_of_cells(states.rows)
        places = starts[tables] + (states.rows - layout.bounds[tables]) * sizes[tables] + states.values
        cells = sums_by(places, states.weights, starts[-1])
    else:
        role, starts, cells = Role.FUNCTION, layout.bounds, np.full(layout.bounds[-1], -1.0)
        cells[states.rows] = states.values
    builder.groups.append(FactorGroup(role, layout.scopes, layout.table_of, starts[:-1], cells))


def _evaluate(expr: ex.Expr, layout: Layout, builder: Builder, defer: bool) -> Outcomes:
    """The outcomes in every cell. A cell with a fault has none, if its helpers can never take those states."""
    parts: list[Outcomes] = []
    faulty: list[Ints] = []
    total, has_helpers = int(layout.bounds[-1]), any(parent.attribute is None for parent in layout.parents)
    for start in range(0, total, _CHUNK):
        cells = np.arange(start, min(start + _CHUNK, total))
        while len(cells):
            frame = cell_frame(layout, cells, builder)
            try:
                found = outcomes(expr, frame)
            except Fault as fault:
                if not (defer or has_helpers):
                    raise
                wrong = np.unique(fault.rows_in(frame))
                if defer:
                    stand_in = np.full(len(wrong), frame.world.defer(fault))
                    parts.append(Outcomes(cells[wrong], stand_in, np.ones(len(wrong))))
                else:
                    faulty.append(cells[wrong])
                cells = np.delete(cells, wrong)
            else:
                parts.append(Outcomes(cells[found.rows], found.values.astype(np.float64), found.weights))
                break
    if faulty and (reached := reachable_cell(layout, np.concatenate(faulty), builder)):
        _raise_fault(expr, layout, builder, *reached)
    whole = parts[0] if len(parts) == 1 else Outcomes(*(np.concatenate(column) for column in zip(*parts)))
    if builder.tape.tables:
        builder.tape.entries.append(Tabulated(expr, layout, whole, builder, len(builder.groups)))
    return whole


def _raise_fault(expr: ex.Expr, layout: Layout, builder: Builder, row: int, cell: int) -> None:
    try:
        outcomes(expr, cell_frame(layout, np.array([cell]), builder, np.array([row])))
    except DeferredFault as fault:
        # The original also names the element of the aggregate, if it arose for this same instance.
        root = layout.frame
        while root.parent is not None:
            root = root.parent
        instance = layout.frame.rows_in(root, np.array([row]))[0]
        for which in np.flatnonzero(fault.original.rows_in(root) == instance)[:1]:
            raise fault.original.as_error(int(which)) from None
        raise
