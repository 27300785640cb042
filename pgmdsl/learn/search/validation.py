"""Choosing the prior's strength, and what stands in for a likelihood that costs too much, by held-out values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import PgmError, error
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.objectives.objective import AUTO_FOR_TRIALS
from pgmdsl.learn.params import Params
from pgmdsl.learn.search.ascent import Options
from pgmdsl.learn.search.folds import FOLDS, Folds
from pgmdsl.learn.search.loop import learn
from pgmdsl.learn.sources import OutOfRange, Source, Traits
from pgmdsl.learn.summed import Summed
from pgmdsl.learn.world import World
from pgmdsl.query.instance import Stated

_STRENGTHS = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_MANY_WEIGHTS = 100  # With fewer, a pseudo-likelihood has too little freedom to overfit.
_MARGIN = 5.0  # nats. Data favours a wrong model over the true one by so much at most once in 150 times.
_FEW_STEPS = 8
_ROUGHNESS = 20  # The last digits of the weights hardly move a held-out score.
_MOST_DOUBLINGS = 5


class Choice(NamedTuple):
    prior: float
    objective: str
    scale: float = 1.0  # of the fitted weights
    by_prior: Mapping[float, float] = {}  # the held-out log probabilities
    by_objective: Mapping[str, float] = {}
    start: Floats | None = None  # a fit to most of the data


class _Trial(NamedTuple):
    """One objective with one strength. `best` is the held-out log probability at the best `scale` of the weights."""

    prior: float
    score: float
    best: float
    scale: float
    values: Floats  # of the first fold


def has_rival(objective: str, traits: Traits, params: Params) -> bool:
    """Whether `auto` fell back on the pseudo-likelihood where the piecewise one may predict better."""
    is_open = objective == "auto" and traits.objective == "pseudo-likelihood" and not traits.is_latent
    return is_open and params.size >= _MANY_WEIGHTS and bool(params.in_role("weight").all())


class Validation:
    """`strengths` is None for `auto`. With only one, a single fold is enough to tell the objectives apart."""

    def __init__(
        self, worlds: Sequence[World], params: Params, strengths: Sequence[float] | None, options: Options
    ) -> None:
        self._worlds, self._params, self._strengths, self._options = worlds, params, strengths, options
        self._folds = Folds([world.instance for world in worlds], params, options.seed)
        self._is_prior_set = strengths is not None and len(strengths) == 1
        self._used = range(1 if self._is_prior_set else FOLDS)

    def best_prior(self, objective: str) -> Choice:
        if self._folds.is_empty:
            reason = "no observed value depends directly on a param that has one"
            raise error(None, f"there is nothing to choose the prior by: {reason}", "give `--prior` one number")
        tried = AUTO_FOR_TRIALS if objective == "auto" else objective
        trains = self._sources(self._folds.training, tried)
        # Without a normaliser, the difference of two likelihoods is the cheaper way to the same number.
        if is_whole := all(each.traits.has_em for each in trains):
            tests: Sequence[Source] = [Summed(self._worlds, tried)] * FOLDS
        else:
            tests = self._sources(self._folds.testing, tried)
        scores: dict[float, float] = {}
        for prior, values, trained in self._fits(trains, self._params, self._options, scores):
            scores[prior] = _held_out(tests, values)[0] - is_whole * trained
        return Choice(max(scores, key=scores.__getitem__), objective, by_prior=scores)

    def best_objective(self) -> Choice:
        """Only the pseudo-likelihood recovers true weights, so the piecewise one must be clearly the better."""
        rough = self._options._replace(roughness=_ROUGHNESS if self._is_prior_set else 1)
        try:
            rivals = [] if self._folds.is_empty else self._trials("piecewise", self._params, rough)
        except PgmError:  # It does not apply to these factors.
            rivals = []
        if not rivals:
            return Choice(self._options.prior, "pseudo") if self._is_prior_set else self.best_prior("pseudo")
        rival = max(rivals, key=lambda each: each.best)
        trials, start = [], self._params
        if self._is_prior_set:
            # A few steps from the rival's weights often show already that the pseudo-likelihood overfits.
            start = self._params.starting_at(rival.scale * rival.values)
            trials = self._trials("pseudo", start, self._options._replace(iterations=_FEW_STEPS))
        if not trials or rival.best <= trials[0].best + _MARGIN:
            trials = self._trials("pseudo", start, self._options)
        by_objective = {"pseudo": max(each.best for each in trials), "piecewise": rival.best}
        if rival.best > by_objective["pseudo"] + _MARGIN:
            objective, best, scale, by_prior = (
                "piecewise",
                rival,
                rival.scale,
                {each.prior: each.best for each in rivals},
            )
        else:
            best = max(trials, key=lambda each: each.score)
            objective, scale, by_prior = "pseudo", 1.0, {each.prior: each.score for each in trials}
        fitted = best.values if best.prior else None  # Without a prior, a fold may drive a weight far out.
        return Choice(best.prior, objective, scale, {} if self._is_prior_set else by_prior, by_objective, fitted)

    @cached_property
    def _each_given_the_rest(self) -> list[Source]:
        return self._sources(self._folds.testing, "pseudo")

    def _trials(self, objective: str, start: Params, options: Options) -> list[_Trial]:
        trials, scores = [], dict[float, float]()
        for prior, values, _ in self._fits(self._sources(self._folds.training, objective), start, options, scores):
            trials.append(trial := _calibrated(prior, self._each_given_the_rest, values))
            scores[prior] = trial.best if objective == "piecewise" else trial.score
        return trials

    def _sources(self, split: Callable[[int], Sequence[Stated]], objective: str) -> list[Source]:
        return [Summed(self._worlds, objective, split(fold)) for fold in self._used]

    def _fits(
        self, trains: Sequence[Source], start: Params, options: Options, scores: Mapping[float, float]
    ) -> Iterator[tuple[float, list[Floats], float]]:
        """Each strength, the values from each fold, and their log likelihood. The caller fills in `scores`."""
        starts = [start] * len(trains)
        for prior in sorted(set(self._strengths or _STRENGTHS), reverse=True):
            progress.report(f"cross-validating with the prior {prior:g}")
            fits = [learn(*each, options._replace(prior=prior)) for each in zip(trains, starts)]
            if not trains[0].traits.is_latent:
                starts = [self._params.starting_at(each.values) for each in fits]
            yield prior, [each.values for each in fits], sum(each.log_likelihood for each in fits)
            if not self._strengths and len(scores) > 2 and (np.diff(list(scores.values())[-3:]) < 0).all():
                return


def _held_out(tests: Sequence[Source], values: Sequence[Floats]) -> tuple[float, float]:
    """The log probability, and its slope by the logarithm of a factor on all the values, if they are Reals."""
    try:
        scores = [test.score(own) for test, own in zip(tests, values)]
    except (ImpossibleEvidence, OutOfRange):
        return -np.inf, -1.0
    slope = sum(each.slopes @ own for each, own in zip(scores, values))
    return sum(each.log_likelihood for each in scores), float(slope)


def _calibrated(prior: float, tests: Sequence[Source], values: Sequence[Floats]) -> _Trial:
    """Weights that are merely too bold or too timid still classify well, so each fit gets its best scale.

    The scale is halved or doubled until the slope turns, and the last two slopes then tell where it is zero.
    """
    scores: dict[float, float] = {}

    def slope(power: float) -> float:
        scores[power], found = _held_out(tests, [2**power * each for each in values])
        return found

    power, last = 0, slope(0)
    way = 1 if last > 0 else -1
    while abs(power) < _MOST_DOUBLINGS:
        if (following := slope(power + way)) * last < 0:
            slope(power + way * last / (last - following))
            break
        power, last = power + way, following
    best = max(scores, key=scores.__getitem__)
    return _Trial(prior, scores[0], scores[best], 2.0**best, values[0])
