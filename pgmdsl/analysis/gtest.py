"""The G-test of conditional independence on a table of cases, many tests at a time."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.kernels import Kernel, helper, thread_count, unsigned
from pgmdsl.relational.keys import group_rows

CASES_PER_DEGREE = 5  # With fewer for each degree of freedom the statistic is far from chi-squared.
_LANES = 4  # Cases take turns among copies of a cell, so that one addition need not wait for the last.
_STEPS_WORTH_THREADS = 5_000_000


class Tested(NamedTuple):
    """Each has an item for each test. A test that has too few cases has a p-value of NaN."""

    statistic: Floats
    degrees: Floats
    cases: Floats
    p_value: Floats


class _Scratch(NamedTuple):
    places: Ints  # (distinct case,): its cell
    table: Ints
    sums: Floats


class Sample(NamedTuple):
    codes: Ints  # int32 (column, distinct case): -1 for a blank
    counts: Ints  # int32 (distinct case,)
    sizes: Ints  # int64 (column,)
    has_blanks: Mask  # (column,)

    @staticmethod
    def of(codes: Ints, counts: Ints) -> "Sample":
        codes = np.ascontiguousarray(codes, np.int32)
        sizes = codes.max(axis=1, initial=0).astype(np.int64) + 1
        return Sample(codes, counts.astype(np.int32), sizes, codes.min(axis=1, initial=0) < 0)

    def tested(self, tests: Ints) -> Tested:
        """A test is a row of columns: the two to test, then those given. It counts the cases that have them all."""
        from scipy.special import chdtrc

        sizes = self.sizes[tests].astype(np.float64)
        most_degrees = (sizes[:, :2] - 1).clip(min=1).prod(axis=1) * sizes[:, 2:].prod(axis=1)
        rows, found = np.flatnonzero(CASES_PER_DEGREE * most_degrees <= self.counts.sum()), np.zeros((len(tests), 3))
        self._run(tests, rows, int(sizes[rows].prod(axis=1).max(initial=0)), found)
        statistic, degrees, cases = found.T
        p_value = np.where(degrees > 0, chdtrc(degrees.clip(min=1), statistic.clip(min=0)), 1)
        return Tested(
            statistic.clip(min=0), degrees, cases, np.where(cases >= CASES_PER_DEGREE * most_degrees, p_value, np.nan)
        )

    def _run(self, tests: Ints, rows: Ints, cells: int, found: Floats) -> None:
        steps, stop = len(rows) * len(self.counts) * tests.shape[1], np.zeros(1, np.int64)

        def call(some: Ints) -> "tuple[Sample, Ints, Ints, _Scratch, Floats, Ints]":
            places, table = np.empty(len(self.counts), np.int32), np.empty(_LANES * (cells + 1), np.int32)
            return self, tests, some, _Scratch(places, table, np.empty(self.sizes.max())), found, stop

        if steps < _STEPS_WORTH_THREADS:
            _test_all.sized(steps)(*call(rows))
        else:
            _test_all.stoppable(steps, [call(some) for some in np.array_split(rows, thread_count())], stop)

    def tested_jointly(self, groups: Sequence[Sequence[int]]) -> Tested:
        """One test, of the left, the right and the given columns. Each group counts as one column."""
        is_whole = (self.codes[[column for group in groups for column in group]] >= 0).all(axis=0)
        joined = [
            group_rows(list(self.codes[list(group)][:, is_whole]), int(is_whole.sum())).of_row for group in groups
        ]
        return Sample.of(np.array(joined), self.counts[is_whole]).tested(np.array([[0, 1, 2]]))


@Kernel
def _test_all(sample: Sample, tests: Ints, rows: Ints, scratch: _Scratch, found: Floats, stop: Ints) -> None:
    places, table, sums = scratch
    for row in rows:
        if stop[0]:
            return
        test = tests[row]
        cells = _tally(sample, test, places, table)
        width, height = sample.sizes[test[0]], sample.sizes[test[1]]
        for start in range(0, cells, width * height):
            _add_stratum(table[start : start + width * height], width, height, sums, found[row])


@helper
def _tally(sample: Sample, test: Ints, places: Ints, table: Ints) -> int:
    """The first column varies fastest. The cell past the last takes the cases that have a blank."""
    cells, count = int(sample.sizes[test[0]] * sample.sizes[test[1]]), unsigned(len(places))
    first, second, width = sample.codes[test[0]], sample.codes[test[1]], np.int32(sample.sizes[test[0]])
    for case in range(count):
        places[case] = first[case] + width * second[case]
    for column in test[2:]:
        codes, stride = sample.codes[column], np.int32(cells)
        for case in range(count):
            places[case] += stride * codes[case]
        cells *= int(sample.sizes[column])
    for column in test:
        if sample.has_blanks[column]:
            for case in range(count):
                places[case] = cells if sample.codes[column, case] < 0 else places[case]
    for cell in range(_LANES * (cells + 1)):
        table[cell] = 0
    for case in range(count):
        table[np.uint32(_LANES * places[case]) + case % unsigned(_LANES)] += sample.counts[case]
    for cell in range(cells):
        table[cell] = table[_LANES * cell]
        for lane in range(1, _LANES):
            table[cell] += table[_LANES * cell + lane]
    return cells


@helper
def _add_stratum(table: Ints, width: int, height: int, sums: Floats, found: Floats) -> None:
    """Rows and columns that are empty here add no degrees of freedom."""
    total, columns_used, rows_used = 0.0, 0, 0
    for x in range(width):
        sums[x] = 0
        for y in range(height):
            sums[x] += table[y * width + x]
        total += sums[x]
        columns_used += 1 if sums[x] > 0 else 0
    for y in range(height):
        row_sum = 0.0
        for x in range(width):
            row_sum += table[y * width + x]
        rows_used += 1 if row_sum > 0 else 0
        for x in range(width):
            count = float(table[y * width + x])
            if count > 0:
                found[0] += 2.0 * count * log(count * total / (sums[x] * row_sum))
    if total > 0:
        found[1] += (columns_used - 1) * (rows_used - 1)
    found[2] += total
