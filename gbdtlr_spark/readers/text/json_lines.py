"""Reading JSON Lines. Values are read as text, and typed as those of delimited files are."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.readers.pieces import runs
from gbdtlr_spark.readers.sources import Listing, path_of
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.text.conversion import Text, typed
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.survey import TextBatch
from gbdtlr_spark.values.columns import MAX_COLUMNS, name_key
from gbdtlr_spark.values.nested import JSON_OBJECT, parsed_json
from gbdtlr_spark.values.text import matches

_MOST_FIELDS = 200


def read_json_lines(spark: SparkSession, source: str, files: Listing, reading: ReadOptions) -> Table:
    """As a map, a line needs no schema, which Spark would scan the files once more to infer."""
    lines = spark.read.option("recursiveFileLookup", True).text(files.paths()).where("value RLIKE r'\\S'")
    parsed = lines.selectExpr(
        "_metadata.file_path", "_metadata.file_block_start", "from_json(value, 'map<string, string>') AS row", "value"
    )
    frame = parsed.selectExpr("file_path", "file_block_start", "row", "IF(row IS NULL, left(value, 120), NULL)")
    data = reading.config.data
    whole, wanted = (
        {*data.exclude, *data.lists},
        None if reading.expected is None else [column.name for column in reading.expected],
    )
    table = typed(
        Text(source, frame, partial(_parse, whole, wanted)).with_places(files.files), reading, reading.notation()
    )
    spellings = defaultdict(list)
    for name in table.columns:
        spellings[name_key(name)].append(name)
    if alike := next((names for names in spellings.values() if len(names) > 1), None):
        raise UserError(f"{source} spells one key in several ways: {listing(alike)}. Use one spelling.")
    return table


def _parse(whole: Collection[str], wanted: Sequence[str] | None, batches: Batches) -> Iterator[TextBatch]:
    for batch in batches:
        for start, length in runs(batch.column(0), batch.column(1)):
            uris, offsets, rows, broken = batch.slice(start, length).columns
            path = path_of(uris[0].as_py())
            if rows.null_count:
                raise UserError(
                    f"{path}: the line {broken.drop_null()[0].as_py()!r} is not a whole JSON object in UTF-8. "
                    "Write one object on each line."
                )
            yield TextBatch(
                path, dict(_flat(_columns(rows, path), whole, wanted)), np.zeros(length, np.int64), offsets[0].as_py()
            )


def _flat(
    columns: Mapping[str, pa.Array], whole: Collection[str], wanted: Sequence[str] | None
) -> Iterator[tuple[str, pa.Array]]:
    """An object's keys are columns of their own, unless a setting names it, or a model reads none of them."""
    for name, text in columns.items():
        is_read = name not in whole and (wanted is None or any(each.startswith(f"{name}.") for each in wanted))
        if not (is_read and text.null_count < len(text) and matches(text.drop_null(), JSON_OBJECT).all()):
            yield name, text
            continue
        objects = [each or {} for each in parsed_json(text, name)]
        if len(keys := set().union(*objects)) > _MOST_FIELDS:
            raise UserError(
                f"The objects in {name!r} have more than {_MOST_FIELDS} different keys. If they map ids to weights, "
                f'set data.lists = {{"{name}" = "json"}}; otherwise list the column in data.exclude.'
            )
        fields = {f"{name}.{key}": pa.array([_as_text(each.get(key)) for each in objects], pa.string()) for key in keys}
        yield from _flat(fields, whole, wanted)


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _columns(rows: pa.MapArray, path: str) -> dict[str, pa.Array]:
    bounds = rows.offsets.to_numpy()
    keys, values = rows.keys[bounds[0] : bounds[-1]].dictionary_encode(), rows.items[bounds[0] : bounds[-1]]
    if len(keys.dictionary) > MAX_COLUMNS:
        raise UserError(f"{path} has more than {MAX_COLUMNS:,} different keys, which is the limit. Keep fewer.")
    if pc.any(pc.match_substring(values, "\ufffd")).as_py():
        raise UserError(f"{path} holds bytes that are not UTF-8. Save it as UTF-8.")
    places = np.full((len(keys.dictionary), len(rows)), -1, np.int32)
    places[keys.indices.to_numpy(), np.repeat(np.arange(len(rows)), np.diff(bounds))] = np.arange(len(keys))
    pairs = zip(keys.dictionary.to_pylist(), places, strict=True)
    return {name: values.take(pa.array(own, mask=own < 0)) for name, own in pairs}
