"""Bayesian networks in XMLBIF 0.3, as JavaBayes, Weka, BNJ and aGrUM write it."""

from collections.abc import Iterator
from pathlib import Path

from pgmdsl.diagnostics import error
from pgmdsl.formats.families import Definition, Dialect, Variable, assemble, decision_model, declare
from pgmdsl.formats.names import Spelling
from pgmdsl.formats.rendering import Names, lines, one_line
from pgmdsl.formats.xml_tree import DECLARATION, Element, escape, is_plain_text, read_xml, words_of
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork

_DIALECT = Dialect("<DEFINITION>", "an XMLBIF <NETWORK> has a <VARIABLE> and a <DEFINITION> for each")


def read(path: Path) -> TableNetwork:
    network = read_xml(path, "BIF", "XMLBIF").one("NETWORK")
    network.allow_only(("NAME", "PROPERTY", "VARIABLE", "DEFINITION"))
    variables = [_variable(element) for element in network.all("VARIABLE")]
    definitions = [_definition(element) for element in network.all("DEFINITION")]
    return assemble(network.source, variables, definitions, _DIALECT)


def _variable(element: Element) -> Variable:
    element.allow_only(("NAME", "OUTCOME", "PROPERTY"))
    named, outcomes = element.one("NAME"), element.all("OUTCOME")
    (name,) = words_of([named], [named.text], element).texts
    kind = element.attributes.get("TYPE", "nature")
    if kind in ("decision", "utility"):
        raise decision_model(element.span, name, kind)
    if kind not in ("nature", "chance"):
        raise error(element.span, f"`{name}` has the unknown type `{kind[:40]}`", 'write TYPE="nature"')
    pairs = (each.inner_text.partition("=") for each in element.all("PROPERTY"))
    properties = {key.strip(): value.strip() for key, _, value in pairs}
    return declare(name, words_of(outcomes, [each.text for each in outcomes], element), properties, named.span)


def _definition(element: Element) -> Definition:
    element.allow_only(("FOR", "GIVEN", "TABLE", "PROPERTY"))
    family, table = [element.one("FOR"), *element.all("GIVEN")], element.one("TABLE")
    header = words_of(family, [each.text for each in family], element)
    return Definition(header, table.end - table.start, table.rows)


def write(network: NumberedNetwork) -> Iterator[str]:
    spelling, nodes = Spelling(network, is_plain_text, is_plain_text), network.nodes
    names = Names(map(escape, spelling.names.column.tolist()))
    yield DECLARATION + '<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unnamed</NAME>\n'
    outcomes = spelling.declared(lambda states: "".join([f"  <OUTCOME>{escape(each)}</OUTCOME>\n" for each in states]))
    body = (outcomes, *spelling.properties("  <PROPERTY>{} = {}</PROPERTY>\n", escape))
    yield from lines('<VARIABLE TYPE="nature">\n  <NAME>', names.column, "</NAME>\n", *body, "</VARIABLE>\n")
    given = names.listed(nodes.scopes[:, :-1], "</GIVEN>\n  <GIVEN>", "  <GIVEN>", "</GIVEN>\n")
    tables = nodes.each(lambda table: f"  <TABLE>{one_line(table.cells)}</TABLE>\n")
    yield from lines("<DEFINITION>\n  <FOR>", names.column, "</FOR>\n", given, tables, "</DEFINITION>\n")
    yield "</NETWORK>\n</BIF>\n"
