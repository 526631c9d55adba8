"""Each column's role, from its name, its type and its values in the sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.values.arrays import one_array
from gbdtlr_spark.values.columns import (
    DURATION,
    Column,
    find_names,
    is_row_number,
    looks_like_id,
    match_names,
    words_of,
)
from gbdtlr_spark.values.converter import Converter, convert
from gbdtlr_spark.values.dates import DAY_WORDS, compact_format
from gbdtlr_spark.values.durations import DURATION_TEXT
from gbdtlr_spark.values.keys import NORMALIZATION, text_keys
from gbdtlr_spark.values.list_text import LIST_TEXT, WEIGHTS_TEXT, lists_of_text
from gbdtlr_spark.values.nested import holds_items, split_items
from gbdtlr_spark.values.notation import NUMBER, Notation
from gbdtlr_spark.values.shapes import NUMBERS, ORDERED_DATES, Shape, shapes_of, type_of_text
from gbdtlr_spark.values.text import dictionary_encoded, is_numeric, is_text, matches, well_formed
from gbdtlr_spark.values.vectors import is_list, is_vector, vector_size

_AMOUNT_WORDS = {"by", "per", "n", "num", "count", "cnt", "sum", "total", "avg", "mean", "rate", "ctr", "freq"}
_CLOCK_WORDS = {"time", "hour", "hr", "minute", "ts", "timestamp", "datetime", "epoch", "unixtime", "at", "created"}
_MANY_VALUES = 100
_DATE_ORDERS = {Shape.DAY_FIRST: "day-first", Shape.MONTH_FIRST: "month-first"}


def choose_converter(values: Mapping[str, pa.Array], orders: Mapping[str, str], config: Config) -> Converter:
    """`orders` has the order of day and month, for the columns whose text needed one."""
    data, names, notation = config.data, list(values), Notation.of(config.input.model_dump())
    others = [*data.exclude, *filter(None, [data.label, data.weight_column, config.window.column])]

    def named(wanted: tuple[str, ...], setting: str) -> set[str]:
        features = [name for name in wanted if name != "*" and (name in names or not find_names([name], others))]
        return set(match_names(features, names, f"{setting} names"))

    numeric, categorical = named(data.numeric, "data.numeric"), named(data.categorical, "data.categorical")
    if both := numeric & categorical:
        raise UserError(f"{listing(sorted(both))} is in both data.numeric and data.categorical. Take it out of one.")
    lists = dict(zip(match_names(data.lists, names, "data.lists names"), data.lists.values(), strict=True))
    orderings = set(find_names(filter(None, [data.time_column, config.window.column]), names).values())
    columns = []
    for name, array in values.items():
        if is_row_number(name) and name not in numeric | categorical:
            continue
        array = one_array(array)
        is_number = is_numeric(array.type)
        if name in lists:
            column = Column(name, "list", separator=None if lists[name] == "json" else lists[name])
        elif holds_items(array.type) and (name in numeric or name in categorical):
            column = Column(name, "vector", vector_size(array)) if name in numeric else Column(name, "list")
        elif name in numeric:
            column = Column(name, "number")
        elif name in categorical or ("*" in data.categorical and is_number and name not in orderings):
            column = Column(name, "category")
        else:
            column = _inferred(name, array, notation, name in orderings)
        if name in orderings and column.kind != "timestamp":
            continue  # new rows lie past all that were seen
        if pa.types.is_duration(array.type):
            column = replace(column, time_format=DURATION)
        if column.kind in ("category", "list"):
            is_code = is_number or name in categorical or "*" in data.categorical or looks_like_id(name)
            column = _with_spellings(column, array, notation, is_code)
        if column.kind == "timestamp":
            has_zone = getattr(array.type, "tz", None) is not None
            column = replace(column, time_format=orders.get(name, column.time_format), has_zone=has_zone)
        columns.append(column)
    if not columns:
        raise UserError("The input has no column to learn from besides the label and the time. Add some.")
    return Converter(tuple(columns), notation)


def _inferred(name: str, array: pa.Array, notation: Notation, is_time: bool) -> Column:
    """By Arrow's type. Only text, and whole numbers, leave a choice."""
    type = array.type
    if is_vector(type):
        return Column(name, "vector", vector_size(array))
    if holds_items(type):
        return Column(name, "list") if is_list(type) and is_text(type.value_type) else _of_lists(name, array)
    if pa.types.is_date(type) or pa.types.is_timestamp(type):
        return Column(name, "timestamp")
    if pa.types.is_boolean(type):
        return Column(name, "boolean")
    if is_numeric(type):
        return _of_numbers(name, array, notation, is_time)
    if pa.types.is_null(type) or pa.types.is_duration(type):
        return Column(name, "number")
    return _of_text(name, array, notation, is_time)


def _is_id(name: str) -> bool:
    return looks_like_id(name) and not _AMOUNT_WORDS & set(words_of(name))


def _of_numbers(name: str, array: pa.Array, notation: Notation, is_time: bool) -> Column:
    numbers = convert(array, Column(name, "number"), notation).to_numpy(zero_copy_only=False)
    numbers, words = numbers[~np.isnan(numbers)], words_of(name)
    is_whole = bool((numbers == np.floor(numbers)).all() and np.isfinite(numbers).all())
    is_time = is_time or bool((DAY_WORDS | _CLOCK_WORDS) & set(words))
    if is_time and not _is_id(name) and len(numbers) and (format := compact_format(numbers, words)):
        return Column(name, "timestamp", time_format=format)
    is_hash = not pa.types.is_floating(array.type) and len(numbers) > 0 and np.median(np.abs(numbers)) >= 2.0**53
    return Column(name, "category" if is_whole and (_is_id(name) or is_hash) else "number")


def _distinct_texts(array: pa.Array, notation: Notation) -> pa.Array:
    """Trimmed, and without the missing ones."""
    text = pc.utf8_trim_whitespace(well_formed(dictionary_encoded(array).dictionary.drop_null()))
    return pc.filter(text, ~notation.is_missing(text))


def _of_text(name: str, array: pa.Array, notation: Notation, is_time: bool) -> Column:
    """By the rule of the text readers. But numbers that a table types as text are codes, unless plainly measured."""
    text = _distinct_texts(array, notation)
    if not len(text):
        return Column(name, "category")
    first = text[:_MANY_VALUES]
    if _are_lists(first) and _are_lists(text):  # any that cannot be read is then refused
        return _of_lists(name, lists_of_text(text.cast(pa.string()), name, None))
    if matches(first, DURATION_TEXT).any() and matches(text, f"{DURATION_TEXT}|^NaT$").all() and not _is_id(name):
        return Column(name, "number", time_format=DURATION)
    if Shape.WORD in shapes_of(first, notation):  # which spares most text a look at all of its values
        return Column(name, "category")
    shapes = set(map(Shape, np.unique(shapes_of(text, notation))))
    type = type_of_text(name, shapes)
    if type == "date":
        proven = [order for shape, order in _DATE_ORDERS.items() if shape in shapes]
        if len(proven) == 1 or notation.date_order or not shapes & ORDERED_DATES:
            return Column(name, "timestamp", time_format=min(proven, default=None))
    if shapes <= NUMBERS:
        column = _of_numbers(name, text, notation, is_time)
        is_measured = type == "double" and Shape.DECIMAL in shapes and len(text) > _MANY_VALUES
        if column.kind == "timestamp" or (is_measured and matches(text, r"^\d+[eE]\d+$").mean() < 0.5):
            return column
    return Column(name, "category")


def _are_lists(text: pa.Array) -> bool:
    """Nearly all, counting those that numpy has cut short. `(1, 2)` may be a place or a range, so it does not count."""
    lists = matches(text, rf"{LIST_TEXT}|^\[.*\s\.\.\.\s") & matches(text, r"""^\[|^[({]['")}]""")
    return bool((lists | matches(text, WEIGHTS_TEXT)).mean() > 0.9)


def _of_lists(name: str, array: pa.Array) -> Column:
    """Lists of one length are a vector if they hold fractions, flags, or too few different numbers to be ids."""
    lengths, items, weights = split_items(array)
    sizes = np.unique(lengths[lengths > 0])
    if len(sizes) != 1 or weights is not None:
        return Column(name, "list")
    size, coded = int(sizes[0]), dictionary_encoded(items)
    values = coded.dictionary.cast(pa.string())
    if not matches(values, f"^(?:{NUMBER}|true|false)$").all():
        return Column(name, "list")
    in_order = np.sort(coded.indices.fill_null(-1).to_numpy().reshape(-1, size))
    repeating = (np.diff(in_order) == 0).any(axis=1).mean()
    is_full = size > 1 and len(in_order) == len(array) - array.null_count
    is_counts = is_full and (len(values) <= 2 or (repeating > 0.5 and len(values) <= 3 * size))
    return Column(name, "vector", size) if is_counts or matches(values, "[.]").any() else Column(name, "list")


def _with_spellings(column: Column, array: pa.Array, notation: Notation, is_code: bool) -> Column:
    """It takes every step that merges no two values. Outer spaces never count, nor how a code is marked as missing."""
    converted = convert(array, column, notation)
    texts = (converted.flatten().field("item") if column.kind == "list" else converted).dictionary
    numeric_ids = bool(len(texts) and matches(texts, r"^-?\d+$|^-?\d(\.\d+)?[eE]\+\d\d$").mean() > 0.9)
    column = replace(column, numeric_ids=numeric_ids)
    if numeric_ids:
        convert(array, column, notation)  # to refuse rounded ones
    return replace(column, normalization=_normalization(texts, array.null_count > 0, notation, is_code))


def _normalization(texts: pa.Array, has_nulls: bool, notation: Notation, is_code: bool) -> tuple[str, ...]:
    texts = pa.concat_arrays([texts, pa.nulls(int(has_nulls), texts.type)])
    coded = pa.DictionaryArray.from_arrays(np.arange(len(texts), dtype=np.int32), texts)

    def count(steps: set[str]) -> int:
        return len(pc.unique(text_keys(coded, steps, notation)))

    steps = {"space", "missing"} if is_code else {"space"}
    if (distinct := count(steps)) == count(set(NORMALIZATION)):
        return NORMALIZATION
    for step in NORMALIZATION:
        steps |= {step} if count(steps | {step}) == distinct else set()
    return tuple(step for step in NORMALIZATION if step in steps)
