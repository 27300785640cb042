"""The two passes over a junction tree.

Going up, a clique sums or maximises its product onto its separator, and scales the result. Coming down, that
message is overwritten by a weight: the separator's posterior over the message. The clique's product times the
weight is then its posterior, so the way down needs no scaling, and loses only what a float cannot hold.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask, offsets
from pgmdsl.infer.blocks import total_of
from pgmdsl.infer.problem import Graph, Problem, Views
from pgmdsl.infer.small import is_small, sweep_small
from pgmdsl.infer.sweep import Operands, Space, Visit, list_axes, make_space, sweep
from pgmdsl.infer.tables import FLAT, SAFE_FLOOR, Tables, extremes, lay_out, log_or_minus_infinity, store_logs
from pgmdsl.infer.tree import Cliques, Tree
from pgmdsl.kernels import Kernel, helper, is_compiled, thread_count, unsigned

_SHARED_CELLS = 2_000_000  # A clique with fewer is not worth waking a thread for.
_ROUNDING = 1e-14  # A message that varies by less is flat.
_LONG_RUN = 20_000_000  # cells
_STOPPABLE_WORK = 60_000_000  # A pass with less is over before anyone could interrupt it.


class Results(NamedTuple):
    in_logs: Mask  # (clique,): whether it multiplies in logarithms
    scale: Floats  # (clique,): what its message was divided by; the logarithm of that if `in_logs`
    states: Ints  # (variable,): the fixed states, to which the way down adds the most probable
    is_stale: Mask  # (clique,): whether its message has yet to be computed


class _Task(NamedTuple):
    """Visit the cliques `start:end`, in reverse on the way down."""

    start: int
    end: int
    is_down: bool
    part: int = 0  # With several parts, each is swept apart, and then part number `parts` stores the sums.
    parts: int = 1


class Propagation:
    """One run of a tree: `collect`, and then `distribute` if there are targets."""

    def __init__(self, problem: Problem, tree: Tree, posteriors_of: Ints) -> None:
        count = len(tree.cliques.start)
        self.problem, self._tree = problem, tree
        self.layout = lay_out(problem, tree, posteriors_of)
        self.results = Results(
            np.zeros(count, np.bool_), np.empty(count), problem.states.copy(), np.ones(count, np.bool_)
        )
        self._steps = 12 * tree.cost.cells + 200 * count
        self._stop = np.zeros(1, np.int64)
        self._spaces = [self._make_space()]

    def revise(self, problem: Problem) -> None:
        """Prepare a finished run for a problem that differs only in where the views of CPDs and potentials start."""
        (tables, views, _, posteriors, _), graph = self.layout, problem.graph
        count, is_stale = len(problem.source), self.results.is_stale
        moves = problem.views.start[:count] - self.problem.views.start[:count]
        views.start[:count] += moves
        is_stale[:] = tables.is_wanted  # The way down overwrote these messages.
        for view in np.flatnonzero(moves):
            is_stale[self._tree.cliques.home[graph.scope[graph.bounds[view] : graph.bounds[view + 1]]].min()] = True
        states = problem.states[problem.targets]
        posteriors[:] = 0
        posteriors[(offsets(graph.sizes[problem.targets])[:-1] + states)[states >= 0]] = 1
        self.problem = problem

    def collect(self) -> None:
        if self._tree.cost.cells > _LONG_RUN:
            progress.report("passing messages")
        self._pass(is_down=False)

    def distribute(self) -> None:
        self._pass(is_down=True)

    def both_ways(self) -> Floats:
        """The targets' posteriors."""
        self.collect()
        self.distribute()
        return self.layout.posteriors.copy()

    def repeat(self, copies: Floats) -> float:
        """After `collect`: let each factor's component stand for so many in the counts. Returns their log mass."""
        problem, graph, cliques = self.problem, self.problem.graph, self._tree.cliques
        in_logs, scale, values = self.results.in_logs, self.results.scale, self.layout.tables.values
        of_view, of_variable = copies[problem.source], np.ones(len(problem.states))
        of_variable[graph.scope[: graph.bounds[-1]]] = np.repeat(of_view, np.diff(graph.bounds))
        of_clique = of_variable[cliques.members[cliques.start]]
        roots = np.flatnonzero((cliques.middle == cliques.end)[: len(scale)])
        weights, times = self.layout.views.start[len(of_view) + roots], of_clique[roots]
        values[weights] = np.where(in_logs[roots], values[weights] + np.log(times), values[weights] * times)
        logs = np.log(scale, out=scale.copy(), where=~in_logs)
        terms = (of_clique * logs, of_view * self.layout.shifts, copies * problem.constants)
        return math.fsum(term.sum() for term in terms)

    def count(self, starts: Ints, cell_count: int) -> Floats:
        """In place of `distribute`: add each view's posterior into the table at its start, unless that is -1."""
        first, tables = self._tree.sum_cells, self.layout.tables
        tables.is_wanted[:] = True
        counted = np.where(starts >= 0, first + starts + self.problem.views.start[: len(starts)], -1)
        self.layout = self.layout._replace(tables=tables._replace(counted=counted))
        self._spaces = [(space._replace(sums=np.zeros(first + cell_count)), rest) for space, rest in self._spaces]
        self.distribute()
        return sum((space.sums[first:] for space, _ in self._spaces[1:]), self._spaces[0][0].sums[first:])

    @property
    def log_mass(self) -> float:
        in_logs, scale = self.results.in_logs, self.results.scale
        terms = (scale[in_logs], np.log(scale[~in_logs]), self.layout.shifts, self.problem.constants)
        return math.fsum(term.sum() for term in terms)

    @property
    def parts(self) -> tuple[object, ...]:
        """Everything that it keeps alive."""
        return self.problem, self._tree, self.layout, self.results, *self._spaces

    def _make_space(self) -> tuple[Space, Operands]:
        tree, count = self._tree, len(self.problem.states)
        return make_space(count, self.layout.most_tables, tree.cost.width, tree.sum_cells, self._stop)

    def _pass(self, is_down: bool) -> None:
        count, shared = len(self.results.scale), self._shared_cliques()
        if not shared:
            self._run(_Task(0, count, is_down))
            return
        bounds = sorted({0, count, *shared, *(clique + 1 for clique in shared)})
        stretches = list(pairwise(bounds))
        for start, end in reversed(stretches) if is_down else stretches:
            if start in shared and (self.layout.tables.is_wanted if is_down else self.results.is_stale)[start]:
                self._run_shared(start, is_down)
            else:
                self._run(_Task(start, end, is_down))

    def _shared_cliques(self) -> set[int]:
        """The summed cliques that are large enough to share among threads."""
        cliques = self._tree.cliques
        if self._tree.cost.largest < _SHARED_CELLS or thread_count() == 1 or not is_compiled(self._steps):
            return set()
        large = np.flatnonzero(cliques.cells >= _SHARED_CELLS)
        return set(large[~self.problem.graph.is_maximised[cliques.members[cliques.start[large]]]].tolist())

    def _run_shared(self, clique: int, is_down: bool) -> None:
        parts = thread_count()
        self._spaces += [self._make_space() for _ in range(len(self._spaces), parts)]
        tasks = [_Task(clique, clique + 1, is_down, part, parts) for part in range(parts + 1)]
        cells = self._run(*tasks[:parts])
        add = np.logaddexp if self.results.in_logs[clique] and not is_down else np.add
        sums = self._spaces[0][0].sums[:cells]
        for space, _ in self._spaces[1:]:
            add(sums, space.sums[:cells], out=sums)
        self._run(tasks[parts])

    def _run(self, *tasks: _Task) -> int:
        """Run the tasks side by side. Returns how many sums the last clique has."""
        problem, layout, cliques = self.problem, self.layout, self._tree.cliques
        shared = problem.graph, cliques, layout.tables, layout.views, self.results
        calls = [(*shared, *self._spaces[task.part % task.parts], task) for task in tasks]
        if len(tasks) > 1 or self._tree.work > _STOPPABLE_WORK:
            empty, cells = _visit.stoppable(self._steps, calls, self._stop)[0]
        else:
            empty, cells = _visit.sized(self._steps)(*calls[0])
        if empty >= 0:
            raise problem.impossible(cliques.members[cliques.start[empty] : cliques.end[empty]])
        return cells


@helper
def _list_operands(
    tables: Tables, clique: int, first_message: int, operands: Operands, count: int, is_down: bool, is_maximised: bool
) -> tuple[int, int, int, float]:
    """Append to `count` operands. Returns where the inputs and all end, the outputs' cells, and the least product."""
    own, first_posterior = first_message + clique, first_message + len(tables.first)
    cells, floor = 0, 1.0
    if is_down:
        operands.table[count], operands.output[count] = own, -1
        count += 1
    input_end, table = count, tables.first[clique]
    while table >= 0:
        is_input, output, child = table < first_posterior and tables.floor[table] != FLAT, -1, table - first_message
        if table < len(tables.counted):
            output = tables.counted[table]
        elif is_down and (table >= first_posterior or (child >= 0 and tables.is_wanted[child] and not is_maximised)):
            output, cells = cells, cells + tables.length[table]
        if is_input:  # It changes places with the first of those that are only written.
            operands.table[count], operands.output[count] = operands.table[input_end], operands.output[input_end]
            operands.table[input_end], operands.output[input_end] = table, output
            input_end, count, floor = input_end + 1, count + 1, floor * tables.floor[table]
        elif output >= 0:
            operands.table[count], operands.output[count], count = table, output, count + 1
        table = tables.next[table]
    if not is_down:
        operands.table[count], operands.output[count], count, cells = own, 0, count + 1, tables.length[own]
    return input_end, count, cells, floor


@helper
def _store_message(tables: Tables, table: int, start: int, sums: Floats, in_logs: bool) -> float:
    """Store the sums over their peak, and return the peak, in the clique's own arithmetic."""
    values, length = tables.values, tables.length[table]
    if in_logs:
        tables.floor[table], peak = store_logs(sums, 0, values, start, length)
        if tables.floor[table] == 0 and peak > -math.inf:
            for cell in range(start, start + length):
                values[cell] -= peak
        return peak
    low, peak = extremes(sums, 0, length, 0.0)
    if peak > 0:
        inverse, zeros = 1 / peak, 0
        for cell in range(length):
            values[unsigned(start + cell)] = sums[cell] * inverse
            zeros += sums[cell] == 0
        tables.floor[table] = FLAT if low * inverse > 1 - _ROUNDING and not zeros else low * inverse
    return peak


@helper
def _store_weight(
    tables: Tables, table: int, start: int, sums: Floats, source: int, scale: float, in_logs: bool
) -> None:
    """Replace a message by its separator's posterior over the unscaled message, in its sender's arithmetic."""
    values = tables.values
    if not in_logs:
        for cell in range(tables.length[table]):
            message = values[unsigned(start + cell)] * scale
            values[unsigned(start + cell)] = sums[unsigned(source + cell)] / (message if message > 0 else 1.0)
        return
    for cell in range(tables.length[table]):
        posterior, message = sums[source + cell], values[start + cell]
        if tables.floor[table]:
            message = log_or_minus_infinity(message)
        values[start + cell] = math.log(posterior) - message - scale if posterior > 0 else -math.inf
    tables.floor[table] = 0.0


@helper
def _store_posteriors(tables: Tables, views: Views, table: int, sums: Floats, source: int, is_separator: bool) -> None:
    """Sum a posterior over the table's variables down to each target that is to come from it."""
    values = tables.values
    for place in range(views.bounds[table], views.bounds[table + 1]):
        if is_separator and tables.via[views.variable[place]] != table:
            continue
        posterior, stride = tables.posterior[views.variable[place]], views.stride[place]
        start, size = views.start[posterior], tables.length[posterior]
        cell, total = source, 0.0
        while cell < source + tables.length[table]:
            for state in range(start, start + size):
                mass = total_of(sums, cell, cell + stride)
                values[unsigned(state)] += mass
                cell, total = cell + stride, total + mass
        for state in range(start, start + size):
            values[unsigned(state)] /= total


@helper
def _pin_separator(tables: Tables, views: Views, table: int, results: Results, clique: int) -> None:
    """Replace a message by a weight for only the states already chosen; a root has one cell and chooses none."""
    start = chosen = views.start[table]
    for place in range(views.bounds[table], views.bounds[table + 1]):
        chosen += views.stride[place] * results.states[views.variable[place]]
    message, in_logs, scale = tables.values[chosen], results.in_logs[clique], results.scale[clique]
    for cell in range(start, start + tables.length[table]):
        tables.values[cell] = -math.inf if in_logs else 0.0
    if in_logs:
        tables.values[chosen] = -(math.log(message) if tables.floor[table] else message) - scale
        tables.floor[table] = 0.0
    else:
        tables.values[chosen] = 1 / (message * scale)


@helper
def _store_outputs(
    tables: Tables, views: Views, operands: Operands, count: int, sums: Floats, results: Results, first_message: int
) -> None:
    for operand in range(count):
        table, source = operands.table[operand], operands.output[operand]
        child, start = table - first_message, views.start[table]
        if source < 0 or child < 0:
            continue
        is_separator = child < len(tables.first)
        _store_posteriors(tables, views, table, sums, source, is_separator)
        if is_separator:
            _store_weight(tables, table, start, sums, source, results.scale[child], results.in_logs[child])


@Kernel
def _visit(
    graph: Graph,
    cliques: Cliques,
    tables: Tables,
    views: Views,
    results: Results,
    space: Space,
    operands: Operands,
    task: _Task,
) -> tuple[int, int]:
    """Returns the clique whose mass is zero or -1, and how many sums the last clique has."""
    first_message, is_down, cells = len(graph.bounds) - 1, task.is_down, 0
    for position in range(task.start, task.end):
        if space.stop[0]:
            break
        clique = task.start + task.end - 1 - position if is_down else position
        if not (tables.is_wanted[clique] if is_down else results.is_stale[clique]):
            continue
        own, is_maximised = first_message + clique, graph.is_maximised[cliques.members[cliques.start[clique]]]
        axis_count, function_count = list_axes(graph, cliques, clique, space)
        for function in range(function_count):
            operands.table[function], operands.output[function] = graph.definition[space.derived[function]], -1
        input_end, count, cells, floor = _list_operands(
            tables, clique, first_message, operands, function_count, is_down, is_maximised
        )
        in_logs = results.in_logs[clique] = results.in_logs[clique] if is_down else floor < SAFE_FLOOR
        if is_down and is_maximised:
            _pin_separator(tables, views, own, results, clique)
        if task.part < task.parts:
            for cell in range(cells):
                space.sums[cell] = -math.inf if in_logs and not is_down else 0.0
            visit = Visit(axis_count, function_count, input_end, count, is_down, is_maximised, in_logs)
            if is_small(visit, cliques.cells[clique]):
                sweep_small(graph.sizes, tables.values, views, operands, space, visit)
            else:
                sweep(graph.sizes, tables, views, operands, space, visit, task.part, task.parts, results.states)
            if task.parts > 1:
                continue
        if is_down:
            _store_outputs(tables, views, operands, count, space.sums, results, first_message)
            continue
        scale = results.scale[clique] = _store_message(tables, own, views.start[own], space.sums, in_logs)
        if scale == (-math.inf if in_logs else 0.0):
            return clique, cells
        if cliques.middle[clique] < cliques.end[clique]:
            results.is_stale[cliques.home[cliques.members[cliques.middle[clique]]]] = True
        elif not is_maximised:
            # A root's separator is empty, so its posterior, and with that its weight, is known already.
            tables.values[views.start[own]] = -scale if in_logs else 1 / scale
            tables.floor[own] = 0.0
    return -1, cells
