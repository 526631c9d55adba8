"""Reading JSON Lines. Values are read as text, and typed as those of delimited files are."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.readers.pieces import runs
from gbdtlr_spark.readers.sources import Listing, path_of
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.text.conversion import Text, typed
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.long_lines import MAX_LINE_BYTES, line_too_long
from gbdtlr_spark.readers.text.survey import TextBatch
from gbdtlr_spark.values.arrays import conformed
from gbdtlr_spark.values.columns import MAX_COLUMNS, name_key
from gbdtlr_spark.values.nested import MAX_DEPTH, too_deep
from gbdtlr_spark.values.text import encodable, matches, rewritten

_OBJECT = r"(?s)^\s*\{.*\}\s*$"
_MOST_FIELDS = 200


def read_json_lines(spark: SparkSession, source: str, files: Listing, reading: ReadOptions) -> Table:
    """As a map, a line needs no schema, which Spark would scan the files once more to infer."""
    lines = spark.read.option("recursiveFileLookup", True).text(files.paths()).where("value RLIKE r'\\S'")
    frame = parsed_lines(lines, "_metadata.file_path", "_metadata.file_block_start").drop("value")
    data = reading.config.data
    wanted = None if reading.expected is None else [column.name for column in reading.expected]
    text = Text(source, frame, partial(parse_json, {*data.exclude, *data.lists}, wanted), may_lack=wanted or ())
    table = typed(text.with_places(files.files), reading, reading.notation())
    spellings = defaultdict(list)
    for name in table.columns:
        spellings[name_key(name)].append(name)
    if alike := next((names for names in spellings.values() if len(names) > 1), None):
        raise UserError(f"{source} spells one key in several ways: {listing(alike)}. Use one spelling.")
    return table


def parsed_lines(lines: DataFrame, *first: str) -> DataFrame:
    """The columns `first`, then what `parse_json` needs of each line, and last the line's own `value`."""
    row = f"IF(octet_length(value) > {MAX_LINE_BYTES}, NULL, from_json(value, 'map<string, string>')) AS row"
    parsed = lines.selectExpr(*first, row, "value")
    # Spark reads a byte that is not UTF-8 as U+FFFD, which a line may also really hold.
    doubtful = r"IF(row IS NULL OR value RLIKE r'\uFFFD', binary(value), NULL) AS doubtful"
    return parsed.selectExpr(*parsed.columns[:-1], doubtful, "binary(value) AS value")


def parse_json(whole: Collection[str], wanted: Sequence[str] | None, batches: Batches) -> Iterator[TextBatch]:
    for batch in batches:
        for start, length in runs(batch.column(0), batch.column(1)):
            uris, offsets, rows, doubtful = batch.slice(start, length).columns
            path = path_of(uris[0].as_py())
            if doubtful.null_count < length:
                _check_lines(doubtful, rows, path)
            columns = dict(_flat(_columns(rows, path), whole, wanted))
            yield TextBatch(path, columns, np.zeros(length, np.int64), offsets[0].as_py())


def _check_lines(lines: pa.Array, rows: pa.MapArray, path: str) -> None:
    if pc.max(pc.binary_length(lines)).as_py() > MAX_LINE_BYTES:
        raise line_too_long(path)
    if rows.null_count:
        shown = lines.filter(rows.is_null())[0].as_py()[:120].decode(errors="replace")
        raise UserError(
            f"{path}: the line {shown!r} is not a whole JSON object in UTF-8, or is nested more than {MAX_DEPTH} "
            "levels deep. Write one object on each line."
        )
    try:
        lines.cast(pa.string())
    except pa.ArrowInvalid:
        raise UserError(f"{path} holds bytes that are not UTF-8. Save it as UTF-8.") from None


def _flat(
    columns: Mapping[str, pa.Array], whole: Collection[str], wanted: Sequence[str] | None
) -> Iterator[tuple[str, pa.Array]]:
    """An object's keys are columns of their own, unless a setting names it, or a model reads none of them."""

    def is_opened(name: str) -> bool:
        return name not in whole and (wanted is None or any(each.startswith(f"{name}.") for each in wanted))

    def leaves(name: str, values: list[Any], top: str, depth: int) -> Iterator[tuple[str, pa.Array]]:
        present = [each for each in values if each is not None]
        if not (present and all(isinstance(each, dict) for each in present) and is_opened(name)):
            yield name, _as_written(pa.array(list(map(_as_text, values)), pa.string()))
            return
        if depth > MAX_DEPTH:
            raise too_deep(top)
        for key in _keys(present, name):
            yield from leaves(f"{name}.{key}", [each.get(key) if each else None for each in values], top, depth + 1)

    for name, text in columns.items():
        objects = _objects(text, name) if is_opened(name) else None
        yield from [(name, text)] if objects is None else leaves(name, objects, name, 1)


def _objects(text: pa.Array, name: str) -> list[Any] | None:
    """None unless all of its values are objects. Numbers stay text."""
    if text.null_count == len(text) or not matches(text.drop_null(), _OBJECT).all():
        return None
    try:
        content = f"[{','.join(text.fill_null('null').to_pylist())}]"
        objects = json.loads(content, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError:  # text in braces
        return None
    except RecursionError:
        raise too_deep(name) from None
    return objects if len(objects) == len(text) else None


def _keys(objects: Sequence[dict[str, Any]], name: str) -> set[str]:
    keys: set[str] = set().union(*objects)
    if len(keys) > _MOST_FIELDS:
        raise UserError(
            f"The objects in {name!r} have more than {_MOST_FIELDS} different keys. If they map ids to weights, "
            f'set data.lists = {{"{name}" = "json"}}; otherwise list the column in data.exclude.'
        )
    return keys


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    return encodable(value) if isinstance(value, str) else json.dumps(value)


def _as_written(values: pa.Array) -> pa.Array:
    """Spark respells numbers as Java does, 12345678.0 as 1.2345678E7, and puts NaN and Infinity in quotes."""

    def respelt(some: pa.Array) -> pa.Array:
        return conformed(pc.utf8_trim(some, '"').cast(pa.float64()), pa.string())

    return rewritten(values, matches(values, r'^(?:-?\d\.\d+E-?\d{1,3}|"NaN"|"-?Infinity")$'), respelt)


def _columns(rows: pa.MapArray, path: str) -> dict[str, pa.Array]:
    bounds = rows.offsets.to_numpy()
    keys, values = (
        rows.keys[bounds[0] : bounds[-1]].dictionary_encode(),
        _as_written(rows.items[bounds[0] : bounds[-1]]),
    )
    if len(keys.dictionary) > MAX_COLUMNS:
        raise UserError(f"{path} has more than {MAX_COLUMNS:,} different keys, which is the limit. Keep fewer.")
    places = np.full((len(keys.dictionary), len(rows)), -1, np.int32)
    places[keys.indices.to_numpy(), np.repeat(np.arange(len(rows)), np.diff(bounds))] = np.arange(len(keys))
    pairs = zip(keys.dictionary.to_pylist(), places, strict=True)
    return {name: values.take(pa.array(own, mask=own < 0)) for name, own in pairs}
