"""A table of cases as an oracle. An independence holds unless the G-test rejects it."""

from collections.abc import Iterator, Sequence
from itertools import combinations, count, islice
from math import comb

import numpy as np

from pgmdsl import progress
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.gtest import CASES_PER_DEGREE, Sample, Tested
from pgmdsl.analysis.oracles import MOST_VARIABLES, Nodes, Oracle, Skeleton
from pgmdsl.arrays import Floats, Ints
from pgmdsl.diagnostics import counted, error
from pgmdsl.query.settings import Provenance

SIGNIFICANCE = 0.01
_DOUBTFUL = 0.2  # A witness with a smaller p-value may only have lacked the power to show a dependence.
_AMPLE_CASES_PER_CELL = 50  # With so many, a test on all the variables at once still has power.
_MOST_TESTS = 10_000_000  # with witnesses of one size
_MOST_TESTED_CASES = 100_000_000_000  # tests times distinct cases, likewise
_MOST_SUBSETS = 500  # of one size, among the neighbours of one end of an edge
_LARGEST_BATCH = 200_000


class CaseOracle(Oracle):
    """What there are too few cases to test is taken not to hold."""

    has_sampling_error = True

    def __init__(self, sample: Sample, names: Sequence[str], significance: float) -> None:
        super().__init__(names)
        if not (isinstance(significance, float) and 0 < significance < 1):
            raise error(None, f"the significance cannot be {significance!r}", "give a number between 0 and 1")
        self._sample, self.significance, self._cases = sample, significance, int(sample.counts.sum())
        self._strict = significance / max(len(names), 1) ** 2  # so that all the checks of a graph err as seldom as one
        self._tests = self._untested = 0
        self._narrowed: set[tuple[int, int]] = set()  # edges with too many neighbours to try every witness
        self._p_values: dict[tuple[int, int], float] = {}  # of each pair's witness
        self._copies: set[int] = set()  # of an earlier variable
        for name, size in zip(names, sample.sizes.tolist()):
            if CASES_PER_DEGREE * max(size - 1, 1) > self._cases:
                message = f"`{name}` has {counted(size, 'value')} in {counted(self._cases, 'case')}, too few to test it"
                raise error(None, message, "name the variables to use, or get more cases")

    @property
    def provenance(self) -> Provenance:
        counts = {"cases": self._cases, "significance": self.significance, "tests": self._tests}
        gaps = {"tests_with_too_few_cases": self._untested, "edges_searched_in_part": len(self._narrowed)}
        return Provenance("G-test", False, counts | {name: each for name, each in gaps.items() if each})

    def _counted(self, tested: Tested) -> Tested:
        untested = int(np.isnan(tested.p_value).sum())
        self._tests, self._untested = self._tests + len(tested.p_value) - untested, self._untested + untested
        return tested

    def _tested(self, tests: Sequence[Sequence[int]] | Ints) -> Tested:
        return self._counted(self._sample.tested(np.array(tests, np.int64)))

    def _as_witnesses(self, tests: Sequence[Sequence[int]]) -> Floats:
        """Their p-values. The arguments of a function would separate it from anything, so they are no witness.

        A single argument is one, or else its function would be joined to all of its neighbours.
        """
        tested = self._tested(tests)
        return np.where((tested.degrees > 0) | (len(tests[0]) <= 3), tested.p_value, np.nan)

    def test(self, left: Nodes, right: Nodes, given: Nodes) -> Tested:
        return self._counted(self._sample.tested_jointly([list(left), list(right), list(given)]))

    def holds(self, left: Nodes, right: Nodes, given: Nodes) -> bool:
        return bool(self.test(left, right, given).p_value[0] >= self.significance)

    def _is_ample(self, nodes: Nodes) -> bool:
        return bool(np.log(self._sample.sizes[list(nodes)]).sum() <= np.log(self._cases / _AMPLE_CASES_PER_CELL))

    def candidates(self, node: int, among: Nodes) -> list[int]:
        """All of them, if they are few. Else it takes the one that tells most, for as long as one tells anything."""
        if self._is_ample([node, *among]):
            return sorted(among)
        taken, rest = list[int](), sorted(among)
        while (other := self._most_telling(node, rest, taken, self.significance / max(len(among), 1))) is not None:
            rest.remove(other)
            taken.append(other)
        return taken

    def unscreened(self, node: int, among: Nodes, given: set[int]) -> set[int]:
        others = sorted(set(among) - given)
        if (other := self._most_telling(node, others, given, self._strict)) is not None:
            return {other}
        is_testable = others and self._is_ample([node, *among])
        return set(others) if is_testable and self.test([node], others, given).p_value[0] < self._strict else set()

    def lost_edges(self, dag: MixedGraph) -> list[tuple[int, int]]:
        """For each variable, the earlier one that tells most in spite of its parents, if their witness is doubtful."""
        lost = []
        for at, node in enumerate(dag.order):
            pairs = {other: (min(node, other), max(node, other)) for other in dag.order[:at]}
            doubtful = [other for other, pair in pairs.items() if self._p_values.get(pair, 1) < _DOUBTFUL]
            if (other := self._most_telling(node, doubtful, dag.parents[node], self._strict)) is not None:
                lost.append(pairs[other])
        return lost

    def _most_telling(self, node: int, others: list[int], given: Nodes, level: float) -> int | None:
        """Of those whose independence of the node is rejected at this level."""
        if not others:
            return None
        tested = self._tested([[node, other, *given] for other in others])
        is_rejected = tested.p_value < level
        return others[int(np.where(is_rejected, _strength(tested), -np.inf).argmax())] if is_rejected.any() else None

    def skeleton(self, most_given: int | None) -> Skeleton:
        """From the complete graph, with ever larger witnesses from the neighbours that each size starts with."""
        found, pairs = Skeleton([set() for _ in self.names], {}), np.transpose(np.triu_indices(len(self.names), 1))
        self._require_few(len(pairs), 0)
        tested, strength = self._tested(pairs), np.zeros((len(self.names),) * 2)
        strength[tuple(pairs.T)] = strength[tuple(pairs.T[::-1])] = _strength(tested)
        for (x, y), p_value in zip(pairs.tolist(), tested.p_value.tolist()):
            if p_value >= self.significance:
                found.witnesses[x, y], self._p_values[x, y] = set(), p_value
            else:
                found.join(x, y)
        own = self._sample.tested(np.repeat(np.arange(len(self.names)), 2).reshape(-1, 2)).statistic
        self._copies = set(pairs[np.isclose(own[pairs], tested.statistic[:, None], 1e-12, 0).all(axis=1), 1].tolist())
        for size in count(1) if most_given is None else range(1, most_given + 1):
            if not self._thin(found, size, strength):
                break
        self._choose_witnesses(found, strength)
        return found

    def _choose_witnesses(self, found: Skeleton, strength: Floats) -> None:
        """The first witness of a weak dependence may lack the variable between, which would make a false immorality.

        So each pair with a common neighbour takes the witness with the largest p-value, and the surest go first.
        """
        near, best = self._pools(found), self._p_values
        sizes = {pair: len(each) + 1 for pair, each in found.witnesses.items() if near[pair[0]] & near[pair[1]]}
        for size in range(max(sizes.values(), default=-1) + 1):
            pairs = [pair for pair, most in sizes.items() if size <= most]
            tests = [test for x, y in pairs for test in _witnesses(x, y, near, size, _widest(size), strength)]
            for (x, y, *witness), p_value in zip(tests, self._as_witnesses(tests).tolist() if tests else ()):
                if p_value >= best[x, y]:
                    found.witnesses[x, y], best[x, y] = set(witness), p_value
        for pair in sorted(sizes, key=best.__getitem__, reverse=True):
            found.witnesses[pair] = found.witnesses.pop(pair)

    def _thin(self, found: Skeleton, size: int, strength: Floats) -> bool:
        """Remove the edges that have a witness of this size. Returns whether there was anything to test."""
        near, widest = self._pools(found), _widest(size)
        self._require_few(sum(len(each) * comb(min(len(each) - 1, widest), size) for each in near if each), size)
        edges = [(x, y) for x, each in enumerate(found.adjacent) for y in sorted(each) if x < y]
        searches = {(x, y): _witnesses(x, y, near, size, widest, strength) for x, y in edges}
        before, batch = self._tests, 1
        while tests := [test for search in searches.values() for test in islice(search, batch)]:
            progress.report(f"testing {counted(len(searches), 'edge')} given {counted(size, 'variable')}")
            p_values = self._as_witnesses(tests)
            passed = np.flatnonzero(p_values >= self.significance)
            for at in passed[np.argsort(-p_values[passed], kind="stable")].tolist():
                x, y, *witness = tests[at]
                if searches.pop((x, y), None):
                    found.witnesses[x, y], self._p_values[x, y] = set(witness), p_values[at]
                    found.adjacent[x].remove(y)
                    found.adjacent[y].remove(x)
            batch = min(2 * batch, 1 + _LARGEST_BATCH // (1 + len(searches)))
        if self._tests > before:
            self._narrowed |= {(x, y) for x, y in searches if max(len(near[x]), len(near[y])) - 1 > widest}
        self._narrowed -= found.witnesses.keys()
        return self._tests > before

    def _pools(self, found: Skeleton) -> list[set[int]]:
        """Where each variable's witnesses come from. A copy would separate its original from everything."""
        return [each - self._copies for each in found.adjacent]

    def _require_few(self, tests: int, size: int) -> None:
        if tests > min(_MOST_TESTS, _MOST_TESTED_CASES // len(self._sample.counts)):
            hint = "name fewer variables" + (f", or stop before them with `--most-given {size - 1}`" if size else "")
            raise error(None, f"witnesses of {counted(size, 'variable')} need up to {tests:,} tests, too many", hint)


def _strength(tested: Tested) -> Floats:
    """It orders dependences whose p-values have all rounded to zero."""
    return tested.statistic - tested.degrees


def _widest(size: int) -> int:
    """The most neighbours whose subsets of this size are all tried."""
    return MOST_VARIABLES if size <= 1 else next(n for n in count(size) if comb(n + 1, size) > _MOST_SUBSETS)


def _witnesses(
    x: int, y: int, near: list[set[int]], size: int, widest: int, strength: Floats
) -> Iterator[tuple[int, ...]]:
    """The tests of one edge. The variables that tell most of both its ends are the likeliest to separate them."""
    promise, tried = np.minimum(strength[x], strength[y]).tolist(), set[int]()
    for neighbours in [near[x] | near[y]] if size <= 1 else [near[x], near[y]]:
        pool = sorted(neighbours - {x, y}, key=lambda z: (-promise[z], z))[:widest]
        yield from ((x, y, *each) for each in combinations(pool, size) if not (each and tried.issuperset(each)))
        tried = set(pool)
