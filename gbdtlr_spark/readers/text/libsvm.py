"""Reading LIBSVM files into a label and a sparse Vector column named `features`."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.pieces import PIECE, FilePieces
from gbdtlr_spark.readers.sources import Listing, explained
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.text.conversion import typed_array
from gbdtlr_spark.readers.text.inference import Conversion, ReadOptions
from gbdtlr_spark.readers.text.lines import Lines, line_frame, numbered_lines
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.values.notation import NUMBER
from gbdtlr_spark.values.text import matches
from gbdtlr_spark.values.vectors import spark_vectors

log = logging.getLogger(__name__)

_ROW = rf"^[^\s:,]+(?:[ \t]+\d{{1,9}}:{NUMBER})*$"


@dataclass(frozen=True)
class SparseRows:
    """Row i has the entries from `starts[i]` up to `starts[i + 1]`, with rising indexes from 0."""

    labels: pa.Array
    starts: np.ndarray
    indexes: np.ndarray
    values: np.ndarray

    def vectors(self, size: int) -> pa.StructArray:
        """As Spark stores sparse Vectors, without the entries beyond `size`."""
        kept = self.indexes < size
        return spark_vectors(self.values[kept], np.append(0, kept.cumsum())[self.starts], self.indexes[kept], size)


_Parsed = tuple[SparseRows, pa.Array]  # with each row's piece


def parse_rows(lines: Lines, first_index: int) -> SparseRows:
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines.text, "#.*", ""))
    lines = replace(lines, text=text).where(matches(text, "."))
    if not (regular := matches(lines.text, _ROW)).all():
        raise lines.refusal(
            int(regular.argmin()),
            "is not LIBSVM, which is one label and then pairs of index:value. Mend the line; qid and "
            "libffm's field:index:value are not read.",
        )
    words = pc.ascii_split_whitespace(lines.text)
    pairs = pc.list_slice(words, 1)
    halves = pc.split_pattern(pairs.flatten(), ":")
    rows = pc.list_parent_indices(pairs).to_numpy()
    indexes = pc.list_element(halves, 0).cast(pa.int32()).to_numpy() - first_index
    values = pc.utf8_ltrim(pc.list_element(halves, 1), "+").cast(pa.float64()).to_numpy()
    if (indexes < 0).any():
        problem = "has the index 0, but LIBSVM counts from 1. Set input.zero_based=true if this file does not."
        raise lines.refusal(int(rows[indexes.argmin()]), problem)
    keys = (rows.astype(np.int64) << 32) | indexes
    order = np.argsort(keys, kind="stable")
    if (repeated := np.diff(keys[order]) == 0).any():
        raise lines.refusal(int(rows[repeated.argmax()]), "gives one index twice. Keep one of the values.")
    starts = np.searchsorted(rows, np.arange(len(lines) + 1))
    return SparseRows(pc.list_element(words, 0), starts, indexes[order], values[order])


def read_libsvm(spark: SparkSession, source: str, listing: Listing, reading: ReadOptions) -> Table:
    frame, notation = line_frame(spark, listing), reading.notation()
    parse = partial(_parse, FilePieces(listing.files), 0 if reading.config.input.zero_based else 1)
    parsed = Partitions.of(frame, parse)
    if reading.caches is not None:
        parsed = reading.caches.enter_context(parsed.cached())
    with explained(source), user_errors():
        measured = parsed.map(partial(map, _measure)).reduce(np.maximum)
    size = _size(0 if measured is None else int(measured[0]), source, reading)
    label = Conversion("text" if measured is not None and measured[1] else "long")

    def typed(parts: Iterable[_Parsed]) -> Batches:
        for rows, pieces in parts:
            labels = typed_array(rows.labels, "label", label, notation)
            yield pa.RecordBatch.from_pydict({"label": labels, "features": rows.vectors(size), PIECE: pieces})

    def decode(names: Sequence[str], batches: Batches) -> Batches:
        return (batch.select(names) for batch in typed(parse(batches)))

    schema = T.StructType().add("label", "long" if label.type == "long" else "string").add("features", VectorUDT())
    return Table(schema, frame, decode, kept=None if reading.caches is None else parsed.map(typed))


def _parse(pieces: FilePieces, first_index: int, batches: Batches) -> Iterator[_Parsed]:
    for lines in numbered_lines(batches):
        rows = parse_rows(lines, first_index)
        yield rows, pieces.column(lines.path, lines.offset, len(rows.labels))


def _measure(parsed: _Parsed) -> np.ndarray:
    """The size that the vectors need, and whether any label is not a whole number."""
    rows, _ = parsed
    return np.array([rows.indexes.max(initial=-1) + 1, not matches(rows.labels, r"^[-+]?\d{1,18}(\.0*)?$").all()])


def _size(found: int, source: str, reading: ReadOptions) -> int:
    trained = next((column.size for column in reading.expected or () if column.kind == "vector"), None)
    if trained is None and not found:
        raise UserError(f"The LIBSVM input {source!r} has no features.")
    if trained and found > trained:
        log.warning("%s has %d features. The model knows the first %d, and ignores the rest.", source, found, trained)
    return trained or found
