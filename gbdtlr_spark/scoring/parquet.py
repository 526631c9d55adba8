"""Scores as Parquet files, which pyarrow encodes in the workers at several times the speed of Spark's writer.

Spark still writes the bytes, so its file systems, credentials and commit protocol apply. It has no writer of raw files,
but its text writer copies a row's bytes and adds a line separator. So a row holds one file without its last four bytes,
which in every Parquet file are the same, and those are the separator.
"""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from gbdtlr_spark.readers.table import Batches, grouped, plain
from gbdtlr_spark.scoring.scored_table import ScoredTable
from gbdtlr_spark.spark.files import encrypts_parquet

_MAGIC = "PAR1"
_SPARK_SCHEMA = "org.apache.spark.sql.parquet.row.metadata"
_CODECS = {"snappy": "snappy", "gzip": "gzip", "zstd": "zstd", "none": "none", "uncompressed": "none"}
_PLAIN = (T.NumericType, T.BooleanType, T.BinaryType, T.DateType)
FILE_BYTES, ROW_GROUP_BYTES = 32 * 2**20, 64 * 2**20  # at least, once encoded; at most, before that


def write_parquet(scored: ScoredTable, folder: str) -> None:
    """The files' names begin with `part-`. Spark's own writer takes the types and settings that pyarrow's lacks."""
    setting = partial(_setting, scored)
    types = set(_leaves(scored.schema))
    as_int96 = T.TimestampType() in types and setting("outputTimestampType") == "int96"  # pyarrow's is for all times
    others = {T.StringType(), T.TimestampType() if as_int96 else T.TimestampNTZType()}
    codec = _CODECS.get(setting("compression.codec"))
    has_usual_settings = codec and setting("writeLegacyFormat") == "false" and not encrypts_parquet(scored.spark)
    if has_usual_settings and all(isinstance(t, _PLAIN) or t in others for t in types):
        options = {"compression": codec, "use_deprecated_int96_timestamps": as_int96}
        files = scored.mapped(partial(_files, scored.schema, options), [T.StructField("file", T.BinaryType())])
        writer = files.select(F.col("file").cast("string")).write.option("maxRecordsPerFile", 1)
        writer.text(folder, compression="none", lineSep=_MAGIC)
        if not scored.rows:  # then there may have been no task at all
            scored.spark.createDataFrame([], scored.schema).write.parquet(folder, mode="overwrite")
    else:
        storable(scored.frame).write.parquet(folder)


def storable(frame: DataFrame) -> DataFrame:
    """Parquet cannot hold a column that has no type."""
    voids = [field.name for field in frame.schema if isinstance(field.dataType, T.NullType)]
    return frame.withColumns({name: F.lit(None).cast("string") for name in voids}) if voids else frame


def _setting(scored: ScoredTable, name: str) -> str:
    return str(scored.spark.conf.get(f"spark.sql.parquet.{name}")).lower()


def _leaves(type: T.DataType) -> list[T.DataType]:
    if isinstance(type, T.StructType):
        return [leaf for each in type for leaf in _leaves(each.dataType)]
    return _leaves(type.elementType) if isinstance(type, T.ArrayType) else [type]


def _files(schema: T.StructType, options: dict, batches: Batches) -> Iterator[pa.RecordBatch]:
    groups = grouped((plain(each, schema.names) for each in batches), lambda batch: batch.nbytes / ROW_GROUP_BYTES)
    tables = map(pa.Table.from_batches, groups)
    table = next(tables, None)
    if table is None and TaskContext.get().partitionId() == 0:  # type: ignore[union-attr]
        table = to_arrow_schema(schema).empty_table()  # Spark makes the first task's file even for no rows
    while table is not None:
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, table.schema.with_metadata({_SPARK_SCHEMA: schema.json()}), **options) as writer:
            while table is not None and sink.tell() < FILE_BYTES:
                writer.write_table(table)
                table = next(tables, None)
        yield pa.record_batch([pa.array([memoryview(sink.getvalue())[: -len(_MAGIC)]], pa.binary())], ["file"])
