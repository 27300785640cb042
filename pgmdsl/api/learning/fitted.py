"""The result of a fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgmdsl.api.learning.set_lines import as_written, set_lines
from pgmdsl.api.loading import extended
from pgmdsl.api.model import Model
from pgmdsl.diagnostics import Diagnostic, Source, counted, error, listing, printable, suggest
from pgmdsl.files import replacing
from pgmdsl.infer.provenance import Provenance
from pgmdsl.learn.imported import fitted_network
from pgmdsl.learn.params import Params
from pgmdsl.learn.search.loop import Learned
from pgmdsl.learn.search.validation import Choice
from pgmdsl.model.imported import TableNetwork
from pgmdsl.text.provenance import render_provenance

if TYPE_CHECKING:
    import polars as pl

HEADER = "# Written by `pgm fit`. Load it after the model."
_MOST_LINES_SHOWN = 20


class Fitted:
    """`objective` includes the prior, and `log_likelihood` does not. `criterion` says which likelihood it is."""

    def __init__(
        self,
        model: Model,
        params: Params,
        learned: Learned,
        criterion: str,
        choice: Choice,
        warnings: Sequence[Diagnostic],
    ) -> None:
        self._model, self._params, self._learned = model, params, learned
        self.criterion, self.prior, self.held_out, self.warnings = criterion, choice.prior, choice.by_prior, warnings
        self.scale, self.held_out_by_objective = choice.scale, choice.by_objective
        self.objective, self.log_likelihood = learned.objective, learned.log_likelihood
        self.converged, self.iterations, self.starts = learned.converged, learned.iterations, learned.starts
        self.optimiser, self.method = learned.optimiser, learned.provenance.method
        self.exact = learned.provenance.exact and criterion == "likelihood"

    @cached_property
    def model(self) -> Model:
        """The model with the fitted values, just as if `text` were loaded after it."""
        return extended(self._model, Source("<fitted>", self.text))

    @cached_property
    def values(self) -> dict[str, Any]:
        """For each param that was fitted, a number, or an array whose axes have `labels`."""
        values = as_written(self._learned.values)
        shaped = {param.name: self._params.shaped(param, values) for param in self._params.params}
        return {name: each if each.ndim else float(each) for name, each in shaped.items()}

    @property
    def labels(self) -> dict[str, list[list[str]]]:
        params = self._params.params
        return {each.name: [list(axis) for axis in each.labels[: np.ndim(self.values[each.name])]] for each in params}

    def to_frame(self, name: str) -> pl.DataFrame:
        """A row for each cell of one param."""
        import polars as pl

        if name not in self.values:
            hint = suggest(name, self.values, f"those that were are {listing(self.values)}")
            raise error(None, f"no param named `{name}` was fitted", hint)
        values, labels = np.asarray(self.values[name]), self.labels[name]
        places = np.indices(values.shape).reshape(values.ndim, values.size)
        columns = {f"index {at + 1}": pl.Series(axis).gather(own) for at, (axis, own) in enumerate(zip(labels, places))}
        return pl.DataFrame({**columns, "value": values.ravel()})

    @cached_property
    def text(self) -> str:
        """The `set` statements, after a comment that says how they were found."""
        comments = [HEADER, *(f"# {line}" for line in self.report())]
        return "\n".join([*comments, *self._set_lines(), ""])

    def _set_lines(self) -> Iterator[str]:
        declared, held = self._model.program.names.declared, Params(self._params.held)
        yield from set_lines(self._params, self._learned.values, declared)
        yield from set_lines(held, held.start, declared)

    def save(self, path: str | PathLike[str]) -> None:
        require_source_name(Path(path))
        with replacing(Path(path)) as scratch:
            scratch.write_text(self.text, encoding="utf-8")

    def report(self) -> list[str]:
        provenance, starts = self._learned.provenance, f", the best of {self.starts} starts" * (self.starts > 1)
        verdict = "converged" if self.converged else "NOT converged"
        inference = f"  (exact inference, by {provenance.method})"
        lines = [
            f"log {self.criterion} {self.log_likelihood:.10g}; "
            f"objective {self.objective:.10g} with prior {self.prior:g}",
            f"{verdict} after {counted(self.iterations, 'iteration')} ({self.optimiser}){starts}",
            next(render_provenance(provenance), inference).strip(" ()"),
        ]
        if self.criterion != "likelihood":
            lines[2] = (
                f"approximate: {self.criterion} in place of the likelihood; each of its terms is {_how(provenance)}"
            )
        if self.held_out_by_objective:
            scores = ", ".join(f"{name}: {score:.6g}" for name, score in self.held_out_by_objective.items())
            scaling = f"; the fitted weights were then scaled by {self.scale:.3g}" * (self.scale != 1)
            lines.append(f"held-out log probability by objective: {scores}{scaling}")
        if self.held_out:
            scores = ", ".join(f"{prior:g}: {score:.6g}" for prior, score in self.held_out.items())
            lines.append(f"held-out log probability by prior: {scores}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        names = "criterion log_likelihood objective prior converged iterations optimiser starts method exact"
        found = {name: getattr(self, name) for name in names.split()}
        if diagnostics := self._learned.provenance.diagnostics:
            found["diagnostics"] = dict(diagnostics)
        if self.held_out:
            found["held_out"] = {f"{k:g}": score if score > -np.inf else None for k, score in self.held_out.items()}
        if self.held_out_by_objective:
            scores = {name: each if each > -np.inf else None for name, each in self.held_out_by_objective.items()}
            found |= {"held_out_by_objective": scores, "scale": self.scale}
        return found

    def __repr__(self) -> str:
        lines = [printable(line) for line in islice(self._set_lines(), _MOST_LINES_SHOWN + 1)]
        return "\n".join([*self.report(), *lines[:_MOST_LINES_SHOWN], *["..."] * (len(lines) > _MOST_LINES_SHOWN)])


class FittedNetwork(Fitted):
    """Its params are an imported network's tables, each named after its variable."""

    @cached_property
    def _network(self) -> TableNetwork:
        return fitted_network(self._model.program.template.imported, self._params, self._learned.values)

    @cached_property
    def model(self) -> Model:
        program = self._model.program
        return self._model.with_program(program._replace(template=replace(program.template, imported=self._network)))

    @cached_property
    def text(self) -> str:
        """The whole network, as a flat program."""
        from pgmdsl.formats import flat

        return "".join([*(f"# {line}\n" for line in self.report()), *flat.write(self._network)])

    def save(self, path: str | PathLike[str]) -> None:
        """In the format that the file's name gives. What that format leaves out is added to `warnings`."""
        from pgmdsl.formats.writing import write_network

        self.warnings = [*self.warnings, *write_network(Path(path), self._network)]

    def __repr__(self) -> str:
        return "\n".join([*self.report(), printable(f"tables: {listing(self.values)}")])


def require_source_name(path: Path) -> None:
    if path.suffix.lower() != ".pgm":
        raise error(None, f"cannot write `set` statements to {path}", "end its name in .pgm")


def _how(provenance: Provenance) -> str:
    return "exact" if provenance.exact else f"by {provenance.method}"
