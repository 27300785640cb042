"""The particle filter, with as many particles as its answer needs."""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.continuous.weights import normalised
from pgmdsl.infer.errors import NotConverged
from pgmdsl.query.settings import Provenance
from pgmdsl.statespace import runs
from pgmdsl.statespace.batches import Batch, Unit
from pgmdsl.statespace.conditionals import has_density, results
from pgmdsl.statespace.islands import ISLANDS, LEAST_WORTH, Extinct, Stage
from pgmdsl.statespace.paths import Paths
from pgmdsl.statespace.runs import Job, Run
from pgmdsl.statespace.sources import Source, Unfit, at
from pgmdsl.statespace.tallies import ACCEPTED_ERROR

_FIRST_SIZE, _FIRST_STREAMING_SIZE, _LARGEST_SIZE = 2**8, 2**11, 2**17  # of an island
_GROWTH = 4
_PARTICLES_AT_ONCE = 2**17
_GOOD_ERROR, _FINE_ERROR = 0.004, 0.001  # the second where it takes only a moment
_MOMENT = 0.5  # seconds


def particles(job: Job) -> Run:
    for unit in job.batch.units:
        _require_density(unit.source)
    schedule, best, best_error = _stages(job.batch), None, np.inf
    size = _FIRST_STREAMING_SIZE if job.is_stream else _FIRST_SIZE
    tried, trouble = 0, ""
    while True:
        try:
            run, error, trouble = _attempt(job, schedule, size)
        except Extinct as extinct:
            run, error = None, np.inf
            trouble = f"none agrees with the evidence in slice {job.label(extinct.step)}, which may be impossible"
        except (NotConverged, Unfit):  # out of time or memory
            if not trouble:
                raise
            break
        tried = ISLANDS * size
        if error <= ACCEPTED_ERROR:
            best, best_error = run, error
        # The error of a log likelihood falls far faster than this until each island keeps track.
        is_judged = np.isfinite(error) and size >= (2**12 if job.batch.readers else 2**16)
        is_hopeless = is_judged and error * (size / _LARGEST_SIZE) ** 0.5 > ACCEPTED_ERROR
        worth = run.provenance.diagnostics["effective_sample_size"] if run else np.inf
        is_hopeless |= worth * _LARGEST_SIZE / size < LEAST_WORTH
        aim = _FINE_ERROR if _seconds(job, size * _GROWTH) < _MOMENT else _GOOD_ERROR
        if best_error <= aim or size >= _LARGEST_SIZE or is_hopeless or (best and job.is_stream):
            break
        if not job.affords(_seconds(job, size * _GROWTH), best is None):
            break
        size *= _GROWTH
    if best is None:
        hint = "allow more with `--time`, narrow a vague prior, or give precise readings more noise"
        raise NotConverged(f"{tried:,} particles are not enough: {trouble}", hint)
    return best


def _require_density(source: Source) -> None:
    if source.readings is None or np.isnan(at(source.readings, source.active)).all():
        return
    is_fixed = source.is_real and any(
        each.slots & source.real_slots and not each.has_draws for each in results(source.value)
    )
    if is_fixed or not has_density(source):
        raise Unfit(f"`{source.name}` is observed, and has no density given its parents", source.span)


def _stages(batch: Batch) -> list[Stage]:
    stages: list[Stage] = []
    for unit in _in_order(batch):
        if stages and (unit.source.is_observed or not unit.source.width):
            stages[-1].witnesses.append(unit)
        else:
            stages.append(Stage(unit, []))
    return stages


def _in_order(batch: Batch) -> Iterator[Unit]:
    """Parents first, and evidence as soon as it can be weighed, so that particles are resampled in between."""
    unit_at = {column: place for place, unit in enumerate(batch.units) for column in range(batch.width)[unit.columns]}
    is_unseen = [source.readings is None and source.width > 0 for source, _, _ in batch.units]
    pending = np.argsort(is_unseen, kind="stable")[::-1].tolist()
    is_done = [False] * len(pending)
    while pending:
        source, _, rows = unit = batch.units[pending[-1]]
        read = {column for link in source.links for column in np.unique(link.columns[rows[rows >= 0]]).tolist()}
        waiting = [unit_at[column] for column in sorted(read) if column in unit_at and not is_done[unit_at[column]]]
        pending += waiting
        if not waiting and not is_done[place := pending.pop()]:
            is_done[place] = True
            yield unit


def _seconds(job: Job, size: int) -> float:
    batch = job.batch
    each = sum(2e-8 + 3e-9 * unit.source.value.size + 7e-8 * (not unit.source.is_real) for unit in batch.units)
    each += 1e-8 * batch.width
    return batch.node_count * ISLANDS * size * each * (3 if job.is_smoothed else 1)


def _attempt(job: Job, schedule: list[Stage], size: int) -> tuple[Run, float, str]:
    """With the error on the scale of probabilities, and what is wrong if that is too large."""
    tallies, order = job.tallies(ISLANDS), np.argsort(-job.batch.lengths, kind="stable")
    order, stride = order[job.batch.lengths[order] > 0], max(_PARTICLES_AT_ONCE // (ISLANDS * size), 1)
    passes = [Paths(job, schedule, order[start : start + stride], size) for start in range(0, len(order), stride)]
    for each in passes:
        end = each.run(tallies)
    log_likelihood, spread = _pooled_likelihood(np.concatenate([each.log_likelihoods for each in passes]))
    errors = [(0.0, 0.0) if tallies else (spread, spread / runs.scale_of_likelihood(log_likelihood))]
    for tally in tallies:
        for estimates in tally.estimates().values():
            standard_errors = estimates.std(axis=0, ddof=1) / ISLANDS**0.5
            errors.append((standard_errors.max(), (standard_errors / tally.scale()).max()))
    (largest, error), weakest = np.max(errors, axis=0).tolist(), min(passes, key=lambda each: each.effective_size)
    effective_size = min(weakest.effective_size, ISLANDS * size)
    figures = {"samples": ISLANDS * size, "effective_sample_size": round(effective_size), "standard_error": largest}
    run = Run(log_likelihood, tallies, Provenance("particle", False, figures), end)
    if effective_size < LEAST_WORTH:
        return run, np.inf, f"in slice {job.label(weakest.weakest_step)} they are worth only {effective_size:.0f}"
    if not np.isfinite(error):
        raise runs.overflow()
    return run, error, f"independent runs still leave a standard error of {largest:.2g}"


def _pooled_likelihood(log_likelihoods: Floats) -> tuple[float, float]:
    """Each island's likelihood is unbiased, so it is those that are averaged. With the standard error."""
    logs = log_likelihoods.reshape(-1, ISLANDS)
    total = (normalised(logs)[1] - np.log(ISLANDS)).sum()
    variances = logs.var(axis=1, ddof=1)
    return float(total), float(np.sqrt((variances / ISLANDS).sum() + (variances**2 / (2 * ISLANDS)).sum()))
