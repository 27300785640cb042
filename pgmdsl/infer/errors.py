"""Why inference gives no answer."""

from typing import NamedTuple

from pgmdsl.arrays import Ints


class Cost(NamedTuple):
    """The size of a junction tree. A FUNCTION's child adds no cells to a clique that holds its parents."""

    width: int  # most variables in a clique, minus one
    largest: int  # cells of the largest clique
    cells: int  # cells of all cliques
    bytes: int  # what counts against the memory limit: see `tree.cost_of`
    complete: bool  # if not, planning gave up, and the figures are lower bounds for the order that it tried


class ImpossibleEvidence(Exception):
    """The total mass is zero. `variables` are all those, observed too, of one component whose mass is zero."""

    def __init__(self, variables: Ints) -> None:
        super().__init__(variables)
        self.variables = variables

    def __str__(self) -> str:
        return "the evidence has probability zero"


class PlanTooLarge(Exception):
    """The best plan found needs more than `memory` bytes. `order` is its order of elimination, if it was finished."""

    def __init__(self, cost: Cost, memory: int, order: Ints | None = None) -> None:
        super().__init__(cost, memory)
        self.cost = cost
        self.memory = memory
        self.order = order

    def __str__(self) -> str:
        bound = "" if self.cost.complete else "at least "
        return f"exact inference needs {bound}{self.cost.bytes:,} bytes, and the limit is {self.memory:,}"


class NotConverged(Exception):
    """An approximation has no answer that can be trusted."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message
