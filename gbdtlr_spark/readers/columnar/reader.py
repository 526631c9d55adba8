"""One table from Parquet or ORC files. Spark would take one file's schema for all, and fill in nulls for the rest."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.columnar.by_spark import SparkDecoder
from gbdtlr_spark.readers.columnar.footers import by_footer, is_blank
from gbdtlr_spark.readers.columnar.layout import FileColumn, Layout
from gbdtlr_spark.readers.columnar.parquet import decoded_by_arrow
from gbdtlr_spark.readers.columnar.parts import Part
from gbdtlr_spark.readers.columnar.types import arrow_type, common_type, in_table, spark_type
from gbdtlr_spark.readers.pieces import FilePieces
from gbdtlr_spark.readers.sources import Listing, explained
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.readers.text.dialect import aligned
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.window import Days
from gbdtlr_spark.spark.files import encrypts_parquet
from gbdtlr_spark.values.columns import looks_like_id

_CODE = re.compile(r"0\d+|\d{19,}|\d+[dDfF]")  # Spark would make a number of these folder values
_FOR_SPARK_ALONE = {
    "datetimeRebaseModeInRead": "legacy",
    "int96RebaseModeInRead": "legacy",
    "int96TimestampConversion": "true",
}

Columns = dict[str, FileColumn]  # by the table's name


def read_columnar(
    spark: SparkSession, source: str, listing: Listing, format: str, reading: ReadOptions, days: Days | None
) -> Table:
    """`days` are those that the rows will be filtered by."""
    groups = by_footer(spark, listing.files, format)
    codes = {key for file in listing.files for key, value in file.partition.items() if _CODE.fullmatch(value or "")}
    with explained(source):
        parts = [
            Part.of(
                spark,
                listing if len(groups) == 1 else Listing(files, listing.base),
                format,
                footer,
                codes,
                reading.is_timed,
            )
            for footer, files in groups.items()
        ]
    columns = [_columns(part, parts[0], reading) for part in parts]
    types = {name: in_table(type) for name, type in _common_types(spark, parts, columns, reading).items()}
    by_path = {file.path: own for part, own in zip(parts, columns, strict=True) for file in part.listing.files}
    layout, schema = Layout(types, by_path, FilePieces(listing.files)), _schema(types, parts[0])

    refusals = _refusals(parts, columns)
    foreign = _foreign(parts, columns)
    # With days to choose, Spark is quicker, since it skips row groups.
    if all(part.suits_arrow for part in parts) and (foreign or not days) and not _is_for_spark(spark):
        with explained(source):
            decoded = decoded_by_arrow(spark, listing, layout)
        if decoded:
            frame, decode = decoded
            return Table(schema, frame, decode, source_of=partial(_checked, refusals, lambda _: frame))
    decoder = SparkDecoder.of(parts, layout)
    source_of = partial(_checked, foreign | refusals, partial(decoder.frame, parts, days))
    return Table(schema, parts[0].frame, decoder, source_of=source_of)


def _columns(part: Part, first: Part, reading: ReadOptions) -> Columns:
    names = aligned(list(part.meant), part.path, list(first.meant), first.path, reading.can_do_without)
    return {name: FileColumn(*own) for name, own in zip(names, part.meant.items(), strict=True)}


def _common_types(
    spark: SparkSession, parts: Sequence[Part], columns: Sequence[Columns], reading: ReadOptions
) -> dict[str, pa.DataType]:
    types = {}
    for name in dict.fromkeys(name for own in columns for name in own):
        holders = [(part, own[name]) for part, own in zip(parts, columns, strict=True) if name in own]
        try:
            types[name] = _common_type(name, holders, reading)
        except UserError:  # pandas gives a column without values the type of floats
            filled = [(part, own) for part, own in holders if not is_blank(spark, part.listing.files, own.name)]
            types[name] = _common_type(name, filled or holders[:1], reading)
    return types


def _common_type(name: str, holders: Sequence[tuple[Part, FileColumn]], reading: ReadOptions) -> pa.DataType:
    first, type = holders[0][0], holders[0][1].type
    for part, own in holders[1:]:
        is_id = looks_like_id(name)
        was_widened = type != holders[0][1].type and not pa.types.is_null(holders[0][1].type)
        common = type if own.type == type else common_type(type, own.type, is_id, reading.allows_change or was_widened)
        if common is None:
            raise UserError(
                f"Column {name!r} is {spark_type(in_table(own.type)).simpleString()} in {part.path}, but "
                f"{spark_type(in_table(type)).simpleString()} in {first.path}. Give it one type, or choose files "
                "with a glob."
            )
        type = common
    return type


def _schema(types: Mapping[str, pa.DataType], first: Part) -> T.StructType:
    """Spark's own field is kept where it fits, with its metadata and a type such as Vector."""
    own = {field.name: field for field in first.frame.schema if arrow_type(field.dataType) == types.get(field.name)}
    return T.StructType([own.get(name) or T.StructField(name, spark_type(type)) for name, type in types.items()])


def _refusals(parts: Sequence[Part], columns: Sequence[Columns]) -> dict[str, UserError]:
    pairs = zip(parts, columns, strict=True)
    return {
        name: part.refusals[each.name]
        for part, own in pairs
        for name, each in own.items()
        if each.name in part.refusals
    }


def _foreign(parts: Sequence[Part], columns: Sequence[Columns]) -> dict[str, UserError]:
    """The columns that only pyarrow reads, each with what to say if Spark must read the files."""
    found = {}
    for part, own in zip(parts, columns, strict=True):
        read = {*part.frame.columns, *part.refusals}
        for name in (name for name, each in own.items() if each.name not in read):
            found[name] = UserError(
                f"Column {name!r} in {part.path} holds times of day, UUIDs or half-precision floats. Only Spark can "
                "read these files, and it lacks those types. Save the column as text, or leave it out with "
                "data.exclude or --keep."
            )
    return found


def _is_for_spark(spark: SparkSession) -> bool:
    """Whether the session has settings that pyarrow knows nothing of."""
    settings = _FOR_SPARK_ALONE.items()
    is_set = any(str(spark.conf.get(f"spark.sql.parquet.{key}")).lower() == value for key, value in settings)
    return is_set or encrypts_parquet(spark)


def _checked(
    refusals: Mapping[str, UserError], source_of: Callable[[Sequence[str]], DataFrame], names: Sequence[str]
) -> DataFrame:
    """A column that cannot be read stops only the work that needs it."""
    if refusal := next((refusals[name] for name in names if name in refusals), None):
        raise refusal
    return source_of(names)
