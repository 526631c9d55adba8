"""The state with which a trained model starts to learn. Its rates of drift are chosen on the held-out rows."""

from dataclasses import replace

import numpy as np

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.rates import with_rates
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
    is_ordered: bool = True,
) -> LearningState:
    """`model.learning`, with its period and rates from a sample of the `held_rows` held-out rows, in their order.

    `model` was fitted without them, and reads its training-only columns. Its state is that after all rows. Rows in no
    meaningful order show no drift, so they keep the default rates.
    """
    state = model.learning
    if not len(labels):
        return state
    nothing = np.full(len(labels), np.nan)
    held = Labelled(rows, labels, weights, nothing if times is None else times, nothing)
    state = replace(state, period_rows=float(held_rows), period_time=None if times is None else _duration(times))
    return with_rates(replace(model, learning=state), held) if is_ordered else state


def _duration(times: np.ndarray) -> float | None:
    """Times that are whole days last a day longer than from the first to the last."""
    distinct = np.unique(times[np.isfinite(times)])
    return float(np.ptp(distinct) * len(distinct) / (len(distinct) - 1)) if len(distinct) > 1 else None
