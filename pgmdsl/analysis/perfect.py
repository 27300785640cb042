"""The class of DAGs that are perfect maps, or why there is none."""

from typing import NamedTuple

from pgmdsl.analysis.equivalence import Pattern, class_of, extension, immoral_arrows
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.imaps import Statement, checked_imap, only_in, oracle_of
from pgmdsl.analysis.oracles import Oracle, Skeleton
from pgmdsl.diagnostics import listing


class Candidate(NamedTuple):
    pdag: MixedGraph  # the only candidate; or, where tests on cases conflict, the class that is nearest to them
    skeleton: Skeleton
    flaw: str | None  # why it is not a perfect map
    is_complete: bool  # whether every independence of the oracle was looked for in it
    restored: list[tuple[int, int]]  # the edges that were put back in spite of a witness


def perfect_map(oracle: Oracle, most_given: int | None = None) -> Candidate:
    skeleton = oracle.skeleton(most_given)
    pdag, conflict = _directed(skeleton, oracle)
    flaw, restored = conflict or _flaw(pdag, skeleton, oracle), []
    if flaw and oracle.has_sampling_error:
        for pair in (restored := oracle.lost_edges(extension(pdag)[0])):
            skeleton.join(*pair)
            del skeleton.witnesses[pair]
        pdag = _directed(skeleton, oracle)[0]
        pdag = class_of(extension(pdag)[0]) if len(pdag.arrows.first) else pdag
    return Candidate(pdag, skeleton, flaw, oracle.is_small or oracle.is_generic, restored)


def _immoralities(skeleton: Skeleton) -> list[tuple[int, int, int]]:
    """X - Z - Y is one when Z is absent from the witness of X and Y."""
    adjacent = skeleton.adjacent
    return [
        (x, z, y) for (x, y), witness in skeleton.witnesses.items() for z in sorted(adjacent[x] & adjacent[y] - witness)
    ]


def _directed(skeleton: Skeleton, oracle: Oracle) -> tuple[MixedGraph, str | None]:
    """Of two immoralities that conflict, the first stays."""
    pattern, conflict, names = Pattern(skeleton.adjacent), None, oracle.names
    for x, z, y in _immoralities(skeleton):
        if pattern.would_close_a_cycle(x, z) or pattern.would_close_a_cycle(y, z):
            conflict = conflict or f"the immorality {names[x]} -> {names[z]} <- {names[y]} conflicts with another"
        else:
            pattern.direct(x, z)
            pattern.direct(y, z)
    pattern.complete(may_conflict=True)
    return MixedGraph.of(names, pattern.arrows(), pattern.lines()), conflict


def _flaw(pdag: MixedGraph, skeleton: Skeleton, oracle: Oracle) -> str | None:
    names, (dag, stuck) = oracle.names, extension(pdag)
    wanted = {(end, z) for x, z, y in _immoralities(skeleton) for end in (x, y)}
    if stuck := stuck or sorted({node for arrow in immoral_arrows(dag) - wanted for node in arrow}):
        return f"the edges among {listing(names[node] for node in stuck)} cannot be directed without a new immorality"
    if failure := checked_imap(dag, oracle).failure:
        return f"the only candidate claims {failure.written(names)}, which does not hold"
    if oracle.is_generic or oracle.has_sampling_error:
        return None
    claims = oracle_of(dag)
    met = (Statement([x], [y], witness) for (x, y), witness in skeleton.witnesses.items())
    missed = (
        only_in(oracle, claims) if oracle.is_small else next((each for each in met if not claims.holds(*each)), None)
    )
    return missed and f"{missed.written(names)} holds, and the only candidate does not show it"
