"""Text whose records can each be decoded on their own, so that a stream can tell the bad ones from the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.sniffer import Sniffer
from gbdtlr_spark.readers.sources import list_files
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.text.conversion import typed_batch
from gbdtlr_spark.readers.text.delimited import dialects_of
from gbdtlr_spark.readers.text.inference import Conversion, ReadOptions, Role
from gbdtlr_spark.readers.text.json_lines import parse_json, parsed_lines
from gbdtlr_spark.readers.text.records import DelimitedParser
from gbdtlr_spark.readers.text.survey import Parser
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.values.columns import find_names
from gbdtlr_spark.values.notation import Notation

_CONVERSIONS: dict[Role, Conversion] = {"id": Conversion("id"), "number": Conversion("double")}
_RAW = "\0raw"


@dataclass(frozen=True)
class Records:
    """Batches with a row for each record. Any slice of one can be decoded into the columns `names`."""

    batches: Partitions[pa.RecordBatch]
    names: Sequence[str]
    decode: Callable[[pa.RecordBatch], Batches]

    @classmethod
    def of_table(cls, table: Table, wanted: Sequence[str]) -> Records:
        names = list(dict.fromkeys(find_names(wanted, table.columns).values()))
        if not names:
            raise UserError("The input has none of the model's columns.")
        return cls(table.batches(names), names, _itself)


def as_written(batch: pa.RecordBatch) -> list[object]:
    """Each record's own text, or else its values."""
    if _RAW not in batch.schema.names:
        return batch.to_pylist()
    return [raw and raw.decode(errors="backslashreplace") for raw in batch[_RAW].to_pylist()]


def json_records(values: DataFrame, source: str, wanted: Sequence[str], reading: ReadOptions) -> Records:
    """`values` has one JSON object in each row of its column `value`. A key that an object lacks is null."""
    frame = parsed_lines(values.selectExpr("coalesce(string(value), '') AS value"))
    data = reading.config.data
    parse = partial(parse_json, {*data.exclude, *data.lists}, wanted)
    return _records(frame, partial(_json_batch, source), parse, wanted, reading, reading.notation())


def file_records(spark: SparkSession, source: str, wanted: Sequence[str], reading: ReadOptions) -> Records | None:
    """Each line of these files is one record. None unless they are JSON Lines or delimited text."""
    listing, sniffer = list_files(spark, source, reading.known_keys()), Sniffer(spark)
    format = sniffer.format(listing.files)
    lines = spark.read.text(listing.paths(), recursiveFileLookup=True).where("value RLIKE r'\\S'")
    path = listing.files[0].path
    if format == "json":
        return json_records(lines, path, wanted, reading)
    if format != "delimited" or not (dialects := dialects_of(sniffer, listing.files, reading)):
        return None
    options, dialect = reading.config.input, next(iter(dialects.values()))
    parser = DelimitedParser({path: dialect}, options.encoding, options.quoting)
    names = list(find_names(wanted, dialect.names))
    frame, notation = lines.selectExpr("binary(value)"), reading.notation(delimited=True)
    return _records(frame, partial(_line_batch, listing.files[0].uri), parser, names, reading, notation)


def _records(
    frame: DataFrame,
    for_parser: Callable[[pa.RecordBatch], pa.RecordBatch],
    parse: Parser,
    names: Sequence[str],
    reading: ReadOptions,
    notation: Notation,
) -> Records:
    """The frame's last column is the raw record."""
    conversions = {name: _CONVERSIONS.get(role, Conversion("text")) for name, role in reading.roles(names).items()}
    own_names = [*frame.columns[:-1], _RAW]

    def decode(batch: pa.RecordBatch) -> Batches:
        for text in parse([for_parser(batch)]):
            found, nulls = find_names(names, list(text.columns)), pa.nulls(len(text.numbers), pa.string())
            arrays = [text.columns[found[name]] if name in found else nulls for name in names]
            yield typed_batch(conversions, notation, names, pa.record_batch(arrays, names))

    return Records(
        Partitions.of(frame, partial(map, lambda each: pa.record_batch(each.columns, own_names))), names, decode
    )


def _itself(batch: pa.RecordBatch) -> Batches:
    return [batch]


def _places(uri: str, rows: int) -> list[pa.Array]:
    """As if past a file's first split, where a line's number is unknown and so means nothing to a parser."""
    return [pa.repeat(uri, rows), pa.repeat(1, rows)]


def _json_batch(source: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([*_places(source, len(batch)), *batch.columns[:2]], ["uri", "offset", "row", "doubtful"])


def _line_batch(uri: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([batch[_RAW], *_places(uri, len(batch))], ["line", "uri", "offset"])
