"""The order of the rows in a picture whose columns are time slices."""

from collections.abc import Iterable


def rows_for(timed: Iterable[int], statics: Iterable[int], links: Iterable[tuple[int, int, bool]]) -> dict[int, int]:
    """A row for each series in time, below its parents in the same slice; and for each static node, in a column of its
    own, the free row nearest to what it touches. A link is a tail, a head, and whether they are in one slice."""
    parents, touches = ({each: set[int]() for each in group} for group in (timed, statics))
    for tail, head, is_in_one_slice in links:
        if is_in_one_slice:
            parents[head].add(tail)
        for static in {tail, head} & touches.keys():
            touches[static].add(head if static == tail else tail)
    rows: dict[int, int] = {}
    waiting = list(parents)
    while waiting:
        ready = [series for series in waiting if parents[series] - {series} <= rows.keys()] or waiting
        following = max(ready, key=lambda series: max((rows.get(each, -1) for each in parents[series]), default=-1))
        rows[following] = len(rows)
        waiting.remove(following)
    free = list(range(max(len(parents), len(touches))))
    for static, others in sorted(touches.items(), key=lambda each: len(each[1]) != 1):
        near = [rows[other] for other in others if other in rows]
        rows[static] = min(free, key=lambda row: sum((row - other) ** 2 for other in near))
        free.remove(rows[static])
    return rows
