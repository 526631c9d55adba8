"""Weights that allow for conversions still to come, so that young rows do not make a model look too high."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import expit

from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.learning.labelled import time_reader
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.values.columns import find_names
from gbdtlr_spark.values.event_time import TimeReader


@dataclass(frozen=True)
class LateLabels:
    delays: Delays  # as of the latest time in the table
    time: TimeReader

    @classmethod
    def find(cls, table: Table, models: Sequence[Model], conversion_time: str | None) -> "LateLabels | None":
        """By the delays of the last model that has any. A table without the column is taken to have final labels."""
        for model in reversed(models):
            delays, time = Delays.of(model.learning), time_reader(model)
            if delays and time and conversion_time:
                wanted = [time.name, conversion_time]
                names = list(find_names(wanted, table.columns).values())
                if len(names) < len(wanted):
                    log.warning("The input lacks %r or %r, so its labels are taken to be final.", *wanted)
                    return None
                latest = table.batches(names).map(partial(map, partial(_latest, time))).reduce(max)
                log.info("The metrics allow for conversions that are still to come.")
                return cls(replace(delays, cutoff=max(latest or -np.inf, delays.cutoff)), time.renamed(names[0]))
        return None

    def weights(
        self, batch: pa.RecordBatch, labels: np.ndarray, weights: np.ndarray, margins: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Models that are compared get the same weights, from the mean of their probabilities."""
        times = self.time(batch[self.time.name])
        return self.delays.corrected(labels, weights, times, expit(np.hstack(margins)).mean(axis=1))


def _latest(time: TimeReader, batch: pa.RecordBatch) -> float:
    times = np.concatenate([time.renamed(name)(batch[name]) for name in batch.schema.names])
    return float(times.max(where=np.isfinite(times), initial=-np.inf))
