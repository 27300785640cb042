"""Conversion to and from the network objects of pgmpy and pyAgrum."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import combinations
from typing import Any

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import PgmError, Source, Span, error, listing
from pgmdsl.formats.families import Family, Variable, declare
from pgmdsl.formats.probabilities import are_within, checked_rows
from pgmdsl.formats.weights import is_bayesian, log_of, weight_tables
from pgmdsl.formats.words import Words, first_repeat
from pgmdsl.model.imported import TableFactor, TableNetwork, TableNode
from pgmdsl.model.numbered import NumberedNetwork, joined, numbered, without_evidence
from pgmdsl.model.types import label_of


def to_pgmpy(tables: NumberedNetwork) -> Any:
    """A `DiscreteBayesianNetwork`, or a `DiscreteMarkovNetwork` if there are factors."""
    models, discrete = _package("pgmpy.models"), _package("pgmpy.factors.discrete")
    network = _network_alone(tables, "pgmpy")
    states, is_directed = _states(network), is_bayesian(network)
    model = models.DiscreteBayesianNetwork() if is_directed else models.DiscreteMarkovNetwork()
    model.add_nodes_from(states)
    # Both classes check each addition against all the earlier ones, so the graph and the lists are filled directly.
    for scope, table in _weights(network, "pgmpy"):
        names = {name: states[name] for name in scope}
        if is_directed:
            *parents, child = scope
            columns = table.reshape(-1, table.shape[-1]).T.copy()
            model.cpds.append(discrete.TabularCPD(child, len(columns), columns, parents, table.shape[:-1], names))
            _package("networkx").DiGraph.add_edges_from(model, [(parent, child) for parent in parents], weight=None)
        else:
            model.factors.append(discrete.DiscreteFactor(list(scope), table.shape, table.copy(), names))
            model.add_edges_from(list(combinations(scope, 2)))
    return model


def to_pyagrum(tables: NumberedNetwork) -> Any:
    """A `BayesNet`, or a `MarkovRandomField` if there are factors."""
    agrum, network = _package("pyagrum"), _network_alone(tables, "pyAgrum")
    is_directed = is_bayesian(network)
    model = agrum.BayesNet() if is_directed else _package("pyagrum.markov_random_field").MarkovRandomField()
    for place, (name, states) in enumerate(_states(network).items()):
        model.add(agrum.LabelizedVariable(name, "", states), place)
    (_fill_bayes_net if is_directed else _fill_random_field)(model, network)
    return model


def _states(network: NumberedNetwork) -> dict[str, list[str]]:
    return dict(zip(network.names, map(list, network.nodes.each(lambda table: table.axes[-1]))))


def _weights(network: NumberedNetwork, peer: str) -> Iterator[tuple[tuple[str, ...], Floats]]:
    return ((scope, table.cells) for scope, table in weight_tables(network, peer).listed(network.names))


def _fill_bayes_net(model: Any, network: NumberedNetwork) -> None:
    model.beginTopologyTransformation()
    for *parents, child in network.nodes.scopes.tolist():
        for parent in (parent for parent in parents if parent >= 0):
            model.addArc(parent, child)
    model.endTopologyTransformation()
    for scope, table in _weights(network, "pyAgrum"):
        _fill(model.cpt(scope[-1]), scope, table)


def _fill_random_field(model: Any, network: NumberedNetwork) -> None:
    """pyAgrum holds one factor for each set of variables, so those over the same set are multiplied."""
    free = [TableNode(own[-1], each.axes[-1], (), None, each.span) for own, each in network.nodes.listed(network.names)]
    cpds = network.nodes.where(lambda table: table.cells.size)
    logs = joined(cpds.changed(lambda table: table._replace(cells=log_of(table.cells))), network.factors)
    products: dict[frozenset[str], TableFactor] = {}
    for scope, (cells, _, span, _) in logs.listed(network.names):
        if not scope:  # A constant is given the first variable.
            scope, cells = (free[0].name,), np.full(len(free[0].states), cells)
        earlier = products.get(frozenset(scope), TableFactor(scope, np.zeros(()), span))
        products[frozenset(scope)] = earlier._replace(log_table=earlier.log_table + _along(earlier.scope, scope, cells))
    for scope, table in _weights(numbered(TableNetwork(free, list(products.values()))), "pyAgrum"):
        _fill(model.addFactor(list(scope)), scope, table)


def _along(wanted: Sequence[str], scope: Sequence[str], table: Floats) -> Floats:
    return table.transpose([scope.index(name) for name in wanted])


def _axes(tensor: Any) -> list[str]:
    """pyAgrum lists the fastest variable first."""
    return list(tensor.names)[::-1]


def _fill(tensor: Any, scope: Sequence[str], table: Floats) -> None:
    tensor.fillWith(_along(_axes(tensor), scope, table).ravel().tolist())


def _package(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as cause:
        package = name.partition(".")[0]
        raise error(None, f"cannot import {package}: {cause}", f"install it with `pip install {package}`") from None


def _network_alone(tables: NumberedNetwork, peer: str) -> NumberedNetwork:
    network, left_out = without_evidence(tables)
    if not network.names:
        raise error(None, "the network has no variables", "give the data that its plates need")
    if left_out:
        warnings.warn(f"a {peer} network holds no evidence, so this one leaves out {left_out}", stacklevel=4)
    return network


def from_pgmpy(model: Any) -> TableNetwork:
    kinds = _class_names(model, "pgmpy")
    if "DiscreteBayesianNetwork" in kinds and "FunctionalBayesianNetwork" not in kinds:
        return _from_pgmpy_bayesian(model)
    if not kinds & {"DiscreteMarkovNetwork", "FactorGraph"}:
        raise _wrong_kind(model, "pgmpy's DiscreteBayesianNetwork, DiscreteMarkovNetwork or FactorGraph")
    states = {key: labels for factor in reversed(model.factors) for key, labels in factor.state_names.items()}
    keys = [key for key in model.nodes if "DiscreteFactor" not in _class_names(key, "pgmpy")]
    variables = _pgmpy_variables(keys, states, "is in no factor, so its states are unknown")
    factors = [_factor(*_pgmpy_table(factor, factor.variables, variables)) for factor in model.factors]
    return TableNetwork([_free_node(variable) for variable in variables.values()], factors)


def _from_pgmpy_bayesian(model: Any) -> TableNetwork:
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    states = {key: cpd.state_names[key] for key, cpd in cpds.items()}
    variables, nodes = _pgmpy_variables(list(model.nodes), states, "has no CPD"), []
    for key, variable in variables.items():
        parents = cpds[key].variables[1:]
        if set(parents) != set(model.predecessors(key)):
            message = f"the CPD of `{variable.name}` and the graph give it different parents"
            raise error(None, message, "correct the model until its `check_model()` passes")
        nodes.append(_node(*_pgmpy_table(cpds[key], [*parents, key], variables)))
    return TableNetwork(nodes)


def _pgmpy_variables(keys: list[Any], states: dict[Any, list[Any]], absence: str) -> dict[Any, Variable]:
    if (repeat := first_repeat(list(map(str, keys)))) is not None:
        raise error(None, f"two variables are both written `{keys[repeat]}`", "give them different names")
    for key in keys:
        if key not in states:
            raise error(None, f"variable `{key}` {absence}", "add one, or remove the variable")
    return {key: _variable(str(key), map(label_of, states[key]), "pgmpy") for key in keys}


def _pgmpy_table(factor: Any, keys: list[Any], variables: dict[Any, Variable]) -> tuple[list[Variable], Floats]:
    """Each pgmpy factor has its own list of a variable's states, in its own order."""
    table = _along(keys, factor.variables, np.array(factor.values, np.float64))
    for axis, key in enumerate(keys):
        labels = list(map(label_of, factor.state_names[key]))
        if key not in variables or sorted(labels) != sorted(variables[key].states):
            message = f"the table over {listing(keys)} does not agree with the network on the states of `{key}`"
            raise error(None, message, "give every table the same `state_names`")
        table = table.take(np.argsort([variables[key].codes[label] for label in labels]), axis)
    return [variables[key] for key in keys], table


def from_pyagrum(model: Any) -> TableNetwork:
    kinds = _class_names(model, "pyagrum")
    if not kinds & {"BayesNet", "MarkovRandomField"}:
        raise _wrong_kind(model, "pyAgrum's BayesNet or MarkovRandomField")
    declared = map(model.variable, sorted(model.nodes()))
    variables = {each.name(): _variable(each.name(), each.labels(), "pyAgrum") for each in declared}

    def table(tensor: Any) -> tuple[list[Variable], Floats]:
        return [variables[name] for name in _axes(tensor)], np.array(tensor.toarray(), np.float64)

    if "BayesNet" in kinds:
        return TableNetwork([_node(*table(model.cpt(name))) for name in variables])
    factors = [_factor(*table(model.factor(scope))) for scope in model.factors()]
    return TableNetwork([_free_node(variable) for variable in variables.values()], factors)


def _class_names(value: Any, package: str) -> set[str]:
    return {each.__name__ for each in type(value).__mro__ if each.__module__.partition(".")[0] == package}


def _wrong_kind(model: Any, wanted: str) -> PgmError:
    return error(None, f"cannot convert an object of the class {type(model).__name__}", f"give {wanted}")


def _variable(name: str, labels: Iterable[str], peer: str) -> Variable:
    span = Span(Source(f"<{peer}>", name), 0, len(name))
    return declare(name, Words(list(labels), span, lambda _: span), {}, span)


def _free_node(variable: Variable) -> TableNode:
    return TableNode(variable.name, variable.states, (), None, variable.span)


def _node(scope: list[Variable], table: Floats) -> TableNode:
    _require_weights(scope, table)
    family = Family(scope[-1], scope[:-1])
    rows = checked_rows(table.reshape(-1, family.width), family.row_name, lambda _: None)
    parents = tuple(parent.name for parent in family.parents)
    return _free_node(family.child)._replace(parents=parents, table=np.ascontiguousarray(rows).reshape(family.shape))


def _factor(scope: list[Variable], table: Floats) -> TableFactor:
    _require_weights(scope, table)
    span = scope[0].span if scope else Span(Source("<factor>", ""), 0, 0)
    return TableFactor(tuple(variable.name for variable in scope), log_of(table.copy()), span)


def _require_weights(scope: list[Variable], table: Floats) -> None:
    if not are_within(table, sys.float_info.max):
        message = f"the table over {listing(each.name for each in scope)} has a number that is negative or not finite"
        raise error(None, message, "every cell is a finite number, 0 or more")
