"""A junction tree, written out cell by cell as the rows that each one reads and writes."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.cases.lanes import Program
from pgmdsl.cases.views import ZERO, View, Viewed, strides_of
from pgmdsl.infer.tree import Tree


class Compiled(NamedTuple):
    program: Program
    base_cells: Ints  # with `base_sources`: each cell of a clique, paired with the tables' cells that it multiplies
    base_sources: Ints


class _Input(NamedTuple):
    rows: View
    is_wanted: bool


def compiled(viewed: Viewed, tree: Tree, targets: Ints, is_counting: bool) -> Compiled:
    """`targets` are open variables."""
    writer = _Writer(viewed, tree)
    gathers = [view for view in viewed.open_views if view.terms]
    for view in gathers:
        writer.add_input(list(view.strides), writer.cells_of([view], list(view.strides))[:, 0], is_counting)
    gather_bounds = offsets(np.array([len(values) for values in writer.row_values], np.int64))

    variables, sizes, first_row = viewed.graph.variables, viewed.graph.sizes, {}
    marked, asked = np.union1d(targets, variables[viewed.column_of[variables] >= 0]), set(targets.tolist())
    for variable in marked.tolist():
        first_row[variable] = writer.add_input([variable], np.arange(sizes[variable]), variable in asked)
    first_message = writer.rows
    cliques = [writer.clique(number, is_counting) for number in range(len(tree.cliques.start))]

    widths = _ints([clique.maps.shape[1] for clique in cliques])
    cell_bounds = offsets(_ints([len(clique.maps) for clique in cliques]))
    program = Program(
        gather_bounds=gather_bounds,
        term_bounds=offsets(_ints([len(view.terms) for view in gathers])),
        term_column=_ints([column for view in gathers for column in view.terms]),
        term_stride=_ints([stride for view in gathers for stride in view.terms.values()]),
        row_value=_joined(writer.row_values),
        mark_column=np.repeat(viewed.column_of[marked], sizes[marked]),
        message_bounds=_ints([first_message, *(clique.message_end for clique in cliques)]),
        cell_bounds=cell_bounds,
        map_start=offsets(widths * np.diff(cell_bounds)),
        width=widths,
        wanted=_ints([clique.wanted for clique in cliques]),
        is_max=viewed.graph.is_maximised[tree.cliques.members[tree.cliques.start]],
        maps=_joined([clique.maps.ravel() for clique in cliques]),
        roots=_ints(writer.roots),
        asked=_joined([first_row[variable] + np.arange(sizes[variable]) for variable in targets.tolist()]),
    )
    constants = _ints([clique.constants.shape[1] for clique in cliques])
    base_cells = np.repeat(np.arange(cell_bounds[-1]), np.repeat(constants, np.diff(cell_bounds)))
    return Compiled(program, base_cells, _joined([clique.constants.ravel() for clique in cliques]))


def _ints(values: Sequence[int]) -> Ints:
    return np.array(values, np.int64)


def _joined(arrays: Sequence[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *arrays])


class _Clique(NamedTuple):
    maps: Ints  # (cell, message and inputs): rows
    constants: Ints  # (cell, view): cells of the tables
    wanted: int
    message_end: int


class _Writer:
    def __init__(self, viewed: Viewed, tree: Tree) -> None:
        self._viewed, self._tree, self._sizes = viewed, tree, viewed.graph.sizes
        self._inputs: list[list[_Input]] = [[] for _ in tree.cliques.start]
        self._constants: list[list[View]] = [[] for _ in tree.cliques.start]
        self.row_values: list[Ints] = []
        self.roots: list[int] = []
        self.rows = 0
        for view in viewed.open_views:
            if not view.terms:
                self._constants[self._home(list(view.strides))].append(view)

    def _home(self, variables: list[int]) -> int:
        return int(self._tree.cliques.home[min(variables, key=self._tree.elimination.step_of.__getitem__)])

    def _new_rows(self, variables: list[int]) -> View:
        sizes = self._sizes[variables].tolist()
        self.rows += prod(sizes)
        return View(self.rows - prod(sizes), dict(zip(variables, strides_of(sizes))), {})

    def add_input(self, variables: list[int], row_values: Ints, is_wanted: bool) -> int:
        """Returns its first row."""
        rows = self._new_rows(variables)
        self._inputs[self._home(variables)].append(_Input(rows, is_wanted))
        self.row_values.append(row_values)
        return rows.start

    def cells_of(self, views: Sequence[View], variables: list[int]) -> Ints:
        """(joint state of the variables, view): where the view has it."""
        cells = _ints([view.start for view in views])[None]
        for variable in variables:
            steps = np.outer(np.arange(self._sizes[variable]), [view.strides.get(variable, 0) for view in views])
            cells = (cells[:, None] + steps).reshape(-1, len(views))
        return cells

    def clique(self, number: int, is_counting: bool) -> _Clique:
        cliques, constants = self._tree.cliques, self._constants[number]
        members = cliques.members[cliques.start[number] : cliques.end[number]].tolist()
        separator = members[cliques.middle[number] - cliques.start[number] :]
        inputs = sorted(self._inputs[number], key=lambda each: not each.is_wanted)
        wanted = sum(each.is_wanted for each in inputs)
        message, is_visited = self._new_rows(separator), is_counting or wanted > 0
        if separator:
            self._inputs[self._home(separator)].append(_Input(message, is_visited))
        else:
            self.roots.append(message.start)
        cells = self.cells_of([*constants, message, *(each.rows for each in inputs)], members[::-1])
        cells = cells[(self._viewed.tables.source[cells[:, : len(constants)]] != ZERO).all(axis=1)]
        return _Clique(cells[:, len(constants) :], cells[:, : len(constants)], wanted + is_visited, self.rows)
