"""Bayesian networks as GeNIe and SMILE save them (XDSL)."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pgmdsl.arrays import Array, Floats
from pgmdsl.diagnostics import counted, error, listing
from pgmdsl.formats.families import (
    Definition,
    Dialect,
    Family,
    Variable,
    assemble,
    continuous_node,
    decision_model,
    declare,
    state_code,
)
from pgmdsl.formats.names import Spelling, escaped, is_identifier
from pgmdsl.formats.probabilities import checked_rows, read_probabilities
from pgmdsl.formats.rendering import lines, one_line
from pgmdsl.formats.words import Words
from pgmdsl.formats.xml_tree import DECLARATION, Element, escape, is_plain_text, read_xml, words_of
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork, Tables, objects

_DIALECT = Dialect("table", "an XDSL file has a <cpt> for each variable, inside <nodes>")
_DECISION_KINDS = {"decision": "decision", "utility": "utility", "mau": "utility"}
_BOXES_IN_A_ROW = 8
_BOX_STYLE = '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'


def read(path: Path) -> TableNetwork:
    root = read_xml(path, "smile", "XDSL")
    nodes = root.one("nodes").children
    for node in [*nodes, *(node for section in root.all("dynamic") for node in section.children)]:
        _require_chance_node(node)
    variables = [_variable(node) for node in nodes]
    definitions = [_definition(*each) for each in zip(nodes, variables)]
    if any(len(definition.header.texts) > 2 for definition in definitions):
        _refuse_agrum_order(root)
    if any("dynamic" in node.attributes for node in nodes) or any(each.children for each in root.all("dynamic")):
        from pgmdsl.formats.xdsl_dynamic import as_program

        return as_program(root, variables, definitions, _definition, _DIALECT)
    return assemble(root.source, variables, definitions, _DIALECT)


def _refuse_agrum_order(root: Element) -> None:
    for genie in (genie for extensions in root.all("extensions") for genie in extensions.all("genie")):
        if genie.attributes.get("app", "").startswith("aGrUM"):
            message = "this file is from aGrUM, whose XDSL files order their tables differently from GeNIe's"
            hint = "save the network as BIF; or, if the last parent does change fastest, remove the attribute `app`"
            raise error(genie.span, message, hint)


def _id(element: Element) -> str:
    return element.attributes.get("id", "")


def _require_chance_node(node: Element) -> None:
    if node.tag in _DECISION_KINDS:
        raise decision_model(node.span, _id(node), _DECISION_KINDS[node.tag])
    if node.tag == "equation":
        raise continuous_node(node.span, _id(node))
    if node.tag not in _ROW_READERS:
        message = f"`{_id(node)}` is a <{node.tag[:40]}> node, and the kinds that are read are {listing(_ROW_READERS)}"
        raise error(node.span, message, "change the node's type in GeNIe")


def _variable(node: Element) -> Variable:
    (name,), states = words_of([node], [_id(node)], node).texts, node.all("state")
    properties = {_id(each): each.inner_text.strip() for each in node.all("property")}
    return declare(name, words_of(states, list(map(_id, states)), node), properties, node.span)


def _definition(node: Element, variable: Variable) -> Definition:
    listed = node.optional("parents")
    parents = listed.words if listed else words_of([], [], node)
    header = Words([variable.name, *parents.texts], node.span, lambda at: parents.span_of(at - 1) if at else node.span)
    return Definition(header, node.end - node.start, partial(_ROW_READERS[node.tag], node))


def _table_rows(node: Element, family: Family) -> Floats:
    return node.one("probabilities").rows(family)


def _deterministic_rows(node: Element, family: Family) -> Floats:
    results = node.one("resultingstates").words
    if len(results.texts) != family.height:
        message = (
            f"this lists {counted(len(results.texts), 'state')}, but `{family.child.name}` needs {family.height:,}"
        )
        raise error(results.span, message, "give one for each case of its parents")
    rows = np.zeros((family.height, family.width))
    rows[np.arange(family.height), [state_code(family.child, results, at) for at in range(family.height)]] = 1
    return rows


def _noisy_max_rows(node: Element, family: Family) -> Floats:
    """Each parent, and the leak, draws a state of the child; the child takes the one listed first.

    The parameters have a row for each state of each parent, in the order of <strengths>, and then the leak's.
    """
    orders, words = _strengths(node, family), node.one("parameters").words
    causes = [
        f"{parent.name} = {parent.states[code]}" for parent, order in zip(family.parents, orders) for code in order
    ]
    causes.append("the leak")
    parameters = checked_rows(
        read_probabilities(words, len(causes), family, "list").reshape(-1, family.width),
        lambda row: f"`{family.child.name}` from {causes[row]}",
        lambda row: words.span_of(row * family.width),
    )
    rows, start = parameters[-1:], 0
    for order in orders:
        rows = _earlier_of(rows[:, None], parameters[start + np.argsort(order)]).reshape(-1, family.width)
        start += len(order)
    return rows


def _strengths(node: Element, family: Family) -> list[list[int]]:
    """For each parent, the positions of its states from the strongest to the weakest."""
    element = node.optional("strengths")
    if element is None:
        return [list(range(size)) for size in family.shape[:-1]]
    texts, orders = element.words.texts, []
    hint = "for each parent in turn, list the positions of all its states, counting from 0"
    for parent in family.parents:
        own, texts = texts[: len(parent.states)], texts[len(parent.states) :]
        if set(own) != set(map(str, range(len(parent.states)))):
            raise error(element.span, f"these strengths do not put the states of `{parent.name}` in an order", hint)
        orders.append(list(map(int, own)))
    if texts:
        raise error(element.span, f"these strengths have {counted(len(texts), 'number')} too many", hint)
    return orders


def _earlier_of(first: Floats, second: Floats) -> Floats:
    """The distribution of the earlier of two independent states. Nothing is subtracted, so tiny chances survive."""
    return first * (second + _later(second)) + second * _later(first)


def _later(rows: Floats) -> Floats:
    tails = np.zeros_like(rows)
    tails[..., :-1] = np.cumsum(rows[..., :0:-1], axis=-1)[..., ::-1]
    return tails


_ROW_READERS: dict[str, Callable[[Element, Family], Floats]] = {
    "cpt": _table_rows,
    "deterministic": _deterministic_rows,
    "noisymax": _noisy_max_rows,
}


def write(network: NumberedNetwork) -> Iterator[str]:
    network = _parents_first(network)
    spelling, nodes = Spelling(network, is_identifier, is_identifier), network.nodes
    yield DECLARATION + '<smile version="1.0" id="unnamed">\n<nodes>\n'
    yield from lines(
        '<cpt id="',
        spelling.names.column,
        '">\n',
        *spelling.properties('  <property id="{}">{}</property>\n', escape),
        spelling.declared(lambda states: "".join([f'  <state id="{state}" />\n' for state in states])),
        spelling.names.listed(nodes.scopes[:, :-1], " ", "  <parents>", "</parents>\n"),
        nodes.each(lambda table: f"  <probabilities>{one_line(table.cells)}</probabilities>\n</cpt>\n"),
    )
    yield '</nodes>\n<extensions>\n<genie version="1.0" app="pgmdsl" name="unnamed">\n'
    labels = objects(escape(name if is_plain_text(name) else escaped(name)) for name in network.names)
    middle, corners = f"</name>{_BOX_STYLE}<position>", _positions(len(labels))
    yield from lines('<node id="', spelling.names.column, '"><name>', labels, middle, *corners, "</position></node>\n")
    yield "</genie>\n</extensions>\n</smile>\n"


def _positions(count: int) -> list[Array]:
    """The left, top, right and bottom of each box."""
    rows, columns = np.divmod(np.arange(count), _BOXES_IN_A_ROW)
    edges = (("{} ", 20, 160, columns), ("{} ", 20, 90, rows), ("{} ", 150, 160, columns), ("{}", 70, 90, rows))
    return [objects(form.format(first + step * n) for n in range(at.max() + 1))[at] for form, first, step, at in edges]


def _parents_first(network: NumberedNetwork) -> NumberedNetwork:
    """XDSL declares a parent before its child. Otherwise the order is kept."""
    scopes, table_of, tables = network.nodes
    if (scopes[:, :-1] < scopes[:, -1:]).all():
        return network
    parents, placed = scopes[:, -2::-1].tolist(), {-1: None}
    waiting = list(reversed(range(len(scopes))))
    while waiting:
        if unplaced := [parent for parent in parents[waiting[-1]] if parent not in placed]:
            waiting += unplaced
        else:
            placed[waiting.pop()] = None
    order = np.array(list(placed)[1:])
    nodes = Tables(np.append(np.argsort(order), -1)[scopes[order]], table_of[order], tables)
    return network._replace(names=objects(network.names)[order].tolist(), nodes=nodes)
