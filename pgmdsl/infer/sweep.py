"""One pass over one clique: multiply its tables, block by block, and add the product into its outputs.

The clique's last axes vary within a block and the others from block to block. So each table needs only one row
of indices, which all blocks share. A FUNCTION's child has no axis: its states are looked up for each block.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.blocks import (
    BLOCK,
    CONSTANT,
    CONTIGUOUS,
    DERIVED,
    LOG_SUM,
    MAX,
    SCATTERED,
    SUM,
    Access,
    accumulate,
    add_logs,
    multiply,
)
from pgmdsl.infer.ordering import MAX_CLIQUE, is_derived
from pgmdsl.infer.problem import Graph, Views
from pgmdsl.infer.tables import Tables
from pgmdsl.infer.tree import Cliques
from pgmdsl.kernels import helper, unsigned

_INDEX_CELLS = 1 << 15  # Blocks shrink for a clique with more tables than this holds full rows for.


class Operands(NamedTuple):
    """The tables of the clique at hand, all (operand,): FUNCTIONs, then inputs, then any that are only written."""

    table: Ints
    pattern: Ints
    run: Ints  # see `Access`
    output: Ints  # where it begins in `sums`, or -1 if it is not written


class Space(NamedTuple):
    """One thread's scratch. The arrays over variables are zero between sweeps."""

    axes: Ints  # the clique's variables that are looped over, slowest first
    derived: Ints  # the others, parents first
    state: Ints  # (variable,): at the block's first cell
    stride: Ints  # (variable,): in the table being indexed
    row: Ints  # (variable,): where in `indices` a derived variable's states are
    indices: Ints  # one spare row, then a row for each derived variable, then one for each operand
    block: Floats
    error: Floats  # the rounding error of `block`, in logarithms
    sums: Floats
    stop: Ints  # shared by all threads: see `Kernel.stoppable`


class Visit(NamedTuple):
    """What a pass does at a clique."""

    axis_count: int
    function_count: int
    input_end: int  # among the operands
    operand_count: int
    is_down: bool
    is_maximised: bool
    in_logs: bool


class _Shape(NamedTuple):
    """A block spans every axis after `split`, and `chunk` states of that one."""

    split: int
    chunk: int
    inner: int  # cells for each of those states
    blocks: int


def make_space(variable_count: int, most_tables: int, width: int, sum_cells: int, stop: Ints) -> tuple[Space, Operands]:
    count = most_tables + width + 2
    rows = count + width + 2
    space = Space(
        np.empty(MAX_CLIQUE, np.int64),
        np.empty(MAX_CLIQUE, np.int64),
        np.zeros(variable_count, np.int64),
        np.zeros(variable_count, np.int64),
        np.zeros(variable_count, np.int64),
        np.empty(min(rows * BLOCK, max(_INDEX_CELLS, 8 * rows)), np.int64),
        np.empty(BLOCK),
        np.empty(BLOCK),
        np.empty(sum_cells),
        stop,
    )
    return space, Operands(*[np.empty(count, np.int64) for _ in Operands._fields])


@helper
def _put_parents_first(graph: Graph, derived: Ints, count: int) -> None:
    position = 0
    while position < count - 1:
        view, parent = graph.definition[derived[position]], position
        for place in range(graph.bounds[view], graph.bounds[view + 1] - 1):
            for later in range(position + 1, count):
                parent = later if derived[later] == graph.scope[place] else parent
        derived[position], derived[parent] = derived[parent], derived[position]
        position += parent == position


@helper
def list_axes(graph: Graph, cliques: Cliques, clique: int, space: Space) -> tuple[int, int]:
    """Part the clique's variables into `axes` and `derived`, and count each."""
    start, end = cliques.start[clique], cliques.end[clique]
    axis_count = function_count = 0
    for position in range(start, end):
        variable = cliques.members[position]
        if is_derived(graph, variable, cliques.members, start, end):
            space.derived[function_count] = variable
            function_count += 1
        else:
            space.axes[axis_count] = variable
            axis_count += 1
    _put_parents_first(graph, space.derived, function_count)
    return axis_count, function_count


@helper
def _shape_blocks(sizes: Ints, space: Space, visit: Visit) -> _Shape:
    room, rows = BLOCK, 1 + visit.function_count + visit.operand_count
    if rows * room > len(space.indices):
        room = len(space.indices) // rows
    split, inner = visit.axis_count - 1, 1
    while split > 0 and inner * sizes[space.axes[split]] <= room:
        split, inner = split - 1, inner * sizes[space.axes[split]]
    size = chunk = sizes[space.axes[split]]
    count = 1
    if inner * size > room:
        count = (size - 1) // (room // inner) + 1
        chunk = (size - 1) // count + 1
    for axis in range(split):
        count *= sizes[space.axes[axis]]
    return _Shape(split, chunk, inner, count)


@helper
def _index_table(
    sizes: Ints, views: Views, table: int, space: Space, axis_count: int, shape: _Shape, row: int
) -> tuple[int, int]:
    """Fill a table's row of indices, and return their pattern and run."""
    index, has_derived = space.indices, False
    for place in range(views.bounds[table], views.bounds[table + 1]):
        variable = unsigned(views.variable[unsigned(place)])
        space.stride[variable] = views.stride[unsigned(place)]
        has_derived |= space.row[variable] != 0
    index[row], filled, run, is_contiguous = 0, 1, 1, True
    for axis in range(axis_count - 1, shape.split - 1, -1):
        variable = unsigned(space.axes[unsigned(axis)])
        stride, end = space.stride[variable], filled * (shape.chunk if axis == shape.split else sizes[variable])
        copy, offset = filled, stride
        while copy < end:
            for cell in range(filled):
                index[unsigned(row + copy + cell)] = index[unsigned(row + cell)] + offset
            copy, offset = copy + filled, offset + stride
        run = end if run == filled and stride == 0 else run
        is_contiguous &= stride == filled or end == filled
        filled = end
    for place in range(views.bounds[table], views.bounds[table + 1]):
        space.stride[unsigned(views.variable[unsigned(place)])] = 0
    if has_derived:
        return DERIVED, 1
    return CONSTANT if run == filled else CONTIGUOUS if is_contiguous else SCATTERED, run


@helper
def _enter_block(sizes: Ints, space: Space, shape: _Shape, number: int) -> int:
    """Set the states at a block's first cell, and return its length."""
    if shape.blocks == 1:
        return shape.inner * shape.chunk
    size = sizes[space.axes[shape.split]]
    pieces = (size - 1) // shape.chunk + 1
    first = space.state[space.axes[shape.split]] = number % pieces * shape.chunk
    number //= pieces
    for axis in range(shape.split - 1, -1, -1):
        variable = space.axes[axis]
        number, space.state[variable] = number // sizes[variable], number % sizes[variable]
    return shape.inner * min(shape.chunk, size - first)


@helper
def _access(views: Views, operands: Operands, operand: int, space: Space, base: int, row: int, length: int) -> Access:
    """How the block at hand meets an operand that starts at `base`. Indices that vary go in the spare row."""
    table, pattern, index = operands.table[operand], operands.pattern[operand], space.indices
    for place in range(views.bounds[table], views.bounds[table + 1]):
        variable, stride = unsigned(views.variable[unsigned(place)]), views.stride[unsigned(place)]
        base += stride * space.state[variable]
        if pattern == DERIVED and stride and space.row[variable]:
            states = space.row[variable]
            for cell in range(length):
                index[cell] = index[unsigned(row + cell)] + stride * index[unsigned(states + cell)]
            row = 0
    return Access(pattern, base, row, operands.run[operand])


@helper
def _look_up(values: Floats, space: Space, access: Access, states: int, length: int, zero: float) -> None:
    """Fill a derived variable's row of states. A cell where it has none gets no mass."""
    for cell in range(length):
        state = int(values[unsigned(access.base + space.indices[unsigned(access.row + cell)])])
        space.indices[unsigned(states + cell)] = max(state, 0)
        if state < 0:
            space.block[cell] = zero


@helper
def _fill_block(
    tables: Tables, views: Views, operands: Operands, space: Space, visit: Visit, width: int, length: int
) -> bool:
    """Multiply the inputs. False if one is zero throughout the block."""
    block, values, constant = space.block, tables.values, 1.0
    for cell in range(length):
        block[cell] = 0.0 if visit.in_logs else 1.0
    for cell in range(length if visit.in_logs else 0):
        space.error[cell] = 0.0
    for operand in range(visit.input_end):
        table, row = operands.table[operand], (1 + visit.function_count + operand) * width
        access = _access(views, operands, operand, space, views.start[table], row, length)
        if operand < visit.function_count:
            _look_up(values, space, access, (1 + operand) * width, length, -math.inf if visit.in_logs else 0.0)
        elif visit.in_logs:
            add_logs(block, space.error, length, values, space.indices, access, tables.floor[table] > 0)
        elif access.pattern == CONSTANT:
            constant *= values[access.base]
            if constant == 0:
                return False
        else:
            multiply(block, length, values, space.indices, access)
    if visit.in_logs:
        for cell in range(length):
            value = block[cell] + space.error[cell]
            block[cell] = math.exp(value) if visit.is_down else value
    elif constant != 1:
        for cell in range(length):
            block[cell] *= constant
    return True


@helper
def _empty_block(views: Views, operands: Operands, space: Space, visit: Visit, width: int, length: int) -> None:
    addition = MAX if visit.is_maximised else LOG_SUM if visit.in_logs and not visit.is_down else SUM
    for operand in range(visit.function_count, visit.operand_count):
        if operands.output[operand] >= 0:
            row = (1 + visit.function_count + operand) * width
            access = _access(views, operands, operand, space, operands.output[operand], row, length)
            accumulate(space.block, length, space.sums, space.indices, access, addition)


@helper
def _keep_best(sizes: Ints, space: Space, visit: Visit, shape: _Shape, length: int, best: float, states: Ints) -> float:
    """If a cell of the block beats `best`, record its states and return its value."""
    winner = -1
    for cell in range(length):
        if space.block[cell] > best:
            winner, best = cell, space.block[cell]
    if winner >= 0:
        for function in range(visit.function_count):
            states[space.derived[function]] = space.indices[space.row[space.derived[function]] + winner]
        for axis in range(visit.axis_count - 1, -1, -1):
            variable = space.axes[axis]
            states[variable] = space.state[variable] + winner % sizes[variable]
            winner //= sizes[variable]
    return best


@helper
def sweep(
    sizes: Ints,
    tables: Tables,
    views: Views,
    operands: Operands,
    space: Space,
    visit: Visit,
    part: int,
    parts: int,
    states: Ints,
) -> None:
    """Sweep one of `parts` shares of the blocks. On the way down, a maximised clique sets its `states` instead."""
    shape = _shape_blocks(sizes, space, visit)
    width, best = shape.inner * shape.chunk, 0.0
    for function in range(visit.function_count):
        space.row[space.derived[function]] = (1 + function) * width
    for operand in range(visit.operand_count):
        table, row = operands.table[operand], (1 + visit.function_count + operand) * width
        pattern, run = _index_table(sizes, views, table, space, visit.axis_count, shape, row)
        operands.pattern[operand], operands.run[operand] = pattern, run
    for number in range(shape.blocks * part // parts, shape.blocks * (part + 1) // parts):
        if space.stop[0]:
            break
        length = _enter_block(sizes, space, shape, number)
        if not _fill_block(tables, views, operands, space, visit, width, length):
            continue
        if visit.is_down and visit.is_maximised:
            best = _keep_best(sizes, space, visit, shape, length, best, states)
        else:
            _empty_block(views, operands, space, visit, width, length)
    for function in range(visit.function_count):
        space.row[space.derived[function]] = 0
    for axis in range(shape.split + 1):
        space.state[space.axes[axis]] = 0
