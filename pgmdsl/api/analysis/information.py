"""Entropy and its kin, in bits; the distance between two models; and the exponential-family view."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from pgmdsl.api.analysis.oracles import Variables
from pgmdsl.api.analysis.subject import Analysed
from pgmdsl.api.answer import Answer
from pgmdsl.api.routes import answered
from pgmdsl.check.distribution_texts import check_lone_draw
from pgmdsl.check.queries import checking_more
from pgmdsl.diagnostics import Source, error, listing, rounded, suggest
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.information import comparing
from pgmdsl.information.asking import asked_by
from pgmdsl.information.distributions import FORMULAS, draw_view, formula_report
from pgmdsl.information.exponential import FamilyView, finite_view
from pgmdsl.information.huffman import huffman_code
from pgmdsl.information.meter import BIT, Meter, derived, entropy_of
from pgmdsl.information.ranking import ranking
from pgmdsl.query import results
from pgmdsl.query.answering import require_values
from pgmdsl.query.failures import explained
from pgmdsl.query.graphs import variable_names
from pgmdsl.query.reports import Report
from pgmdsl.relational.frame import Frame, World
from pgmdsl.syntax.parser import parse_query


class _Unbounded(Answer):
    """Its result may hold infinity, for which JSON has no number."""

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "result": _spelled(self.result)}


def _spelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelled(each) for key, each in value.items()}
    return "infinity" if value == inf else value


class Information(Analysed):
    """`about` is what would stand in the brackets of `entropy(...)`: `"X, Y | Z, W = w"`, or nothing for all."""

    def entropy(self, about: str = "") -> Answer:
        return self._query(f"entropy({about})")

    def information(self, about: str) -> Answer:
        """The mutual information of `"X; Y"` or `"X; Y | Z"`."""
        return self._query(f"information({about})")

    def relative_entropy(self, other: Any, of: str = "") -> Answer:
        """D(this ‖ other), each under its own evidence and the fixed conditions."""
        meter, title = Meter(self.settings), _titled("relative entropy", of)
        bits = comparing.relative_entropy(self._matched(other, of), meter)
        if bits < inf:
            return Answer(title, results.Number(bits), meter.provenance)
        notes = ["the second model gives probability zero to values that the first allows"]
        notes += ["if their evidence differs, compare them on the variables that neither observes"] * (not of)
        return _Unbounded(title, Report(inf, "infinity", (), notes), meter.provenance)

    def distance(self, other: Any, of: str = "") -> Answer:
        """The L1, L2, L∞ and variational distances between the two joints."""
        meter = Meter(self.settings)
        found = comparing.distances(self._matched(other, of), meter)
        report = Report(found, "", [("distance", list(found)), ("value", list(found.values()))])
        return Answer(_titled("distance", of), report, meter.provenance)

    def rank(self, target: str, among: Variables = ()) -> Answer:
        """The unobserved variables, by the mutual information of each with the target."""
        query, meter = self.network.checked(f"entropy({target})"), Meter(self.settings)
        if not query.parts[0]:
            raise error(None, "`rank` needs a target", "name a variable before any `|`")
        asked = asked_by(query, self.network.instance)
        names = variable_names(asked.situation.network)
        with explained(asked.situation, None):
            found = ranking(asked, self.network.variables(among) if among else np.arange(len(names)), meter)
        ranked, left_out = ([names[each] for each in part.tolist()] for part in (found.variables, found.left_out))
        notes = [f"entropy({target}) = {rounded(found.entropy)}"]
        if left_out:
            notes.append(f"not ranked, as Reals and finite variables have no closed form together: {listing(left_out)}")
        value, extras = dict(zip(ranked, found.bits.tolist())), {"entropy": found.entropy, "not_ranked": left_out}
        report = Report(value, "", [("variable", ranked), ("bits", found.bits)], notes, extras)
        return _Unbounded(f"information about {target}", report, meter.provenance)

    def huffman(self, about: str) -> Answer:
        """A Huffman code for the value of one variable, or of several together."""
        joint = self._query(f"P({about})")
        if not isinstance(joint.content, results.Distribution):
            hint = "name finite variables, with their arguments"
            raise error(None, f"`{about}` has no table of values to code", hint)
        values, chances = zip(*sorted(joint.result.items(), key=lambda item: -item[1]))
        words = huffman_code(chances)
        lengths = [None if word is None else len(word) for word in words]
        expected = sum(chance * (length or 0) for chance, length in zip(chances, lengths))
        entropy = entropy_of(np.array(chances)) / BIT + 0.0
        value = {"code": dict(zip(values, words)), "expected_length": expected, "entropy": entropy}
        rows: results.Columns = [("value", values), ("probability", chances), ("code", words), ("length", lengths)]
        notes = [f"expected length {rounded(expected)} bits; entropy {rounded(entropy)} bits"]
        notes += ["a value of probability zero has no code"] * (None in words)
        return Answer(f"Huffman code for {about}", Report(value, "", rows, notes), derived(joint.provenance))

    def family(self, distribution: str = "") -> Answer:
        """The model as an exponential family; or a distribution such as `"Beta(2, 3)"`, or just `"Beta"`."""
        if distribution := distribution.strip():
            return self.answer(f"{distribution} as an exponential family", self._of_draw(distribution), "closed form")
        meter, situation = Meter(self.settings), self.network.situation()
        if not situation.network.named_count:
            raise error(None, "there is no model with variables", 'name one, or a distribution: `family "Beta(2, 3)"`')
        with explained(situation, None):
            view = self._gaussian_view(meter) if situation.has_reals else finite_view(situation, meter)
        return Answer("exponential family", view.report(), meter.provenance)

    def _gaussian_view(self, meter: Meter) -> FamilyView:
        from pgmdsl.information import hybrid

        asked, graph = asked_by(self.network.checked("entropy()"), self.network.instance), self.structure
        is_known, married = asked.is_known, graph.unjoined(graph.moral().lines).rows()
        return hybrid.family_view(asked, all(is_known[one] or is_known[other] for one, other in married), meter)

    def _of_draw(self, text: str) -> Report:
        if text in FORMULAS:
            return formula_report(text)
        if text.isidentifier():
            hint = suggest(text, FORMULAS, f"the distributions are {listing(FORMULAS, 12)}")
            raise error(None, f"there is no distribution `{text}`", hint)
        with checking_more(self.network.model.program.names, self.network.dataset.skeleton) as names:
            draw = check_lone_draw(parse_query(Source("<distribution>", f"P({text})")), names)
        world = World(self.network.dataset.skeleton)
        with faults_as_errors():
            view = draw_view(draw, Frame(world, 1))
        require_values(world)
        return view.report()

    def _query(self, text: str) -> Answer:
        return Answer(text, *answered(self.network.instance, self.network.checked(text), self.settings))

    def _matched(self, other: Any, about: str) -> comparing.Matched:
        first, second = self.network, self.other(other).network
        query = first.checked(f"entropy({about})")
        conditions = second.checked(f"entropy({about})") if query.conditions else query
        whole = asked_by(conditions._replace(parts=((),)), second.instance)
        return comparing.matched(asked_by(query, first.instance), whole, is_whole=not query.parts[0])


def _titled(title: str, about: str) -> str:
    return f"{title} of {about}" if about else title
