"""The segments of `--by`: a column's values, ranges of a number that has many, or the periods of a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.metrics.periods import UNITS, split_by_period, unit_for
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.targets import named_column
from gbdtlr_spark.values.columns import Column, find_names, looks_like_id, words_of
from gbdtlr_spark.values.converter import convert, read_days
from gbdtlr_spark.values.dates import compact_format, compact_seconds
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.text import dictionary_encoded

if TYPE_CHECKING:
    from gbdtlr_spark.model.value import Model
    from gbdtlr_spark.settings.config import Config

MAX_SEGMENTS = 1_000

_EVERY_VALUE_UP_TO, _RANGES = 32, 10
_SAMPLE = 10_000
_DAY = 86_400
_TIMES = T.DateType | T.TimestampType | T.TimestampNTZType


@dataclass(frozen=True)
class Segmenter:
    column: str
    notation: Notation
    read_as: Column | None = None  # a number or a time, unless each value is a segment
    edges: np.ndarray | None = None  # between the ranges of a number; each belongs to the range above it
    unit: str | None = None  # of a time's periods

    def __call__(self, batch: pa.RecordBatch) -> Iterator[tuple[str | None, np.ndarray]]:
        """Each segment's name, and its rows. None stands for a missing value."""
        names: list[str | None]
        if self.unit:
            return self._periods(batch, self.unit)
        if self.edges is None:
            coded = dictionary_encoded(batch[self.column])
            if len(coded.dictionary) > MAX_SEGMENTS:
                raise self.too_many()
            names = coded.dictionary.cast(pa.string()).to_pylist()
            places = coded.indices.cast(pa.int32()).fill_null(len(names)).to_numpy()
        else:
            numbers, ends = self.numbers(batch), [f"{edge:.15g}" for edge in self.edges]
            names = [f"< {ends[0]}", *(f"[{low}, {high})" for low, high in pairwise(ends)), f">= {ends[-1]}"]
            places = np.where(np.isnan(numbers), len(names), self.edges.searchsorted(numbers, "right"))
        order = np.argsort(places.astype(np.int16), kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(places, minlength=len(names) + 1))[:-1])
        return ((name, rows) for name, rows in zip([*names, None], parts, strict=True) if len(rows))

    def numbers(self, batch: pa.RecordBatch) -> np.ndarray:
        """A time is in seconds since 1970."""
        assert self.read_as
        return convert(batch[self.column], self.read_as, self.notation).to_numpy(zero_copy_only=False)

    def _periods(self, batch: pa.RecordBatch, unit: str) -> Iterator[tuple[str | None, np.ndarray]]:
        if self.read_as and self.read_as.kind == "number":
            numbers = read_days(batch[self.column], self.column, self.notation) * _DAY
        else:
            numbers = self.numbers(batch)
        periods = list(split_by_period(numbers, unit))
        if len(periods) > MAX_SEGMENTS:
            raise self.too_many()
        return iter(periods)

    def too_many(self) -> UserError:
        if self.unit:
            return UserError(
                f"{self.column!r} has more than {MAX_SEGMENTS:,} {self.unit}s. Choose a longer unit for --by, as in "
                f"{self.column + ':month'!r}, or give fewer rows."
            )
        return UserError(
            f"--by {self.column!r} has more than {MAX_SEGMENTS:,} values. Choose a coarser column, or group its values "
            "first."
        )


def find_segmenters(
    table: Table,
    by: Sequence[str],
    model: "Model | None",
    config: "Config",
    notation: Notation,
    every_number_up_to: int = _EVERY_VALUE_UP_TO,
) -> list[Segmenter]:
    """Each of `by` is a column, a unit of time, or COLUMN:UNIT.

    Columns that may be quantities or times are scanned once on their own, for their deciles or their span.
    """
    known = model.columns if model else ()
    named_times = [config.data.time_column, model.learning.time_column if model else None, config.window.column]
    names = find_names([column.name for column in known], table.columns)
    columns = {names[column.name]: column for column in known if column.name in names}
    codes = {name for name, column in columns.items() if column.kind == "category"}
    codes |= set(find_names(config.data.categorical, table.columns).values())
    wanted = list(dict.fromkeys(_column_and_unit(table, each, columns, named_times) for each in by))
    readings = [
        Segmenter(name, notation, reading, unit=unit)
        for name, unit in wanted
        if unit or not (name in codes or looks_like_id(name))
        for reading in _readings(name, table.types[name], columns.get(name))
    ]
    scanned = table.batches([each.column for each in readings]) if readings else None
    spreads = scanned.map(partial(_spreads, readings)).reduce(_merged) if scanned else None
    segmenters = []
    for name, unit in wanted:
        readable = [at for at in spreads or {} if (readings[at].column, readings[at].unit) == (name, unit)]
        if spreads and readable:
            is_text = isinstance(table.types[name], T.StringType)
            segmenters.append(_cut(readings[readable[0]], spreads[readable[0]], is_text, every_number_up_to))
        elif unit:  # its values are no times, and reading them will say which
            segmenters.append(Segmenter(name, notation, Column(name, "timestamp"), unit=unit))
        else:
            segmenters.append(Segmenter(name, notation))
    return segmenters


def _column_and_unit(
    table: Table, by: str, columns: dict[str, Column], named_times: list[str | None]
) -> tuple[str, str | None]:
    """A column's own name comes before any other meaning."""
    name, _, unit = by.rpartition(":")
    if unit not in UNITS or find_names([by], table.columns):
        name, unit = by, ""
    name = named_column(table, name or _time_column(table, unit, columns, named_times), "--by")
    if not isinstance(table.types[name], T.AtomicType | T.NullType):
        raise UserError(f"--by {name!r} holds lists or structs. Choose a column of single values.")
    return name, unit or None


def _time_column(table: Table, unit: str, columns: dict[str, Column], named_times: list[str | None]) -> str:
    named = find_names(filter(None, named_times), table.columns)
    times = [name for name, type in table.types.items() if isinstance(type, _TIMES)]
    times = list(dict.fromkeys([*times, *(name for name, column in columns.items() if column.kind == "timestamp")]))
    if named or len(times) == 1:
        return next(iter([*named.values(), *times]))
    found = f"{listing(times)} are all times" if times else "no column is known to be one"
    raise UserError(f"--by {unit} needs each row's time, but {found}. Name the column, as in --by COLUMN:{unit}.")


def _readings(name: str, type: T.DataType, known: Column | None) -> list[Column]:
    """The ways to try to read a column, the likeliest first."""
    number, time = Column(name, "number"), Column(name, "timestamp")
    if known and known.kind == "timestamp":
        return [known]
    if isinstance(type, T.StringType):
        return [number, time]
    return [time] if isinstance(type, _TIMES) else [number] if isinstance(type, T.NumericType) else []


def _cut(reading: Segmenter, spread: "_Spread", is_text: bool, every_number_up_to: int) -> Segmenter:
    """Text is cut only where it has too many values to list, and dates only where they are too many."""
    assert reading.read_as
    count, times = len(spread.distinct), spread.sample[1]
    if reading.unit:
        return _in_periods(reading, times)
    if reading.read_as.kind == "number":
        is_cut = count > (MAX_SEGMENTS if is_text else every_number_up_to)
        return replace(reading, edges=spread.edges()) if is_cut else replace(reading, read_as=None)
    if (times % _DAY).any() or count > MAX_SEGMENTS:
        return replace(reading, unit=unit_for(times.min(), times.max()))
    return replace(reading, read_as=None) if is_text else replace(reading, unit="day")


def _in_periods(reading: Segmenter, values: np.ndarray) -> Segmenter:
    """Numbers are times in digits or since 1970, as in training, or else days."""
    assert reading.read_as
    name, column = reading.column, reading.read_as
    if column.kind == "number" and len(values) and (format := compact_format(values, words_of(name))):
        column, values = Column(name, "timestamp", time_format=format), compact_seconds(values, format)
    if reading.unit == "hour" and len(np.unique(values)) > 1 and (column.kind == "number" or not (values % _DAY).any()):
        raise UserError(f"{name!r} holds days, and no hours. Use --by day, or name a time, as in --by COLUMN:hour.")
    return replace(reading, read_as=column)


@dataclass(frozen=True)
class _Spread:
    distinct: np.ndarray  # the lowest values, and enough of them to tell that there are too many
    sample: np.ndarray  # (2, at most _SAMPLE): random priorities, and the values that drew the lowest

    @classmethod
    def of(cls, distinct: np.ndarray, sample: np.ndarray) -> "_Spread":
        kept = np.argpartition(sample[0], _SAMPLE)[:_SAMPLE] if sample.shape[1] > _SAMPLE else slice(None)
        return cls(np.unique(distinct)[: MAX_SEGMENTS + 1], sample[:, kept])

    def edges(self) -> np.ndarray:
        """Deciles, rounded as far as keeps them apart."""
        values = self.sample[1]
        deciles = np.unique(np.quantile(values, np.arange(1, _RANGES) / _RANGES, method="higher"))
        if deciles[0] == values.min() < values.max():  # a spike at the lowest value is a range of its own
            deciles = np.union1d(deciles[1:], values[values > deciles[0]].min())
        digits = 1 - int(np.floor(np.log10(np.diff(deciles, prepend=values.min()).min() or 1.0)))
        return np.unique([round(edge, digits) for edge in deciles.tolist()])


def _spreads(readings: Sequence[Segmenter], batches: Batches) -> Iterator[dict[int, _Spread]]:
    """By the place of each reading that the values allow."""
    for batch in batches:
        spreads = {}
        for place, reading in enumerate(readings):
            with suppress(UserError):
                numbers = reading.numbers(batch)
                numbers = numbers[np.isfinite(numbers)]
                priorities = np.random.default_rng(crc32(numbers.tobytes())).random(len(numbers))
                spreads[place] = _Spread.of(numbers, np.array([priorities, numbers]))
        yield spreads


def _merged(one: dict[int, _Spread], other: dict[int, _Spread]) -> dict[int, _Spread]:
    return {
        place: _Spread.of(
            np.append(each.distinct, other[place].distinct), np.hstack([each.sample, other[place].sample])
        )
        for place, each in one.items()
        if place in other
    }
