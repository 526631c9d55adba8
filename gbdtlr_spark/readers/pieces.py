"""The input's order, which Spark loses when it sorts the splits of files by their size.

A piece is a run of rows that one task reads in order. Pieces are numbered in the order of the input.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.readers.sources import File

PIECE = "\0piece"  # the name of the column that holds each row's piece

_OFFSET_BITS = 42  # which leaves room for two million files of 4 TB


class FilePieces:
    """Numbers the splits of these files."""

    def __init__(self, files: Sequence[File]) -> None:
        self._ranks = {file.path: rank for rank, file in enumerate(files)}

    def column(self, path: str, offset: int, rows: int) -> pa.Array:
        return pa.array(np.full(rows, (self._ranks[path] << _OFFSET_BITS) + offset, np.int64))


def runs(*columns: pa.Array) -> Iterator[tuple[int, int]]:
    """The start and length of each stretch of rows that agree in all these columns."""
    if len(columns[0]):
        changed = [pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False) for column in columns]
        edges = [0, *(np.flatnonzero(np.any(changed, axis=0)) + 1).tolist(), len(columns[0])]
        yield from ((start, end - start) for start, end in pairwise(edges))
