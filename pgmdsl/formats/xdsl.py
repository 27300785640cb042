"""Bayesian networks as GeNIe and SMILE save them (XDSL)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pgmdsl.arrays import Floats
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
from pgmdsl.formats.names import IDENTIFIER, Spelled, escaped, spell
from pgmdsl.formats.probabilities import checked_rows, read_probabilities
from pgmdsl.formats.rendering import OncePerTable, one_line
from pgmdsl.formats.words import Words
from pgmdsl.formats.xml_tree import DECLARATION, Element, escape, is_plain_text, read_xml, words_of
from pgmdsl.model.imported import TableNetwork, TableNode

_DIALECT = Dialect("table", "an XDSL file has a <cpt> for each variable, inside <nodes>")
_DECISION_KINDS = {"decision": "decision", "utility": "utility", "mau": "utility"}
_BOXES_IN_A_ROW = 8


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
    properties = {_id(each): "".join(each.pieces).strip() for each in node.all("property")}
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


def write(network: TableNetwork) -> Iterator[str]:
    nodes, numbers = _parents_first(network.nodes), OncePerTable(one_line)
    spelled = spell(nodes, IDENTIFIER.fullmatch, IDENTIFIER.fullmatch)
    yield DECLARATION + '<smile version="1.0" id="unnamed">\n<nodes>\n'
    for node in nodes:
        yield _cpt(spelled[node.name], " ".join([spelled[parent].name for parent in node.parents]), numbers(node.table))
    yield '</nodes>\n<extensions>\n<genie version="1.0" app="pgmdsl" name="unnamed">\n'
    for place, node in enumerate(nodes):
        yield _box(spelled[node.name].name, node.name if is_plain_text(node.name) else escaped(node.name), place)
    yield "</genie>\n</extensions>\n</smile>\n"


def _cpt(variable: Spelled, parents: str, numbers: str) -> str:
    lines = [f'  <property id="{key}">{escape(value)}</property>\n' for key, value in variable.properties.items()]
    lines += [f'  <state id="{state}" />\n' for state in variable.states]
    if parents:
        lines.append(f"  <parents>{parents}</parents>\n")
    return f'<cpt id="{variable.name}">\n{"".join(lines)}  <probabilities>{numbers}</probabilities>\n</cpt>\n'


def _box(identifier: str, label: str, place: int) -> str:
    row, column = divmod(place, _BOXES_IN_A_ROW)
    left, top = 20 + 160 * column, 20 + 90 * row
    return (
        f'<node id="{identifier}"><name>{escape(label)}</name><interior color="e5f6f7" /><outline color="000080" />'
        '<font color="000000" name="Arial" size="8" />'
        f"<position>{left} {top} {left + 130} {top + 50}</position></node>\n"
    )


def _parents_first(nodes: Sequence[TableNode]) -> list[TableNode]:
    """XDSL declares a parent before its child. Otherwise the order is kept."""
    by_name = {node.name: node for node in nodes}
    placed: dict[str, TableNode] = {}
    waiting = list(reversed(nodes))
    while waiting:
        node = waiting[-1]
        if unplaced := [by_name[parent] for parent in reversed(node.parents) if parent not in placed]:
            waiting += unplaced
        else:
            placed.setdefault(node.name, waiting.pop())
    return list(placed.values())
