"""A prefix code with the least expected length."""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush


def huffman_code(chances: Sequence[float]) -> list[str | None]:
    """A codeword for each outcome that can happen. If only one can, its codeword is empty."""
    queue = [(chance, outcome) for outcome, chance in enumerate(chances) if chance > 0]
    heapify(queue)
    merges: list[tuple[int, int]] = []  # node `len(chances) + i` has the children `merges[i]`
    while len(queue) > 1:
        (rarest, first), (rare, second) = heappop(queue), heappop(queue)
        heappush(queue, (rarest + rare, len(chances) + len(merges)))
        merges.append((second, first))
    words = {queue[0][1]: ""}
    for node, children in reversed(list(enumerate(merges, len(chances)))):
        prefix = words.pop(node)
        words.update((child, prefix + bit) for child, bit in zip(children, "01"))
    return list(map(words.get, range(len(chances))))
