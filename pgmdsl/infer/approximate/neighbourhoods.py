"""A variable's marginal from exact inference around it, with belief propagation's messages at the border.

Its difference from the belief shows how much short loops, and the correlations among parents, matter.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, runs, sums_by
from pgmdsl.infer import relevance
from pgmdsl.infer.approximate.loopy import FixedPoint, Loopy
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.plan import first_plan, fits
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.kernels import Kernel
from pgmdsl.network.factors import FactorGroup, Factors, Role, append, cpd_of_each

_MOST_EDGES = 256  # of one variable, to search for those that close a loop


class _Ball(NamedTuple):
    variables: list[int]  # the centre first
    barren: list[int]  # the factors of those that are barren, unless a parent lies outside
    is_whole: bool  # whether none does


class Neighbourhoods:
    def __init__(self, loopy: Loopy, point: FixedPoint, marginals: Floats) -> None:
        self._loopy, self._point, self._marginals = loopy, point, marginals
        self._residue, factors = loopy.residue, loopy.residue.factors
        self._cpd_of = cpd_of_each(factors) if len(self._residue.barren) else np.empty(0, np.int32)
        self._first = offsets(loopy.degrees)
        self._edges = np.empty(self._first[-1], np.int32)
        _list_edges.sized(len(factors.scope))(factors, loopy.edges.factor, self._first[:-1].copy(), self._edges)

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
        """Barren ancestors come first, since they are what ties a joint query's variables together."""
        factors, is_core = self._residue.factors, self._residue.is_core
        inside, queue, barren, is_whole = {centre: None}, deque([centre]), [], True
        while queue and (len(inside) < size or not is_core[queue[0]]):
            variable = queue.popleft()
            if is_core[variable]:
                start = self._first[variable]
                around = self._loopy.edges.factor[self._edges[start : min(start + size, self._first[variable + 1])]]
            else:
                around = self._cpd_of[variable : variable + 1]
            for factor in around.tolist():
                scope = factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]].tolist()
                new = [member for member in scope if member not in inside]
                if len(inside) + len(new) > size:
                    is_whole &= bool(is_core[variable])
                    break
                barren += [] if is_core[variable] else [factor]
                for member in new:
                    inside[member] = None
                    (queue.append if is_core[member] else queue.appendleft)(member)
        return _Ball(list(inside), barren, is_whole)

    def _side_by_side(self, balls: list[_Ball]) -> tuple[Factors, Ints, Ints]:
        """One network with a copy of each ball. Returns it, each copy's original, and the centres' copies."""
        residue, edges, whole = self._residue, self._loopy.edges, self._residue.factors
        count, lengths = len(residue.variables), np.array([len(ball.variables) for ball in balls])
        keys = owners(lengths) * count + np.concatenate([ball.variables for ball in balls])
        centres, keys = keys[offsets(lengths)[:-1]], np.sort(keys)
        ball_of, originals = np.divmod(keys, count)
        edge_balls, inner = self._inner_edges(ball_of, originals)
        barren = np.array([factor for ball in balls for factor in ball.barren], np.int64)
        chosen = np.concatenate([edges.factor[inner], barren])
        factor_balls = np.concatenate([edge_balls, owners(np.array([len(ball.barren) for ball in balls]))])
        scope, arities = relevance.scopes_of(whole, chosen)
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
        touching = self._edges[runs(self._first[originals], degrees)]
        pairs = np.sort(np.repeat(ball_of, degrees) * len(edges.factor) + touching)
        balls, near = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(len(edges.factor), 1))
        scope, arities = relevance.scopes_of(factors, edges.factor[near])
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
        messages = self._point.messages[runs(edges.start[inner], edges.start[inner + 1] - edges.start[inner])]
        return logs - sums_by(runs(offsets(sizes)[inner_scope], sizes[inner_scope]), messages, len(logs))


@Kernel
def _list_edges(factors: Factors, edge_factors: Ints, cursor: Ints, edges: Ints) -> None:
    for edge in range(len(edge_factors)):
        for place in range(factors.scope_start[edge_factors[edge]], factors.scope_start[edge_factors[edge] + 1]):
            edges[cursor[factors.scope[place]]] = edge
            cursor[factors.scope[place]] += 1
