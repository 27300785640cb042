"""A variable's marginal from exact inference around it, with belief propagation's messages at the border.

Its difference from the belief shows how much short loops, and the correlations among parents, matter.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, runs, sums_by
from pgmdsl.infer import indexing
from pgmdsl.infer.approximate.loopy import FixedPoint, Loopy
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.plan import first_plan, fits
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import FactorGroup, Factors, Role, append

_MOST_EDGES = 256  # of one variable, to search for those that close a loop
_FRONTIER = 64  # candidates for each member of a ball


class _Links(NamedTuple):
    first: Ints  # (variable + 1,): bounds in `edges`
    edges: Ints
    cpd: Ints  # (variable,): a barren variable's factor, or -1
    pull: Ints  # (variable,): its edges into the ball at hand, or -1 inside it


class _Ball(NamedTuple):
    variables: Ints  # the centre first
    barren: Ints  # the factors of those that are barren, unless a parent lies outside
    is_whole: bool  # whether none does


class Neighbourhoods:
    def __init__(self, loopy: Loopy, point: FixedPoint, marginals: Floats) -> None:
        self._loopy, self._point, self._marginals = loopy, point, marginals
        self._residue, factors = loopy.residue, loopy.residue.factors
        first, cpd = offsets(loopy.degrees), np.full(len(factors.sizes), -1, np.int32)
        cpd[indexing.children_of(factors, self._residue.barren)] = self._residue.barren
        self._links = _Links(first, np.empty(first[-1], np.int32), cpd, np.zeros(len(cpd), np.int32))
        _list_edges.sized(len(factors.scope))(factors, loopy.edges.factor, first[:-1].copy(), self._links.edges)

    def solve(self, centres: Ints, size: int, cell_limit: float, memory: int) -> tuple[Floats, bool] | None:
        """The centres' marginals, and whether every ball holds all its barren ancestors. None if one is too wide."""
        balls = [self._ball(centre, size) for centre in centres.tolist()]
        factors, originals, targets = self._side_by_side(balls)
        try:
            problem = reduce(factors, np.full(len(originals), -1), targets, Goal.MARGINALS)
            problem.check_constants()
            plan = first_plan(problem.graph, cell_limit)
            if plan.tree is None or not fits(plan, memory):
                return None
            return Propagation(problem, plan.tree, targets).both_ways(), all(ball.is_whole for ball in balls)
        except ImpossibleEvidence as failure:
            raise ImpossibleEvidence(np.unique(originals[failure.variables])) from None

    def _ball(self, centre: int, size: int) -> _Ball:
        members, barren = np.empty(size, np.int64), np.empty(size, np.int64)
        frontier, factors, edges = np.empty(_FRONTIER * size, np.int64), self._residue.factors, self._loopy.edges
        grow = _grow.sized(100 * size * size)
        count, barren_count, is_whole = grow(factors, edges.factor, self._links, centre, members, barren, frontier)
        return _Ball(members[:count], barren[:barren_count], is_whole)

    def _side_by_side(self, balls: list[_Ball]) -> tuple[Factors, Ints, Ints]:
        """One network with a copy of each ball. Returns it, each copy's original, and the centres' copies."""
        residue, edges, whole = self._residue, self._loopy.edges, self._residue.factors
        count, lengths = len(residue.variables), np.array([len(ball.variables) for ball in balls])
        keys = owners(lengths) * count + np.concatenate([ball.variables for ball in balls])
        centres, keys = keys[offsets(lengths)[:-1]], np.sort(keys)
        ball_of, originals = np.divmod(keys, count)
        edge_balls, inner = self._inner_edges(ball_of, originals)
        barren = np.concatenate([ball.barren for ball in balls])
        chosen = np.concatenate([edges.factor[inner], barren])
        factor_balls = np.concatenate([edge_balls, owners(np.array([len(ball.barren) for ball in balls]))])
        scope, arities = indexing.scopes_of(whole, chosen)
        scope = np.searchsorted(keys, np.repeat(factor_balls, arities) * count + scope).astype(np.int32)
        sizes, bounds = whole.sizes[originals], offsets(arities)
        factors = Factors(sizes, whole.role[chosen], bounds, scope, whole.table_start[chosen], whole.cells)
        border = self._border(originals, scope[: bounds[len(inner)]], inner)
        open_ended = np.setdiff1d(np.arange(len(keys)), scope[bounds[len(inner) + 1 :] - 1]).astype(np.int32)
        group = FactorGroup(Role.POTENTIAL, open_ended[:, None], open_ended, offsets(sizes)[:-1], border)
        return append(factors, sizes[:0], [group]), originals, np.searchsorted(keys, centres)

    def _inner_edges(self, ball_of: Ints, originals: Ints) -> tuple[Ints, Ints]:
        """The edges whose variables all lie in one ball, each with that ball."""
        factors, edges, count = self._residue.factors, self._loopy.edges, len(self._residue.variables)
        degrees = np.minimum(self._loopy.degrees[originals], _MOST_EDGES)
        touching = self._links.edges[runs(self._links.first[originals], degrees)]
        pairs = np.sort(np.repeat(ball_of, degrees) * len(edges.factor) + touching)
        balls, near = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(len(edges.factor), 1))
        scope, arities = indexing.scopes_of(factors, edges.factor[near])
        is_outside = ~np.isin(np.repeat(balls, arities) * count + scope, ball_of * count + originals)
        is_inner = sums_by(owners(arities), is_outside, len(near)) == 0
        return balls[is_inner], near[is_inner]

    def _border(self, originals: Ints, inner_scope: Ints, inner: Ints) -> Floats:
        """What the rest of the network tells each copy: its belief without the messages from inside."""
        residue, edges = self._residue, self._loopy.edges
        sizes, is_core = residue.factors.sizes[originals], residue.is_core[originals]
        with np.errstate(divide="ignore"):
            logs = np.log(self._marginals[residue.states_of(originals)])
        logs[np.repeat(is_core, sizes)] = self._point.beliefs[runs(edges.belief_start[originals], sizes * is_core)]
        messages = self._loopy.messages_of(self._point, inner)
        return logs - sums_by(runs(offsets(sizes)[inner_scope], sizes[inner_scope]), messages, len(logs))


@Kernel
def _list_edges(factors: Factors, edge_factors: Ints, cursor: Ints, edges: Ints) -> None:
    for edge in range(len(edge_factors)):
        for place in range(factors.scope_start[edge_factors[edge]], factors.scope_start[edge_factors[edge] + 1]):
            edges[cursor[factors.scope[place]]] = edge
            cursor[factors.scope[place]] += 1


@helper
def _pull_neighbours(
    factors: Factors, edge_factors: Ints, links: _Links, variable: int, frontier: Ints, count: int
) -> int:
    for entry in range(links.first[variable], min(links.first[variable] + _MOST_EDGES, links.first[variable + 1])):
        factor = edge_factors[links.edges[entry]]
        for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
            neighbour = factors.scope[place]
            if links.pull[neighbour] == 0 and count < len(frontier):
                frontier[count], count, links.pull[neighbour] = neighbour, count + 1, 1
            elif links.pull[neighbour] > 0:
                links.pull[neighbour] += 1
    return count


@Kernel
def _grow(
    factors: Factors, edge_factors: Ints, links: _Links, centre: int, members: Ints, barren: Ints, frontier: Ints
) -> tuple[int, int, bool]:
    """Barren ancestors come first, since they tie a joint query's variables together. Then whichever variable has the
    most edges into the ball joins it, so that it fills with loops. Returns the counts of members and barren factors,
    and whether every barren ancestor had room."""
    members[0], links.pull[centre] = centre, -1
    count, done, barren_count, waiting, is_whole = 1, 0, 0, 0, True
    while done < count:
        factor, done = links.cpd[members[done]], done + 1
        if factor < 0:
            continue
        start, end = factors.scope_start[factor], factors.scope_start[factor + 1] - 1
        if count + end - start > len(members):
            is_whole = False
            continue
        barren[barren_count], barren_count = factor, barren_count + 1
        for place in range(start, end):
            if links.pull[factors.scope[place]] == 0:
                members[count], links.pull[factors.scope[place]], count = factors.scope[place], -1, count + 1
    for done in range(len(members)):
        if done == count:
            best, most = -1, 0
            for position in range(waiting):
                if links.pull[frontier[position]] > most:
                    best, most = frontier[position], links.pull[frontier[position]]
            if best < 0:
                break
            members[count], links.pull[best], count = best, -1, count + 1
        waiting = _pull_neighbours(factors, edge_factors, links, members[done], frontier, waiting)
    for position in range(waiting + count):
        links.pull[frontier[position] if position < waiting else members[position - waiting]] = 0
    return count, barren_count, is_whole
