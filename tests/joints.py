"""Random programs with their joints by the naive interpreter, and measures of a joint by their definitions."""

import math
import os
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from oracle import enumeration
from oracle.evaluate import Invalid
from oracle.generate import random_case
from oracle.printer import value_text

import pgmdsl
from pgmdsl.ground.evidence import no_evidence

SEEDS = range(*map(int, os.environ.get("PGM_SEEDS", "20").split(":")))


class Joint(NamedTuple):
    names: list
    chances: dict  # by the values of all the variables

    def of(self, names):
        places, chances = [self.names.index(name) for name in names], defaultdict(float)
        for values, chance in self.chances.items():
            chances[tuple(values[place] for place in places)] += chance
        return dict(chances)

    def entropy(self, names):
        return -sum(chance * math.log2(chance) for chance in self.of(names).values())

    def divergence(self, other, names):
        theirs = other.of(names)
        return sum(p * math.log2(p / theirs[at]) if at in theirs else math.inf for at, p in self.of(names).items())


class Example(NamedTuple):
    network: pgmdsl.Network
    joint: Joint
    unobserved: pgmdsl.Network  # with only the interventions
    prior: Joint


@cache
def example(seed):
    """The first valid program in a series that the seed starts."""
    case = random_case(seed)
    try:
        naive = enumeration.Network(case.program)
        joint = _joint(naive, case.program.evidence)
        prior = _joint(naive, [each for each in case.program.evidence if each.keyword == "do"])
    except Invalid:
        return example(seed + 1_000_000)
    if case.fault:
        return example(seed + 1_000_000)
    network = pgmdsl.loads(case.inline_text).ground(steps=case.program.steps)
    bare = no_evidence(network.grounding.network)._replace(interventions=network.evidence.interventions)
    return Example(network, joint, network.with_only(bare), prior)


def _joint(naive, evidence):
    worlds, chances = naive.worlds(evidence), defaultdict(float)
    mass = enumeration._mass(worlds)
    for world, weight in worlds:
        chances[tuple(value_text(world[variable]) for variable in naive.named)] += weight / mass
    return Joint(list(map(enumeration.name_of, naive.named)), dict(chances))


def joint_of(network, names):
    """Of a network with no plates, by the junction tree, which is tested on its own."""
    frame = network.query(f"P(`{'`, `'.join(names)}`)").to_frame()
    return {tuple(map(str, row[:-1])): row[-1] for row in frame.iter_rows() if row[-1] > 0}
