"""Where a table's columns lie in each of its files, and how the files' values become the table's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from gbdtlr_spark.readers.pieces import PIECE, FilePieces
from gbdtlr_spark.values.arrays import conformed


@dataclass(frozen=True)
class FileColumn:
    name: str  # as these files spell it
    type: pa.DataType  # what their values mean


@dataclass(frozen=True)
class Layout:
    """What the executors get, whichever reader decodes the files."""

    types: Mapping[str, pa.DataType]  # the table's
    columns: Mapping[str, Mapping[str, FileColumn]]  # by a file's path, and by the table's name
    pieces: FilePieces

    def batch(
        self, names: Sequence[str], path: str, offset: int, rows: int, read: Callable[[str], pa.Array]
    ) -> pa.RecordBatch:
        """Some rows of one split. `read` gives a column that the file has, by the table's name for it."""

        def array(name: str) -> pa.Array:
            if name == PIECE:
                return self.pieces.column(path, offset, rows)
            own, type = self.columns[path].get(name), self.types[name]
            values = pa.nulls(rows) if own is None else read(name)
            if own is not None and own.type != type:
                values = conformed(values, own.type)
            return conformed(values, pa.dictionary(pa.int32(), type) if type == pa.string() else type)

        return pa.record_batch(list(map(array, names)), list(names))
