"""Files that have one schema, as Spark reads them and as their footer describes them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.columnar import types
from gbdtlr_spark.readers.columnar.footers import Footer
from gbdtlr_spark.readers.sources import Listing
from gbdtlr_spark.values.nested import MAX_DEPTH, too_deep


@dataclass(frozen=True)
class Part:
    """Its columns are by the names that these files have."""

    listing: Listing
    frame: DataFrame  # it lacks the foreign columns, and those that are too deep
    meant: dict[str, pa.DataType]  # of all columns
    refusals: dict[str, UserError]  # for the columns that neither reader gives
    suits_arrow: bool

    @classmethod
    def of(
        cls,
        spark: SparkSession,
        listing: Listing,
        format: str,
        footer: Footer,
        codes: Collection[str],
        is_timed: Callable[[str], bool],
    ) -> Part:
        """`codes` are the folders' columns that must stay text."""
        stored = {field.name: field.type for field in footer.schema or ()}
        refusals = {name: too_deep(name) for name, type in stored.items() if types.depth_of(type) > MAX_DEPTH}
        foreign = [name for name, type in stored.items() if name not in refusals and types.is_foreign(type)]
        known = [name for name in stored if name not in refusals and name not in foreign]
        schema = None
        if len(known) < len(stored):
            schema = T.StructType(
                [T.StructField(name, types.spark_type(types.as_spark_reads(stored[name]))) for name in known]
            )
        frame = _load(spark, listing, format, codes, schema)

        read = {field.name: types.arrow_type(field.dataType) for field in frame.schema}
        read |= {name: types.as_spark_reads(stored[name]) for name in foreign}
        refusals |= {name: _no_arrow_type(frame.schema[name]) for name, type in read.items() if type is None}
        folders, meant, suits_arrow = listing.files[0].partition, {}, not footer.needs_spark
        for name in dict.fromkeys([*(each for each in stored if each not in folders), *read]):
            if name in refusals:
                meant[name] = pa.null()
            elif name in folders:
                meant[name] = read[name]
                suits_arrow &= _can_parse({file.partition[name] for file in listing.files}, read[name])
            elif name in stored and types.has_same_shape(read[name], stored[name]):
                meant[name] = types.meant(read[name], stored[name], name, is_timed)
                suits_arrow &= not (footer.old_calendar and types.has_calendar(read[name]))
            else:
                meant[name], suits_arrow = read[name], False
        return cls(listing, frame, meant, refusals, suits_arrow)

    @property
    def path(self) -> str:
        return self.listing.files[0].path


def _no_arrow_type(field: T.StructField) -> UserError:
    return UserError(
        f"Column {field.name!r} is of type {field.dataType.simpleString()}, which Spark cannot hand to Python. "
        "Convert it, or leave it out with data.exclude or --keep."
    )


def _can_parse(texts: Collection[str | None], type: pa.DataType) -> bool:
    """Spark reads a time in a folder's name in the session's zone."""
    try:
        pa.array(list(texts), pa.string()).cast(type)
    except pa.ArrowException:
        return False
    return not pa.types.is_timestamp(type)


def _load(
    spark: SparkSession, listing: Listing, format: str, codes: Collection[str], schema: T.StructType | None
) -> DataFrame:
    reader = spark.read.format(format) if schema is None else spark.read.format(format).schema(schema)
    if not listing.files[0].partition:
        return reader.option("recursiveFileLookup", True).load(listing.paths())
    frame = reader.option("basePath", listing.base).load(listing.paths())
    if not codes:
        return frame
    fields = [T.StructField(f.name, T.StringType()) if f.name in codes else f for f in frame.schema]
    return reader.schema(T.StructType(fields)).load(listing.paths())
