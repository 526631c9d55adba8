"""Parquet decoded by pyarrow in the workers, at four times the speed of Spark's reader and its step from rows to Arrow.

The workers open files on a mounted disk themselves, a few row groups each. From any other place Spark fetches whole
files, so that its file systems and credentials apply.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.columnar.footers import column_chunks, has_deltas
from gbdtlr_spark.readers.columnar.layout import Layout
from gbdtlr_spark.readers.sources import Listing, is_mounted, path_of
from gbdtlr_spark.readers.table import BATCH_VALUES, Batches, Decoder
from gbdtlr_spark.spark.frames import in_few_tasks

_TASK_BYTES = 32 * 2**20
_MOST_FETCHED_BYTES = 256 * 2**20
_COPIES = 8  # Spark holds a fetched file four times over, and half of the heap is for other things
_MOST_BATCH_ROWS = 2**18
_BUFFER_BYTES = 2**18  # for each column


def decoded_by_arrow(spark: SparkSession, listing: Listing, layout: Layout) -> tuple[DataFrame, Decoder] | None:
    """None if a file is too large to fetch."""
    decoder = _FileDecoder(layout, {file.path: file.partition for file in listing.files if file.partition})
    if is_mounted(spark, listing):
        tasks = _tasks([file.path for file in listing.files], spark.sparkContext.defaultParallelism)
        return spark.range(len(tasks), numPartitions=len(tasks)), partial(decoder.mounted, tasks)
    files = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(listing.paths())
    if not files.where(f"length > {_most_fetched_bytes(spark)}").select("length").isEmpty():
        return None
    return in_few_tasks(files, "_metadata.file_path", "content"), decoder.fetched


def _most_fetched_bytes(spark: SparkSession) -> int:
    """An executor whose cores are not set may take all of its machine's, so four are assumed."""
    is_local = str(spark.conf.get("spark.master", "")).startswith("local")
    heap = str(spark.conf.get("spark.driver.memory" if is_local else "spark.executor.memory", "1g")).lower()
    size = re.fullmatch(r"\s*(\d+)([kmgt]?)b?\s*", heap)
    heap_bytes = int(size[1]) * 1024 ** " kmgt".index(size[2] or "m") if size else 2**30
    cores = int(spark.conf.get("spark.executor.cores", "4") or 4)
    return min(heap_bytes // (cores * _COPIES), _MOST_FETCHED_BYTES)


def _tasks(paths: Sequence[str], cores: int) -> list[dict[str, list[int]]]:
    """Each task's row groups, by file. The tasks follow one another in the input's order, and are of about one size."""
    groups, sizes = [], []
    for path in paths:
        with _explained(path), pa.OSFile(path) as file:
            metadata, size = pq.read_metadata(file), file.size()
        for number in range(metadata.num_row_groups):
            if rows := metadata.row_group(number).num_rows:
                groups.append((path, number))
                sizes.append(size * rows / max(metadata.num_rows, rows))
    count = cores * max(1, round(sum(sizes) / _TASK_BYTES / cores))
    middles = (np.cumsum(sizes) - np.divide(sizes, 2)) / max(sum(sizes), 1)
    tasks: dict[int, dict[str, list[int]]] = {}
    for (path, number), middle in zip(groups, middles, strict=True):
        tasks.setdefault(int(middle * count), {}).setdefault(path, []).append(number)
    return list(tasks.values()) or [{}]


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}. Check that the file is complete.") from None


@dataclass(frozen=True)
class _FileDecoder:
    layout: Layout
    partitions: Mapping[str, Mapping[str, str | None]]  # each file's values of the folders' columns

    def mounted(self, tasks: Sequence[Mapping[str, list[int]]], names: Sequence[str], batches: Batches) -> Batches:
        for number in (each for batch in batches for each in batch.column(0).to_pylist()):
            for path, row_groups in tasks[number].items():
                with _explained(path), pa.OSFile(path) as file:
                    yield from self._rows(file, path, names, row_groups)

    def fetched(self, names: Sequence[str], batches: Batches) -> Batches:
        for batch in batches:
            for uri, content in zip(*batch.columns, strict=True):
                with _explained(path := path_of(uri.as_py())):
                    yield from self._rows(pa.BufferReader(content.as_buffer()), path, names)

    def _rows(self, file: pa.NativeFile, path: str, names: Sequence[str], row_groups: Sequence[int] = ()) -> Batches:
        own, folders, metadata = self.layout.columns[path], self.partitions.get(path, {}), pq.read_metadata(file)
        wanted = [own[name].name for name in names if name in own and own[name].name not in folders]
        row_groups = row_groups or range(metadata.num_row_groups)

        def column(batch: pa.RecordBatch, name: str) -> pa.Array:
            if own[name].name in folders:
                return pa.repeat(pa.scalar(folders[own[name].name], pa.string()).cast(own[name].type), len(batch))
            return batch[own[name].name]

        for batch in _file_batches(file, metadata, wanted, row_groups):
            yield self.layout.batch(names, path, row_groups[0], len(batch), partial(column, batch))


def _file_batches(
    file: pa.NativeFile, metadata: pq.FileMetaData, names: list[str], row_groups: Sequence[int]
) -> Iterable[pa.RecordBatch]:
    """Text that is stored with a dictionary keeps it."""
    wanted = set(names)
    chunks = [
        chunk
        for chunk in column_chunks(metadata, row_groups)
        if chunk.path_in_schema in wanted or chunk.path_in_schema.partition(".")[0] in wanted
    ]
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY" and chunk.path_in_schema in wanted]
    uncoded = {chunk.path_in_schema for chunk in texts if has_deltas(chunk) or not chunk.has_dictionary_page}
    opened = pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=list({chunk.path_in_schema for chunk in texts} - uncoded),
        coerce_int96_timestamp_unit="us",
        buffer_size=_BUFFER_BYTES,
        page_checksum_verification=True,
    )
    rows = sum(metadata.row_group(number).num_rows for number in row_groups)
    size = int(np.clip(BATCH_VALUES * rows // max(sum(chunk.num_values for chunk in chunks), 1), 1, _MOST_BATCH_ROWS))
    for number in row_groups:
        yield from opened.iter_batches(size, [number], names, use_threads=False)
