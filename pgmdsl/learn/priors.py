"""Choosing the prior's strength by cross-validation over the observed values."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import error
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.loop import Options, learn
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import Source, Summed
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance
from pgmdsl.relational.keys import group_rows

CANDIDATES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_FOLDS = 5


def held_out_scores(
    instances: Sequence[Instance],
    params: Params,
    source_of: Callable[[Instance], Source],
    candidates: Sequence[float] | None,
    options: Options,
) -> dict[float, float]:
    """For each strength, the log probability of each fold given the others, in total. Strongest first.

    With no `candidates` it goes down `CANDIDATES` until the score has fallen twice.
    """
    subjects = _subjects(instances[0].template, params)
    stated = [list(each.stated or ()) for each in instances]
    folds = [_folds(items, subjects, options.seed + number) for number, items in enumerate(stated)]
    if not any(own is not None for each in folds for own in each):
        message = "there is nothing to choose the prior by: no observed value depends directly on a param that has one"
        raise error(None, message, "give `--prior` one number")

    def summed(fold: int, kept_as: str, is_held_out_there: bool) -> Source:
        split = (_split(*each, fold, kept_as, is_held_out_there) for each in zip(stated, folds))
        return Summed([source_of(Instance.of(a.template, a.skeleton, list(b))) for a, b in zip(instances, split)])

    trains = [summed(fold, "observe", False) for fold in range(_FOLDS)]
    # Without a normaliser, the difference of two likelihoods is the cheaper way to the same number.
    whole = Summed(list(map(source_of, instances))) if all(each.traits.has_em for each in trains) else None
    tests = [whole or summed(fold, "given", True) for fold in range(_FOLDS)]
    starts, scores = [params] * _FOLDS, dict[float, float]()
    for prior in sorted(set(candidates or CANDIDATES), reverse=True):
        progress.report(f"cross-validating the prior {prior:g}")
        scores[prior] = 0.0
        for fold, (train, test) in enumerate(zip(trains, tests)):
            learned = learn(train, starts[fold], options._replace(prior=prior))
            starts[fold] = params if train.traits.is_latent else params.starting_at(learned.values)
            try:
                scores[prior] += test.score(learned.values).log_likelihood - (learned.log_likelihood if whole else 0)
            except ImpossibleEvidence:
                scores[prior] = -np.inf
        if not candidates and len(scores) > 2 and (np.diff(list(scores.values())[-3:]) < 0).all():
            break
    return scores


def _subjects(template: Template, params: Params) -> set[Attribute]:
    """The attributes that a param with a prior bears on."""
    names = {param.name for param in params.params if param.is_chance or param.role == "weight"}
    bearing: set[Attribute] = set()

    def has_prior(value: ex.Expr) -> bool:
        return any(
            (isinstance(part, ex.Lookup) and part.table.name in names)
            or (isinstance(part, ex.Read) and part.attribute in bearing)
            for part in value.walk()
        )

    bearing |= {each.attribute for each in template.cpds if not each.value.has_draws and has_prior(each.value)}
    subjects = {each.attribute for each in template.cpds if each.value.has_draws and has_prior(each.value)}
    nodes = {node.name for node in template.imported.nodes}
    has_tables = any(name in nodes or name.startswith("factor(") for name in names)
    subjects |= {each for each in template.attributes if has_tables and each.name in nodes}
    for factor in (each for each in template.factors if has_prior(each.value)):
        reads = (part.attribute for part in factor.value.walk() if isinstance(part, ex.Read))
        subjects |= {each for each in reads if not factor.component or each.component is factor.component}
    return subjects


def _folds(items: Sequence[Values | Statement], subjects: set[Attribute], seed: int) -> list[Ints | None]:
    """The fold of each row. Rows that are about the same variable are in the same fold."""
    random = np.random.default_rng(seed)
    found: list[Ints | None] = [None] * len(items)
    scored = {
        at: each for at, each in enumerate(items) if isinstance(each, Values) and each.target.keyword == "observe"
    }
    for attribute in dict.fromkeys(each.target.attribute for each in scored.values()):
        own = {at: each for at, each in scored.items() if each.target.attribute is attribute in subjects}
        lengths = [len(each.values) for each in own.values()]
        if sum(lengths):
            keys = [np.concatenate(columns) for columns in zip(*(each.keys for each in own.values()))]
            variables = group_rows(keys, sum(lengths))
            folds = ((random.permutation(len(variables.first)) + random.integers(_FOLDS)) % _FOLDS)[variables.of_row]
            for at, part in zip(own, np.split(folds, np.cumsum(lengths)[:-1])):
                found[at] = part
    return found


def _split(
    items: Sequence[Values | Statement], folds: Sequence[Ints | None], fold: int, kept_as: str, is_held_out_there: bool
) -> Iterator[Values | Statement]:
    for item, own in zip(items, folds):
        if isinstance(item, Statement):
            keyword = kept_as if item.observation.keyword == "observe" else item.observation.keyword
            yield item._replace(observation=item.observation._replace(keyword=keyword))
            continue
        kept = item.values if own is None else np.where(own == fold, np.nan, item.values)
        keyword = kept_as if item.target.keyword == "observe" else item.target.keyword
        yield item._replace(target=item.target._replace(keyword=keyword), values=kept)
        if own is not None and is_held_out_there:
            yield item._replace(values=np.where(own == fold, item.values, np.nan))
