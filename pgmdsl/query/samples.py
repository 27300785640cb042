"""Samples of a network's named variables, held in one array."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Array, Ints
from pgmdsl.diagnostics import counted, error, suggest
from pgmdsl.infer import sampling
from pgmdsl.network.network import Argument, Block, Network
from pgmdsl.query.failures import explained
from pgmdsl.query.results import Instances, claim, to_frame, to_pandas
from pgmdsl.query.situation import Situation

if TYPE_CHECKING:
    import polars as pl

MOST_SAMPLE_CELLS = 500_000_000  # samples times variables, helpers included


def draw_samples(situation: Situation, count: int, seed: int | None = None, memory: int | None = None) -> Samples:
    """Independent, exact samples given the evidence. A seed of None gives different ones each time."""
    require_sampling(count, len(situation.states), seed)
    progress.report("sampling")
    with explained(situation, None):
        draws = sampling.sample(situation.factors, situation.states, int(count), np.random.default_rng(seed), memory)
    states = draws.states[: situation.network.named_count]
    states.flags.writeable = False
    return Samples(situation.network, states, "forward" if draws.is_forward else "junction tree")


def _is_natural(number: object) -> bool:
    return isinstance(number, int | np.integer) and int(number) >= 0


def require_sampling(count: int, variables: int, seed: int | None, cell_bytes: int = 1) -> None:
    if seed is not None and not _is_natural(seed):
        raise error(None, f"`{seed}` cannot be a seed", "give a whole number, 0 or more")
    if not _is_natural(count):
        raise error(None, f"there cannot be {count} samples", "give a whole number, 0 or more")
    if count > (most := MOST_SAMPLE_CELLS // cell_bytes // max(variables, 1)):
        message = (
            f"{counted(count, 'sample')} of {counted(variables, 'variable')} make {int(count) * variables:,} cells; "
            f"the limit is {MOST_SAMPLE_CELLS // cell_bytes:,}"
        )
        raise error(None, message, f"draw at most {most:,} at a time, each time with another seed")


class Samples:
    """Joint draws of every named variable. They are independent and exact, unless there are `diagnostics`."""

    def __init__(self, network: Network, states: Array, method: str, diagnostics: Mapping[str, Any] = {}) -> None:
        self._blocks = {block.name: block for block in network.blocks}
        self._states = states  # (variable, sample)
        self.method, self.diagnostics = method, dict(diagnostics)

    def _states_of(self, block: Block) -> Ints:
        states = self._states[block.first : block.first + block.size]
        return states if states.dtype.kind == "i" else states.astype(np.int32)

    def _numbers_of(self, block: Block) -> Array:
        """(instance, element, sample)."""
        numbers = self._states[block.elements(np.arange(block.size))]
        return numbers.astype(np.int64) if block.is_whole and np.abs(numbers).max(initial=0) < 2**62 else numbers

    def array(self, attribute: str) -> Array:
        """A row for each sample and a column for each instance. A finite value is its position in its type."""
        if attribute not in self._blocks:
            hint = suggest(attribute, self._blocks, "give no arguments")
            raise error(None, f"no attribute named `{attribute}`", hint)
        block = self._blocks[attribute]
        if block.shape is not None:
            return np.moveaxis(self._numbers_of(block), -1, 0).reshape(len(self), block.size, *block.shape)
        return self._states_of(block).T.astype(np.int32)

    def to_frame(self, spell: Callable[[pl.Series], pl.Series] = lambda texts: texts) -> pl.DataFrame:
        """A row for each sample and a column for each variable. Finite values are labels, in Enum columns.

        `spell` rewrites the headers and the labels, many at a time.
        """
        import polars as pl

        blocks, taken = [block for block in self._blocks.values() if block.size], set[str]()
        names = [claim(name, taken) for block in blocks for name in block.element_names(np.arange(block.size))]
        headers = iter(spell(pl.Series(names, dtype=pl.String)).to_list())
        frames = [self._frame_of(block, headers, spell) for block in blocks]
        return pl.concat(frames, how="horizontal") if frames else pl.DataFrame()

    def _frame_of(self, block: Block, headers: Iterator[str], spell: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
        """Made with no Python object for each column, as there may be millions."""
        import polars as pl

        names = list(islice(headers, block.size * prod(block.shape or ())))
        if block.is_real:
            return pl.from_numpy(self._numbers_of(block).reshape(len(names), len(self)).T, names, orient="row")
        cells = spell(pl.Series(self._states_of(block).T.ravel()).cat.to(pl.Enum(block.states)))
        if block.size == 1:
            return cells.to_frame(names[0])
        return cells.reshape((len(self), block.size)).arr.to_struct(names).struct.unnest()

    def to_pandas(self) -> Any:
        return to_pandas(self.to_frame())

    def tables(self, sample: int) -> dict[str, pl.DataFrame]:
        """One sample as evidence for `Model.ground`: for each attribute, its arguments and then its value."""
        if not -len(self) <= sample < len(self):
            raise error(None, f"there is no sample {sample} among {len(self):,}", "samples are numbered from 0")
        return {name: self._table(block, sample) for name, block in self._blocks.items()}

    def _table(self, block: Block, sample: int) -> pl.DataFrame:
        if block.is_real:
            names = [block.name + (str(list(place)) if place else "") for place in np.ndindex(block.shape or ())]
            return to_frame([*Instances.of(block).columns(), *zip(names, self._numbers_of(block)[:, :, sample].T)])
        values = Argument(block.name, block.states, self._states_of(block)[:, sample].astype(np.int64))
        return to_frame([*Instances.of(block).columns(), (block.name, values)])

    def __len__(self) -> int:
        return int(self._states.shape[1])

    def __repr__(self) -> str:
        variables = sum(block.size for block in self._blocks.values())
        return f"<{counted(len(self), 'sample')} of {counted(variables, 'variable')}, by {self.method}>"
