"""What the footers of Parquet and ORC files say."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.sniffer import Sniffer
from gbdtlr_spark.readers.sources import File, explained
from gbdtlr_spark.spark.connect_files import is_connect, literal

_MAGIC = b"PAR1"  # an encrypted footer has another
_USUAL_FOOTER_BYTES, _MOST_FOOTER_BYTES = 16 * 2**10, 256 * 2**20


@dataclass(frozen=True)
class Footer:
    """Files with equal footers have the same columns, of the same types."""

    description: str
    schema: pa.Schema | None = None  # as pyarrow reads it, with the units and types that Spark knows nothing of
    old_calendar: bool = False  # whether dates may be Julian
    needs_spark: bool = True

    def __hash__(self) -> int:
        return hash(self.description)


def by_footer(spark: SparkSession, files: Sequence[File], format: str) -> dict[Footer, list[File]]:
    of_parquet = partial(_parquet_footer, spark, Sniffer(spark), format)
    if not is_connect(spark):
        return _grouped(files, of_parquet if format == "parquet" else _orc_reader(spark))
    # Under Connect, a file's last bytes cost far more than its schema. So one file speaks for all of its schema.
    groups = {}
    for known, alike in _grouped(files, partial(_schema_or_footer, spark, format, of_parquet)).items():
        footer = of_parquet(alike[0]) if format == "parquet" and known.schema is None else known
        has_units = "duration[" in footer.description
        for own, some in (_grouped(alike, of_parquet) if has_units else {footer: alike}).items():
            groups[replace(own, description=known.description + own.description, old_calendar=True)] = some
    return groups


def is_blank(spark: SparkSession, files: Sequence[File], name: str) -> bool:
    """Whether the statistics of these Parquet files show that a column is null in all of their rows."""
    sniffer = Sniffer(spark)
    for file in files:
        if (opened := _opened(sniffer, file)) is None:
            return False
        own = [chunk for chunk in column_chunks(opened.metadata) if chunk.path_in_schema == name]
        if not own or not all(each.statistics and each.statistics.null_count == each.num_values for each in own):
            return False
    return True


def column_chunks(metadata: pq.FileMetaData, row_groups: Iterable[int] | None = None) -> list[pq.ColumnChunkMetaData]:
    groups = map(metadata.row_group, range(metadata.num_row_groups) if row_groups is None else row_groups)
    return [group.column(place) for group in groups for place in range(group.num_columns)]


def has_deltas(chunk: pq.ColumnChunkMetaData) -> bool:
    """pyarrow cannot read delta-encoded text into a dictionary."""
    return any(encoding.endswith("_BYTE_ARRAY") for encoding in chunk.encodings)


def _grouped(files: Sequence[File], footer_of: Callable[[File], Footer]) -> dict[Footer, list[File]]:
    def read(file: File) -> Footer:
        with explained(file.path):
            return footer_of(file)

    groups = defaultdict(list)
    with ThreadPoolExecutor(min(16, len(files) // 16 + 1)) as pool:  # object stores answer slowly
        for file, footer in zip(files, pool.map(read, files), strict=True):
            groups[footer].append(file)
    return groups


def _parquet_footer(spark: SparkSession, sniffer: Sniffer, format: str, file: File) -> Footer:
    if (opened := _opened(sniffer, file)) is None:
        return _spark_schema(spark, format, file)
    schema, notes = opened.schema_arrow.remove_metadata(), opened.metadata.metadata or {}
    physical = str(opened.schema).partition("\n")[2]  # the first line is an address in memory
    # Other writers of INT96 times may use the Julian calendar, or signs that pyarrow's reader gets wrong.
    is_old = notes.get(b"org.apache.spark.version", b"2" if " int96 " in physical else b"3") < b"3"
    is_old = is_old or any(key.startswith(b"org.apache.spark.legacy") for key in notes)
    types = " ".join(map(str, schema.types))
    coded = tuple(field.name for field in schema if "dictionary<" in str(field.type))  # pyarrow insists on those
    chunks = column_chunks(opened.metadata) if coded else []
    needs_spark = any(has_deltas(chunk) for chunk in chunks if chunk.path_in_schema.startswith(coded))
    return Footer(physical + types, schema, is_old, needs_spark)


def _opened(sniffer: Sniffer, file: File) -> pq.ParquetFile | None:
    """The file's footer alone. None if it is encrypted, or if pyarrow cannot read it: Spark then reads or refuses."""
    tail = sniffer.tail(file, _USUAL_FOOTER_BYTES)
    size = int.from_bytes(tail[-8:-4], "little")
    if not tail.endswith(_MAGIC) or size > _MOST_FOOTER_BYTES:
        return None
    if size + 8 > len(tail):
        tail = sniffer.tail(file, size + 8)
    try:
        opened = pq.ParquetFile(pa.BufferReader(tail), coerce_int96_timestamp_unit="us")
    except (pa.ArrowException, OSError) as error:
        if "too deeply nested" in str(error):  # such a schema may overflow the stack of a task, which ends its JVM
            raise RecursionError from error
        return None
    is_encrypted = opened.metadata.serialized_size != size  # a signature follows a footer whose columns are encrypted
    return None if is_encrypted else opened


def _spark_schema(spark: SparkSession, format: str, file: File) -> Footer:
    return Footer(spark.read.format(format).load(literal(file.uri)).schema.json())


def _schema_or_footer(spark: SparkSession, format: str, of_parquet: Callable[[File], Footer], file: File) -> Footer:
    with suppress(UserError), explained(file.path):  # Spark refuses a file that has a type which it lacks
        return _spark_schema(spark, format, file)
    return of_parquet(file)


def _orc_reader(spark: SparkSession) -> Callable[[File], Footer]:
    apache: Any = spark._jvm.org.apache  # type: ignore[union-attr]
    conf, hadoop_path, orc = (
        spark._jsparkSession.sessionState().newHadoopConf(),
        apache.hadoop.fs.Path,
        apache.orc.OrcFile,
    )

    def of_orc(file: File) -> Footer:
        reader = orc.createReader(hadoop_path(file.uri), orc.readerOptions(conf))
        try:
            return Footer(reader.getSchema().toString())
        finally:
            reader.close()

    return of_orc
