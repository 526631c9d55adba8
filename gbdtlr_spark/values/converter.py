"""The one converter. Training, the file readers, Spark's `transform` and `Scorer` all read values through it.

`convert` takes an Arrow array of any accepted type. It gives a category as dictionary-encoded text, a vector as a
list of doubles, a list as pairs of such text and a weight, and everything else as doubles, with a time in whole
seconds since 1970.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.values.arrays import conformed, one_array
from gbdtlr_spark.values.columns import DURATION, Column, match_names
from gbdtlr_spark.values.dates import COMPACT_FORMATS, compact_seconds, day_numbers, read_times, seconds_of
from gbdtlr_spark.values.durations import duration_seconds, read_durations
from gbdtlr_spark.values.keys import spelt, text_keys
from gbdtlr_spark.values.list_text import lists_of_text
from gbdtlr_spark.values.nested import check_lengths, flattened, holds_items, split_items
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.pickling import WithoutCaches
from gbdtlr_spark.values.rows import Items, Rows, time_parts
from gbdtlr_spark.values.text import dictionary_encoded, is_numeric, is_text, matches, well_formed
from gbdtlr_spark.values.vectors import dense_matrix, is_list, is_vector

_DAYS = "2024-01-31, 20240131 or a count of days since 1970-01-01"


@dataclass(frozen=True)
class Converter(WithoutCaches):
    """Reads a model's columns. Those that are `unused` need not be there, and are not looked at."""

    columns: tuple[Column, ...]
    notation: Notation = field(default_factory=Notation)
    unused: Collection[str] = frozenset()
    reserved: Collection[str] = ()  # the names of training's other columns, which never stand in for these

    @cached_property
    def needed(self) -> list[Column]:
        return [column for column in self.columns if column.name not in self.unused]

    def names_in(self, present: Sequence[str]) -> list[str]:
        """The input's own name for each needed column."""
        wanted = [column.name for column in self.needed]
        return match_names(wanted, present, "the model was trained on", [*self.reserved, *self.unused])

    def arrays(self, table: pa.Table | pa.RecordBatch) -> list[pa.Array]:
        """The needed columns, as they came."""
        arrays = flattened(table, whole={column.name for column in self.needed})
        present = [*arrays] if len(arrays) >= table.num_columns else table.schema.names
        return [arrays[name] for name in self.names_in(present)]

    def converted(self, table: pa.Table | pa.RecordBatch) -> list[pa.Array]:
        """One array for each of `columns`."""
        pairs = zip(self.arrays(table), self.needed, strict=True)
        return self.with_unused([convert(array, column, self.notation) for array, column in pairs], len(table))

    def with_unused(self, needed: Sequence[pa.Array], rows: int) -> list[pa.Array]:
        arrays = iter(needed)
        return [
            convert(pa.nulls(rows), column, self.notation) if column.name in self.unused else next(arrays)
            for column in self.columns
        ]

    def rows(self, converted: Sequence[pa.Array]) -> Rows:
        count, categories = len(converted[0]), sum(column.kind == "category" for column in self.columns)
        keys = np.empty((categories, count), np.uint64)
        free_lines = iter(keys)
        numbers: list[np.ndarray] = []
        lists: list[Items] = []
        for column, array in zip(self.columns, converted, strict=True):
            if column.kind == "category":
                next(free_lines)[:] = text_keys(array, column.normalization, self.notation)
            elif column.kind == "list":
                items = self._items(array, column)
                totals, squares = (np.bincount(items.rows, each, count) for each in (items.values, items.values**2))
                lists.append(replace(items, values=items.values / np.sqrt(squares)[items.rows]))
                numbers += [np.diff(items.bounds), totals]
            elif column.kind == "vector":
                numbers.extend(array.flatten().to_numpy().reshape(-1, column.size).T)
            else:
                values = array.to_numpy(zero_copy_only=False)
                numbers.extend(time_parts(values) if column.kind == "timestamp" else [values])
        return Rows(np.array(numbers, np.float64).reshape(len(numbers), count), keys, tuple(lists))

    def _items(self, lists: pa.Array, column: Column) -> Items:
        texts, weights = lists.flatten().flatten()
        bounds = np.append(0, np.cumsum(lists.value_lengths().fill_null(0).to_numpy()))
        return Items(bounds, text_keys(texts, column.normalization, self.notation), weights.to_numpy())


def convert(array: pa.Array | pa.ChunkedArray, column: Column, notation: Notation) -> pa.Array:
    array = one_array(array)
    if array.null_count == len(array):
        array = pa.nulls(len(array), pa.string())
    if column.kind in ("vector", "list"):
        return (_vectors if column.kind == "vector" else _items)(_nested(array, column, notation), column, notation)
    if pa.types.is_nested(array.type):
        raise column.refusal(array.drop_null()[0].as_py())
    if column.kind == "category":
        coded = dictionary_encoded(array)
        return pa.DictionaryArray.from_arrays(coded.indices, spelt(coded.dictionary, column, notation), safe=False)
    read = _seconds if column.kind == "timestamp" else _durations if column.time_format == DURATION else _numbers
    if is_text(array.type) or pa.types.is_dictionary(array.type):
        coded = dictionary_encoded(array)
        return read(coded.dictionary, column, notation).take(coded.indices)
    return read(array, column, notation)


def concatenated(converted: Sequence[pa.Array]) -> pa.Array:
    """What `convert` gave for one column of several tables, whose types may have differed."""
    if pa.types.is_dictionary(converted[0].type):
        return pa.concat_arrays(
            [each.dictionary_decode().cast(pa.large_string()) for each in converted]
        ).dictionary_encode()
    if pa.types.is_large_list(converted[0].type):
        items = [each.flatten() for each in converted]
        texts, weights = (concatenated([each.field(name) for each in items]) for name in ("item", "weight"))
        ends = np.cumsum(np.concatenate([each.value_lengths().to_numpy() for each in converted]))
        return _pair_lists(np.append(0, ends), texts, weights)
    return pa.concat_arrays(converted)


def read_days(array: pa.Array | pa.ChunkedArray, name: str, notation: Notation) -> np.ndarray:
    """Each row's day in UTC, counted from 1970-01-01, with NaN for a missing one."""
    coded, column = dictionary_encoded(one_array(array)), Column(name, "timestamp", time_format=_DAYS)
    values = coded.dictionary

    def numbered(numbers: pa.Array) -> np.ndarray:
        return day_numbers(numbers.to_numpy(zero_copy_only=False))

    def written(text: pa.Array) -> np.ndarray:
        text = pc.replace_substring_regex(text, r"^(\d{4})(\d\d)(\d\d)([-_ T/].*)$", r"\1-\2-\3\4")
        dated = pc.replace_substring_regex(text, r"^(\d{4}[-/]\d\d?[-/]\d\d?)\D.*", r"\1")
        days = (seconds_of(read_times(each, notation.date_order)) // 86_400 for each in (text, dated))
        return _first_of(numbered(notation.numbers(text)), *days)

    if is_text(values.type):
        days = _from_text(values, column, notation, written)
    elif is_numeric(values.type):
        days = _checked(values, numbered(_numbers(values, column, notation)), column)
    else:
        days = pc.floor(pc.divide(convert(values, Column(name, "timestamp"), notation), 86_400.0))
    return days.take(coded.indices).to_numpy(zero_copy_only=False)


def read_order(array: pa.Array, name: str, notation: Notation) -> np.ndarray:
    """Numbers that put rows in the order of a column of times or of numbers."""
    if pa.types.is_duration(array.type):
        return duration_seconds(array).to_numpy(zero_copy_only=False)
    with suppress(UserError):
        return convert(array, Column(name, "number"), notation).to_numpy(zero_copy_only=False)
    return convert(array, Column(name, "timestamp"), notation).to_numpy(zero_copy_only=False)


def count_missing(array: pa.Array) -> int:
    """Nulls, NaN and blank text."""
    if not (is_text(array.type) or pa.types.is_dictionary(array.type)):
        return array.is_null(nan_is_null=True).true_count
    coded = dictionary_encoded(array)
    return (
        pc.equal(pc.utf8_trim_whitespace(well_formed(coded.dictionary)), "")
        .take(coded.indices)
        .fill_null(True)
        .true_count
    )


def _numbers(array: pa.Array, column: Column, notation: Notation) -> pa.Array:
    if is_text(array.type):
        return _from_text(array, column, notation, lambda text: notation.numbers(text, column.kind == "boolean"))
    if not (is_numeric(array.type) or array.type == pa.bool_()):
        raise column.refusal(array.drop_null()[0].as_py())
    return conformed(array, pa.float64())


def _durations(array: pa.Array, column: Column, notation: Notation) -> pa.Array:
    """Fractions are seconds. Integers are refused, since that is how Spark and JSON give ticks of any unit."""

    def written(text: pa.Array) -> np.ndarray:
        seconds = np.where(matches(text, r"^-?\d+$"), np.nan, notation.numbers(text).to_numpy(zero_copy_only=False))
        return _first_of(read_durations(text), seconds)

    if pa.types.is_duration(array.type):
        return duration_seconds(array)
    if is_text(array.type):
        return _from_text(pc.if_else(pc.equal(array, "NaT"), None, array), column, notation, written)
    if not pa.types.is_floating(array.type):
        raise column.refusal(array.drop_null()[0].as_py())
    return conformed(array, pa.float64())


def _seconds(array: pa.Array, column: Column, notation: Notation) -> pa.Array:
    """A time without a zone is in UTC."""
    if pa.types.is_date(array.type) or pa.types.is_timestamp(array.type):
        return pa.array(seconds_of(array.to_numpy(zero_copy_only=False)))

    def compact(numbers: pa.Array) -> np.ndarray:
        if column.time_format not in COMPACT_FORMATS:
            return np.full(len(numbers), np.nan)
        return compact_seconds(numbers.to_numpy(zero_copy_only=False), column.time_format)

    def written(text: pa.Array) -> np.ndarray:
        if column.time_format in COMPACT_FORMATS:
            return _first_of(compact(notation.numbers(text)), seconds_of(read_times(text, notation.date_order)))
        return seconds_of(read_times(text, notation.date_order or column.time_format))

    if is_text(array.type):
        return _from_text(array, column, notation, written)
    return _checked(array, compact(_numbers(array, column, notation)), column)


def _nested(array: pa.Array, column: Column, notation: Notation) -> pa.Array:
    if is_text(array.type) or pa.types.is_dictionary(array.type):
        coded = dictionary_encoded(array)
        text = pc.utf8_trim_whitespace(well_formed(coded.dictionary.cast(pa.string())))
        array = lists_of_text(pc.if_else(notation.is_missing(text), None, text), column.name, column.separator).take(
            coded.indices
        )
    elif column.separator and pa.types.is_integer(array.type):  # delimited ids, in a file where no row has several
        return _nested(array.cast(pa.string()), column, notation)
    if not (holds_items(array.type) if column.kind == "list" else is_list(array.type) or is_vector(array.type)):
        raise column.refusal(array.drop_null()[0].as_py())
    return array


def _vectors(array: pa.Array, column: Column, notation: Notation) -> pa.Array:
    if is_list(array.type) and not is_vector(array.type):
        bounds = np.append(0, np.cumsum(array.value_lengths().fill_null(0).to_numpy()))
        numbers = convert(array.flatten(), Column(column.name, "number"), Notation(notation.missing))
        array = pa.LargeListArray.from_arrays(bounds, numbers, mask=array.is_null())
    return pa.FixedSizeListArray.from_arrays(dense_matrix(array, column.name, column.size).ravel(), column.size)


def _items(array: pa.Array, column: Column, notation: Notation) -> pa.Array:
    lengths, items, values = split_items(array)
    texts, weights = convert(items, replace(column, kind="category"), notation), np.ones(len(items))
    if values is not None:
        weights = convert(values, Column(column.name, "number"), Notation(notation.missing)).to_numpy(False)
    return item_lists(lengths, texts, weights, column)


def item_lists(lengths: np.ndarray, texts: pa.DictionaryArray, weights: np.ndarray, column: Column) -> pa.Array:
    """From converted items and weights. A null list is an empty one. Empty items, and weightless ones, are left out."""
    check_lengths(lengths, column.name)
    if (np.abs(weights) > 1e100).any():
        raise column.refusal(float(np.nanmax(np.abs(weights))))
    kept = texts.dictionary.is_valid().take(texts.indices).fill_null(False).to_numpy(False) & (np.abs(weights) > 1e-100)
    bounds = np.append(0, np.cumsum(kept))[np.append(0, np.cumsum(lengths))]
    return _pair_lists(bounds, pc.filter(texts, kept), weights[kept])


def _pair_lists(bounds: np.ndarray, texts: pa.Array, weights: pa.Array | np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(bounds, pa.StructArray.from_arrays([texts, weights], ["item", "weight"]))


def _first_of(*candidates: np.ndarray) -> np.ndarray:
    return np.select([~np.isnan(each) for each in candidates], candidates, np.nan)


def _from_text(
    text: pa.Array, column: Column, notation: Notation, read: Callable[[pa.Array], pa.Array | np.ndarray]
) -> pa.Array:
    """`read` gets the values that are not missing. It gives null in Arrow, or NaN in numpy, for what it cannot read."""
    text = pc.utf8_trim_whitespace(well_formed(text))
    present = ~notation.is_missing(text)
    text = pc.filter(text, present)
    return _checked(text, read(text), column).take(pa.array(present.cumsum() - 1, mask=~present))


def _checked(raw: pa.Array, values: pa.Array | np.ndarray, column: Column) -> pa.Array:
    values = pa.array(values, mask=np.isnan(values)) if isinstance(values, np.ndarray) else values
    if values.null_count and len(unread := raw.filter(pc.and_not(values.is_null(), raw.is_null(nan_is_null=True)))):
        raise column.refusal(unread[0].as_py())
    return values
