"""A template and a skeleton to a ground network."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error
from pgmdsl.ground import terms
from pgmdsl.ground.acyclic import require_acyclic
from pgmdsl.ground.alike import Alike
from pgmdsl.ground.builder import Builder, TooLarge, require_room
from pgmdsl.ground.components import Held, ground_components
from pgmdsl.ground.imported import imported_parts
from pgmdsl.ground.lowering import Lowering
from pgmdsl.ground.open_lowering import is_boundary
from pgmdsl.ground.open_statements import add_open_cpds, add_open_potential
from pgmdsl.ground.outlines import add_outline
from pgmdsl.ground.tabulate import add_cpd, add_potential
from pgmdsl.ground.tape import Tape
from pgmdsl.ground.variables import as_argument
from pgmdsl.ground.written_tables import add_written_table
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.dependencies import time_of
from pgmdsl.model.template import Cpd, Factor, Template
from pgmdsl.model.types import INT, REAL, TIME, has_objects, is_unbounded, shape_of, width_of
from pgmdsl.network.network import Block, Network, Part
from pgmdsl.relational.frame import Fault, Frame, World
from pgmdsl.relational.joins import plate_frame
from pgmdsl.relational.skeleton import Skeleton


@dataclass(frozen=True)
class Grounding:
    """A network, with what it takes to find its variables from expressions."""

    template: Template
    world: World
    blocks: Mapping[Attribute, Block]
    network: Network
    outlined: Sequence[Cpd]  # too wide to tabulate without evidence, so the network has only stand-ins for them


@contextmanager
def faults_as_errors() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise fault.as_error() from None


def ground(template: Template, skeleton: Skeleton, tape: Tape | None = None) -> Grounding:
    world = World(skeleton)
    with faults_as_errors():
        blocks = _blocks(template, world)
        for factor in template.factors:
            plate_frame(factor.plate, world)  # an oversized plate is refused before any table is made
        counts = [block.size for block in blocks.values()]
        builder, held = Builder(world, blocks, sum(counts)), Held()
        builder.tape = tape or builder.tape
        for attribute in (attribute for attribute, block in blocks.items() if block.shape):
            first = builder.first_helper + len(builder.helper_sizes)
            builder.new_numbers(blocks[attribute].size * width_of(attribute.type), attribute.span)
            blocks[attribute] = blocks[attribute]._replace(first_element=first)
        parts = imported_parts(template.imported, blocks)
        outlined: list[Cpd] = []
        alike = Alike(builder)
        parts += [_cpd_part(cpd, builder, alike, outlined) for cpd in template.cpds]
        parts += [_factor_part(factor, builder, alike, held) for factor in template.factors]
        alike.fill()
    named_sizes = np.repeat(np.array([len(block.states) for block in blocks.values()], np.int32), counts)
    components = tuple(ground_components(template.components, held, parts, builder))
    sizes = np.concatenate([named_sizes, builder.helper_sizes])
    network = Network(tuple(blocks.values()), sizes, tuple(parts), components)
    require_acyclic(template, network)
    return Grounding(template, world, blocks, network, outlined)


def _blocks(template: Template, world: World) -> dict[Attribute, Block]:
    blocks, first = {}, 0
    for attribute in template.attributes:
        if not world.skeleton.timeline.length and TIME in (attribute.type, *(b.type for b in attribute.arguments)):
            hint = "give `--steps N`, list them as `skeleton { Time: 0..9 }`, or observe something in time"
            raise error(attribute.span, "nothing says how many time slices there are", hint)
        frame = plate_frame(attribute.plate, world)
        if frame.size and has_objects(attribute.type):
            _require_candidates(attribute, len(world.skeleton.values(attribute.type)))
        placed = zip(attribute.arguments, attribute.segments)
        arguments = tuple(as_argument(binder, frame[binder.slot], world, segment) for binder, segment in placed)
        labels = world.skeleton.finite(attribute.type).labels
        shape = shape_of(attribute.type) if is_unbounded(attribute.type) else None
        blocks[attribute] = Block(
            attribute.name, first, frame.size, labels, arguments, shape, is_whole=attribute.type == INT
        )
        first += frame.size
        require_room(first, attribute.span)
    return blocks


def _require_candidates(attribute: Attribute, count: int) -> None:
    if not 0 < count <= MOST_VALUES:
        message = f"the values of `{attribute.name}` are the objects of {attribute.type}, and there are {count:,}"
        raise error(attribute.span, message, f"an attribute has from 1 to {MOST_VALUES:,} values")


def _cpd_part(cpd: Cpd, builder: Builder, alike: Alike, outlined: list[Cpd]) -> Part:
    attribute, block, known_groups = cpd.attribute, builder.blocks[cpd.attribute], len(builder.groups)
    progress.report(f"grounding {attribute.name}")
    if block.size:
        frame = plate_frame(attribute.plate, builder.world)
        children = np.arange(block.first, block.first + block.size, dtype=np.int32)
        try:
            with builder.undone_on_error():
                if not _add_if_flat(cpd, frame, builder, alike):
                    add_cpds(cpd, frame, children, builder)
        except TooLarge:
            if ex.has_shared(cpd.value) or block.is_real or cpd.value.is_hybrid:
                raise
            add_outline(cpd.value, Lowering(builder, frame), children, len(block.states))
            outlined.append(cpd)
        builder.now = None
    return Part("cpd", attribute.name, attribute.span, block.size, tuple(builder.groups[known_groups:]))


def _add_if_flat(cpd: Cpd, frame: Frame, builder: Builder, alike: Alike) -> bool:
    block = builder.blocks[cpd.attribute]
    if block.arguments or block.is_real or builder.tape.tables:
        return False
    return add_written_table(cpd, block.first, builder) or alike.add(cpd.value, frame, block.first, len(block.states))


def add_cpds(cpd: Cpd, frame: Frame, children: Ints, builder: Builder) -> None:
    now, lowering = time_of(cpd.attribute), Lowering(builder, frame)
    builder.now = now and now.slot
    if is_unbounded(cpd.attribute.type) or is_boundary(cpd.value):
        add_open_cpds(cpd, frame, children, builder)
        return
    add_cpd(lowering.residual(cpd.value), lowering.frame, builder, children, len(builder.domain(cpd.attribute)))


def _factor_part(factor: Factor, builder: Builder, alike: Alike, held: Held) -> Part:
    progress.report(f"grounding the {factor.keyword} at {factor.span.where}")
    frame, known_groups = plate_frame(factor.plate, builder.world), len(builder.groups)
    for weight, rows in log_weights(factor.keyword, factor.value, frame):
        if factor.component and weight.is_hybrid:
            add_open_potential(weight, rows, builder)
        elif not alike.add(weight, rows):
            add_log_weights(weight, rows, builder)
        if factor.component:
            held[id(builder.groups[-1])] = factor.component, rows
    return Part(factor.keyword, factor.label or "", factor.span, frame.size, tuple(builder.groups[known_groups:]))


def log_weights(keyword: str, value: ex.Expr, frame: Frame) -> terms.Terms:
    if keyword == "constraint":
        yield from ((log_indicator(condition), rows) for condition, rows in terms.conditions(value, frame))
    elif keyword == "feature":
        yield from ((ex.Apply(REAL, t.span, (t,), "log weight"), rows) for t, rows in terms.summands(value, frame))
    else:
        for term, rows in terms.multiplicands(value, frame):
            if isinstance(term, ex.Apply) and term.operator == "exp":  # which would overflow, or round to zero
                yield from log_weights("feature", term.operands[0], rows)
            else:
                yield ex.Apply(REAL, term.span, (term,), "log of factor"), rows


def log_indicator(condition: ex.Expr) -> ex.Expr:
    span = condition.span
    return ex.Cases(REAL, span, (condition, ex.constant(0, REAL, span), ex.constant(-inf, REAL, span)))


def add_log_weights(weight: ex.Expr, frame: Frame, builder: Builder) -> None:
    if weight.is_open:
        add_open_potential(weight, frame, builder)
        return
    lowering = Lowering(builder, frame)
    add_potential(lowering.residual(weight), lowering.frame, builder)
