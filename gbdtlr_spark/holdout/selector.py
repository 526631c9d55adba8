"""From a scanned batch to the observations on each side of the hold-out, for the sample and for all rows alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.observations import Observations, periods_of
from gbdtlr_spark.holdout.orders import ByTime
from gbdtlr_spark.holdout.split import Split
from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.values.converter import Converter, convert
from gbdtlr_spark.values.rows import Rows


@dataclass(frozen=True)
class Examples:
    """Converted rows, all on one side of the hold-out."""

    rows: Rows
    observations: Observations
    held: bool

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.rows[rows], self.observations[rows], self.held)


@dataclass(frozen=True)
class Selector:
    split: Split
    converter: Converter
    are_counts: bool  # whether the weights count identical rows
    unit: float  # the average training observation's weight
    given_unit: float  # and that of the user's validation rows, which need no weights
    time: ByTime | None
    delays: Delays | None = None
    conversion_time: ByTime | None = None

    def future_column(self, split_setting: str) -> str | None:
        """The time whose date is no feature, because new rows lie past all that were seen."""
        return self.time.column if self.time and split_setting != "random" else None

    def observations(self, batch: Batch) -> Iterator[tuple[np.ndarray, Observations]]:
        """The fitting side and then the held-out one: which of the batch's rows, and what is known of them."""
        counts = batch.weights if self.are_counts else np.ones(len(batch))
        times = self.time.times(batch) if self.time else np.full(len(batch), np.nan)
        plain = weights = batch.weights / np.where(batch.given, self.given_unit, self.unit)
        if self.delays:
            weights = self.delays.corrected(batch.labels, plain, times)
        keys, conversion_places = batch.keys(self.split.seed), self._conversion_places(batch)
        for side in self.split.sides(batch, counts):
            own = side.rows
            shares = side.counts / counts[own]
            yield (
                own,
                Observations(
                    labels=batch.labels[own],
                    weights=weights[own] * shares,
                    counts=side.counts,
                    chances=np.ones(len(own)),
                    places=side.places,
                    times=times[own],
                    keys=keys[own],
                    plain_weights=plain[own] * shares,
                    label_periods=periods_of(np.maximum(side.places, conversion_places[own])),
                ),
            )

    def _conversion_places(self, batch: Batch) -> np.ndarray:
        """Where each conversion falls among the events. It is 0 if the rows are not in the order of time."""
        if not (self.conversion_time and isinstance(self.split.order, ByTime)):
            return np.zeros(len(batch))
        return self.split.ranks_of(self.conversion_time(batch)) * self.split.end

    def converted(self, batch: Batch) -> list[pa.Array]:
        converter = self.converter
        needed = [convert(batch.values[column.name], column, converter.notation) for column in converter.needed]
        return converter.with_unused(needed, len(batch))

    def examples(self, batch: Batch) -> Iterator[Examples]:
        rows = self.converter.rows(self.converted(batch))
        for held, (own, observations) in enumerate(self.observations(batch)):
            if len(own):
                own_rows = rows if len(own) == len(rows) else rows[own]
                yield Examples(replace(own_rows, periods=observations.periods), observations, bool(held))
