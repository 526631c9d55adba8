"""Parquet decoded by pyarrow in the workers, at four times the speed of Spark's reader and its step from rows to Arrow.

Spark still fetches the bytes, so its file systems and credentials apply.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.pieces import PIECE, FilePieces
from gbdtlr_spark.readers.sources import Listing, path_of
from gbdtlr_spark.readers.table import BATCH_VALUES, Batches, Table
from gbdtlr_spark.spark.frames import in_few_tasks

_PLAIN = (T.NumericType, T.BooleanType, T.StringType, T.BinaryType)
_TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)


def decoded_by_arrow(spark: SparkSession, listing: Listing, schema: T.StructType, old_calendar: bool) -> Table | None:
    """None where the two readers might differ: in nested types, in rebased dates, and in times in folder names."""
    folders = listing.files[0].partition
    in_folders, in_files = (*_PLAIN, T.DateType), _PLAIN if old_calendar else _PLAIN + _TIMES
    if not all(isinstance(each.dataType, in_folders if each.name in folders else in_files) for each in schema):
        return None
    files = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(listing.paths())
    partitions = {file.path: file.partition for file in listing.files} if folders else {}
    return Table(
        schema,
        in_few_tasks(files, "_metadata.file_path", "content"),
        partial(_decode, _arrow_schema(schema), partitions, FilePieces(listing.files)),
    )


def _arrow_schema(schema: T.StructType) -> pa.Schema:
    instant = pa.timestamp("us", "UTC")
    return pa.schema(
        (f.name, instant if f.dataType == T.TimestampType() else to_arrow_type(f.dataType)) for f in schema
    )


def _decode(
    schema: pa.Schema,
    partitions: Mapping[str, Mapping[str, str | None]],
    pieces: FilePieces,
    names: Sequence[str],
    batches: Batches,
) -> Batches:
    for batch in batches:
        for uri, content in zip(*batch.columns, strict=True):
            path = path_of(uri.as_py())
            try:
                fields = [schema.field(name) for name in names if name != PIECE]
                for rows in _rows(content.as_buffer(), fields, partitions.get(path, {})):
                    columns = [*rows.columns, pieces.column(path, 0, len(rows))]
                    yield pa.record_batch(columns, [*rows.schema.names, PIECE]).select(names)
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"Cannot read {path}: {error}. Check that the file is complete.") from None


def _rows(content: pa.Buffer, fields: list[pa.Field], folders: Mapping[str, str | None]) -> Batches:
    own = [each for each in fields if each.name not in folders]
    texts = [each.name for each in own if each.type == pa.string()]
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=texts, coerce_int96_timestamp_unit="us")
    size = max(1, min(BATCH_VALUES // len(fields), 2**18))
    for batch in file.iter_batches(size, columns=[each.name for each in own], use_threads=False):
        arrays = [
            pa.repeat(pa.scalar(folders[each.name], pa.string()).cast(each.type), len(batch))
            if each.name in folders
            else _as_spark_reads(batch[each.name], each.type)
            for each in fields
        ]
        yield pa.record_batch(arrays, [each.name for each in fields])


def _as_spark_reads(array: pa.Array, type: pa.DataType) -> pa.Array:
    """pyarrow restores the types that it wrote, such as durations and categoricals, which Spark knows nothing of."""
    if type == pa.string():
        coded = array if pa.types.is_dictionary(array.type) else array.cast(type).dictionary_encode()
        return coded.cast(pa.dictionary(pa.int32(), type))
    return array.cast(type, safe=False)
