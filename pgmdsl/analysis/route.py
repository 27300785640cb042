"""The queries `independent`, `parents` and `blanket`."""

from collections.abc import Callable, Sequence

import numpy as np

from pgmdsl.analysis.questions import Question, posed
from pgmdsl.analysis.splitting import Outcome
from pgmdsl.analysis.structure import Structure
from pgmdsl.analysis.trails import Trail
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import listing
from pgmdsl.model.template import Query
from pgmdsl.query.instance import Instance
from pgmdsl.query.reports import Report, name_list, verdict
from pgmdsl.query.settings import Answered, Provenance

_MOST_IN_TEXT = 24  # variables of a trail
_MOST_IN_JSON = 1000
_MOST_COLLIDERS = 5
_REASONS: dict[str | None, list[str]] = {
    "graph": [],
    "context": ["in this context, which blocks the trails that the graph leaves active"],
    "cases": ["by cases: whatever values the conditions take, they block every trail"],
}


def answer(instance: Instance, query: Query) -> Answered:
    question = posed(instance, query, takes_expressions=query.kind == "independent")
    if query.kind == "independent":
        return Answered(independence(question, query)[0], Provenance("separation"))
    if query.kind == "parents":
        from pgmdsl.analysis.views import parents_of

        found = parents_of(question.situation, question.groups[0])
    else:
        found = Structure(question.situation).separator.blanket(question.groups[0])
    return Answered(name_list(question.names_of(found)), Provenance("graph"))


def independence(question: Question, query: Query) -> tuple[Report, Trail | None]:
    left, right, bare = question.groups
    outcome = Structure(question.situation).independent(left, right, bare, query.span)
    if outcome.search is None:
        return verdict(True, _REASONS[outcome.shown_by]), None
    trail, notes = outcome.search.trail(question.is_shown), []
    if outcome.case:
        notes.append(f"in the case {listing(_values(question, outcome))}")
    if outcome.is_cut_short:
        notes.append("the conditions have many joint values, so not all of them were split into cases")
    return refutation(trail, question.names_of, notes), trail


def refutation(trail: Trail, names_of: Callable[[Ints], list[str]], notes: Sequence[str] = ()) -> Report:
    lines = [f"active trail: {' '.join(trail.written(names_of, _MOST_IN_TEXT))}"]
    for descent in trail.descents[:_MOST_COLLIDERS]:
        collider, below = names_of(np.array([descent[0], descent[-1]]))
        lines.append(f"{collider} lets it through, since {below} lies below it")
    return verdict(False, [*lines, *notes], trail=trail.written(names_of, _MOST_IN_JSON))


def _values(question: Question, outcome: Outcome) -> list[str]:
    network = question.situation.network
    named = [(variable, state) for variable, state in outcome.case.items() if variable < network.named_count]
    return [f"{network.name_of(each)} = {network.block_of(each).states[state]}" for each, state in named]
