"""The executors' side of the one scan: each batch is made compact, its rows are numbered, and it is summarised."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.marks import read_marks
from gbdtlr_spark.model.targets import LabelCounts, class_numbers, is_sound
from gbdtlr_spark.readers.pieces import PIECE
from gbdtlr_spark.readers.table import Batches, compact
from gbdtlr_spark.readers.targets import TargetColumns
from gbdtlr_spark.values.converter import read_days, read_order
from gbdtlr_spark.values.vectors import is_vector, vector_size

_VALIDATION_PIECES = 2**62  # added to those of a table of validation rows, which then come last
_ID_LENGTH = 32  # in bytes; longer text may be a list, with an item for every few bytes


@dataclass
class Summary:
    """What is known of all rows after the scan. It is small, and the same however they are partitioned."""

    labels: LabelCounts
    given: LabelCounts  # the user's own validation rows
    pieces: Counter[int]  # the rows of each piece of the input
    untimed: int
    days: set[int]
    vector_sizes: dict[str, int]
    items: float  # in all lists

    def merge(self, other: "Summary") -> "Summary":
        return Summary(
            labels=self.labels.merge(other.labels),
            given=self.given.merge(other.given),
            pieces=self.pieces + other.pieces,
            untimed=self.untimed + other.untimed,
            days=self.days | other.days,
            vector_sizes={name: max(size, other.vector_sizes[name]) for name, size in self.vector_sizes.items()},
            items=self.items + other.items,
        )


@dataclass(frozen=True)
class Scanned:
    """A batch without its rows of weight zero. It becomes a `Batch` once all labels and pieces are known."""

    values: pa.RecordBatch
    labels: pa.DictionaryArray
    weights: np.ndarray
    given: np.ndarray
    pieces: np.ndarray
    offsets: np.ndarray  # each row's, within its piece

    def numbered(self, classes: dict[str, int], pieces: np.ndarray, starts: np.ndarray) -> Batch:
        """`classes` is by `label_key`. `starts` has the position of each of the rising `pieces`."""
        labels = class_numbers(self.labels, classes).astype(np.uint8)
        positions = starts[pieces.searchsorted(self.pieces)] + self.offsets
        return Batch(self.values, labels, self.weights, positions, self.given)


@dataclass(frozen=True)
class Scanner:
    features: list[str]
    ids: list[str]  # other columns that rows may be grouped by
    targets: TargetColumns
    time: str | None
    day: str | None
    conversion_time: str | None
    indicator: str | bool  # a column that marks the user's own validation rows, or whether all of these are

    @property
    def kept(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.features, *self.ids, self.time, self.day, self.conversion_time])))

    @property
    def names(self) -> list[str]:
        indicator = [self.indicator] if isinstance(self.indicator, str) else []
        return list(dict.fromkeys([*self.kept, *self.targets.names, *indicator]))

    def __call__(self, batches: Batches) -> Iterator[tuple[Summary, Scanned]]:
        earlier = Counter[int]()
        for read in batches:
            batch = compact(pa.record_batch(read.columns, [*self.names, PIECE]))
            labels, weights = self.targets.read(batch)
            given = self._given(batch)
            counts, given_counts = LabelCounts.of(labels, weights), LabelCounts.of(labels, weights * given)
            if not (counted := is_sound(weights) & (weights > 0)).all():
                batch, labels = batch.filter(pa.array(counted)), labels.filter(pa.array(counted))
                weights, given = weights[counted], given[counted]
            pieces = batch[PIECE].to_numpy() + _VALIDATION_PIECES * (self.indicator is True)
            offsets, sizes = _offsets(pieces, earlier)
            earlier += sizes
            summary = Summary(
                labels=counts,
                given=given_counts,
                pieces=sizes,
                untimed=self._untimed(batch),
                days=self._days(batch, given),
                vector_sizes={name: vector_size(batch[name]) for name in self.features if is_vector(batch[name].type)},
                items=sum(_items(batch[name]) for name in self.features),
            )
            yield summary, Scanned(batch.select(self.kept), labels, weights, given, pieces, offsets)

    def _given(self, batch: pa.RecordBatch) -> np.ndarray:
        if isinstance(self.indicator, bool):
            return np.full(len(batch), self.indicator)
        return read_marks(batch[self.indicator], self.indicator)

    def _untimed(self, batch: pa.RecordBatch) -> int:
        return int(np.isnan(read_order(batch[self.time], self.time, self.targets.notation)).sum()) if self.time else 0

    def _days(self, batch: pa.RecordBatch, given: np.ndarray) -> set[int]:
        if not self.day:
            return set()
        days = read_days(batch[self.day], self.day, self.targets.notation)
        return set(np.unique(days[~np.isnan(days) & ~given]).astype(int).tolist())


def _offsets(pieces: np.ndarray, earlier: Counter[int]) -> tuple[np.ndarray, Counter[int]]:
    """How many rows of its piece come before each row, and the rows of each piece. A piece's rows lie together."""
    firsts = np.flatnonzero(np.diff(pieces, prepend=-1))
    sizes = np.diff(firsts, append=len(pieces))
    numbers = pieces[firsts].tolist()
    before = np.array([earlier[number] for number in numbers], np.int64)
    offsets = np.arange(len(pieces)) + np.repeat(before - firsts, sizes)
    return offsets, Counter(dict(zip(numbers, sizes.tolist(), strict=True)))


def _items(array: pa.Array) -> float:
    """About how many items a column's lists hold, also where they come as text."""
    if pa.types.is_dictionary(array.type) and pa.types.is_string(array.type.value_type):
        lengths = pc.binary_length(array.dictionary)
        is_long = (pc.max(lengths).as_py() or 0) > 2 * _ID_LENGTH
        return (pc.sum(lengths.take(array.indices)).as_py() or 0) / 4 if is_long else 0.0
    is_list = pa.types.is_nested(array.type) and hasattr(array, "offsets") and not is_vector(array.type)
    return float(np.ptp(array.offsets.to_numpy())) if is_list else 0.0
