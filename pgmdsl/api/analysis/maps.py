"""From a distribution to a graph, and whether two graphs or a graph and a distribution agree."""

from functools import partial
from typing import Any

from pgmdsl.analysis import imaps, notation
from pgmdsl.analysis.equivalence import class_of, extension
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.oracles import Oracle, require_few
from pgmdsl.analysis.perfect import Candidate, perfect_map
from pgmdsl.analysis.separation import ids
from pgmdsl.api.analysis.graphs import Graph, PerfectMap
from pgmdsl.api.analysis.oracles import Consulting, Variables, listed
from pgmdsl.api.analysis.subject import require_one_of
from pgmdsl.api.analysis.verdicts import Verdict
from pgmdsl.api.network import Network
from pgmdsl.diagnostics import counted, error, listing
from pgmdsl.garbage import without_collecting
from pgmdsl.query.reports import verdict
from pgmdsl.query.settings import Provenance

_CONSTRUCTIONS = {"blanket": imaps.blanket_imap, "pairwise": imaps.pairwise_imap}


class Maps(Consulting):
    """The oracle is a model's distribution, a graph's separation, or a G-test on cases, at this `significance`.

    `structural` asks a model's graph in place of its numbers. Variables that are not named are summed out.
    """

    def imap(self, order: Variables = (), *, structural: bool = False, significance: float | None = None) -> Graph:
        """The minimal I-map for an order of the variables: by default parents first, or that of a table's columns."""
        variables = self._variables(order)
        if not len(order) and isinstance(self.source, Network | MixedGraph):
            require_few(len(variables))
            variables = ids(self.structure.order)
        oracle = self._oracle(variables, structural, significance)
        return self.graph_answer(_title("imap", order), imaps.minimal_imap(oracle), (), oracle.provenance)

    def markov_imap(
        self,
        variables: Variables = (),
        *,
        by: str = "blanket",
        structural: bool = False,
        significance: float | None = None,
    ) -> Graph:
        """The minimal undirected I-map, by the `blanket` or the `pairwise` construction."""
        require_one_of(_CONSTRUCTIONS, by, "construction")
        oracle, notes = self._oracle(self._variables(variables), structural, significance), []
        graph = _CONSTRUCTIONS[by](oracle)
        failure, is_complete = imaps.checked_imap(graph, oracle)
        if failure:
            notes.append(f"it is no I-map: it claims {failure.written(graph.names)}, which does not hold")
        if (failure or not is_complete) and not oracle.has_sampling_error:
            notes.append(
                "the construction is sure to give an I-map only for a positive distribution, and this has zeros"
            )
        is_imap = not failure if is_complete else None
        return self.graph_answer(_title("markov-imap", variables), graph, notes, oracle.provenance, is_imap=is_imap)

    def perfect_map(
        self,
        variables: Variables = (),
        *,
        structural: bool = False,
        significance: float | None = None,
        most_given: int | None = None,
    ) -> PerfectMap:
        """The class PDAG of the perfect maps, or why there is none. `most_given` bounds the size of a witness."""
        if most_given is not None and not (isinstance(most_given, int) and most_given >= 0):
            raise error(None, f"a witness cannot have {most_given!r} variables", "give a whole number, 0 or more")
        oracle = self._oracle(self._variables(variables), structural, significance)
        found, names = perfect_map(oracle, most_given), oracle.names
        headline, notes = _perfect_remarks(found, oracle, most_given)
        realise = partial(self._network_of_class, found, oracle)
        title, facts = _title("perfect-map", variables), {"exists": not found.flaw, "reason": found.flaw}
        answer = PerfectMap(title, found.pdag, realise, oracle.provenance, notes, headline, **facts)
        witnesses = found.skeleton.witnesses.items()
        answer.witnesses = {(names[x], names[y]): [names[z] for z in sorted(each)] for (x, y), each in witnesses}
        return answer

    def _network_of_class(self, found: Candidate, oracle: Oracle) -> Network:
        dag, stuck = extension(found.pdag)
        graph = found.pdag if stuck and not len(found.pdag.arrows.first) else dag
        if found.flaw and not oracle.has_sampling_error and imaps.checked_imap(graph, oracle).failure:
            message = "there is no perfect map, and the edges that were found cannot hold the distribution"
            raise error(None, message, "`imap` gives a graph that can")
        return self.network_on(graph)

    @without_collecting()
    def equivalence_class(self) -> Graph:
        """The class PDAG: an edge is directed if it points that way in every I-equivalent DAG."""
        dag, stuck = extension(self.structure)
        if stuck:
            among = listing(dag.names[node] for node in stuck)
            message = f"no DAG is I-equivalent to this graph: directing the edges among {among} makes a new immorality"
            raise error(None, message, "`imap` gives a DAG that claims less")
        return Graph("class", class_of(dag), partial(self.network_on, dag), Provenance("graph"))

    @without_collecting()
    def equivalent(self, other: Any) -> Verdict:
        """Whether this graph and another, or another model's, have the same independences."""
        own, theirs = self.structure, self.other(other).structure
        if lone := sorted(set(own.names) ^ set(spelled := notation.respelled(theirs.names, own.names))):
            raise error(None, f"only one of the graphs has {listing(lone)}", "compare graphs of the same variables")
        reason = imaps.difference(own, MixedGraph(spelled, theirs.arrows, theirs.lines).renumbered(own.names))
        found = verdict(not reason, [reason] if reason else [])
        return Verdict(_title("equivalent", other), found, Provenance("graph"))

    def is_imap(self, graph: Any, *, structural: bool = False, significance: float | None = None) -> Verdict:
        """Whether every independence of a graph, or of another model's graph, holds here."""
        claims, names = self.other(graph).structure, self._all_names()
        oracle = self._oracle(ids(notation.positions(claims.names, names)), structural, significance)
        failure, is_complete = imaps.checked_imap(claims, oracle)
        if not is_complete:
            message = "the graph's local statements hold, but the distribution has zeros, so the rest need not follow"
            hint = "it has too many variables to try every statement; `test` tries any one"
            raise error(None, message, hint)
        notes = [f"it claims {failure.written(oracle.names)}, which does not hold"] if failure else []
        if absent := sorted(set(names) - set(oracle.names)):
            notes.append(f"not in the graph, so summed out: {listing(absent)}")
        return Verdict(_title("is-imap", graph), verdict(not failure, notes), oracle.provenance)


def _perfect_remarks(found: Candidate, oracle: Oracle, most_given: int | None) -> tuple[str, list[str]]:
    """A headline, if there is no perfect map for certain, and the notes."""
    is_bounded, headline, notes = most_given is not None and not oracle.is_generic, "", []
    if found.flaw and oracle.has_sampling_error:
        restored = listing(f"{oracle.names[x]} -- {oracle.names[y]}" for x, y in found.restored)
        notes = [f"no DAG fits every test, so these are the edges that come nearest: {found.flaw}"]
        notes += [f"put back, as a stronger test contradicts their witness: {restored}"] * bool(restored)
    elif found.flaw:
        headline = "none found" if is_bounded else "none exists"
        notes = [found.flaw, "the edges are those that the procedure found"]
    elif not (found.is_complete or oracle.has_sampling_error):
        notes = ["it is an I-map that shows every independence met on the way; there are too many to try them all"]
    if is_bounded:
        notes.append(f"no witness of more than {counted(most_given or 0, 'variable')} was looked for")
    return headline, notes


def _title(task: str, about: Any) -> str:
    is_text = isinstance(about, str | list | tuple) and len(about)
    return f"{task}({listed(about)})" if is_text else task
