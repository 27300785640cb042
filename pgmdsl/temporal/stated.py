"""Stated evidence, taken apart with no ground network."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pgmdsl.data.dataset import Statement, Values
from pgmdsl.ground import terms
from pgmdsl.ground.grounding import log_indicator
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Observation, Observed
from pgmdsl.model.types import BOOL, REAL
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, World


class Weight(NamedTuple):
    """Evidence that gives no variable its value."""

    log: ex.Expr
    frame: Frame


def pieces(stated: Iterable[Values | Statement], world: World) -> Iterator[Values | Weight]:
    for item in stated:
        if isinstance(item, Values):
            yield item
            continue
        observation, frame = item.observation, item.frame_in(world)
        if observation.likelihood is not None:
            yield Weight(_log_likelihood(observation), frame)
        else:
            yield from (_piece(observation, *each) for each in terms.conditions(observation.subject, frame))


def _piece(observation: Observation, condition: ex.Expr, frame: Frame) -> Values | Weight:
    if not (assignment := ex.as_assignment(condition)):
        return Weight(log_indicator(condition), frame)
    read, value = assignment
    keys = [evaluate(operand, frame).astype(np.int64) for operand in read.operands]
    target = Observed(observation.keyword, read.attribute, element=read.element)
    return Values(target, keys, evaluate(value, frame).astype(np.float64), lambda _: observation.span)


def _log_likelihood(observation: Observation) -> ex.Expr:
    span, arms = observation.span, list[ex.Expr]()
    for value, weight in observation.likelihood or ():
        arms += [ex.Apply(BOOL, span, (observation.subject, value), "=="), weight]
    return ex.Apply(REAL, span, (ex.Cases(REAL, span, (*arms, ex.constant(0, REAL, span))),), "log of factor")
