"""The state diagram of a Markov chain or an HMM: a node for each value, and an arrow for each possible move."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.diagnostics import counted, error, listing, rounded
from pgmdsl.draw.diagram import Box, Diagram, Edge, Node, Shape, require_drawable, too_large
from pgmdsl.draw.dot import free_dot
from pgmdsl.draw.ground import bars_of
from pgmdsl.draw.picture import Picture
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.dependencies import dependencies
from pgmdsl.model.template import Template
from pgmdsl.model.types import TIME, is_unbounded
from pgmdsl.network.factors import freed, numbered
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.graphs import graph_of
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import situate
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.families import FAMILIES
from pgmdsl.relational.joins import plate_frame
from pgmdsl.relational.keys import group_rows
from pgmdsl.relational.skeleton import Timeline
from pgmdsl.statespace.conditionals import leaves
from pgmdsl.temporal.slices import is_time_invariant, longest_lag, variable_slices, window

MOST_STATES = 40
_MOST_CHAINS = 6  # of one attribute
_MOST_CELLS = 2**20
_PLOT_IT = "plot it with `--view series`"


def chains_of(template: Template) -> list[Attribute]:
    """The finite attributes that read their own past."""
    own = {each.child for each in dependencies(template) if each.is_lagged and each.parent is each.child}
    return [each for each in template.attributes if each in own and not is_unbounded(each.type)]


def state_picture(instance: Instance, attributes: Sequence[Attribute], memory: int | None) -> Picture:
    hint = "a state is a finite attribute whose CPD reads its own last value; plot a Real with `--view series`"
    for attribute in attributes:
        if attribute not in chains_of(instance.template):
            raise error(attribute.span, f"`{attribute.name}` has no state diagram", hint)
    if not (attributes := attributes or chains_of(instance.template)):
        raise error(None, "this model has no state diagram", hint)
    drawing = _Drawing(_first_slices(instance), memory)
    for attribute in attributes:
        drawing.add_chains(attribute)
    require_drawable(len(drawing.nodes), "states", len(drawing.edges), "name one attribute with `--around`")
    diagram = Diagram(drawing.nodes, drawing.edges, drawing.boxes, list(drawing.notes))
    return Picture(free_dot(diagram, {"layout": "dot", "rankdir": "LR", "nodesep": 0.3, "ranksep": 0.45}))


def _first_slices(instance: Instance) -> Instance:
    """With only the CPDs, and no evidence. Sequences that begin later need all the slices."""
    template, skeleton = replace(instance.template, factors=(), components=()), instance.skeleton
    length = (longest_lag(template) or 1) + 1
    defaults = {field: field.default for field in template.fields if field.owner == TIME}
    if skeleton.timeline.length < length and None not in defaults.values():
        fields = {**skeleton.fields, **{field: np.full(length, value, float) for field, value in defaults.items()}}
        skeleton = replace(skeleton, fields=fields, timeline=Timeline(skeleton.timeline.start, length))
    elif longest_lag(template) and not any(each.plate.guards for each in chains_of(template)):
        skeleton = window(skeleton, 0, min(length, skeleton.timeline.length))
    return Instance.of(template, skeleton, ())


class _Drawing:
    def __init__(self, instance: Instance, memory: int | None) -> None:
        require_values(instance.grounding.world)
        self._instance, self._network = instance, instance.grounding.network
        self._situation = situate(instance.grounding, instance.evidence)
        self._engine = Engine(Settings("exact", memory))
        self._graph, self._slices = graph_of(self._situation), variable_slices(instance.grounding)
        self.nodes, self.edges, self.boxes = list[Node](), list[Edge](), list[Box]()
        self.notes = dict[str, None]()

    def add_chains(self, attribute: Attribute) -> None:
        block, lag = self._instance.grounding.blocks[attribute], longest_lag(self._instance.template) or 1
        if len(block.states) > MOST_STATES:
            raise too_large(len(block.states), f"states of `{attribute.name}`", MOST_STATES, _PLOT_IT)
        others = [each for each, binder in zip(block.arguments, attribute.arguments) if binder.type != TIME]
        series = group_rows([each.positions for each in others], block.size)
        long_enough, drawn = np.flatnonzero(np.bincount(series.of_row) > 1), list[tuple[Floats, int]]()
        if not len(long_enough):
            raise error(attribute.span, f"`{attribute.name}` never has two slices", "give more with `--steps`")
        if len(long_enough) > _MOST_CHAINS:
            self.notes[f"the first {_MOST_CHAINS} of {counted(len(long_enough), 'chain')} of {attribute.name}"] = None
        for number in long_enough[:_MOST_CHAINS].tolist():
            rows = np.flatnonzero(series.of_row == number)[: lag + 1]
            keys = ", ".join(each.take(rows[:1]).texts()[0] for each in others)
            name, chain = f"{attribute.name}({keys})" if keys else attribute.name, rows + block.first
            moves = self._moves(attribute, chain)
            same = next((box for table, box in drawn if np.array_equal(table, moves)), None)
            if same is None:
                drawn.append((moves, len(self.boxes)))
                self._add(name, attribute, chain, moves)
            else:
                self.notes[f"{name} moves as {self.boxes[same].label[0]} does"] = None

    def _moves(self, attribute: Attribute, chain: Ints) -> Floats:
        """The least and the greatest chance of each move, over the values of any other parents."""
        before, now = chain[-2:].tolist()
        others = [each for each in self._parents(now) if each != before]
        for real in (each for each in others if self._network.block_of(each).is_real):
            reason = f"its moves depend on {self._network.name_of(real)}, a Real"
            raise error(attribute.span, f"`{attribute.name}` has no state diagram: {reason}", _PLOT_IT)
        if others:
            shown = listing(dict.fromkeys(self._network.block_of(each).name for each in others))
            self.notes[f"a range for {attribute.name} spans the values of its other parents: {shown}"] = None
        if not is_time_invariant(self._instance.template):
            self.notes[f"moves into {self._network.name_of(now)}; they may differ in other slices"] = None
        table = self._conditional([*others, before], now)
        table = table.reshape(-1, *table.shape[-2:])
        return np.stack([table.min(axis=0), table.max(axis=0)]).round(12)

    def _add(self, name: str, attribute: Attribute, chain: Ints, moves: Floats) -> None:
        first, states = len(self.nodes), self._network.block_of(int(chain[0])).states
        self.nodes += self._states(attribute, int(chain[-1]), states)
        for tail, head in np.argwhere(moves[1]).tolist():
            low, high = (f"{chance:.3g}" for chance in moves[:, tail, head])
            self.edges.append(Edge(first + tail, first + head, label=(low if low == high else f"{low} to {high}",)))
        if not any(self._network.block_of(each).is_real for each in self._parents(int(chain[0]))):
            starts = self._conditional([], int(chain[0]))
            for at in np.flatnonzero(starts).tolist():
                self.edges.append(Edge(len(self.nodes), first + at, label=(f"{starts[at]:.3g}",)))
            self.nodes.append(Node("start", shape=Shape.REST))
        self.boxes.append(Box((name,), frozenset(range(first, len(self.nodes))), len(self.boxes)))

    def _states(self, attribute: Attribute, variable: int, states: Sequence[str]) -> list[Node]:
        """Each with what it emits: the outputs that read nothing else."""
        children = self._graph.links(np.array([variable]))[1].second.tolist()
        now = (each for each in children if self._slices[each] == self._slices[variable])
        outputs = [each for each in now if self._parents(each) == [variable]]
        for output in outputs:
            if not (block := self._network.block_of(output)).is_real:
                self.notes[f"bars: {block.name} in each state of {attribute.name}"] = None
                rows = self._conditional([variable], output)
                return [Node(state, bars=bars_of(block.states, row)) for state, row in zip(states, rows)]
        values = self._instance.skeleton.finite(attribute.type).values.tolist()
        details = (tuple(line for output in outputs[:3] for line in self._emission(output, each)) for each in values)
        return list(map(Node, states, details))

    def _emission(self, output: int, value: int) -> Iterator[str]:
        grounding, block = self._instance.grounding, self._network.block_of(output)
        attribute, expr = next(cpd for cpd in grounding.template.cpds if cpd.attribute.name == block.name)
        frame = plate_frame(attribute.plate, grounding.world).take(np.array([output - block.first]))
        has_random_arms = any(each.has_draws for part in expr.parts(ex.Cases) for each, _ in part.arms)
        if block.shape or expr.parts(ex.Let, ex.Shared) or has_random_arms:
            return

        def at_state(part: ex.Expr) -> ex.Expr | None:
            return ex.constant(value, part.type, part.span) if isinstance(part, ex.Read) else None

        with faults_as_errors():
            draw = next(leaves(ex.rewritten(expr, at_state), frame)).expr
            is_plain = not any(each.has_draws for each in draw.operands)
            if isinstance(draw, ex.Draw) and draw.family in FAMILIES and is_plain:
                numbers = (rounded(evaluate(each, frame)[0]) for each in draw.operands)
                yield f"{block.name} ~ {draw.family}"
                yield ", ".join(map(" ".join, zip(FAMILIES[draw.family].parameters, numbers)))

    def _parents(self, variable: int) -> list[int]:
        return self._graph.parents(np.array([variable])).second.tolist()

    def _conditional(self, parents: list[int], child: int) -> Floats:
        factors, sizes = self._situation.factors, self._situation.factors.sizes[[*parents, child]].tolist()
        if prod(sizes) > _MOST_CELLS:
            raise too_large(prod(sizes), "combinations of parents to go through", _MOST_CELLS, _PLOT_IT)
        unbound = freed(factors, np.array(parents, np.int64))
        factors, states, joint = numbered(unbound, self._situation.states, np.array([[*parents, child]]))
        situation = self._situation._replace(factors=factors, states=states)
        with explained(situation, None):
            table = self._engine.marginals(situation, joint).reshape(sizes)
        return table / table.sum(axis=-1, keepdims=True)
