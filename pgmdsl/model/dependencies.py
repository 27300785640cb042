"""The template dependency graph, and what it proves about ground cycles."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder
from pgmdsl.model.template import Template
from pgmdsl.model.types import TIME


class Dependency(NamedTuple):
    parent: Attribute
    child: Attribute
    is_lagged: bool  # whether the parent always lies in an earlier slice


def time_of(attribute: Attribute) -> Binder | None:
    """The argument that places the attribute in a slice, if it has exactly one."""
    times = [binder for binder in attribute.arguments if binder.type == TIME]
    return times[0] if len(times) == 1 else None


def dependencies(template: Template) -> list[Dependency]:
    by_name = {attribute.name: attribute for attribute in template.attributes}
    edges = ((parent, node.name) for node in template.imported.nodes for parent in node.parents)
    found = [Dependency(by_name[parent], by_name[child], False) for parent, child in edges]
    for child, value in template.cpds:
        reads = value.parts(ex.Read)
        found += dict.fromkeys(Dependency(read.attribute, child, _is_lagged(read, child)) for read in reads)
    return found


def _is_lagged(read: ex.Read, child: Attribute) -> bool:
    now, then = time_of(child), time_of(read.attribute)
    if now is None or then is None:
        return False
    time = read.operands[read.attribute.arguments.index(then)]
    return time.slots == {now.slot} and (ex.time_shift(time) or 0) < 0


def possibly_cyclic(template: Template) -> set[Attribute]:
    """The attributes that a ground cycle could pass through; none, if the template proves that there is none."""
    edges = _core(dependencies(template))
    if all(time_of(edge.child) for edge in edges):
        # Nothing looks forward, so a cycle within time would have to stay inside one slice.
        edges = _core(edge for edge in edges if not edge.is_lagged)
    return {edge.child for edge in edges}


def _core(edges: Iterable[Dependency]) -> list[Dependency]:
    """The edges that are left when attributes with no parents, then those with no children, are peeled away."""
    left = list(edges)
    for source, target in ((0, 1), (1, 0)):
        outgoing, waiting = defaultdict(list), defaultdict[object, int](int)
        for edge in left:
            outgoing[edge[source]].append(edge[target])
            waiting[edge[target]] += 1
        ready = [node for node in outgoing if not waiting[node]]
        for node in ready:
            for follower in outgoing[node]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    ready.append(follower)
        left = [edge for edge in left if waiting[edge[source]]]
    return left
