"""What every format of Bayesian networks declares: variables, and a table for each. Here the two are matched up."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import PgmError, Source, Span, error, listing, suggest
from pgmdsl.formats.names import NAME_PROPERTY, STATES_PROPERTY, true_name, true_states
from pgmdsl.formats.words import CUT_SHORT, Words, first_repeat
from pgmdsl.model.imported import TableNetwork, TableNode

MAX_PARENTS = 63  # numpy arrays have at most 64 axes
MAX_UNWRITTEN_CELLS = 20_000_000  # in the whole file; a few lines with `default` could otherwise fill the memory
TOO_LARGE = "write it in the pgm language, where a CPD need not be a table"


class Variable(NamedTuple):
    name: str
    states: tuple[str, ...]
    codes: dict[str, int]  # the position of each state
    properties: Mapping[str, str]
    span: Span


class Family(NamedTuple):
    child: Variable
    parents: list[Variable]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(len(parent.states) for parent in self.parents), self.width)

    @property
    def width(self) -> int:
        return len(self.child.states)

    @property
    def height(self) -> int:
        return prod(len(parent.states) for parent in self.parents)

    def row_name(self, row: int) -> str:
        """`Wet | Rain = yes, Sprinkler = no`."""
        conditions = []
        for parent in reversed(self.parents):
            row, code = divmod(row, len(parent.states))
            conditions.append(f"{parent.name} = {parent.states[code]}")
        return f"`{self.child.name} | {listing(conditions[::-1])}`" if conditions else f"`{self.child.name}`"


class Definition(NamedTuple):
    """A table that has not been read yet."""

    header: Words  # the child, then its parents
    length: int  # of its text
    read_rows: Callable[[Family], Floats]  # a row for each case of the parents, the last parent fastest


class Dialect(NamedTuple):
    """How messages speak of a format."""

    table: str
    example: str


def declare(name: str, states: Words, properties: Mapping[str, str], span: Span) -> Variable:
    if not states.texts:
        raise error(states.span, f"variable `{name}` has no states", "list at least one")
    codes = {state: code for code, state in enumerate(states.texts)}
    if len(codes) < len(states.texts) and (repeat := first_repeat(states.texts)) is not None:
        message = f"`{name}` lists the state `{states.texts[repeat]}` twice"
        raise error(states.span_of(repeat), message, "give each state a name of its own")
    return Variable(name, tuple(codes), codes, properties, span)


def state_code(variable: Variable, labels: Words, at: int) -> int:
    label = labels.texts[at]
    if label not in variable.codes:
        hint = suggest(label[:40], variable.codes, f"its states are {listing(variable.states)}")
        raise error(labels.span_of(at), f"`{variable.name}` has no state `{label[:40]}`", hint)
    return variable.codes[label]


def decision_model(span: Span, name: str, kind: str) -> PgmError:
    message = f"this file is an influence diagram, not a Bayesian network: `{name}` is a {kind} node"
    return error(span, message, "remove the utility nodes, and give each decision a table as a chance node")


def continuous_node(span: Span, name: str) -> PgmError:
    return error(span, f"`{name}` is continuous, and such nodes are read only from NET files", "cut it into states")


def dynamic_network(span: Span) -> PgmError:
    message = "this is a dynamic network, and those are read only from XDSL files"
    return error(span, message, "unroll it in the tool that made it, and save the result")


def assemble(
    source: Source, declared: Sequence[Variable], definitions: Sequence[Definition], dialect: Dialect
) -> TableNetwork:
    """The variables in the order declared, under their true names."""
    if not declared:
        raise error(Span(source, 0, 0), "this file declares no variables", dialect.example)
    variables, by_child = matched(declared, definitions, dialect)
    families = [Family(each, [variables[name] for name in by_child[each.name].header.texts[1:]]) for each in declared]
    _check_size(families, by_child)
    names = _true_names(declared)
    return TableNetwork([_node(family, by_child[family.child.name], names) for family in families])


def matched(
    declared: Sequence[Variable], definitions: Sequence[Definition], dialect: Dialect
) -> tuple[dict[str, Variable], dict[str, Definition]]:
    """Each variable by its name, and its one table."""
    variables = _by_name(declared)
    return variables, _by_child(definitions, variables, dialect)


def _by_name(declared: Sequence[Variable]) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for variable in declared:
        if (first := variables.setdefault(variable.name, variable)) is not variable:
            hint = f"the first is at {first.span.where}"
            raise error(variable.span, f"variable `{variable.name}` is declared twice", hint)
    return variables


def _by_child(
    definitions: Sequence[Definition], variables: dict[str, Variable], dialect: Dialect
) -> dict[str, Definition]:
    by_child: dict[str, Definition] = {}
    for definition in definitions:
        _check_header(definition.header, variables)
        child = definition.header.texts[0]
        if (first := by_child.setdefault(child, definition)) is not definition:
            hint = f"the first is at {first.header.span.where}; remove the one that does not apply"
            raise error(definition.header.span_of(0), f"`{child}` has two {dialect.table}s", hint)
    for name, variable in variables.items():
        if name not in by_child:
            raise error(variable.span, f"variable `{name}` has no {dialect.table}", f"add one, or {CUT_SHORT}")
    return by_child


def _check_header(header: Words, variables: dict[str, Variable]) -> None:
    names = header.texts
    for at, name in enumerate(names):
        if name not in variables:
            hint = suggest(name, variables, "declare it, or check its spelling")
            raise error(header.span_of(at), f"no variable named `{name}`", hint)
    if (repeat := first_repeat(names)) is not None:
        fault = "its own parent" if names[repeat] == names[0] else f"a parent of `{names[0]}` twice"
        raise error(header.span_of(repeat), f"`{names[repeat]}` is listed as {fault}", "remove it here")
    if len(names) - 1 > MAX_PARENTS:
        message = f"`{names[0]}` has {len(names) - 1:,} parents, and the limit is {MAX_PARENTS}"
        raise error(header.span_of(0), message, TOO_LARGE)


def _check_size(families: list[Family], definitions: dict[str, Definition]) -> None:
    """Refuse tables far larger than their text, before any is allocated. A written cell takes a character at least."""
    unwritten = 0
    for family in families:
        cells, definition = family.height * family.width, definitions[family.child.name]
        unwritten += max(0, cells - definition.length)
        if unwritten > MAX_UNWRITTEN_CELLS:
            message = (
                f"the table of `{family.child.name}` has {cells:,} cells, "
                f"which takes this file past the limit of {MAX_UNWRITTEN_CELLS:,} that are not written out"
            )
            raise error(definition.header.span_of(0), message, TOO_LARGE)


def _true_names(declared: Sequence[Variable]) -> dict[str, str]:
    names = [true_name(variable.name, variable.properties) for variable in declared]
    if (repeat := first_repeat(names)) is not None:
        message = f"the property `{NAME_PROPERTY}` gives two variables the name `{names[repeat]}`"
        raise error(declared[repeat].span, message, "correct or remove the property")
    return {variable.name: name for variable, name in zip(declared, names)}


def _node(family: Family, definition: Definition, names: dict[str, str]) -> TableNode:
    child = family.child
    states = true_states(child.states, child.properties)
    if len(set(states)) < len(states):
        message = f"the property `{STATES_PROPERTY}` gives two states of `{child.name}` one name"
        raise error(child.span, message, "correct or remove the property")
    parents = tuple(names[parent.name] for parent in family.parents)
    return TableNode(names[child.name], states, parents, definition.read_rows(family).reshape(family.shape), child.span)
