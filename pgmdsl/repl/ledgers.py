"""Which variables typed evidence is about: by their ground ids, or by codes while grounding is put off."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.api import Network
from pgmdsl.arrays import Ints
from pgmdsl.data.dataset import Values
from pgmdsl.diagnostics import counted, squeezed
from pgmdsl.ground.evidence import no_evidence, variables_with_evidence, with_evidence
from pgmdsl.naming import name_pattern
from pgmdsl.query.mentions import Mention, mentions, named_by
from pgmdsl.query.subjects import named_variables
from pgmdsl.syntax import tree
from pgmdsl.syntax.spelling import quoted


class Amendment(NamedTuple):
    """Evidence or a retraction that was typed, and once it is applied, the variables that it fixes or frees."""

    statement: tree.Evidence | tree.Retract
    variables: Ints = np.empty(0, np.int64)
    has_condition: bool = False


class GroundLedger:
    def applied(self, statement: tree.Evidence | tree.Retract, network: Network) -> Amendment:
        if isinstance(statement, tree.Retract):
            return Amendment(statement, named_variables(network.grounding, network.retraction(statement)))
        grounding = network.grounding
        alone = with_evidence(grounding, no_evidence(grounding.network), [network.checked_evidence(statement)])
        has_condition = not all(weighting.is_likelihood for weighting in alone.weightings)
        return Amendment(statement, variables_with_evidence(alone), has_condition)

    def with_evidence(self, network: Network) -> Ints:
        return variables_with_evidence(network.evidence)

    def names(self, variables: Ints, network: Network) -> list[str]:
        return [network.grounding.network.name_of(variable, quoted) for variable in variables.tolist()]


class TemplateLedger:
    def applied(self, statement: tree.Evidence | tree.Retract, network: Network) -> Amendment:
        skeleton = network.dataset.skeleton
        if isinstance(statement, tree.Retract):
            whole, codes = named_by(network.retraction(statement), skeleton)
            return Amendment(statement, np.append(codes, _codes([m for m in stated(network) if m.attribute in whole])))
        found = mentions([network.checked_evidence(statement)], skeleton)
        return Amendment(statement, _codes(list(filter(None, found))), any(each is None for each in found))

    def with_evidence(self, network: Network) -> Ints:
        return _codes(stated(network))

    def names(self, variables: Ints, network: Network) -> list[str]:
        found = (mention.where(np.isin(mention.codes, variables)) for mention in stated(network))
        return [name for mention in found for name in _names(mention, network)]


Ledger: TypeAlias = GroundLedger | TemplateLedger


def stated(network: Network) -> list[Mention]:
    return list(filter(None, mentions(network.instance.stated or (), network.dataset.skeleton)))


def _codes(found: Sequence[Mention]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *(mention.codes for mention in found)])


def _names(mention: Mention, network: Network) -> Iterator[str]:
    attribute, label = mention.attribute, network.dataset.skeleton.label
    for row in range(mention.size):
        arguments = (quoted(label(binder.type, key[row])) for binder, key in zip(attribute.arguments, mention.keys))
        yield name_pattern(attribute.name, attribute.segments, quoted).format(*arguments)


def describe_stated(network: Network, typed: Sequence[Amendment]) -> Iterator[str]:
    """The evidence from files and tables, in brief."""
    typed_spans = {each.statement.span for each in typed}
    for item in network.instance.stated or ():
        if isinstance(item, Values):
            if count := int(np.count_nonzero(~np.isnan(item.values))):
                yield f"{item.target.keyword} {counted(count, 'value')} of {item.target.attribute.name}"
        elif item.observation.span not in typed_spans:
            yield squeezed(item.observation.span.text)
