"""A ground network with its evidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from pgmdsl.api.answer import Answer
from pgmdsl.api.options import Options, settings_of
from pgmdsl.api.routes import all_marginals, answered, answered_together, readied
from pgmdsl.arrays import Ints
from pgmdsl.check.evidence import check_evidence
from pgmdsl.check.queries import check_query, check_retraction, checking_more
from pgmdsl.check.scope import Scope
from pgmdsl.data.dataset import Dataset, Statement
from pgmdsl.diagnostics import Diagnostic, PgmError, Source, error
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.infer import exact
from pgmdsl.model.numbered import NumberedNetwork
from pgmdsl.model.template import Query
from pgmdsl.model.types import is_unbounded
from pgmdsl.query.answering import answer
from pgmdsl.query.assignments import as_values, with_assignments
from pgmdsl.query.engines import completed, explain
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.normalisers import fully_normalised
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation
from pgmdsl.query.subjects import named_variables
from pgmdsl.query.summary import summarise
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_query, parse_statement, parse_variables

if TYPE_CHECKING:
    import networkx as nx

    from pgmdsl.api.analysis.whole import Analysis
    from pgmdsl.api.cases import CaseSet
    from pgmdsl.api.model import Model
    from pgmdsl.api.scores import Scores
    from pgmdsl.api.stream import Stream
    from pgmdsl.draw.picture import Picture
    from pgmdsl.query.samples import Samples


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """The `options` of its methods are `method`, `memory`, `time` and `seed`: see `Options`."""

    model: Model
    dataset: Dataset
    instance: Instance

    @property
    def grounding(self) -> Grounding:
        return self.instance.grounding

    @property
    def evidence(self) -> Evidence:
        return self.instance.evidence

    def with_only(self, evidence: Evidence) -> Network:
        return replace(self, instance=self.instance.with_only(evidence))

    @property
    def warnings(self) -> Sequence[Diagnostic]:
        """What was noticed in the data, such as columns that nothing reads."""
        return self.dataset.notes

    def query(self, query: str | tree.Query, *, scheduler: Any = None, **options: Unpack[Options]) -> Answer:
        return self.query_all([query], scheduler=scheduler, **options)[0]

    def query_all(
        self, queries: Sequence[str | tree.Query], *, scheduler: Any = None, **options: Unpack[Options]
    ) -> list[Answer]:
        """Several queries, which share work where they can."""
        known = [self.checked(query) for query in ([queries] if isinstance(queries, str) else queries)]
        with _spread(settings_of(**options), scheduler) as settings:
            found = answered_together(self.instance, known, settings)
        return [Answer(query.span.text, *each) for query, each in zip(known, found)]

    def answer(self, query: str | tree.Query, settings: Settings) -> Answer:
        """As `query`. Settings that have a memo let each query reuse the work of the last."""
        known = self.checked(query)
        return Answer(known.span.text, *answered(self.instance, known, settings))

    def cases(self, table: Any) -> CaseSet:
        """Independent cases of this network: a path or a frame, with a row for each and a column for each variable."""
        from pgmdsl.api.cases import rows_of

        return rows_of(self, table)

    def score(self, target: str, labels: Any = None, *, scheduler: Any = None, **options: Unpack[Options]) -> Scores:
        """Hide the target and predict it. `labels` is a table of its values; by default they are its evidence."""
        from pgmdsl.api.scores import score

        with _spread(settings_of(**options), scheduler) as settings:
            return score(self, target, labels, settings)

    def explain(self, query: str | tree.Query, *, memory: int | str | None = None) -> exact.Explanation:
        """The plan that a query would follow, without running it."""
        known = self.checked(query)
        if known.kind not in ("P", "E", "map", "loglik", "logZ"):
            raise error(
                known.span, f"`{known.kind}` has no plan of its own to explain", "ask it, or explain a `P` query"
            )
        if any(is_unbounded(target.type) for target in known.targets) and self.instance.template.has_reals:
            raise error(
                known.span, "a query about Reals has no junction tree to explain", "ask it: the answer names its method"
            )
        return explain(partial(answer, self.grounding, self.evidence, known), settings_of(memory=memory).memory)

    def checked(self, query: str | tree.Query) -> Query:
        with checking_more(self.model.program.names, self.dataset.skeleton) as names:
            return check_query(parsed_query(query), names)

    def situation(self) -> Situation:
        return self.instance.situation()

    def marginals(self, **options: Unpack[Options]) -> Marginals:
        """The posterior of every variable."""
        return all_marginals(self.instance, settings_of(**options))

    def sample(self, count: int = 1, *, seed: int = 0, memory: int | str | None = None) -> Samples:
        """Independent draws of every variable, given the evidence."""
        from pgmdsl.query.samples import draw_samples

        limit = settings_of(memory=memory).memory
        if self.instance.template.has_reals:
            from pgmdsl.continuous.route import sample

            return sample(self.situation(), count, seed, limit)
        everything = np.arange(self.grounding.network.named_count)
        return draw_samples(completed(self.situation(), everything, limit), count, seed, limit)

    def stream(self, *attributes: str, method: str = "auto", memory: int | str | None = None, seed: int = 0) -> Stream:
        """A filter of these attributes that goes on from the last slice with evidence, a row at a time."""
        from pgmdsl.api.stream import Stream

        return Stream(self.instance, attributes, settings_of(method, memory, seed=seed))

    def observe(self, evidence: Mapping[str, Any] | str) -> Network:
        """This network with more evidence: values by variable, or what would follow `observe` in a file."""
        return self._stating("observe", evidence)

    def do(self, interventions: Mapping[str, Any] | str) -> Network:
        """This network with variables cut off from their parents and fixed."""
        return self._stating("do", interventions)

    def retract(self, *variables: str) -> Network:
        """This network without the values, likelihoods and interventions on these variables or attributes."""
        return self._stating("retract", ", ".join(variables))

    def _stating(self, keyword: str, stated: Mapping[str, Any] | str) -> Network:
        if isinstance(stated, str):
            return self.amended(parse_statement(Source("<evidence>", f"{keyword} {stated}")))
        if not hasattr(stated, "items"):
            raise error(None, f"a {type(stated).__name__} is not evidence", 'give a dict such as {"X(ann)": True}')
        attributes = self.model.program.names.attributes
        stated = dict(stated.items())
        instance = self.instance.stating(
            partial(as_values, self.dataset.skeleton, attributes, keyword, stated),
            lambda: with_assignments(self.grounding, self.evidence, attributes, keyword, stated),
        )
        return replace(self, instance=readied(instance))

    def amended(self, statement: tree.Statement) -> Network:
        """This network after a statement of evidence or a `retract`."""
        if isinstance(statement, tree.Retract):
            return replace(self, instance=self.instance.retracting(self.retraction(statement)))
        assert isinstance(statement, tree.Evidence)
        stated = self.checked_evidence(statement)
        return replace(self, instance=readied(self.instance.stating(lambda: [stated])))

    def checked_evidence(self, statement: tree.Evidence) -> Statement:
        with checking_more(self.model.program.names, self.dataset.skeleton) as names:
            return Statement(check_evidence(statement, Scope(names, names_objects=True)))

    def retraction(self, statement: tree.Retract) -> Query:
        with checking_more(self.model.program.names, self.dataset.skeleton) as names:
            return check_retraction(statement, names)

    def variables(self, names: str | Sequence[str]) -> Ints:
        """The ids of the variables that these name: `"Grade(ann, cs170)"`, or `"Grade"` for all of its instances."""
        texts = [names] if isinstance(names, str) else names
        queries = (self.checked(parse_variables(Source("<variables>", str(text)))) for text in texts)
        found = [named_variables(self.grounding, query) for query in queries]
        return np.concatenate([np.empty(0, np.int64), *found])

    def summary(self) -> dict[str, Any]:
        """What `pgm compile --json` prints."""
        if not self.instance.is_ground and self.instance.most_objects:
            from pgmdsl.lifted import route

            if found := route.summary(self.instance, self.dataset):
                return found
        return summarise(self.grounding, self.evidence, self.dataset)

    def draw(
        self, view: str = "network", *, around: str | Sequence[str] = (), radius: int = 1, **options: Unpack[Options]
    ) -> Picture:
        """A picture: `network`, `factors`, `junction-tree`, `posteriors`, `series`, `filtered`, or any of a model's.

        `around` names variables, and limits the picture to what lies within `radius` edges of them.
        For `series`, `filtered` and `states` it names what is shown.
        """
        from pgmdsl.api.drawing import draw

        names = [around] if isinstance(around, str) and around else around
        return draw(self, view, names, radius, settings_of(**options))

    def analyze(self, *, memory: int | str | None = None) -> Analysis:
        """Independence, I-maps, conversions and information."""
        from pgmdsl.api.analysis.entry import analyze

        return analyze(self, memory=memory)

    def to_networkx(self) -> nx.Graph[str]:
        """The graph of the named variables: directed for a Bayesian network, else undirected."""
        from pgmdsl.analysis.views import to_networkx

        return to_networkx(self.grounding, self.evidence)

    def export(self, path: str | PathLike[str]) -> Sequence[Diagnostic]:
        """Write the network in the format that the file's name gives. Returns what the file leaves out, if anything."""
        from pgmdsl.formats.writing import write_network

        return write_network(Path(path), self._tables())

    def to_pgmpy(self) -> Any:
        from pgmdsl.formats import peers

        return peers.to_pgmpy(self._tables())

    def to_pyagrum(self) -> Any:
        from pgmdsl.formats import peers

        return peers.to_pyagrum(self._tables())

    def _tables(self) -> NumberedNetwork:
        from pgmdsl.query.export import as_tables

        for cpd in self.grounding.outlined:
            message = f"the CPD of `{cpd.attribute.name}` has no table of its own: it has too many totals"
            raise error(cpd.attribute.span, message, "round its terms so that fewer totals arise")
        return as_tables(fully_normalised(self.situation()))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from pgmdsl.draw.notebook import network_bundle

        return network_bundle(self.grounding, self.evidence) if self.instance.is_ground else {"text/plain": repr(self)}

    def __repr__(self) -> str:
        size = f"of {self.grounding.network.named_count:,} variables" if self.instance.is_ground else "not yet ground"
        return f"<Network, {self.instance.template.kind}, {size}>"


def parsed_query(query: str | tree.Query) -> tree.Query:
    if isinstance(query, tree.Query):
        return query
    if not isinstance(query, str):
        hint = 'write it as text, as in "P(X | Y = y)"; `query_all` takes several'
        raise error(None, f"a {type(query).__name__} is not a query", hint)
    try:
        return parse_query(Source("<query>", query))
    except PgmError as failure:
        if not query.isidentifier():
            raise
        raise error(failure.diagnostics[0].span, "a name alone is not a query", f"write `P({query})`") from None


def _spread(settings: Settings, scheduler: Any) -> AbstractContextManager[Settings]:
    if scheduler is None:
        return nullcontext(settings)
    from pgmdsl.cases.spread_chooser import spread_over

    return spread_over(scheduler, settings)
