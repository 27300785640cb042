"""Every table of a run in one array, each linked to the clique that reads or writes it.

A table holds either plain numbers that are at most one, or logarithms. Its `floor` says which: the smallest
positive entry, or zero for logarithms. A clique multiplies plain numbers only if the product of its tables'
floors is at least `SAFE_FLOOR`, which proves that nothing underflows.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.indexing import CPD, FUNCTION, job_steps, locate, required_state
from pgmdsl.infer.ordering import is_derived
from pgmdsl.infer.problem import Graph, Problem, Views
from pgmdsl.infer.tree import Cliques, Tree
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.network.factors import Factors

SAFE_FLOOR = 1e-270  # leaves room to divide by a sum over any clique
FLAT = 2.0  # in place of the floor of a message that is all ones, as a barren variable's is; it is never multiplied in
_SAFE_RANGE = -math.log(SAFE_FLOOR)


class Tables(NamedTuple):
    """The tables are: a view of each factor, the message from each clique, the posterior of each target."""

    values: Floats
    floor: Floats  # (table,)
    length: Ints  # (table,): the cells of a message or posterior
    next: Ints  # (table,): the next in its clique's list, or -1
    first: Ints  # (clique,): the head of its list, which lacks its own message and the FUNCTIONs
    is_wanted: Mask  # (clique,): whether it or a clique below it eliminates a target
    posterior: Ints  # (variable,): a target's table
    via: Ints  # (variable,): the message whose separator gives a target's posterior, or 0 if its clique does
    counted: Ints  # (view,), or empty: where among the sums the way down adds up a factor's posterior, or -1


class Layout(NamedTuple):
    tables: Tables
    views: Views  # (table,), into `tables.values`
    shifts: Floats  # (view,): the logarithm of what each factor was divided by
    posteriors: Floats  # the end of `tables.values`
    most_tables: int  # in one clique's list


class _Copies(NamedTuple):
    """All (view,)."""

    source: Ints  # its factor
    original: Ints  # the first view that shares its copy of a table
    shifts: Floats


class _Asked(NamedTuple):
    states: Ints
    is_target: Mask
    targets: Ints


def lay_out(problem: Problem, tree: Tree, targets: Ints) -> Layout:
    """Copy the factors' tables, and make room for the messages and for these targets' posteriors."""
    factors, graph, cliques = problem.factors, problem.graph, tree.cliques
    view_count, clique_count = len(problem.source), len(cliques.start)
    count = view_count + clique_count + len(targets)
    places = int(graph.bounds[-1]) + len(targets) + tree.places
    views = Views(_ints(count + 1), _ints(places), _ints(places), _ints(count))
    steps = job_steps(factors) + len(factors.cells)

    copies = _Copies(problem.source, _ints(view_count), np.zeros(view_count))
    length, first_user = _ints(count), np.zeros(len(factors.cells), np.int32)
    copied = _place_factors.sized(steps)(factors, problem.states, copies, first_user, length)
    posterior_start = copied + tree.message_cells
    values = np.zeros(posterior_start + int(np.add.reduce(graph.sizes[targets])))
    first, is_wanted = _ints(clique_count), np.zeros(clique_count, np.bool_)
    posterior, via = _ints(len(graph.sizes)), np.zeros(len(graph.sizes), np.int64)
    tables = Tables(values, np.empty(count), length, _ints(count), first, is_wanted, posterior, via, _ints(0))
    asked, tally = _Asked(problem.states, problem.is_target, targets), np.zeros(clique_count, np.int64)
    most = _fill.sized(steps)(factors, graph, problem.views, cliques, asked, copies, tables, views, tally)
    return Layout(tables, views, copies.shifts, values[posterior_start:], most)


def _ints(count: int) -> Ints:
    return np.empty(count, np.int64)


@helper
def log_or_minus_infinity(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


@helper
def extremes(values: Floats, start: int, length: int, zero: float) -> tuple[float, float]:
    """The least value above `zero`, and the greatest."""
    low, high = math.inf, zero
    for cell in range(length):
        value = values[unsigned(start + cell)]
        candidate = value if value > zero else math.inf
        low = candidate if candidate < low else low
        high = value if value > high else high
    return low, high


@helper
def store_logs(logs: Floats, source: int, values: Floats, start: int, length: int) -> tuple[float, float]:
    """Store logarithms, as plain numbers over their peak if all survive that. Returns the floor and the peak."""
    low, high = extremes(logs, source, length, -math.inf)
    is_narrow = high > -math.inf and high - low < _SAFE_RANGE
    for cell in range(length):
        values[start + cell] = math.exp(logs[source + cell] - high) if is_narrow else logs[source + cell]
    return math.exp(low - high) if is_narrow else 0.0, high


@Kernel
def _place_factors(factors: Factors, states: Ints, copies: _Copies, first_user: Ints, length: Ints) -> int:
    """Find for each view the first that can share its copy of a table. Returns the cells to copy."""
    source, original, cells = copies.source, copies.original, 0
    for view in range(len(source)):
        factor = source[view]
        start, required = factors.table_start[factor], required_state(factors, factor, states)
        length[view], original[view] = locate(factors, factor, states)[2], view
        slot = (start + required + 1) % len(first_user) if required >= 0 else start
        other = first_user[slot] - 1
        if (
            other >= 0
            and length[other] == length[view]
            and factors.table_start[source[other]] == start
            and factors.role[source[other]] == factors.role[factor]
            and required_state(factors, source[other], states) == required
        ):
            original[view] = other
        else:
            first_user[slot] = view + 1
            cells += length[view]
    return cells


@helper
def _load_factors(factors: Factors, states: Ints, copies: _Copies, tables: Tables, starts: Ints) -> int:
    """A FUNCTION is copied as it is, unless its child is fixed: then it becomes a table of zeros and ones."""
    (source, original, shifts), values, floor, start = copies, tables.values, tables.floor, 0
    for view in range(len(source)):
        factor, other, length = source[view], original[view], tables.length[view]
        if other != view:
            starts[view], floor[view], shifts[view] = starts[other], floor[other], shifts[other]
            continue
        role, origin = factors.role[factor], factors.table_start[factor]
        if role in (CPD, FUNCTION):
            required = required_state(factors, factor, states)
            for cell in range(length):
                value = factors.cells[unsigned(origin + cell)]
                values[unsigned(start + cell)] = value if required < 0 else 1.0 if value == required else 0.0
            floor[view] = min(extremes(values, start, length, 0.0)[0], 1.0)
        else:
            floor[view], peak = store_logs(factors.cells, origin, values, start, length)
            shifts[view] = peak if floor[view] else 0.0
        starts[view] = start
        start += length
    return start


@helper
def _attach(tables: Tables, tally: Ints, table: int, clique: int) -> None:
    tables.next[table], tables.first[clique] = tables.first[clique], table
    tally[clique] += 1


@helper
def _link_factors(graph: Graph, given: Views, cliques: Cliques, tables: Tables, views: Views, tally: Ints) -> None:
    for view in range(len(graph.bounds) - 1):
        clique, end = len(tally), given.bounds[view + 1]
        for place in range(given.bounds[view], end):
            views.variable[place], views.stride[place] = given.variable[place], given.stride[place]
            clique = min(clique, cliques.home[given.variable[place]])
        views.bounds[view + 1] = end
        views.start[view] += given.start[view]
        if given.stride[end - 1]:
            _attach(tables, tally, view, clique)


@helper
def _shape_message(graph: Graph, cliques: Cliques, clique: int, views: Views, table: int) -> int:
    """Give a message an axis for each variable of the separator that the others do not determine."""
    middle, end = cliques.middle[clique], cliques.end[clique]
    place, cells = views.bounds[table], 1
    for position in range(end - 1, middle - 1, -1):
        variable = cliques.members[position]
        if not is_derived(graph, variable, cliques.members, middle, end):
            views.variable[place], views.stride[place] = variable, cells
            place, cells = place + 1, cells * graph.sizes[variable]
    views.bounds[table + 1] = place
    return cells


@helper
def _offer_separator(tables: Tables, views: Views, table: int, is_target: Mask) -> None:
    """A separator is smaller than a clique, and the way down finds its posterior anyway."""
    for place in range(views.bounds[table], views.bounds[table + 1]):
        variable = views.variable[place]
        if is_target[variable] and (
            not tables.via[variable] or tables.length[table] < tables.length[tables.via[variable]]
        ):
            tables.via[variable] = table


@Kernel
def _fill(
    factors: Factors,
    graph: Graph,
    given: Views,
    cliques: Cliques,
    asked: _Asked,
    copies: _Copies,
    tables: Tables,
    views: Views,
    tally: Ints,
) -> int:
    """Load the tables, and complete the views and the cliques' lists. Returns the longest list's length."""
    states, is_target, targets = asked
    start = _load_factors(factors, states, copies, tables, views.start)
    for clique in range(len(tally)):
        tables.first[clique] = -1
    views.bounds[0] = 0
    _link_factors(graph, given, cliques, tables, views, tally)
    table = len(graph.bounds) - 1
    for clique in range(len(tally)):
        views.start[table], tables.length[table] = start, _shape_message(graph, cliques, clique, views, table)
        for position in range(cliques.start[clique], cliques.middle[clique]):
            tables.is_wanted[clique] |= is_target[cliques.members[position]]
        if cliques.middle[clique] < cliques.end[clique]:
            parent = cliques.home[cliques.members[cliques.middle[clique]]]
            _attach(tables, tally, table, parent)
            tables.is_wanted[parent] |= tables.is_wanted[clique]
        if tables.is_wanted[clique]:
            _offer_separator(tables, views, table, is_target)
        start, table = start + tables.length[table], table + 1
    for target in targets:
        tables.posterior[target] = table
        place = views.bounds[table]
        views.variable[place], views.stride[place], views.bounds[table + 1] = target, 1, place + 1
        views.start[table], tables.length[table] = start, graph.sizes[target]
        if states[target] >= 0:
            tables.values[start + states[target]] = 1.0
        elif not tables.via[target]:
            _attach(tables, tally, table, cliques.home[target])
        start, table = start + tables.length[table], table + 1
    most = 0
    for count in tally:
        most = max(most, count)
    return most
