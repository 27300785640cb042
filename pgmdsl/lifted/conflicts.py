"""A small part of impossible evidence that is impossible too."""

from collections.abc import Callable, Iterator

import numpy as np

from pgmdsl import progress
from pgmdsl.data.dataset import Statement, Values, among
from pgmdsl.diagnostics import PgmError, Span, error, listing, squeezed
from pgmdsl.naming import name_pattern
from pgmdsl.query.instance import Stated
from pgmdsl.relational.skeleton import Skeleton

_MOST_TRIALS = 100


def keyword_of(item: Values | Statement) -> str:
    return item.target.keyword if isinstance(item, Values) else item.observation.keyword


def conflict(stated: Stated, can_hold: Callable[[Stated], bool], skeleton: Skeleton, span: Span | None) -> PgmError:
    """Drops each piece without which the rest is still impossible, and halves the tables that must stay."""
    progress.report("looking for the evidence that conflicts")
    needed = [item for item in stated if keyword_of(item) == "do"]
    if not can_hold(needed):
        message = "the model is impossible: its constraints and factors give every assignment weight zero"
        after = ", after the interventions" if needed else ""
        return error(span, message + after, "loosen a constraint, or state it as a `feature`")
    start, waiting = len(needed), [item for item in stated if keyword_of(item) != "do"]
    for _ in range(_MOST_TRIALS):
        if not waiting:
            break
        piece, *waiting = waiting
        if can_hold([*needed, *waiting]):
            halves = list(_halves(piece))
            needed, waiting = needed + [piece] * (not halves), halves + waiting
    texts, places = zip(*(_described(piece, skeleton) for piece in (*needed[start:], *waiting)))
    verdict = "cannot hold" if len(texts) == 1 else "cannot all hold"
    hint = "its probability is zero under the model; correct a piece of it, or allow for errors with some noise"
    return error(places[-1], f"the evidence is impossible: {listing(dict.fromkeys(texts))} {verdict}", hint)


def _halves(piece: Values | Statement) -> Iterator[Values]:
    if isinstance(piece, Values) and len(rows := np.flatnonzero(~np.isnan(piece.values))) > 1:
        for half in np.array_split(rows, 2):
            yield Values(piece.target, [key[half] for key in piece.keys], piece.values[half], among(piece.locate, half))


def _described(piece: Values | Statement, skeleton: Skeleton) -> tuple[str, Span]:
    if isinstance(piece, Statement):
        span = piece.observation.span
        return f"`{squeezed(span.text).removeprefix('observe ')}`", span
    attribute, rows = piece.target.attribute, np.flatnonzero(~np.isnan(piece.values))
    if len(rows) != 1:
        return f"more values of `{attribute.name}`", piece.locate(0)
    labels = (skeleton.label(binder.type, key[rows[0]]) for binder, key in zip(attribute.arguments, piece.keys))
    name = name_pattern(attribute.name, attribute.segments).format(*labels)
    return f"{name} = {skeleton.label(attribute.type, piece.values[rows[0]])}", piece.locate(int(rows[0]))
