"""From a category's value to its 64-bit key. This is the one place that says which values are the same category.

A value is first spelt as text. The text is then normalized, so that it is the same id however a spreadsheet or a
library has respelt it. A column goes without any step that would merge two of its training values. Models of format 1
have no steps.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.values.arrays import uuid_texts
from gbdtlr_spark.values.columns import DURATION, Column
from gbdtlr_spark.values.dates import read_times, seconds_of
from gbdtlr_spark.values.durations import duration_seconds
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.plain_keys import MISSING_KEY, SEED, bounds_of_joined, keys_of_bytes, keys_of_plain
from gbdtlr_spark.values.text import (
    bytes_and_bounds,
    dictionary_encoded,
    is_text,
    matches,
    rewritten,
    truths,
    well_formed,
)

__all__ = ["MISSING_KEY", "NORMALIZATION", "SEED", "keys_of_strings", "normalized", "respellings", "spelt", "text_keys"]

NORMALIZATION = ("space", "unicode", "missing", "date", "number", "case")  # in the order in which they apply

_ISO_DATE = r"^\d{4}[-/]\d\d?[-/]\d"
_ROUNDED_ID = r"^-?\d(\.\d+)?[eE]\+\d\d$"  # as spreadsheets and pandas print a long number
_PLACES = 10**6


def spelt(values: pa.Array, column: Column, notation: Notation) -> pa.Array:
    """A category's values as text. 7, "7", " 7", 7.0 and "7.0" are all "7"; NaN and "" are missing."""
    type = values.type
    if is_text(type):
        return _spelt_texts(values, column, notation)
    if pa.types.is_integer(type) or pa.types.is_boolean(type) or pa.types.is_date(type):
        return values.cast(pa.string())
    if pa.types.is_floating(type):
        return _spelt_floats(values.to_numpy(zero_copy_only=False), column)
    if pa.types.is_decimal(type):
        text = pc.replace_substring_regex(values.cast(pa.string()), r"\.0*$", "")
        return rewritten(text, matches(text, "[.E]"), lambda some: spelt(some.cast(pa.float64()), column, notation))
    if pa.types.is_timestamp(type):
        return _spelt_times(values.to_numpy(zero_copy_only=False), column)
    if pa.types.is_duration(type) and column.time_format == DURATION:
        return _float_texts(duration_seconds(values).to_numpy(zero_copy_only=False))
    if pa.types.is_binary(type) and truths(pc.equal(pc.binary_length(values), 16)).all():  # as polars gives UUIDs
        return uuid_texts(values)
    raise column.refusal(values.drop_null()[0].as_py())


def _spelt_texts(text: pa.Array, column: Column, notation: Notation) -> pa.Array:
    present = _characters_in(text)
    if "é" in present:
        text = well_formed(text)
    if "+" in present and column.holds_ids and (rounded := matches(pc.utf8_trim_whitespace(text), _ROUNDED_ID)).any():
        raise _rounded(column, pc.filter(text, rounded)[0].as_py())
    if " " in present:
        text = pc.ascii_trim(text, " ")
    if (notation.thousands or notation.decimal != ".") and not column.first_spellings:
        plain = notation.plain_numbers(text)
        text = pc.if_else(matches(plain, r"^[-+]?\d+(\.\d+)?$"), plain, text)
        present = _characters_in(text)
    if "." in present:
        text = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0$", r"\1")
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text


def _spelt_floats(numbers: np.ndarray, column: Column) -> pa.Array:
    """499.99 is 499.98999 in single precision, also once it has been widened. Its shortest decimal restores it."""
    if (rounded := np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)).any():
        raise _rounded(column, float(numbers[rounded][0]))
    numbers = numbers.astype(np.float64)
    is_single = (numbers == numbers.astype(np.float32)) & (numbers != numbers.round(6))
    if is_single.any() and not column.first_spellings:
        numbers[is_single] = pa.array(numbers[is_single].astype(np.float32)).cast(pa.string()).cast(pa.float64())
    return _float_texts(numbers)


def _spelt_times(times: np.ndarray, column: Column) -> pa.Array:
    """Seconds since 1970. They are whole where the step "date" makes them so for text."""
    whole = _float_texts(seconds_of(times))
    if column.first_spellings or "date" in column.normalization:
        return whole
    nanos = (times - times.astype("datetime64[s]")).astype("timedelta64[ns]").astype(np.int64)
    fractions = pc.utf8_rtrim(pc.utf8_lpad(pa.array(nanos).cast(pa.string()), 9, "0"), "0")
    return pc.utf8_rtrim(pc.binary_join_element_wise(whole, fractions, "."), ".")


def _rounded(column: Column, value: object) -> UserError:
    return UserError(
        f"Column {column.name!r} holds ids, but {value!r} has been through a floating-point number, which rounds away "
        "an id's last digits. Keep the column as integers or text all the way (in pandas, as dtype Int64 or str). If "
        "it is a quantity, train with it in data.numeric."
    )


def _characters_in(text: pa.Array) -> set[str]:
    """The ASCII characters that may occur, and "é" for any other. Most columns can skip most steps by this."""
    whole, bounds = bytes_and_bounds(text)
    content, seen = whole[bounds[0] : bounds[-1]].tobytes(), set[int]()
    while content:  # the first few bytes show most of the alphabet, and deleting those from the rest is quick
        seen.update(content[:512])
        content = content[512:].translate(None, bytes(seen))
    return {chr(code) if code < 128 else "é" for code in seen}


def _float_texts(numbers: np.ndarray) -> pa.Array:
    """Whole numbers are digits, and fractions keep six decimals. NaN is missing."""
    missing = np.isnan(numbers)
    numbers = np.where(missing, 0.0, numbers)
    is_fraction = (numbers != np.rint(numbers)) & (np.abs(numbers) < 9e12)

    def fractions(_: pa.Array) -> pa.Array:
        millionths = np.rint(numbers[is_fraction] * _PLACES).astype(np.int64)
        whole, part = (pa.array(each).cast(pa.string()) for each in np.divmod(np.abs(millionths), _PLACES))
        signs = pa.array(np.where(millionths < 0, "-", ""))
        text = pc.binary_join_element_wise(signs, whole, ".", pc.utf8_lpad(part, 6, "0"), "")
        return pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")

    return rewritten(
        pa.array(np.rint(numbers).astype(np.int64), mask=missing).cast(pa.string()), is_fraction, fractions
    )


def normalized(text: pa.Array, steps: Collection[str], notation: Notation) -> pa.Array:
    present = _characters_in(text) if steps else set()
    if "space" in steps and any(each.isspace() or each == "é" for each in present):
        text = pc.utf8_trim_whitespace(text)
        text = pc.if_else(pc.equal(text, ""), None, text)
    if "unicode" in steps and "é" in present:
        text = pc.utf8_normalize(text, "NFKD")
        present = _characters_in(text)
    if "missing" in steps and (missing := notation.is_missing(text)).any():
        text = pc.if_else(missing, None, text)
    if "date" in steps and present & set("-/"):
        text = rewritten(text, matches(text, _ISO_DATE), _as_seconds)
    if "number" in steps and present & set("0123456789"):
        text = rewritten(text, matches(text, r"^[-+]?\d+(\.\d*)?$"), _as_plain_numbers)
    if "case" in steps and any(each.isupper() or each == "é" for each in present):
        text = pc.utf8_lower(text)
    return text


def respellings(text: pa.Array) -> Iterator[pa.Array]:
    """The texts as they may have been, before a spreadsheet or a person changed their case, spaces or zeros."""
    yield from (recase(text) for recase in (pc.utf8_lower, pc.utf8_upper, pc.utf8_title, pc.utf8_capitalize))
    yield from (normalized(text, [step], Notation()) for step in ("space", "unicode", "number"))
    for width in range(2, 13):
        yield pc.if_else(pc.ascii_is_decimal(text), pc.utf8_lpad(text, width, "0"), text)


def _as_seconds(text: pa.Array) -> pa.Array:
    return pc.coalesce(_float_texts(seconds_of(read_times(text))).cast(text.type), text)


def _as_plain_numbers(text: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(text, r"^\+?(-?)0*(\d+?)(?:\.0*)?$", r"\1\2")
    fractions = matches(text, r"^[-+]?\d{1,12}\.")
    return rewritten(text, fractions, lambda some: _float_texts(pc.utf8_ltrim(some, "+").cast(pa.float64()).to_numpy()))


def text_keys(text: pa.Array, steps: Collection[str], notation: Notation) -> np.ndarray:
    """Each value's key, as uint64. A distinct value is normalized and hashed once."""
    coded = text if pa.types.is_dictionary(text.type) else dictionary_encoded(text)
    distinct = coded.dictionary
    keys, others = _plain_keys(*bytes_and_bounds(distinct), 0, steps, notation)
    if len(others):
        keys[others] = _keys_as_written(normalized(well_formed(distinct.take(others)), steps, notation))
    if distinct.null_count:
        keys[truths(distinct.is_null())] = MISSING_KEY
    places = coded.indices.cast(pa.int32()).fill_null(len(keys)) if coded.indices.null_count else coded.indices
    return np.append(keys, np.uint64(MISSING_KEY)).take(places.to_numpy())


def keys_of_strings(texts: Sequence[str], steps: Collection[str], notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """The keys of those that are plain or empty, and the places of the others. Anything but text is a TypeError."""
    content = np.frombuffer(("\0".join(texts) + "\0").encode(errors="surrogatepass"), np.uint8)
    bounds = bounds_of_joined(content)
    if len(bounds) != len(texts) + 1:  # one of them has a zero byte of its own
        return np.empty(len(texts), np.uint64), np.arange(len(texts))
    return _plain_keys(content, bounds, 1, steps, notation)


def _plain_keys(
    content: np.ndarray, bounds: np.ndarray, gap: int, steps: Collection[str], notation: Notation
) -> tuple[np.ndarray, np.ndarray]:
    return keys_of_plain(content, bounds, gap, _marker_keys(notation.missing), "case" in steps, "number" in steps)


@lru_cache(maxsize=64)
def _marker_keys(markers: tuple[str, ...]) -> np.ndarray:
    return _keys_as_written(pa.array(markers, pa.string()))


def _keys_as_written(text: pa.Array) -> np.ndarray:
    keys = keys_of_bytes(*bytes_and_bounds(text))
    if text.null_count:
        keys[truths(text.is_null())] = MISSING_KEY
    return keys
