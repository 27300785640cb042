"""Walking a syntax tree."""

from collections.abc import Iterator
from typing import Any

from pgmdsl.diagnostics import Span


def walk(root: object) -> Iterator[Any]:
    """Every node at or under this one, or under these, parents first."""
    pending = [root]
    while pending:
        node = pending.pop()
        if hasattr(node, "span"):
            yield node
        if isinstance(node, tuple | list) and not isinstance(node, Span):
            pending += reversed(node)
