"""Choosing the prior's strength, and what stands in for a likelihood that costs too much, by held-out values."""

from collections.abc import Callable, Mapping, Sequence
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
from pgmdsl.learn.search.loop import Learned, learn
from pgmdsl.learn.sources import OutOfRange, Source, Traits
from pgmdsl.learn.summed import Summed
from pgmdsl.learn.world import World
from pgmdsl.query.instance import Stated

_STRENGTHS = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_MANY_WEIGHTS = 100  # With fewer, a pseudo-likelihood has too little freedom to overfit.
_MARGIN = 5.0  # nats. Data favours a wrong model over the true one by so much at most once in 150 times.
_FEW_STEPS = 8
_ROUGHNESS = 200  # The last digits of the weights hardly move a held-out score.
_MOST_DOUBLINGS = 5


class Choice(NamedTuple):
    prior: float
    objective: str
    scale: float = 1.0  # of the fitted weights
    by_prior: Mapping[float, float] = {}  # the held-out log probabilities
    by_objective: Mapping[str, float] = {}
    start: Floats | None = None  # a fit to most of the data


class _Trial(NamedTuple):
    """One objective with one strength. `score` is the held-out log probability with the weights at this `scale`."""

    prior: float
    score: float
    scale: float
    values: Floats  # of the first fold
    best: float  # the score at the best scale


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

        def judge(prior: float, fits: list[Learned]) -> _Trial:
            score = _held_out(tests, fits, 1)[0] - is_whole * sum(each.log_likelihood for each in fits)
            return _Trial(prior, score, 1.0, fits[0].values, score)

        scores = {each.prior: each.score for each in self._tried(trains, self._params, self._options, judge)}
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
        objective, trials = (
            ("piecewise", rivals) if rival.best > by_objective["pseudo"] + _MARGIN else ("pseudo", trials)
        )
        best = max(trials, key=lambda each: each.score)
        by_prior = {} if self._is_prior_set else {each.prior: each.score for each in trials}
        fitted = best.values if best.prior else None  # Without a prior, a fold may drive a weight far out.
        return Choice(best.prior, objective, best.scale, by_prior, by_objective, fitted)

    @cached_property
    def _each_given_the_rest(self) -> list[Source]:
        return self._sources(self._folds.testing, "pseudo")

    def _trials(self, objective: str, start: Params, options: Options) -> list[_Trial]:
        def judge(prior: float, fits: list[Learned]) -> _Trial:
            scores = _by_scale(self._each_given_the_rest, fits)
            scale = max(scores, key=scores.__getitem__) if objective == "piecewise" else 1.0
            return _Trial(prior, scores[scale], scale, fits[0].values, max(scores.values()))

        return self._tried(self._sources(self._folds.training, objective), start, options, judge)

    def _sources(self, split: Callable[[int], Sequence[Stated]], objective: str) -> list[Source]:
        return [Summed(self._worlds, objective, split(fold)) for fold in self._used]

    def _tried(
        self, trains: Sequence[Source], start: Params, options: Options, judge: Callable[[float, list[Learned]], _Trial]
    ) -> list[_Trial]:
        """Each strength in turn. Those of `auto` end once the score has fallen twice."""
        starts, trials = [start] * len(trains), []
        for prior in sorted(set(self._strengths or _STRENGTHS), reverse=True):
            progress.report(f"cross-validating with the prior {prior:g}")
            fits = [learn(*each, options._replace(prior=prior)) for each in zip(trains, starts)]
            if not trains[0].traits.is_latent:
                starts = [self._params.starting_at(each.values) for each in fits]
            trials.append(judge(prior, fits))
            if not self._strengths and len(trials) > 2 and trials[-3].score > trials[-2].score > trials[-1].score:
                break
        return trials


def _held_out(tests: Sequence[Source], fits: Sequence[Learned], scale: float) -> tuple[float, float]:
    """The log probability with all the values scaled, and its slope by that scale if they are Reals."""
    try:
        scores = [test.score(scale * fit.values) for test, fit in zip(tests, fits)]
    except (ImpossibleEvidence, OutOfRange):
        return -np.inf, -1.0
    slope = sum(each.slopes @ fit.values for each, fit in zip(scores, fits))
    return sum(each.log_likelihood for each in scores), float(slope)


def _by_scale(tests: Sequence[Source], fits: Sequence[Learned]) -> dict[float, float]:
    """Weights that are merely too bold or too timid still classify well, so a fit is also scored near its best scale.

    The scale is halved or doubled until the slope turns, and the last two slopes then tell where it is zero.
    """
    scores: dict[float, float] = {}

    def slope(scale: float) -> float:
        scores[scale], found = _held_out(tests, fits, scale)
        return scale * found

    scale, last = 1.0, slope(1.0)
    step = 2.0 if last > 0 else 0.5
    for _ in range(_MOST_DOUBLINGS):
        if (following := slope(scale * step)) * last < 0:
            slope(scale * step ** (last / (last - following)))
            break
        scale, last = scale * step, following
    return scores
