"""The source for a signed sum of log masses over cells that are functions of the params."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, offsets
from pgmdsl.learn.objectives.counters import Counter
from pgmdsl.learn.objectives.exact import TreeMass
from pgmdsl.learn.sources import Score, Traits, together
from pgmdsl.learn.tracing.cells import Cells

_SMALL_TREE = 20_000  # cells. It takes less time to sweep than to start.


class Term(NamedTuple):
    sign: float
    counter: Counter
    cells: slice = slice(None)  # those that it reads


class Traced:
    def __init__(self, cells: Cells, terms: Sequence[Term], constant: float, traits: Traits) -> None:
        self.cells, self.terms, self.constant, self.traits = cells, terms, constant, traits

    def score(self, values: Floats, detail: bool = False) -> Score:
        cells, results = self.cells.forward(values)
        value, counts, weights, provenances = self.constant, np.zeros(len(cells)), np.zeros(len(cells) * detail), []
        for sign, counter, own in self.terms:
            found = counter(cells[own])
            value += sign * found.value
            counts[own] += sign * found.counts
            if detail:
                weights[own] += abs(sign) * (found.weights() if found.weights else found.counts)
            provenances.append(found.provenance)
        return self.cells.score(results, value, counts, weights if detail else None, together(provenances))


def joined(worlds: Sequence[Traced], traits: Traits) -> Traced:
    """Their sum, with the small junction trees of all the worlds swept as one."""
    bounds = offsets(np.array([len(each.cells.fixed) for each in worlds])).tolist()
    cells, terms = Cells.joined([each.cells for each in worlds]), []
    small: dict[float, list[tuple[TreeMass, int]]] = {}
    for world, start, end in zip(worlds, bounds, bounds[1:]):
        for sign, counter, _ in world.terms:
            if isinstance(counter, TreeMass) and counter.cell_count < _SMALL_TREE:
                small.setdefault(sign, []).append((counter, start))
            else:
                terms.append(Term(sign, counter, slice(start, end)))
    terms += [Term(sign, TreeMass.joined(masses, cells.fixed)) for sign, masses in small.items()]
    return Traced(cells, terms, sum(each.constant for each in worlds), traits)
