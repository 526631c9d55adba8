"""Rows as arrays: every number, every category's key, and every list's items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gbdtlr_spark.values.columns import Column

T = TypeVar("T", float, np.ndarray)

TIME_PARTS = ("time", "hour", "weekday")


@dataclass(frozen=True)
class Items:
    """A list column. Row i has the items from `bounds[i]` up to `bounds[i + 1]`."""

    bounds: np.ndarray
    keys: np.ndarray  # uint64
    values: np.ndarray  # each row's have a Euclidean length of 1, so that a long list does not outweigh all else

    @property
    def rows(self) -> np.ndarray:
        """Each item's."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """(items, outputs) in, (rows, outputs) out: each row's sum of value × weight."""
        return np.column_stack([np.bincount(self.rows, self.values * each, len(self.bounds) - 1) for each in weights.T])

    def places_of(self, rows: slice | np.ndarray) -> np.ndarray:
        """Where the items of those rows are."""
        starts, lengths = self.bounds[:-1][rows], np.diff(self.bounds)[rows]
        firsts = np.cumsum(lengths) - lengths
        return np.arange(lengths.sum()) + np.repeat(starts - firsts, lengths)

    def __getitem__(self, rows: slice | np.ndarray) -> "Items":
        bounds = np.append(0, np.cumsum(np.diff(self.bounds)[rows]))
        places = self.places_of(rows)
        return Items(bounds, self.keys[places], self.values[places])


@dataclass(frozen=True)
class Rows:
    """Features run down and rows across, so that each feature's values lie together."""

    numbers: np.ndarray  # (numbers, rows) float64; NaN is missing
    keys: np.ndarray  # (categories, rows) uint64
    lists: tuple[Items, ...] = ()
    periods: np.ndarray | None = None  # in training: each row sees the target statistics of earlier periods

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        lists, periods = tuple(each[rows] for each in self.lists), None if self.periods is None else self.periods[rows]
        return Rows(self.numbers[:, rows], self.keys[:, rows], lists, periods)


@dataclass(frozen=True)
class Source:
    """Where a number or a key comes from: a column, and for timestamps, vectors and lists a component of it."""

    column: Column
    part: str | int | None = None

    def __str__(self) -> str:
        if self.part is None or self.part == "time":
            return self.column.name
        name = self.column.name
        return f"{name}[{self.part}]" if isinstance(self.part, int) else f"{self.part}({name})"


def category_sources(columns: Sequence[Column]) -> list[Source]:
    return [Source(column) for column in columns if column.kind == "category"]


def list_sources(columns: Sequence[Column]) -> list[Source]:
    return [Source(column) for column in columns if column.kind == "list"]


def number_sources(columns: Sequence[Column]) -> list[Source]:
    sources: list[Source] = []
    for column in columns:
        if column.kind == "timestamp":
            sources += [Source(column, part) for part in TIME_PARTS]
        elif column.kind == "vector":
            sources += [Source(column, place) for place in range(column.size)]
        elif column.kind == "list":
            sources += [Source(column, "length"), Source(column, "total")]
        elif column.kind != "category":
            sources.append(Source(column))
    return sources


def time_parts(seconds: T) -> tuple[T, T, T]:
    """Whole seconds since 1970, with their hour and weekday (Monday is 0) in UTC."""
    return seconds, seconds // 3600 % 24, (seconds // 86400 + 3) % 7
