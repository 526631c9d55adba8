"""The state with which a trained model starts to learn. Its rates of drift are chosen on the held-out rows."""

from dataclasses import replace

import numpy as np

from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.rates import with_rates
from gbdtlr_spark.learning.witnesses import RowHasher, Sightings
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.rows import Rows


def starting_state(
    model: Model,
    rows: Rows,
    labels: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray | None,
    *,
    held_rows: float,
    weights_as_read: np.ndarray | None = None,
    is_ordered: bool = True,
    were_learned: bool = True,
    delays: Delays | None = None,
) -> LearningState:
    """`model.learning`, completed from a sample of the `held_rows` rows that were held out, in their order.

    `model` was fitted without them, and reads its training-only columns. Its state has `time_column`, `learned_until`,
    `rows` and `row_weight`, as of all rows. Rows in no meaningful order show no drift, so they keep the default rates.
    `were_learned` says whether the final model has learned the held-out rows. Rows are recognized by their
    `weights_as_read`, if drawing or delays have changed their `weights`.
    """
    state = replace(model.learning, trained_until=model.learning.learned_until)
    state = delays.stored_in(state) if delays else state
    if not len(labels):
        return state
    nothing = np.full(len(labels), np.nan)
    held = Labelled(rows, labels, weights, nothing if times is None else times, nothing)
    as_read = held if weights_as_read is None else replace(held, weights=weights_as_read)
    sightings = Sightings.of(state, RowHasher(replace(model, learning=state))(as_read), held.times)
    state = sightings.remembered(state, is_training=True) if were_learned else state
    state = replace(state, period_rows=float(held_rows), period_time=None if times is None else _duration(times))
    return with_rates(replace(model, learning=state), held) if is_ordered else state


def _duration(times: np.ndarray) -> float | None:
    """Times that are whole days last a day longer than from the first to the last."""
    distinct = np.unique(times[np.isfinite(times)])
    return float(np.ptp(distinct) * len(distinct) / (len(distinct) - 1)) if len(distinct) > 1 else None
