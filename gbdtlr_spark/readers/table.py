"""A table: typed columns, whose rows reach Python as Arrow batches by the shortest way that their format allows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.pieces import PIECE
from gbdtlr_spark.spark.frames import mapped, selected
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.values.columns import find_names, match_names
from gbdtlr_spark.values.nested import MAX_DEPTH, flattened, too_deep
from gbdtlr_spark.values.text import dictionary_encoded, is_text

Batch = TypeVar("Batch")
Batches = Iterable[pa.RecordBatch]
Decoder = Callable[[Sequence[str], Batches], Batches]  # gives these columns of what the batches encode

BATCH_VALUES = 5_000_000  # rows × columns

_VALUES = (
    *(T.StringType, T.CharType, T.VarcharType, T.NumericType, T.BooleanType, T.NullType),
    *(T.DateType, T.TimestampType, T.TimestampNTZType, VectorUDT),
)


@dataclass(frozen=True)
class Table:
    schema: T.StructType
    source: DataFrame  # the table itself, or with `decode` its lines or whole files
    decode: Decoder | None = None
    time_formats: Mapping[str, str] = field(default_factory=dict)  # for text whose dates needed an order
    kept: Partitions[pa.RecordBatch] | None = None  # all columns and `PIECE`, if they are cached on the executors
    filters: tuple[tuple[str, Callable[[pa.Array], np.ndarray]], ...] = ()  # a column, and which of its rows stay
    no_rows: str | None = None  # what it means if a date window leaves none
    source_of: Callable[[Sequence[str]], DataFrame] | None = None  # what `decode` needs for only these columns

    @classmethod
    def of(cls, frame: DataFrame) -> "Table":
        return cls(frame.schema, frame)

    @cached_property
    def leaves(self) -> list[tuple[tuple[str, ...], T.DataType]]:
        """The path and the type of each column, where a struct's fields are columns of their own."""

        def below(path: tuple[str, ...], type: T.DataType) -> list[tuple[tuple[str, ...], T.DataType]]:
            if len(path) > MAX_DEPTH + 1:
                raise too_deep(path[0])
            if isinstance(type, T.StructType):
                return [leaf for each in type for leaf in below((*path, each.name), each.dataType)]
            return [(path, type)]

        return below((), self.schema)

    @cached_property
    def columns(self) -> list[str]:
        return [".".join(path) for path, _ in self.leaves]

    @cached_property
    def types(self) -> dict[str, T.DataType]:
        return {".".join(path): type for path, type in self.leaves}

    def matching(self, names: Sequence[str], setting: str | None = None) -> list[str]:
        """The columns that the names mean. A struct's means all of its fields. With a `setting`, all must be there."""
        fields = {
            name: [each for each in self.columns if each.startswith(f"{name}.")]
            for name in names
            if name not in self.types
        }
        plain = [name for name in names if not fields.get(name)]
        found = (
            match_names(plain, self.columns, f"{setting} names")
            if setting
            else find_names(plain, self.columns).values()
        )
        return [*found, *(each for some in fields.values() for each in some)]

    def listed(self, names: str | Sequence[str] | None, option: str) -> list[str]:
        """One name or several. Commas part names, except in a column's own name."""
        texts = [names] if isinstance(names, str) else [] if names is None else names
        if not (isinstance(texts, Sequence) and all(isinstance(text, str) for text in texts)):
            raise UserError(f"{option} takes the name of a column, or a list of names, but got {names!r}.")
        parts = ([text] if text in self.types else map(str.strip, text.split(",")) for text in texts)
        return [name for some in parts for name in some if name]

    def check_feature(self, name: str) -> None:
        """Refuse a column whose type no model can learn from."""
        type = self.types[name]
        inner = [type.keyType, type.valueType] if isinstance(type, T.MapType) else [getattr(type, "elementType", type)]
        if not (isinstance(type, T.DayTimeIntervalType) or all(isinstance(each, _VALUES) for each in inner)):
            raise UserError(
                f"Column {name!r} is of type {type.simpleString()}, which cannot be a feature. Turn it into numbers, "
                "text or flat lists, or list it in data.exclude."
            )

    def where(self, name: str, keep: Callable[[pa.Array], np.ndarray]) -> "Table":
        return replace(self, filters=(*self.filters, (name, keep)))

    def batches(self, names: Sequence[str], in_pieces: bool = False) -> Partitions[pa.RecordBatch]:
        """Those columns, in batches of about `BATCH_VALUES` values. Text may be dictionary-encoded.

        `in_pieces` adds the column `PIECE`. The rows of one piece lie together in one partition, in their order, so
        a stable sort by piece gives the order of the input.
        """
        wanted = {*names, *(name for name, _ in self.filters)}
        read = list(dict.fromkeys(path[0] for path, _ in self.leaves if ".".join(path) in wanted))
        batches = self.kept or Partitions.of(*(self._in_pieces(read) if in_pieces else self._decoded(read)))
        given = [*dict.fromkeys(names), *([PIECE] if in_pieces else [])]
        return batches.map(partial(map, _flat)).map(partial(_filtered, self.filters, given)).map(_enlarged)

    @contextmanager
    def cached(self, names: Sequence[str]) -> Iterator["Table"]:
        """Those columns, for work that would read them several times."""
        with self.batches(names, in_pieces=True).map(partial(map, compressed)).cached() as kept:
            schema = T.StructType([T.StructField(name, self.types[name]) for name in names])
            yield replace(self, schema=schema, kept=kept.map(partial(map, decompressed)), filters=())

    def narrowed(self, names: Collection[str]) -> "Table":
        """With only the columns and structs that hold these names, or that a filter needs."""
        wanted = {*names, *(name for name, _ in self.filters)}
        tops = {path[0] for path, _ in self.leaves if ".".join(path) in wanted} | wanted
        return replace(self, schema=T.StructType([each for each in self.schema if each.name in tops]))

    def mapped(self, function: Callable[[Batches], Batches], fields: list[T.StructField]) -> DataFrame:
        """What `function` makes of the table's batches. Text may be dictionary-encoded, both in and out."""
        frame, decode = self._decoded(self.schema.names)
        filtered = partial(_filtered, self.filters, self.schema.names)
        for_spark = partial(plain, names=[f"c{place}" for place in range(len(fields))])
        return mapped(frame, lambda batches: map(for_spark, function(filtered(decode(batches)))), fields)

    @property
    def frame(self) -> DataFrame:
        return self.mapped(iter, self.schema.fields) if self.decode or self.filters else self.source

    def _decoded(self, names: Sequence[str]) -> tuple[DataFrame, Callable[[Batches], Batches]]:
        if self.decode:
            return self.source_of(names) if self.source_of else self.source, partial(self.decode, names)
        return selected(self.source, names), partial(map, lambda batch: pa.record_batch(batch.columns, names))

    def _in_pieces(self, names: Sequence[str]) -> tuple[DataFrame, Callable[[Batches], Batches]]:
        if self.decode:
            return self._decoded([*names, PIECE])
        # Not `spark_partition_id`, which is 0 in every partition of a frame that was made from local rows.
        numbered = selected(self.source, names).selectExpr("*", "monotonically_increasing_id()")
        return numbered, partial(_of_partition, names)


def _of_partition(names: Sequence[str], batches: Batches) -> Batches:
    """A partition is one piece, which has the number of its first row."""
    first = None
    for batch in filter(len, batches):
        *columns, numbers = batch.columns
        first = numbers[0] if first is None else first
        yield pa.record_batch([*columns, pa.repeat(first, len(batch))], [*names, PIECE])


def _flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict(flattened(batch))


def _filtered(filters: Sequence[tuple[str, Callable[..., np.ndarray]]], names: list[str], batches: Batches) -> Batches:
    for batch in batches:
        for name, keep in filters:
            batch = batch.filter(keep(flattened(batch)[name]))
        if len(batch):
            yield batch.select(names)


def _enlarged(batches: Batches) -> Batches:
    return map(joined, grouped(batches, lambda batch: len(batch) * batch.num_columns / BATCH_VALUES))


def grouped(batches: Iterable[Batch], fullness: Callable[[Batch], float]) -> Iterator[list[Batch]]:
    """Gather batches until together they are at least half full, as each batch costs a few calls for each column."""
    waiting, total = [], 0.0
    for batch in batches:
        waiting.append(batch)
        if (total := total + fullness(batch)) >= 0.5:
            yield waiting
            waiting, total = [], 0.0
    if waiting:
        yield waiting


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    arrays = [
        pa.chunked_array(column).combine_chunks() for column in zip(*(each.columns for each in batches), strict=True)
    ]
    return pa.record_batch(arrays, batches[0].schema.names)


def plain(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    """Without dictionaries, and with these names."""
    arrays = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in batch.columns]
    return pa.record_batch(arrays, names)


def compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """With its text dictionary-encoded, and without the values that none of its rows has."""
    arrays = [
        dictionary_encoded(each) if is_text(each.type) or pa.types.is_dictionary(each.type) else each
        for each in batch.columns
    ]
    return pa.record_batch(arrays, batch.schema.names)


def compressed(batch: pa.RecordBatch) -> bytes:
    batch, sink = compact(batch), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def decompressed(content: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
