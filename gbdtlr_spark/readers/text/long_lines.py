"""The limit on a line's length.

Hadoop's reader holds a whole line in the JVM, however long, and its own limit skips a line in silence. So Python
looks through the files first, where it can reach them.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.sources import Listing, explained, is_mounted, path_of
from gbdtlr_spark.readers.table import Batches
from gbdtlr_spark.spark.frames import in_few_tasks
from gbdtlr_spark.spark.partitions import Partitions

MAX_LINE_BYTES = 16 * 2**20

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_MOST_GROWTH = {None: 1, "gzip": 1_032}  # other codecs have no such bound
_FETCHED_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**18


def line_too_long(path: str) -> UserError:
    return UserError(
        f"{path} has a line of more than {MAX_LINE_BYTES >> 20} MB, which is the limit. Check that the file is not "
        "damaged, and that each row ends with a line break."
    )


def refuse_endless_lines(spark: SparkSession, listing: Listing) -> None:
    with explained(listing.base):
        found = (_among_mounted if is_mounted(spark, listing) else _among_fetched)(spark, listing)
    if found:
        raise line_too_long(found)


def _among_mounted(spark: SparkSession, listing: Listing) -> str | None:
    if not (paths := [file.path for file in listing.files if _may_hold_one(file.path)]):
        return None
    numbers = spark.range(len(paths), numPartitions=min(len(paths), spark.sparkContext.defaultParallelism))
    return Partitions.of(numbers, partial(_on_disk, paths)).reduce(min)


def _among_fetched(spark: SparkSession, listing: Listing) -> str | None:
    """Only small compressed files are worth fetching twice."""
    if not (packed := [file for file in listing.files if _codec(file.path)]):
        return None
    files = spark.read.format("binaryFile").load(Listing(packed, listing.base).paths())
    contents = in_few_tasks(files.where(f"length <= {_FETCHED_BYTES}"), "_metadata.file_path", "content")
    return Partitions.of(contents, _fetched).reduce(min)


def _codec(path: str) -> str | None:
    return _CODECS.get(os.path.splitext(path)[1])


def _may_hold_one(path: str) -> bool:
    return os.path.getsize(path) * _MOST_GROWTH.get(_codec(path), MAX_LINE_BYTES) > MAX_LINE_BYTES


def _on_disk(paths: list[str], batches: Batches) -> Iterator[str]:
    own = (paths[number] for batch in batches for number in batch.column(0).to_pylist())
    return (path for path in own if _has_endless_line(path, _codec(path)))


def _fetched(batches: Batches) -> Iterator[str]:
    for batch in batches:
        for uri, content in zip(*batch.columns, strict=True):
            if _has_endless_line(content.as_buffer(), _codec(path := path_of(uri.as_py()))):
                yield path


def _has_endless_line(source: str | pa.Buffer, codec: str | None) -> bool:
    length = 0
    with suppress(OSError), pa.input_stream(source, codec) as stream:  # reading its rows reports a damaged file
        while length <= MAX_LINE_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
            length = 0 if b"\n" in chunk or b"\r" in chunk else length + len(chunk)
    return length > MAX_LINE_BYTES
