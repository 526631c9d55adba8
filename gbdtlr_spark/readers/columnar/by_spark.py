"""Files that Spark decodes: ORC, and the Parquet files that pyarrow might read differently, or cannot reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame

from gbdtlr_spark.readers.columnar.layout import Layout
from gbdtlr_spark.readers.columnar.parts import Part
from gbdtlr_spark.readers.pieces import PIECE, runs
from gbdtlr_spark.readers.sources import path_of
from gbdtlr_spark.readers.table import Batches
from gbdtlr_spark.readers.window import Days
from gbdtlr_spark.spark.frames import by_position
from gbdtlr_spark.values.columns import find_names


@dataclass(frozen=True)
class SparkDecoder:
    """A column has a slot for each type that it has in some file. So Spark casts nothing, and `Layout` does."""

    layout: Layout
    slots: Mapping[str, Sequence[str]]  # by the table's name: Spark's types
    types: Mapping[str, Mapping[str, str]]  # by a file's path, and by the table's name: its own among those

    @classmethod
    def of(cls, parts: Sequence[Part], layout: Layout) -> "SparkDecoder":
        slots: dict[str, list[str]] = {name: [] for name in layout.types}
        types: dict[str, dict[str, str]] = {}
        for part in parts:
            read = {field.name: field.dataType.json() for field in part.frame.schema}
            own = {name: read[each.name] for name, each in layout.columns[part.path].items() if each.name in read}
            types |= dict.fromkeys((file.path for file in part.listing.files), own)
            for name, type in own.items():
                slots[name] += [] if type in slots[name] else [type]
        return cls(layout, slots, types)

    def frame(self, parts: Sequence[Part], days: Days | None, names: Sequence[str]) -> DataFrame:
        """Each row's file and offset, and then the slots of those columns."""
        slots, frames = self._slots(names), []
        for part in parts:
            own, types = self.layout.columns[part.path], self.types[part.path]
            places = {name: place for place, name in enumerate(part.frame.columns)}
            columns = [
                f"{f'c{places[own[name].name]}' if types.get(name) == type else 'NULL'} AS s{slot}"
                for (name, type), slot in slots.items()
            ]
            frames.append(_with_splits(part.frame, days).selectExpr(f"c{len(places)}", f"c{len(places) + 1}", *columns))
        return reduce(lambda rows, more: rows.union(more), frames)

    def __call__(self, names: Sequence[str], batches: Batches) -> Batches:
        slots = self._slots(names)
        for batch in batches:
            for start, rows in runs(*batch.columns[:2]):
                uris, offsets, *arrays = batch.slice(start, rows).columns
                path = path_of(uris[0].as_py())
                own: dict[str, pa.Array] = {
                    name: arrays[slot] for (name, type), slot in slots.items() if self.types[path].get(name) == type
                }
                yield self.layout.batch(names, path, offsets[0].as_py(), rows, own.__getitem__)

    def _slots(self, names: Sequence[str]) -> dict[tuple[str, str], int]:
        pairs = [(name, type) for name in names if name != PIECE for type in self.slots[name]]
        return {pair: slot for slot, pair in enumerate(pairs)}


def _with_splits(frame: DataFrame, days: Days | None) -> DataFrame:
    """By position, with each row's file and offset last, and without row groups that hold only other days."""
    hidden, fields = "_metadata", frame.schema
    while hidden in map(str.lower, fields.names):  # Spark renames its own column to keep clear of the files'
        hidden = f"_{hidden}"
    frame = frame.selectExpr("*", f"{hidden}.file_path", f"{hidden}.file_block_start")
    if days and (name := find_names([days.column], fields.names).get(days.column)):
        return by_position(frame).where(days.may_hold(f"c{fields.names.index(name)}", fields[name].dataType))
    return by_position(frame)
