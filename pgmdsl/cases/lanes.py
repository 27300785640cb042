"""A junction tree whose innermost loop runs across cases.

Every table is a run of rows, and a row has a lane for each case of a block. The pass up multiplies plain numbers and
never scales them, so a case whose mass comes near underflow must be run again in logarithms. Either way it leaves
each clique in proportion to its conditional given its separator, and one pass down serves both.
"""

import math
from typing import NamedTuple

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.kernels import Kernel, helper


class Program(NamedTuple):
    """Rows come in three runs: factors that read columns, marks of what is observed or asked, and messages."""

    gather_bounds: Ints  # (gather + 1,): the rows of each factor that reads columns
    term_bounds: Ints  # (gather + 1,): bounds in `term_column` and `term_stride`
    term_column: Ints
    term_stride: Ints
    row_value: Ints  # for a gather's row, its cell of the tables when every column is 0; for a mark's, its state
    mark_column: Ints  # (mark row,): -1 if the variable has no column
    message_bounds: Ints  # (clique + 1,): the rows of its message; children come before parents
    cell_bounds: Ints  # (clique + 1,)
    map_start: Ints  # (clique,)
    width: Ints  # (clique,): the rows that each cell maps to: the message's, then one for each input
    wanted: Ints  # (clique,): how many of those the pass down needs; 0 if it skips the clique
    is_max: Mask  # (clique,)
    maps: Ints
    roots: Ints  # the rows of messages that have no parent
    asked: Ints  # the rows to write out


class Values(NamedTuple):
    """Plain numbers, none above one, or else logarithms."""

    in_logs: bool
    floor: float  # the least logarithm of a root's mass that can be trusted
    tables: Floats
    base: Floats  # (cell,): the product of the clique's factors that read no column


class Work(NamedTuple):
    """One thread's arrays. Those with two axes have a lane as the second."""

    beliefs: Floats
    up: Floats
    sums: Floats  # what each row of a message adds up to, in the units of `beliefs`
    down: Floats
    shifts: Ints  # (gather, lane)
    totals: Floats  # (cell, lane): expected counts; no rows if they are not wanted
    counts: Floats  # for each cell of the tables


@helper
def _fill(rows: Floats, start: int, end: int, value: float, lanes: int) -> None:
    for row in range(start, end):
        for lane in range(lanes):
            rows[row, lane] = value


@helper
def _add(target: Floats, to: int, source: Floats, row: int, lanes: int) -> None:
    for lane in range(lanes):
        target[to, lane] += source[row, lane]


@helper
def _multiply(target: Floats, to: int, source: Floats, row: int, lanes: int) -> None:
    for lane in range(lanes):
        target[to, lane] *= source[row, lane]


@helper
def _enter(program: Program, values: Values, work: Work, codes: Ints, first: int, lanes: int) -> None:
    for gather in range(len(program.gather_bounds) - 1):
        for lane in range(lanes):
            shift = 0
            for term in range(program.term_bounds[gather], program.term_bounds[gather + 1]):
                shift += program.term_stride[term] * codes[program.term_column[term], first + lane]
            work.shifts[gather, lane] = shift
        for row in range(program.gather_bounds[gather], program.gather_bounds[gather + 1]):
            for lane in range(lanes):
                work.up[row, lane] = values.tables[program.row_value[row] + work.shifts[gather, lane]]
    one, zero = (0.0, -math.inf) if values.in_logs else (1.0, 0.0)
    for mark in range(len(program.mark_column)):
        row = program.gather_bounds[-1] + mark
        if program.mark_column[mark] < 0:
            _fill(work.up, row, row + 1, one, lanes)
            continue
        state, seen = program.row_value[row], codes[program.mark_column[mark], first:]
        for lane in range(lanes):
            work.up[row, lane] = one if (seen[lane] < 0) | (seen[lane] == state) else zero


@helper
def _collect(program: Program, values: Values, work: Work, clique: int, lanes: int) -> None:
    beliefs, up, at = work.beliefs, work.up, program.map_start[clique]
    nothing = -math.inf if values.in_logs else 0.0
    _fill(up, program.message_bounds[clique], program.message_bounds[clique + 1], nothing, lanes)
    for cell in range(program.cell_bounds[clique], program.cell_bounds[clique + 1]):
        out, end = program.maps[at], at + program.width[clique]
        _fill(beliefs, cell, cell + 1, values.base[cell], lanes)
        if values.in_logs:
            for link in range(at + 1, end):
                _add(beliefs, cell, up, program.maps[link], lanes)
            for lane in range(lanes):
                up[out, lane] = max(up[out, lane], beliefs[cell, lane])
        else:
            for link in range(at + 1, end):
                _multiply(beliefs, cell, up, program.maps[link], lanes)
            _add(up, out, beliefs, cell, lanes)
        at = end


@helper
def _leave_logs(program: Program, work: Work, clique: int, lanes: int) -> None:
    """The message holds the maxima so far. A clique that is maximised keeps only the first best cell for each."""
    start, end, at = program.message_bounds[clique], program.message_bounds[clique + 1], program.map_start[clique]
    _fill(work.sums, start, end, 0.0, lanes)
    for cell in range(program.cell_bounds[clique], program.cell_bounds[clique + 1]):
        out = program.maps[at]
        at += program.width[clique]
        for lane in range(lanes):
            belief, peak = work.beliefs[cell, lane], work.up[out, lane]
            if program.is_max[clique]:
                share = 1.0 if (belief == peak) & (work.sums[out, lane] == 0) else 0.0
            else:
                share = math.exp(belief - peak) if belief > -math.inf else 0.0
            work.beliefs[cell, lane] = share
            work.sums[out, lane] += share
    for row in range(start, end):
        for lane in range(lanes):
            if work.sums[row, lane] > 1:
                work.up[row, lane] += math.log(work.sums[row, lane])


@helper
def _weigh(program: Program, values: Values, work: Work, masses: Floats, weights: Floats, lanes: int) -> None:
    """Write each case's log mass, and start the pass down. A case with too little gets -inf, and counts for nothing."""
    _fill(work.down, 0, len(work.down), 0.0, lanes)
    for lane in range(lanes):
        total = 0.0
        for root in program.roots:
            mass = work.up[root, lane]
            if not values.in_logs:
                mass = math.log(mass) if mass > 0 else -math.inf
            total += mass if mass > values.floor else -math.inf
        masses[lane] = total
        for root in program.roots:
            work.down[root, lane] = weights[lane] if total > -math.inf else 0.0


@helper
def _distribute(program: Program, work: Work, sums: Floats, clique: int, lanes: int) -> None:
    beliefs, down, at = work.beliefs, work.down, program.map_start[clique]
    for row in range(program.message_bounds[clique], program.message_bounds[clique + 1]):
        for lane in range(lanes):
            down[row, lane] /= sums[row, lane] if sums[row, lane] > 0 else 1.0
    for cell in range(program.cell_bounds[clique], program.cell_bounds[clique + 1]):
        _multiply(beliefs, cell, down, program.maps[at], lanes)
        for link in range(at + 1, at + program.wanted[clique]):
            _add(down, program.maps[link], beliefs, cell, lanes)
        if len(work.totals):
            _add(work.totals, cell, beliefs, cell, lanes)
        at += program.width[clique]


@Kernel
def run_lanes(
    program: Program,
    values: Values,
    work: Work,
    codes: Ints,
    weights: Floats,
    start: int,
    end: int,
    masses: Floats,
    answers: Floats,
    stop: Ints,
) -> None:
    """For the cases `start:end`, fill `masses` and `answers` (case, asked row), and add to the counts in `work`."""
    cliques = len(program.width)
    for first in range(start, end, work.up.shape[1]):
        lanes = min(work.up.shape[1], end - first)
        if stop[0]:
            return
        _enter(program, values, work, codes, first, lanes)
        for clique in range(cliques):
            _collect(program, values, work, clique, lanes)
            if values.in_logs:
                _leave_logs(program, work, clique, lanes)
        _weigh(program, values, work, masses[first:], weights[first:], lanes)
        for clique in range(cliques - 1, -1, -1):
            if program.wanted[clique]:
                _distribute(program, work, work.sums if values.in_logs else work.up, clique, lanes)
        for lane in range(lanes):
            for place in range(len(program.asked)):
                answers[first + lane, place] = work.down[program.asked[place], lane]
        for gather in range(len(program.gather_bounds) - 1 if len(work.totals) else 0):
            for row in range(program.gather_bounds[gather], program.gather_bounds[gather + 1]):
                for lane in range(lanes):
                    work.counts[program.row_value[row] + work.shifts[gather, lane]] += work.down[row, lane]
