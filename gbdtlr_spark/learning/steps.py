"""How a batch is cut into steps of the update, and how much drift each of them allows for."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.model.learning_state import LearningState

LENGTHS = (0.01, 0.04, 0.16)  # in periods: the batches in which training replays its held-out rows
# Of a batch's length: what is left after each cut. The model will serve for about as long again, so a shorter last
# step would only fit it to the batch's last moments.
_LAST_SHARES = (1 / 2, 1 / 4)


@dataclass(frozen=True)
class Step:
    """The rows after `start` and up to `end`. Those without a time belong to the last step."""

    start: float
    end: float
    periods: float  # of drift, since the step before
    shock: float  # the variance of a shift of these rows' log-odds that will not last

    def of(self, examples: Labelled) -> Labelled:
        times = np.nan_to_num(examples.times, nan=np.inf)
        return examples.where((times > self.start) & (times <= self.end))


def steps_for(state: LearningState, first: float, last: float, rows: int) -> list[Step]:
    """For so many rows with times from `first` to `last`, or NaN. In a long batch, later rows count for more."""
    if np.isnan(first) or state.period_time is None or state.learned_until is None:
        cuts, elapsed = [], np.array([rows / (state.period_rows or np.inf)])
    else:
        known = state.learned_until
        span = last - max(first, known)
        cuts = [last - share * span for share in _LAST_SHARES if share * span >= LENGTHS[0] * state.period_time]
        elapsed = np.diff([known, *cuts, max(last, known)]) / state.period_time
    length = max(elapsed.sum(), LENGTHS[0])
    shock = float(np.interp(length, LENGTHS, state.shocks)) * len(elapsed)
    elapsed *= _damping(state, length)
    bounds = pairwise([-np.inf, *cuts, np.inf])
    return [Step(start, end, float(periods), shock) for (start, end), periods in zip(bounds, elapsed, strict=True)]


def _damping(state: LearningState, length: float) -> float:
    """A storm is worth following from hour to hour, but is over before a model that is refreshed daily can use it."""
    return float(np.exp(np.interp(np.log(length), np.log(LENGTHS), np.log(state.damping))))
