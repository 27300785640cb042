"""All posteriors. Those of pairs are worked out when they are asked for, as there may be too many to hold."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from pgmdsl.diagnostics import PgmError
from pgmdsl.ground.grounding import Grounding
from pgmdsl.lifted import answering
from pgmdsl.lifted.asking import Asking
from pgmdsl.lifted.kinds import instance_count
from pgmdsl.lifted.terms import each_instance, named_read
from pgmdsl.query.assignments import as_values
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.mentions import exists
from pgmdsl.query.results import Posteriors, Summaries, VectorSummaries
from pgmdsl.query.settings import Provenance


class LiftedMarginals(Marginals):
    def __init__(self, singles: Grounding, asking: Asking, ask: Callable[[Callable[[Asking], Any]], Any]) -> None:
        attributes = asking.budget.paced(list(singles.blocks), "attributes")
        found = [answering.posteriors(asking, attribute).probabilities.ravel() for attribute in attributes]
        super().__init__(singles.network, np.concatenate([np.empty(0), *found]), Provenance("lifted"))
        self._pairs = {each.name: each for each in asking.whole.attributes if each not in singles.blocks}
        self._world, self._ask = singles.world, ask
        self._of_pairs = cache(lambda name: ask(partial(answering.posteriors, attribute=self._pairs[name])))

    def _posteriors(self, attribute: str) -> Posteriors | Summaries | VectorSummaries:
        return self._of_pairs(attribute) if attribute in self._pairs else super()._posteriors(attribute)

    def __getitem__(self, name: str) -> dict[str, float]:
        skeleton = self._world.skeleton
        attribute = self._pairs.get(re.sub(r"\(.*?\)(?=\.|$)", "", name))
        if attribute is None:
            return super().__getitem__(name)
        try:
            (values,) = as_values(skeleton, self._pairs, "observe", {name: skeleton.finite(attribute.type).labels[0]})
        except PgmError:
            raise KeyError(name) from None
        if not exists(attribute, values.keys, self._world).all():
            raise KeyError(name)
        read = named_read(attribute, (key[0] for key in values.keys), attribute.span)
        return self._ask(partial(answering.joint, exprs=[read], names=[name])).result()

    def __iter__(self) -> Iterator[str]:
        yield from super().__iter__()
        for name in self._pairs:
            yield from self._of_pairs(name).instances.names()

    def __len__(self) -> int:
        return super().__len__() + sum(instance_count(each_instance(a), self._world) for a in self._pairs.values())
