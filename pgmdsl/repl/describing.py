"""What `:show`, `:evidence` and `:explain` say."""

from collections.abc import Iterator
from itertools import groupby, islice, product
from math import prod
from textwrap import dedent

import numpy as np

from pgmdsl.api import Model, Network
from pgmdsl.api.options import settings_of
from pgmdsl.diagnostics import Span, counted, error, listing, squeezed, suggest
from pgmdsl.infer import exact
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.dependencies import dependencies
from pgmdsl.network.factors import cpds_of
from pgmdsl.network.graph import real_parents
from pgmdsl.query.ground_table import ground_table
from pgmdsl.query.situation import situate
from pgmdsl.repl.ledgers import GroundLedger, describe_stated
from pgmdsl.repl.session import INPUT, Session
from pgmdsl.sizes import format_bytes
from pgmdsl.syntax import tree
from pgmdsl.temporal import route as temporal
from pgmdsl.text.layout import left_out, probability, table

_MOST_TABLE_CELLS = 20_000
_MOST_PARENTS = _MOST_FINDINGS = 12


def sources_of(name: str, model: Model) -> Iterator[str]:
    """The statements that declare or set a name, and the factors that read it."""
    names, template = model.program.names, model.program.template
    declarations = [each for each in (names.types.get(name), names.declared.get(name)) if each]
    if not declarations and name in names.attributes:
        declarations = [names.attributes[name]]
    if not declarations:
        hint = suggest(name, [*names.declared, *names.types], "`:show` alone describes the whole network")
        raise error(None, f"nothing named `{name}` is declared", hint)
    for each in (*declarations, *names.settings.get(name, ())):
        yield _located(each.span, "" if isinstance(each, Attribute) else each.span.text)
    attribute = names.attributes.get(name)
    for factor in template.factors:
        if any(isinstance(part, ex.Read) and part.attribute is attribute for part in factor.value.walk()):
            yield _located(factor.span, f"{factor.keyword} {factor.span.text}")


def _located(span: Span, text: str) -> str:
    first, _, rest = text.partition("\n")
    return "\n".join(filter(None, [f"# {span.where}" * (span.source.name != INPUT), first, dedent(rest)]))


def template_parents(name: str, model: Model) -> Iterator[str]:
    edges = dependencies(model.program.template)
    parents = [edge.parent.name + " (earlier)" * edge.is_lagged for edge in edges if edge.child.name == name]
    children = dict.fromkeys(edge.child.name for edge in edges if edge.parent.name == name)
    yield f"reads: {listing(parents, 20) or 'no attribute'}"
    if children:
        yield f"read by: {listing(children, 20)}"


def describe_variable(variable: int, network: Network, most_rows: int) -> Iterator[str]:
    ground, situation = network.grounding.network, situate(network.grounding, network.evidence)
    name, block, parents = ground.name_of(variable), ground.block_of(variable), real_parents(ground, variable)
    how, states = "set to" if variable in network.evidence.forced else "observed as", block.states
    known = f", {how} {situation.value_text(variable)}" if situation.states[variable] >= 0 else ""
    if not len(cpds_of(ground.factors, np.array([variable]))):
        yield f"{name} has no CPD{'' if block.is_real else f'; its values are {listing(states)}'}{known}"
        return
    first_parents = [ground.name_of(parent) for parent in parents[:_MOST_PARENTS].tolist()]
    more = f" and {len(parents) - _MOST_PARENTS:,} more" if len(parents) > _MOST_PARENTS else ""
    listed = f": {', '.join(first_parents)}{more}" if first_parents else ""
    yield f"{name}{known}{',' * bool(known)} has {counted(len(parents), 'parent')}{listed}"
    if block.is_real or any(ground.block_of(parent).is_real for parent in parents[:_MOST_PARENTS].tolist()):
        return
    is_outlined = any(cpd.attribute.name == block.name for cpd in network.grounding.outlined)
    if is_outlined or more or prod(ground.sizes[parents].tolist()) * len(states) > _MOST_TABLE_CELLS:
        yield "  its table is too large to show"
        return
    network.situation()  # a param with no value is an error
    rows = ground_table(ground, variable, parents)
    cases = list(islice(product(*(ground.block_of(parent).states for parent in parents.tolist())), most_rows))
    columns = [[parent, *values] for parent, values in zip(first_parents, zip(*cases))]
    columns += [[label, *map(probability, column)] for label, column in zip(states, rows[:most_rows].T.tolist())]
    yield from table(columns, "<" * len(parents) + ">" * len(states))
    yield from left_out(len(rows), most_rows)


def describe_evidence(session: Session) -> Iterator[str]:
    amendments = session.state.amendments
    for number, amendment in enumerate(amendments, 1):
        yield f"{number:3}  {squeezed(amendment.statement.span.text)}"
    network = session.network
    is_ground = isinstance(session.state.ledger, GroundLedger)
    found = _from_the_model(session) if is_ground else describe_stated(network, amendments)
    stated = list(islice(found, _MOST_FINDINGS + 1))
    if stated:
        yield "from files, tables and skeletons:"
        yield from (f"     {line}" for line in stated[:_MOST_FINDINGS])
        if len(stated) > _MOST_FINDINGS:
            known = network.evidence.states >= 0 if is_ground else None
            yield "     ..." + ("" if known is None else f" {counted(int(known.sum()), 'variable')} observed in all")
    elif not amendments:
        yield "there is no evidence"


def _from_the_model(session: Session) -> Iterator[str]:
    ground, evidence = session.network.grounding.network, session.network.evidence
    typed = [each for each in session.state.amendments if isinstance(each.statement, tree.Evidence)]
    typed_variables = np.concatenate([np.empty(0, np.int64), *(each.variables for each in typed)])
    situation = situate(session.network.grounding, evidence)
    for finding in (*evidence.interventions, *evidence.findings):
        own = finding.variables[~np.isin(finding.variables, typed_variables)]
        for variable, _ in groupby(own):  # a vector has a row for each element
            yield f"{finding.keyword} {ground.name_of(variable)} = {situation.value_text(variable)}"
    typed_spans = {each.statement.span for each in typed}
    spans = (each.span for each in evidence.weightings if len(evidence.groups[each.group].scopes))
    yield from (squeezed(span.text) for span in dict.fromkeys(spans) if span not in typed_spans)


def describe_route(query: tree.Query, network: Network, session: Session) -> Iterator[str]:
    """Slices come first. Then counting, if nothing has been ground or the junction tree does not fit."""
    settings = settings_of(**session.options)

    def counting() -> list[tuple[str, str]] | None:
        if not network.instance.most_objects or settings.method not in ("auto", "exact", "lifted"):
            return None
        from pgmdsl.lifted import route

        return route.explain(network.instance, network.checked(query), settings)

    rows = temporal.explain(network.instance, network.checked(query), settings)
    if not rows and (settings.method == "lifted" or not network.instance.is_ground):
        rows = counting()
    if not rows:
        plan = network.explain(query, memory=session.memory)
        if plan.fits or not (rows := counting()):
            return _describe_plan(plan, network, settings.method)
    return table(list(zip(*rows)), "<<")


def _describe_plan(plan: exact.Explanation, network: Network, method: str) -> Iterator[str]:
    cost, bound = plan.cost, "" if plan.cost.complete else "at least "
    named, verdict = network.grounding.network.named_count, "within" if plan.fits else "past"
    rows = [
        ("method", "junction tree, exact" + (f", in {plan.batches:,} batches" if plan.batches > 1 else "")),
        ("variables", f"{plan.variables:,} after pruning and evidence, helpers included; the network has {named:,}"),
        ("components", f"{plan.components:,}"),
        ("width", f"{bound}{max(cost.width, 0)}"),
        ("cells", f"{bound}{cost.largest:,} in the largest clique, {cost.cells:,} in all"),
        ("memory", f"{bound}{format_bytes(cost.bytes)}, {verdict} the limit of {format_bytes(plan.memory)}"),
    ]
    if method not in ("auto", "exact"):
        rows[0] = ("method", f"{method}, as set; the rest is what the junction tree would take")
    elif not plan.fits:
        then = "`auto` picks one for each component as it runs" if method == "auto" else "`exact` refuses it"
        rows[0] = ("method", f"the junction tree does not fit, so {then}")
    return table(list(zip(*rows)), "<<")
