"""Choosing an engine for each batch, and running them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pgmdsl import kernels
from pgmdsl.diagnostics import PgmError, error, listing
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.model.template import Template
from pgmdsl.query.answering import require_values
from pgmdsl.query.settings import Settings
from pgmdsl.relational.frame import Fault, World
from pgmdsl.statespace.assembling import Asked, assemble
from pgmdsl.statespace.batches import Batch
from pgmdsl.statespace.evidence import Known
from pgmdsl.statespace.extended import extended
from pgmdsl.statespace.kalman import kalman
from pgmdsl.statespace.layout import Layout
from pgmdsl.statespace.linear import Lanes
from pgmdsl.statespace.particles import particles
from pgmdsl.statespace.probing import is_trusted
from pgmdsl.statespace.runs import Impossible, Job, Run
from pgmdsl.statespace.sequences import sequences_of
from pgmdsl.statespace.sources import Source, Unfit
from pgmdsl.statespace.switching import switching
from pgmdsl.statespace.tallies import Tally

METHODS = ("kalman", "ekf", "switching", "particle")


class Laid(NamedTuple):
    sources: Sequence[Source]
    batches: Sequence[Batch]


class Solution(NamedTuple):
    sources: Sequence[Source]  # the targets first
    runs: Sequence[Run]
    tallies: Sequence[Tally]
    provenance: Provenance

    @property
    def log_likelihood(self) -> float:
        return sum((run.log_likelihood for run in self.runs), 0.0)


def laid_out(template: Template, world: World, known: Known, asked: Asked, needs_values: bool = True) -> Laid:
    sources = assemble(template, world, known, asked)
    if needs_values:
        require_values(world)
    batches = Layout(sequences_of(sources, asked, world.skeleton.timeline.length)).batches() if sources else []
    return Laid(sources, [batch for batch in batches if asked.window or batch.readers or batch.has_evidence])


def solution_of(
    template: Template, world: World, known: Known, asked: Asked, run: Callable[[Laid], list[Run]], settings: Settings
) -> Solution:
    laid = laid_out(template, world, known, asked)
    solution = _combined(laid.sources, run(laid), settings)
    if not asked.has_sums_apart and any(tally.has_cancelled for tally in solution.tallies):
        return solution_of(template, world, known, asked._replace(has_sums_apart=True), run, settings)
    return solution


def deadline_of(settings: Settings) -> float:
    return np.inf if settings.time is None else kernels.clock() + settings.time


def _combined(sources: Sequence[Source], runs: Sequence[Run], settings: Settings) -> Solution:
    tallies = [tally for run in runs for tally in run.tallies]
    parts = [run.provenance for run in runs if run.provenance.method]
    parts = parts or [Provenance(settings.method if settings.method in METHODS else "kalman")]
    for tally in (tally for tally in tallies if tally.points):
        if settings.method == "exact":
            raise Unfit("the target is a function of Reals that has no closed form", tally.reader.source.span)
        figures = {"samples": tally.points, "estimated_error": tally.integration_error}
        parts.append(Provenance("quadrature", False, figures))
    return Solution(sources, runs, tallies, merged(parts, is_sum=not tallies))


def solve(job: Job, engine: Callable[[Job], Run] | None = None) -> Run:
    try:
        return (engine or _by_best_method)(job)
    except Impossible as failure:
        raise _impossible(job, failure.node) from None


def needs_particles(batch: Batch) -> bool:
    with suppress(Unfit):
        Lanes(batch)
        return False
    return True


def _by_best_method(job: Job) -> Run:
    method = job.settings.method
    if not job.batch.has_hidden and not job.is_stream:  # Any method would only add up densities.
        run = kalman(job, Lanes(job.batch))
        return run._replace(provenance=Provenance(""))
    if method == "particle":
        return particles(job)
    if method != "auto":
        lanes = Lanes(job.batch)
        if method == "exact" and lanes.nonlinear:
            raise Unfit(f"`{lanes.nonlinear[0].source.name}` is not a linear Gaussian", lanes.nonlinear[0].source.span)
        is_switching = method == "switching" or (method == "exact" and _is_mixture(job, lanes))
        return (switching if is_switching else extended if method == "ekf" else kalman)(job, lanes)
    return _by_gaussians(job) or particles(job)


def _is_mixture(job: Job, lanes: Lanes) -> bool:
    return bool(lanes.finite) or (job.start is not None and len(job.start.means) > 1)


def _by_gaussians(job: Job) -> Run | None:
    """An exact answer, or an approximation that passes its check."""
    with suppress(Unfit):
        lanes = Lanes(job.batch)
        if not lanes.nonlinear:
            return _switching_or_particles(job, lanes) if _is_mixture(job, lanes) else kalman(job, lanes)
        with suppress(Fault, NotConverged, Impossible):  # What fails at the mean may hold almost everywhere else.
            if is_trusted(run := extended(job, lanes)):
                return run
    return None


def _switching_or_particles(job: Job, lanes: Lanes) -> Run:
    try:
        return switching(job, lanes)
    except NotConverged:
        with suppress(Unfit, NotConverged):
            return particles(job)
        raise


def _impossible(job: Job, node: int) -> PgmError:
    units = [(source, int(rows[node])) for source, _, rows in job.batch.units if rows[node] >= 0]
    stated = [(source, text) for source, row in units if (text := source.evidence_at(row))]
    shown = listing([text for _, text in stated])
    message = f"the evidence is impossible: {shown} cannot {'all ' * (len(stated) > 1)}hold"
    message += " after what came before" * (node not in job.batch.bounds)
    hint = "its probability is zero under the model; correct a piece of it, or allow for errors with some noise"
    return error(stated[0][0].span if stated else None, message, hint)
