"""Evidence and interventions, object by object."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.ground.evidence import Evidence, no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding, log_indicator
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, conditions, named_read, plain
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import BOOL
from pgmdsl.query.instance import Stated
from pgmdsl.query.situation import situate
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand

_MOST_OBSERVED_PAIRS, _MOST_CONDITIONS = 16, 64


class Facts(NamedTuple):
    """Each array has a row for each object's position, or one row for an attribute with no arguments."""

    states: Mapping[Attribute, Ints] = {}  # observed or set, else -1
    is_set: Mapping[Attribute, Mask] = {}
    likelihoods: Mapping[Attribute, Floats] = {}  # (object, state) logarithms
    conditions: Sequence[Term] = ()

    def columns(self, attribute: Attribute) -> Iterator[Array]:
        yield from (each[attribute] for each in (self.states, self.is_set) if attribute in each)
        if attribute in self.likelihoods:
            yield from np.nan_to_num(self.likelihoods[attribute]).T

    def log_weights(self, attribute: Attribute, objects: Array, states: Array) -> Floats:
        logs = self.likelihoods[attribute][objects, states] if attribute in self.likelihoods else np.zeros(())
        if attribute not in self.states:
            return logs
        known = self.states[attribute][objects]
        return np.where((known < 0) | (known == states), logs, -np.inf)

    def observes(self, attribute: Attribute) -> bool:
        if attribute in self.likelihoods:
            return True
        return attribute in self.states and bool(((self.states[attribute] >= 0) > self.is_set.get(attribute, 0)).any())


def facts_of(singles: Grounding, stated: Stated) -> Facts:
    """`singles` has the variables of the attributes with at most one argument, and no factors."""
    terms, of_singles = list[Term](), list[Values | Statement]()
    for part in (part for item in stated for part in _sorted_out(item, singles)):
        if not isinstance(part, Term):
            of_singles.append(part)
        elif len(terms) == _MOST_CONDITIONS:
            reason = f"over {_MOST_CONDITIONS} conditions are about pairs or several variables"
            raise NotLiftable(part.value.span, reason)
        else:
            terms.append(part._replace(value=log_indicator(part.value)))
    evidence = with_evidence(singles, no_evidence(singles.network), of_singles)
    likelihoods = _likelihoods(singles, evidence)
    known, forced = situate(singles, evidence).states, np.zeros(len(evidence.states), bool)
    forced[evidence.forced] = True
    return Facts(_by_object(singles, known, -1), _by_object(singles, forced, False), likelihoods, terms)


def _sorted_out(item: Values | Statement, singles: Grounding) -> Iterator[Values | Statement | Term]:
    """What the ground network's own reader of evidence can take, and conditions for the rest."""
    if isinstance(item, Values):
        yield from [item] if item.target.attribute in singles.blocks else _observed_pairs(item)
        return
    observation = item.observation
    if item.frame is not None or observation.likelihood is not None or observation.keyword == "do":
        is_single = all(read.attribute in singles.blocks for read in observation.subject.parts(ex.Read))
        if not is_single or (aggregates(observation.subject) and observation.keyword != "do"):
            raise NotLiftable(observation.span, "this is about more than one object at a time")
        yield item
        return
    for term in conditions(Term((), (), plain(observation.subject))):
        assignment = ex.as_assignment(term.value)
        is_value = assignment and assignment[0].attribute in singles.blocks and len(term.binders) < 2
        if is_value or _is_about_one_object(term):
            frame = expand(Frame(singles.world, 1), term.binders, term.guards, term.value.span)
            yield Statement(observation._replace(subject=term.value), frame)
        else:
            yield term


def _is_about_one_object(term: Term) -> bool:
    """Such a condition is a likelihood of zeros and ones, so objects that have the same one stay alike."""
    found = term.value.parts(ex.Read)
    is_one_read = len({read.key for read in found}) == 1 and len(found[0].operands) == 1
    return is_one_read and not term.binders and not aggregates(term.value)


def _observed_pairs(values: Values) -> Iterator[Term]:
    attribute, rows = values.target.attribute, np.flatnonzero(~np.isnan(values.values)).tolist()
    if rows and (len(rows) > _MOST_OBSERVED_PAIRS or values.target.keyword == "do" or values.target.in_either_order):
        raise NotLiftable(values.locate(rows[0]), f"these values of `{attribute.name}` tell its objects apart")
    for row in rows:
        span = values.locate(row)
        read = named_read(attribute, (key[row] for key in values.keys), span)
        yield Term((), (), ex.Apply(BOOL, span, (read, ex.constant(values.values[row], read.type, span)), "=="))


def _likelihoods(singles: Grounding, evidence: Evidence) -> dict[Attribute, Floats]:
    found: dict[Attribute, Floats] = {}
    for weighting in evidence.weightings:
        group = evidence.groups[weighting.group]
        if group.scopes.shape[1] != 1 or len(evidence.helper_sizes) or (group.scopes < 0).any():
            raise NotLiftable(weighting.span, "this is about more than one variable of each row")
        for attribute, block in singles.blocks.items():
            rows = group.scopes[:, 0] - block.first
            if (inside := (rows >= 0) & (rows < block.size)).any():
                positions, extent = _positions(singles, attribute)
                cells = group.table_start[group.table_of[inside], None] + np.arange(len(block.states))
                logs = found.setdefault(attribute, np.zeros((extent, len(block.states))))
                np.add.at(logs, positions[rows[inside]], group.cells[cells])
    return found


def _by_object(singles: Grounding, by_variable: Array, blank: int) -> dict[Attribute, Array]:
    found = {}
    for attribute, block in singles.blocks.items():
        if ((own := by_variable[block.first : block.first + block.size]) != blank).any():
            positions, extent = _positions(singles, attribute)
            found[attribute] = np.full(extent, blank, own.dtype)
            found[attribute][positions] = own
    return found


def _positions(singles: Grounding, attribute: Attribute) -> tuple[Ints, int]:
    if not attribute.arguments:
        return np.zeros(1, np.int64), 1
    return singles.blocks[attribute].arguments[0].positions, singles.world.skeleton.extent(attribute.arguments[0].type)
