"""Finding the independent sequences, and giving what is static a slice in its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, offsets, owners, ranks_within, runs
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, element_type
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import group_rows, starts_of_runs
from pgmdsl.statespace.assembling import Asked
from pgmdsl.statespace.sources import STATIC, Link, Role, Source, Unfit, at, links_of

_CARRIED = (Role.TAKEN, Role.LEFT)


class Sequences(NamedTuple):
    sources: list[Source]  # each with its `groups`, and no step static
    first: Ints  # (group,): its first step
    lengths: Ints  # (group,)


def sequences_of(sources: list[Source], asked: Asked, slice_count: int) -> Sequences:
    if asked.window:
        for source in sources:
            source.groups = np.zeros(source.series_count, np.int64)
        first = np.array([asked.window.context])
    else:
        first = _first_steps(sources, _find_groups(sources), slice_count)
    last = np.full(len(first), slice_count - 1) if asked.window else first.copy()
    for source in (each for each in sources if each.role not in _CARRIED):
        _reduce(np.maximum, last, source, at(source.steps, source.active), source.active)
    _place_statics(sources, first, last, asked)
    for source in (each for each in sources if each.role is Role.WEIGHT):
        _separate_weights(source)
    holds = [_hold(source, far, first) for source in sources if (far := _far_links(source, sources))]
    return Sequences([*sources, *holds], first, last + 1 - first)


def series_pairs(source: Source, link: Link, rows: Ints, parents: Ints) -> tuple[Ints, Ints]:
    """The series of the readers and of what they read, without most repeats."""
    if source.series_count == link.parent.series_count == 1:
        rows, parents = rows[:1], parents[:1]
    own, theirs = source.series[rows], link.parent.series[parents]
    is_new = starts_of_runs(own) | starts_of_runs(theirs)
    return own[is_new], theirs[is_new]


def _find_groups(sources: Sequence[Source]) -> int:
    bounds = offsets(np.array([source.series_count for source in sources], np.int64))
    start, labels, ends = dict(zip(sources, bounds.tolist())), np.arange(bounds[-1]), [np.empty((2, 0), np.int64)]
    for source in sources:
        for link in source.links:
            own, theirs = series_pairs(source, link, *source.reads(link))
            ends.append(np.stack([own + start[source], theirs + start[link.parent]]))
    edges = np.concatenate(ends, axis=1)
    while edges.size:  # hook the higher label of each edge onto the lower, then follow the hooks
        np.minimum.at(labels, edges.max(axis=0), edges.min(axis=0))
        while not np.array_equal(onward := labels[labels], labels):
            labels = onward
        edges = labels[edges]
        edges = edges[:, edges[0] != edges[1]]
    found = group_rows([labels], len(labels))
    for source in sources:
        source.groups = found.of_row[start[source] : start[source] + source.series_count]
    return len(found.first)


def _reduce(pick: np.ufunc, extremes: Ints, source: Source, steps: Ints, rows: Ints) -> None:
    if source.series_count == 1 and len(rows):
        steps, rows = pick.reduce(steps, keepdims=True), rows[:1]
    pick.at(extremes, source.groups[source.series[rows]], steps)


def _first_steps(sources: Sequence[Source], group_count: int, slice_count: int) -> Ints:
    first = np.full(group_count, slice_count)
    for source in sources:
        steps = at(source.steps, source.active)
        steps = np.where(steps == STATIC, slice_count, steps) if steps.min(initial=0) == STATIC else steps
        _reduce(np.minimum, first, source, steps, source.active)
    return np.where(first == slice_count, 0, first)


def _place_statics(sources: Sequence[Source], first: Ints, last: Ints, asked: Asked) -> None:
    """In the first slice of their sequence, or that of their latest parent. A stream's belief holds them after that.

    A target goes in the last, where it needs no smoothing.
    """
    before = first - bool(asked.window and asked.window.is_resumed)
    statics = [source for source in sources if source.steps.min(initial=0) == STATIC]
    for source in statics:
        own = (last if source.role is Role.TARGET else before)[source.groups[source.series]]
        source.steps = np.where(source.steps == STATIC, own, source.steps)
    movable = [source for source in sources if source in statics or source.role is not Role.VARIABLE]
    has_moved = bool(statics)
    while has_moved:
        has_moved = False
        for source, link in links_of(movable):
            rows, parents = source.reads(link)
            if (link.parent.steps[parents] > source.steps[rows]).any():
                if asked.is_filtered:
                    raise Unfit(f"the static `{source.name}` depends on later slices", source.span)
                source.steps[rows], has_moved = np.maximum(source.steps[rows], link.parent.steps[parents]), True


def _separate_weights(source: Source) -> None:
    """A series has at most one row in a slice."""
    alike = group_rows([source.series, source.steps], len(source.steps))
    if len(alike.first) < len(source.steps):
        finer = group_rows([source.series, ranks_within(alike.of_row)], len(source.steps))
        source.groups, source.series = source.groups[source.series[finer.first]], finer.of_row
        source.series_count = len(finer.first)


def _far_links(parent: Source, sources: Sequence[Source]) -> list[tuple[Source, Link]]:
    """The links that reach a few variables far back. Holding those costs less than keeping all slices since."""
    far = []
    for source, link in (each for each in links_of(sources) if each[1].parent is parent):
        rows, parents = source.reads(link)
        longest = (at(source.steps, rows) - parent.steps[parents]).max(initial=0)
        if longest > 2 and source.role is not Role.TAKEN:
            read = np.flatnonzero(np.bincount(parents))
            if 2 * np.bincount(parent.series[read]).max() <= longest:
                far.append((source, link))
    return far


def _hold(parent: Source, far: Sequence[tuple[Source, Link]], first: Ints) -> Source:
    """A series for each variable, which copies it from slice to slice. The links turn to the copies."""
    groups = parent.groups[parent.series]
    born, until = np.maximum(parent.steps, first[groups]), np.full(len(groups), -1)
    for source, link in far:
        rows, parents = source.reads(link)
        np.maximum.at(until, parents, np.maximum(source.steps[rows] - 1, born[parents]))
    lengths = np.where(until < 0, 0, until + 1 - born)
    held, starts = np.flatnonzero(lengths), offsets(lengths)
    steps, series, own = runs(born[held], lengths[held]), owners(lengths[held]), np.arange(starts[-1])
    is_born = starts_of_runs(series)
    frame = Frame(parent.frame.world, len(own), {0: is_born})
    hold = Source(parent.name, parent.span, parent.type, Role.VARIABLE, frame, steps, series, own)
    hold.groups, hold.is_static = groups[held], parent.is_static
    copies: list[ex.Expr] = []
    for origin, rows in ((parent, np.where(is_born, held[series], -1)), (hold, np.where(is_born, -1, own - 1))):
        slots = {element: 1 + len(copies) * hold.width + element for element in range(hold.width)}
        hold.links.append(Link(origin, rows, slots))
        elements = [ex.Parent(element_type(hold.type), hold.span, (), slot, None) for slot in slots.values()]
        copies.append(ex.whole(hold.type, elements, hold.span))
    hold.value = ex.Cases(hold.type, hold.span, (ex.Variable(BOOL, hold.span, (), 0), *copies))
    for source, link in far:
        copy = starts[link.rows] + np.maximum(source.steps - 1 - born[link.rows], 0)
        link.parent, link.rows = hold, np.where(link.rows < 0, -1, copy)
    return hold
