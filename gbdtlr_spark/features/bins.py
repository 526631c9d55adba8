"""Small codes: the bin of a number, and the level of a category that trees can split on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdtlr_spark.compiled import bit_count, compiled
from gbdtlr_spark.values.pickling import WithoutCaches

MISSING_BIN = 0
OTHER_LEVEL = 0
MOST_BINS = 256
MOST_FINE_BINS = 1024
SHIFTS = np.array([6, 4, 2, 0])  # each resolution joins 2^shift of the finest bins


@dataclass(frozen=True)
class Bins(WithoutCaches):
    """A number is in bin 1 + the count of edges below it. A missing one is in bin 0, if training saw any."""

    edges: tuple[np.ndarray, ...]  # rising, for each number
    coarse_bins: np.ndarray  # (numbers, MOST_BINS) uint8: the coarse bin, used in crosses, that each bin is in
    missing: np.ndarray  # (numbers,) uint8: the bin of a missing value, which is the median's if training saw none

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(edges) + 2 for edges in self.edges], np.int32)

    @cached_property
    def _table(self) -> np.ndarray:
        return _padded(self.edges, np.float64(np.inf))

    def codes(self, numbers: np.ndarray) -> np.ndarray:
        return _bins(self._table, self.missing, _lines(numbers, len(self.edges), np.float64))

    def coarse_of(self, codes: np.ndarray) -> np.ndarray:
        return _translated(self.coarse_bins, _lines(codes, len(self.edges), np.uint8))


@dataclass(frozen=True)
class Levels(WithoutCaches):
    """The common values of some categories, numbered from 1 in the order of their keys. All others are 0."""

    categories: np.ndarray  # which categories these are
    keys: tuple[np.ndarray, ...]  # rising uint64
    texts: tuple[tuple[str | None, ...], ...]  # the value behind each key; None is the missing value

    @property
    def sizes(self) -> list[int]:
        return [len(keys) + 1 for keys in self.keys]

    @cached_property
    def _table(self) -> np.ndarray:
        return _padded(self.keys, np.uint64(2**64 - 1))

    def codes(self, all_keys: np.ndarray) -> np.ndarray:
        return _levels(self._table, all_keys.take(self.categories, axis=0))


@dataclass(frozen=True)
class FineBins(WithoutCaches):
    """Some numbers at finer resolutions than their coarse bins, for crosses. Each is a field for each of `SHIFTS`."""

    numbers: tuple[int, ...] = ()
    edges: tuple[np.ndarray, ...] = ()  # rising; up to MOST_FINE_BINS - 1
    medians: tuple[int | None, ...] = ()  # the edges below a missing value, if it is scored as the median

    def __len__(self) -> int:
        return len(self.numbers) * len(SHIFTS)

    def fill(self, codes: np.ndarray, numbers: np.ndarray, wanted: np.ndarray) -> None:
        """Write into `codes`, (fields, rows), the lines of the `wanted` ones of `self.numbers`."""
        if len(wanted):
            _fill_fine_bins(self._table, self._lines, self.missing, wanted, np.ascontiguousarray(numbers), codes)

    @cached_property
    def _lines(self) -> np.ndarray:
        return np.array(self.numbers, np.int64)

    @cached_property
    def missing(self) -> np.ndarray:
        """(numbers, resolutions): the code of a missing value."""
        codes = np.full((len(self.numbers), len(SHIFTS)), MISSING_BIN)
        for place, median in enumerate(self.medians):
            codes[place] = MISSING_BIN if median is None else (median >> SHIFTS) + 1
        return codes

    @cached_property
    def _table(self) -> np.ndarray:
        return _padded(self.edges, np.float64(np.inf))


def _padded(lines: Sequence[np.ndarray], filler: np.generic) -> np.ndarray:
    """A table for `_ranks`. Its width is a power of two, and each line ends in a `filler` that no value exceeds."""
    table = np.full((len(lines), 1 << max(map(len, lines), default=0).bit_length()), filler)
    for line, entries in zip(table, lines, strict=True):
        line[: len(entries)] = entries
    return table


def _lines(values: np.ndarray, count: int, dtype: type) -> np.ndarray:
    """As the compiled loops need them, which check no index."""
    if len(values) != count:
        raise ValueError(f"The bins are for {count} numbers, but got {len(values)}.")
    return np.ascontiguousarray(values, dtype)


@compiled
def _ranks(table: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> None:
    """Fill `ranks`, which start at zero, with how many of its line's rising entries lie below each value.

    It is a binary search in which all values take each step together, by arithmetic, so that none waits on a branch.
    """
    steps = bit_count(np.uint64(table.shape[1] - 1))
    for line in range(len(values)):
        for bit in range(steps - 1, -1, -1):
            ahead = np.uint64((1 << bit) - 1)
            for row in range(values.shape[1]):
                rank = ranks[line, row]
                ranks[line, row] = rank + (np.uint64(table[line, rank + ahead] < values[line, row]) << np.uint64(bit))


@compiled
def _bins(table: np.ndarray, missing: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    codes = np.zeros(numbers.shape, np.uint8)
    _ranks(table, numbers, codes)
    for line in range(len(numbers)):
        if_missing = missing[line]
        for row in range(numbers.shape[1]):
            present = np.uint8(codes[line, row] + 1)
            codes[line, row] = if_missing if np.isnan(numbers[line, row]) else present
    return codes


@compiled
def _levels(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    codes = np.zeros(keys.shape, np.uint8)
    _ranks(table, keys, codes)
    for line in range(len(keys)):
        for row in range(keys.shape[1]):
            rank = codes[line, row]
            codes[line, row] = (rank + 1) * (table[line, rank] == keys[line, row])
    return codes


@compiled
def _fill_fine_bins(
    table: np.ndarray,
    lines: np.ndarray,
    missing: np.ndarray,
    wanted: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray,
) -> None:
    for place in wanted:
        number, ranks = lines[place], np.zeros((1, numbers.shape[1]), np.uint16)
        _ranks(table[place : place + 1], numbers[number : number + 1], ranks)
        for step, shift in enumerate(SHIFTS):
            own, if_missing = codes[place * len(SHIFTS) + step], missing[place, step]
            for row in range(numbers.shape[1]):
                present = (ranks[0, row] >> shift) + 1
                own[row] = if_missing if np.isnan(numbers[number, row]) else present


@compiled
def _translated(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    found = np.empty(codes.shape, np.uint8)
    for line in range(len(codes)):
        for row in range(codes.shape[1]):
            found[line, row] = table[line, codes[line, row]]
    return found


def without_spikes(masses: np.ndarray, groups: int) -> np.ndarray:
    """Each value's mass, cut down to that of one group, so that a spike leaves the other groups to other values."""
    for _ in range(8):
        masses = np.minimum(masses, masses.sum() / groups)
    return masses
