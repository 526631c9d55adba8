"""Python's and pandas' values for the converter, and short cuts for those that need no conversion."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import Converter, concatenated, convert, item_lists
from gbdtlr_spark.values.keys import keys_of_strings
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.text import encodable

FEW_VALUES = 12  # up to here, remembering each value beats the fixed cost of Arrow's functions

_PLAIN_NUMBERS = frozenset({float, int, bool, NoneType, np.float64, np.int64})  # numpy reads them as the converter does
_NOT_PLAIN = "\n"


def plain_numbers(values: Sequence[Any]) -> np.ndarray | None:
    """What the converter gives for numbers, if all are of Python's own types."""
    try:
        return np.fromiter(values, np.float64, len(values)) if _PLAIN_NUMBERS.issuperset(map(type, values)) else None
    except OverflowError:
        return None


def keys_of(values: Sequence[Any], column: Column, notation: Notation) -> np.ndarray:
    """What the converter gives for a category. Only the values that are no plain text go through Arrow."""
    try:
        keys, others = keys_of_strings(values, column.normalization, notation)
    except TypeError:
        texts = [
            each if type(each) is str else "" if each is None else str(each) if type(each) is int else _NOT_PLAIN
            for each in values
        ]
        keys, others = keys_of_strings(texts, column.normalization, notation)
    if len(others):
        keys[others] = lines_of([values[place] for place in others.tolist()], column, notation)[0]
    return keys


def lines_of(values: Sequence[Any], column: Column, notation: Notation) -> np.ndarray:
    """(lines, values): their keys, or their numbers."""
    if len(values) <= FEW_VALUES and all(map(_is_small, values)):
        return np.hstack([_remembered(None if each != each else each, column, notation) for each in values])
    return _lines(values, column, notation)


def _is_small(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float) or (type(value) is str and len(value) < 200)


@lru_cache(maxsize=65_536, typed=True)
def _remembered(value: Any, column: Column, notation: Notation) -> np.ndarray:
    return _lines([value], column, notation)


def _lines(values: Sequence[Any], column: Column, notation: Notation) -> np.ndarray:
    rows = Converter((column,), notation).rows([converted_values(values, column, notation)])
    return rows.keys if column.kind == "category" else rows.numbers


def converted_values(values: Any, column: Column, notation: Notation) -> pa.Array:
    """Arrow's guess at mixed objects can change them: it cuts times to dates. So each type is converted on its own."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return convert(values, column, notation)
    if column.kind == "number" and not column.time_format and (numbers := plain_numbers(values)) is not None:
        return pa.array(numbers)
    types = set(map(type, values)) - {NoneType}
    if len(types) < 2 and types.isdisjoint({np.datetime64, np.timedelta64, np.ndarray}):
        return _of_one_type(values, column, notation)
    places = defaultdict(list)
    for place, value in enumerate(values):
        places[type(value), str(getattr(value, "dtype", ""))].append(place)
    groups = [_of_one_type([values[at] for at in some], column, notation) for some in places.values()]
    return concatenated(groups).take(np.argsort(np.concatenate(list(places.values()))))


def _lists(values: Sequence[Any], column: Column, notation: Notation) -> pa.Array:
    """Of one type. Python's own lists and dicts may mix types, so their items go one by one."""
    pairs: list[tuple[Any, Any]] = []
    lengths = np.zeros(len(values), np.int64)
    for row, value in enumerate(values):
        if value is not None:
            pairs += map(_pair, value.items() if isinstance(value, Mapping) else value)
            lengths[row] = len(value)
    items, weights = zip(*pairs, strict=True) if pairs else ((), ())
    texts = converted_values(items, replace(column, kind="category"), notation)
    numbers = converted_values(weights, Column(column.name, "number"), Notation(notation.missing))
    return item_lists(lengths, texts, numbers.to_numpy(zero_copy_only=False), column)


def _vectors(values: Sequence[Any], column: Column, notation: Notation) -> pa.Array:
    """Python's lists, whose numbers may mix types too."""
    items = [item for value in values for item in value or ()]
    numbers = converted_values(items, Column(column.name, "number"), Notation(notation.missing))
    bounds = np.cumsum([0, *(len(value or ()) for value in values)])
    absent = pa.array([value is None for value in values])
    return convert(pa.LargeListArray.from_arrays(bounds, numbers, mask=absent), column, notation)


def _pair(item: Any) -> tuple[Any, Any]:
    """pandas gives a map's entries as tuples, and polars as dicts."""
    parts = tuple(item.values()) if isinstance(item, Mapping) else item
    return parts if isinstance(parts, tuple) and len(parts) == 2 else (item, 1.0)


def _of_one_type(values: Sequence[Any], column: Column, notation: Notation) -> pa.Array:
    """`values` are all of one type, or None."""
    first = next((each for each in values if each is not None), None)
    if column.kind == "list" and isinstance(first, Collection) and not isinstance(first, str | bytes):
        return _lists(values, column, notation)
    if column.kind == "vector" and isinstance(first, list | tuple):
        return _vectors(values, column, notation)
    if hasattr(first, "toArray"):  # Spark ML's vectors
        values = [None if each is None else each.toArray() for each in values]
    elif isinstance(first, UUID):
        values = [None if each is None else str(each) for each in values]
    elif isinstance(first, np.datetime64 | np.timedelta64):
        is_day = first.dtype == "datetime64[D]"
        values = np.array(values, first.dtype if is_day else f"{first.dtype.kind}8[us]")  # type: ignore[assignment]
    try:
        array = pa.array(values, from_pandas=True)
    except OverflowError:  # integers past 64 bits
        array = pa.array([None if each is None else str(each) for each in values])
    except UnicodeError:
        array = pa.array([None if each is None else encodable(each) for each in values])
    except (pa.ArrowException, TypeError, ValueError):
        raise column.refusal(first) from None
    return convert(array, column, notation)
