"""A 64-bit hash of each row's values. Sampling and splitting go by it, so they survive repartitioning and retries."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import Converter, convert
from gbdtlr_spark.values.durations import duration_seconds
from gbdtlr_spark.values.keys import NORMALIZATION, text_keys
from gbdtlr_spark.values.nested import holds_items
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.text import is_text
from gbdtlr_spark.values.vectors import is_vector, vector_size

_STEP, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


def scrambled(keys: np.ndarray, salt: int | np.ndarray = 0) -> np.ndarray:
    """Each salt gives other, independent bits."""
    keys = keys + (np.array(salt, np.uint64, ndmin=1) + np.uint64(1)) * _STEP
    for _ in range(2):
        keys ^= keys >> _HALF
        keys *= _MIXER
    return keys ^ (keys >> _HALF)


def uniform(keys: np.ndarray, salt: int | np.ndarray) -> np.ndarray:
    """A number strictly between 0 and 1 for each key."""
    return ((scrambled(keys, salt) >> np.uint64(12)) + 0.5) / 2.0**52


def row_hashes(columns: Iterable[tuple[str, pa.Array]], rows: int, seed: int, notation: Notation) -> np.ndarray:
    """A value hashes alike however it is typed or spelt, so unequal rows may share a hash."""
    hashes = np.full(rows, seed, np.uint64)
    for name, array in columns:
        hashes ^= _bits(name, array, notation)
        hashes *= _MIXER
        hashes ^= hashes >> _HALF
        hashes += _STEP
    return scrambled(hashes)


def with_all_digits(array: pa.Array) -> pa.Array:
    """Integers, decimals and times as text, since a float would round long ones, and a time's fraction."""
    array = array.cast(pa.int64()) if pa.types.is_timestamp(array.type) else array
    return array.cast(pa.string()) if pa.types.is_integer(array.type) or pa.types.is_decimal(array.type) else array


def _bits(name: str, array: pa.Array, notation: Notation) -> np.ndarray:
    if is_text(array.type) or pa.types.is_dictionary(array.type):
        return text_keys(array, NORMALIZATION, notation)
    if holds_items(array.type) and not is_vector(array.type):
        converter = Converter((Column(name, "list", normalization=NORMALIZATION),), notation)
        [items] = converter.rows([convert(array, converter.columns[0], notation)]).lists
        totals = np.append(
            np.uint64(0), np.cumsum(scrambled(items.keys ^ items.values.astype(np.float32).view(np.uint32)))
        )
        return np.diff(totals[items.bounds])
    if is_vector(array.type):  # a zero adds nothing, so the vectors' length does not matter
        size = vector_size(array)
        numbers = convert(array, Column(name, "vector", size), notation).flatten().to_numpy().reshape(len(array), -1)
        return _of_numbers(numbers) @ scrambled(np.arange(numbers.shape[1], dtype=np.uint64))
    if pa.types.is_duration(array.type):
        return _of_numbers(duration_seconds(array).to_numpy(False))
    is_time = pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)
    numbers = convert(array, Column(name, "timestamp" if is_time else "number"), notation).to_numpy(False)
    return _of_numbers(numbers)


def _of_numbers(numbers: np.ndarray) -> np.ndarray:
    bits = np.where(numbers == numbers, numbers + 0.0, np.nan).view(np.uint64)
    return bits ^ (bits >> _HALF)
