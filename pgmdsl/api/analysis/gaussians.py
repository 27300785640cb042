"""A jointly Gaussian model in its four forms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pgmdsl.api.analysis.converted import Conversion
from pgmdsl.api.analysis.subject import Analysed, require_one_of
from pgmdsl.api.answer import Answer
from pgmdsl.api.loading import loads
from pgmdsl.api.network import Network
from pgmdsl.diagnostics import counted, error, rounded
from pgmdsl.query.reports import Report
from pgmdsl.query.results import Columns, Moments

if TYPE_CHECKING:
    from pgmdsl.continuous.forms import Information
    from pgmdsl.continuous.writing import Regression

FORMS = ("properties", "moments", "information", "bayesian", "field")
_MOST_WRITTEN = 200_000  # entries of a precision matrix, in the source of a field


class Gaussians(Analysed):
    def gaussian(self, variables: str | Sequence[str] = (), form: str = "properties") -> Answer | Conversion:
        """The posterior of these Reals, or of all that are unobserved, in one of `FORMS`.

        `bayesian` and `field` give networks; in the first, parents come before their children in the order named.
        """
        from pgmdsl.continuous import forms, writing

        require_one_of(FORMS, form, "form")
        situation, named = self.network.situation(), self.network.variables(variables) if variables else None
        if form == "moments":
            return self.answer("moment form", Moments(*forms.gaussian_of(situation, named), True), "Gaussian")
        if form == "bayesian":
            cpds = writing.regressions(forms.gaussian_of(situation, named))
            rows: Columns = [
                ("variable", [c.name for c in cpds]),
                ("mean", list(map(_mean_text, cpds))),
                ("variance", [c.variance for c in cpds]),
            ]
            value = {cpd.name: dict(zip(cpd._fields[1:], cpd[1:])) for cpd in cpds}
            return self._written("Gaussian Bayesian network", writing.network_source(cpds), Report(value, "", rows))
        information = forms.information_of(situation, named, must_be_proper=form != "properties")
        if form == "properties":
            return self.answer("Gaussian", _properties(information), "Gaussian")
        if form == "information":
            return self.answer("information form", _entries(information), "Gaussian")
        if information.precision.nnz > _MOST_WRITTEN:
            message = f"this field has {information.precision.nnz:,} entries; the limit is {_MOST_WRITTEN:,}"
            raise error(None, message, "ask for `--form information`, and write that to a table")
        return self._written("Gaussian Markov field", writing.field_source(information), _entries(information))

    def _written(self, title: str, source: Iterable[str], report: Report) -> Conversion:
        written = loads(text := "".join(source)).populated((), {}, None)

        def as_source(network: Network) -> list[str]:
            if network.instance is not written.instance:
                raise error(None, "a Gaussian network cannot be written with evidence", "convert it again first")
            return [text]

        return Conversion.of(written, lambda: self.answer(title, report, "conversion"), source=as_source)


def _mean_text(cpd: Regression) -> str:
    terms = (f" {'-' if weight < 0 else '+'} {rounded(abs(weight))} * {name}" for name, weight in cpd.weights.items())
    return rounded(cpd.intercept) + "".join(terms)


def _properties(information: Information) -> Report:
    facts = {
        "positive_definite": information.is_positive_definite,
        "diagonally_dominant": information.is_diagonally_dominant,
        "pairwise_normalisable": information.is_pairwise_normalisable,
        "attractive": information.is_attractive,
    }
    count = len(information.names)
    edges = (information.precision.nnz - int((information.precision.diagonal() != 0).sum())) // 2
    rows: Columns = [("property", [name.replace("_", " ") for name in facts]), ("holds", list(facts.values()))]
    headline = f"{counted(count, 'variable')} and {counted(edges, 'edge')}"
    return Report({"variables": count, "edges": edges, **facts}, headline, rows)


def _entries(information: Information) -> Report:
    """A row for each variable, then one for each edge."""
    from pgmdsl.continuous.writing import couplings

    names, precision, potential = information
    entries = [*zip(names, names, precision.diagonal().tolist()), *couplings(information)]
    by_name: dict[str, dict[str, float]] = {name: {} for name in names}
    for first, second, entry in entries:
        by_name[first][second] = by_name[second][first] = entry
    slopes: list[Any] = [*potential.tolist(), *[None] * (len(entries) - len(names))]
    rows: Columns = [*zip(("variable", "with", "precision"), map(list, zip(*entries))), ("potential", slopes)]
    return Report({"precision": by_name, "potential": dict(zip(names, slopes))}, "", rows)
