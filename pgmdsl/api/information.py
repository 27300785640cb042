"""Entropy and its kin, in bits; the distance between two models; and the exponential-family view."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from pgmdsl.api.answer import Answer
from pgmdsl.api.conversions import Conversions, Names
from pgmdsl.api.routes import answered
from pgmdsl.check.distribution_texts import check_lone_draw
from pgmdsl.check.queries import checking_more
from pgmdsl.diagnostics import Source, error, listing, rounded, suggest
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.information import comparing
from pgmdsl.information.asking import Asked, asked_by, law_of
from pgmdsl.information.distributions import FORMULAS, draw_view, formula_report
from pgmdsl.information.exponential import finite_view
from pgmdsl.information.huffman import huffman_code
from pgmdsl.information.meter import BIT, Meter, entropy_of
from pgmdsl.information.ranking import informations
from pgmdsl.query import results
from pgmdsl.query.answering import require_values
from pgmdsl.query.failures import explained
from pgmdsl.query.graphs import variable_names
from pgmdsl.query.reports import Report
from pgmdsl.relational.frame import Frame, World
from pgmdsl.syntax.parser import parse_query


class _Infinite(Answer):
    def to_dict(self) -> dict[str, Any]:
        """JSON has no number for it."""
        return {**super().to_dict(), "result": "infinity"}


class Information(Conversions):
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
            return Answer(title, results.Number(bits), meter.chooser.provenance)
        notes = ["the second model gives probability zero to values that the first allows"]
        return _Infinite(title, Report(inf, "infinity", (), notes), meter.chooser.provenance)

    def distance(self, other: Any, of: str = "") -> Answer:
        """The L1, L2, L∞ and variational distances between the two joints."""
        meter = Meter(self.settings)
        found = comparing.distances(self._matched(other, of), meter)
        report = Report(found, "", [("distance", list(found)), ("value", list(found.values()))])
        return Answer(_titled("distance", of), report, meter.chooser.provenance)

    def rank(self, target: str, among: Names = ()) -> Answer:
        """The unobserved variables, by the mutual information of each with the target."""
        asked, meter = self._asked(target, "rank"), Meter(self.settings)
        situation = asked.situation
        named = self.network.variables(among) if among else np.arange(situation.network.named_count)
        candidates = np.setdiff1d(named[situation.states[named] < 0], asked.variables)
        with explained(situation, None):
            law = law_of(situation, np.union1d(candidates, asked.variables), self.settings.memory)
            bits, entropy = informations(law, asked.groups[0], asked.groups[1], candidates, meter)
        order, names = np.argsort(-bits.round(12), kind="stable"), variable_names(situation.network)
        ranked, bits = [names[each] for each in candidates[order].tolist()], bits[order]
        rows: results.Columns = [("variable", ranked), ("bits", bits)]
        report = Report(dict(zip(ranked, bits.tolist())), "", rows, [f"entropy({target}) = {rounded(entropy)}"])
        return Answer(
            f"information about {target}", report._replace(extras={"entropy": entropy}), meter.chooser.provenance
        )

    def huffman(self, about: str) -> Answer:
        """A Huffman code for the value of one variable, or of several together."""
        joint = self._query(f"P({about})")
        if not isinstance(joint.content, results.Distribution):
            raise error(
                None, f"`{about}` has no table of values to code", "name finite variables, with their arguments"
            )
        values, chances = zip(*sorted(joint.result.items(), key=lambda item: -item[1]))
        words = huffman_code(chances)
        lengths = [None if word is None else len(word) for word in words]
        expected = sum(chance * (length or 0) for chance, length in zip(chances, lengths))
        entropy = entropy_of(np.array(chances)) / BIT + 0.0
        value = {"code": dict(zip(values, words)), "expected_length": expected, "entropy": entropy}
        rows: results.Columns = [("value", values), ("probability", chances), ("code", words), ("length", lengths)]
        notes = [f"expected length {rounded(expected)} bits; entropy {rounded(entropy)} bits"]
        notes += ["a value of probability zero has no code"] * (None in words)
        return Answer(f"Huffman code for {about}", Report(value, "", rows, notes), joint.provenance)

    def family(self, distribution: str = "") -> Answer:
        """The model as an exponential family; or a distribution such as `"Beta(2, 3)"`, or just `"Beta"`."""
        if distribution := distribution.strip():
            return self.answer(f"{distribution} as an exponential family", self._of_draw(distribution), "closed form")
        meter, situation = Meter(self.settings), self.network.situation()
        if not situation.network.named_count:
            raise error(None, "there is no model with variables", 'name one, or a distribution: `family "Beta(2, 3)"`')
        with explained(situation, None):
            return Answer("exponential family", finite_view(situation, meter).report(), meter.chooser.provenance)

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

    def _asked(self, about: str, task: str) -> Asked:
        query = self.network.checked(f"entropy({about})")
        if not query.parts[0]:
            raise error(None, f"`{task}` needs a target", "name a variable before any `|`")
        return asked_by(query, self.network.instance)

    def _matched(self, other: Any, about: str) -> comparing.Matched:
        first, second = self.network, self.other(other).network
        query = first.checked(f"entropy({about})")
        conditions = second.checked(f"entropy({about})") if query.conditions else query
        situation = asked_by(conditions._replace(parts=((),)), second.instance).situation
        return comparing.matched(asked_by(query, first.instance), situation, is_whole=not query.parts[0])


def _titled(title: str, about: str) -> str:
    return f"{title} of {about}" if about else title
