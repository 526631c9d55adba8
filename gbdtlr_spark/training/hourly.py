"""Replaying a table by the hour: each hour's rows are predicted, and then learned."""

from contextlib import ExitStack
from functools import partial, reduce
from operator import or_

import numpy as np

from gbdtlr_spark.learning.online import OnlineModel
from gbdtlr_spark.learning.plan import ALL_NEW
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.training.new_rows import hours_of
from gbdtlr_spark.training.refresh import NewRows


def replay_hours(table: Table, model: Model, clock: str, negative_rate: float) -> tuple[Model, MetricsAccumulator]:
    """The model after the last hour, and the sums of all hours before they were learned. `clock` has the times."""
    hours, sums = partial(hours_of, clock, model.converter.notation), []
    with table.cached(table.columns) as cached:
        found = cached.batches([clock]).map(partial(map, lambda batch: set(np.unique(hours(batch[clock])))))
        for hour in sorted(found.reduce(or_) or ()):
            online = OnlineModel(model)
            with ExitStack() as caches:
                rows = cached.where(clock, lambda times, hour=hour: hours(times) == hour)  # type: ignore[misc]
                new = NewRows.read(rows, online, caches, ALL_NEW)
                new.teach(online, negative_rate)
            model = online.model()
            sums.append(new.tally.sums)
    return model, reduce(MetricsAccumulator.merge, sums)
