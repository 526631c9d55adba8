"""Reading Parquet and ORC. Only the files' footers are looked at."""

import re
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.footers import by_footer
from gbdtlr_spark.readers.parquet import decoded_by_arrow
from gbdtlr_spark.readers.pieces import FilePieces
from gbdtlr_spark.readers.sources import Listing, explained
from gbdtlr_spark.readers.table import SPLIT, Table
from gbdtlr_spark.readers.text.dialect import aligned
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.spark.frames import by_position
from gbdtlr_spark.values.columns import looks_like_id

_CODE = re.compile(r"0\d+|\d{19,}|\d+[dDfF]")  # Spark would make a number of these folder values
_WHOLE_UP_TO: dict[type, int] = {T.FloatType: 2**24, T.DoubleType: 2**53}


def read_columnar(
    spark: SparkSession, source: str, listing: Listing, format: str, reading: ReadOptions, filtered: bool
) -> Table:
    """Spark would take one file's schema for all, and fill in nulls where another lacks a column."""
    alike = by_footer(spark, listing.files, format)
    footers, groups = list(alike), list(alike.values())
    parts = [listing] if len(groups) == 1 else [Listing(files, listing.base) for files in groups]
    codes = {key for file in listing.files for key, value in file.partition.items() if _CODE.fullmatch(value or "")}
    with explained(source):
        first, *others = (_with_splits(_load(spark, part, format, codes)) for part in parts)
    frames, first_path = [first], groups[0][0].path
    types = {field.name: field.dataType for field in first.schema}
    widened: dict[str, T.DataType] = {}
    for frame, (file, *_) in zip(others, groups[1:], strict=True):
        frames.append(frame.toDF(*aligned(frame.columns, file.path, first.columns, first_path, reading.can_do_without)))
        for field in frames[-1].schema:
            usual = types.setdefault(field.name, field.dataType)
            if looks_like_id(field.name) and _would_round(field.dataType, usual):
                types[field.name] = widened[field.name] = T.StringType()
            elif _compatible(field.dataType, usual) or (field.name in widened and _common_type(field.dataType, usual)):
                continue
            elif reading.allows_change and (common := _common_type(field.dataType, usual)):
                types[field.name] = widened[field.name] = common
            else:
                raise UserError(
                    f"Column {field.name!r} is {field.dataType.simpleString()} in {file.path}, but "
                    f"{usual.simpleString()} in {first_path}. Give it one type, or choose files with a glob."
                )
    frames = [_cast(frame, widened) for frame in frames] if widened else frames
    frame = reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), frames)
    nanos = {name for footer in footers for name in footer.nanoseconds}
    fields = [T.StructField(f.name, T.TimestampType()) if f.name in nanos else f for f in frame.schema]
    schema = T.StructType([field for field in fields if field.name != SPLIT])
    if format == "parquet" and len(footers) == 1 and not (filtered or footers[0].is_large):  # Spark can split and skip
        table = decoded_by_arrow(spark, listing, schema, footers[0].old_calendar)
        if table is not None:
            return table
    if nanos:
        as_micros = [
            f"timestamp_micros(c{at} div 1000)" if f.name in nanos else f"c{at}" for at, f in enumerate(fields)
        ]
        frame = by_position(frame).selectExpr(*as_micros).toDF(*frame.columns)
    return Table(schema, frame, pieces=FilePieces(listing.files))


def _with_splits(frame: DataFrame) -> DataFrame:
    hidden = "_metadata"
    while hidden in map(str.lower, frame.columns):  # Spark renames its own column to keep clear of the files'
        hidden = f"_{hidden}"
    return frame.selectExpr("*", f"struct({hidden}.file_path, {hidden}.file_block_start) AS {SPLIT}")


def _compatible(one: T.DataType, other: T.DataType) -> bool:
    numbers = isinstance(one, T.NumericType) and isinstance(other, T.NumericType)
    return numbers or one.simpleString() == other.simpleString()


def _would_round(*types: T.DataType) -> bool:
    return T.LongType() in types and any(type(each) in _WHOLE_UP_TO for each in types)


def _common_type(one: T.DataType, other: T.DataType) -> T.DataType | None:
    """One that keeps the meaning of both. A model reads numbers, flags and dates from text, and refuses other text."""
    for narrow, wide in ((one, other), (other, one)):
        if isinstance(wide, T.StringType) and isinstance(narrow, T.NumericType | T.BooleanType | T.DateType):
            return wide
        if isinstance(narrow, T.BooleanType) and isinstance(wide, T.IntegralType):
            return wide
    return None


def _cast(frame: DataFrame, types: dict[str, T.DataType]) -> DataFrame:
    def cast(column: str, own: T.DataType, wanted: T.DataType) -> str:
        """Spark would print the float 12345678 as 1.2345678E7, which is another id. A rounded one stays refusable."""
        plain = f"CAST({column} AS {wanted.simpleString()})"
        if not (limit := _WHOLE_UP_TO.get(type(own))):
            return plain
        whole = f"IF({column} % 1 = 0, string(bigint({column})), {plain})"
        return f"IF(abs({column}) >= {limit}, format_string('%.16e', double({column})), {whole})"

    columns = [
        cast(f"c{at}", field.dataType, types[field.name]) if field.name in types else f"c{at}"
        for at, field in enumerate(frame.schema)
    ]
    return by_position(frame).selectExpr(*columns).toDF(*frame.columns)


def _load(spark: SparkSession, listing: Listing, format: str, codes: set[str]) -> DataFrame:
    reader = spark.read.format(format)
    if not listing.files[0].partition:
        return reader.option("recursiveFileLookup", True).load(listing.paths())
    frame = reader.option("basePath", listing.base).load(listing.paths())
    if not codes:
        return frame
    fields = [T.StructField(f.name, T.StringType()) if f.name in codes else f for f in frame.schema]
    return reader.schema(T.StructType(fields)).load(listing.paths())
