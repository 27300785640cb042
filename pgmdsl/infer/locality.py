"""An order in which a running total can take in variables without making the junction tree wide."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.infer.ordering import Elimination, eliminate_narrow
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.kernels import Kernel
from pgmdsl.network.factors import Factors

_TREE_LIKE_CELLS = 64.0  # A component with larger cliques may be a strip or a grid, whose own order is the best.


class Locality(NamedTuple):
    """Both (variable,)."""

    component: Ints
    rank: Ints  # Sorted by this, each component lies together, and so does each branch of one that is like a tree.


def locality_of(factors: Factors, evidence: Ints, targets: Ints) -> Locality:
    problem = reduce(factors, evidence, targets.astype(np.int64), Goal.MARGINALS)
    labels, (elimination, is_narrow) = problem.component_labels(), eliminate_narrow(problem.graph, _TREE_LIKE_CELLS)
    count = len(problem.graph.variables)
    parent, heaviest, first, free = np.full((4, count + 1), -1)
    size = np.ones(count + 1, np.int64)
    _number_branches.sized(10 * len(elimination.members))(elimination, parent, size, heaviest, first, free)
    rank = np.where(is_narrow, (first + size)[elimination.step_of * is_narrow], count + 1 + labels)
    return Locality(labels, rank)


@Kernel
def _number_branches(
    elimination: Elimination, parent: Ints, size: Ints, heaviest: Ints, first: Ints, free: Ints
) -> None:
    """Give each step's branch the `size` numbers from its `first`. Its heaviest child's branch comes first, so that
    few are ever half done, and the others end at `free`. The last entries are for a root above all steps."""
    bounds, members, step_of = elimination
    count = len(parent) - 1
    for step in range(count):
        above = count
        for place in range(bounds[step] + 1, bounds[step + 1]):
            if step_of[members[place]] > step:
                above = min(above, step_of[members[place]])
        parent[step], size[above] = above, size[above] + size[step]
        if heaviest[above] < 0 or size[step] > size[heaviest[above]]:
            heaviest[above] = step
    first[count], free[count] = 0, size[count] - 1
    for step in range(count - 1, -1, -1):
        above = parent[step]
        if step != heaviest[above]:
            free[above] -= size[step]
        first[step] = first[above] if step == heaviest[above] else free[above]
        free[step] = first[step] + size[step] - 1
