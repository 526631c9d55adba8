"""What a model needs in order to go on learning, besides its weights and their precisions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class LearningState:
    """Each field is an array or a JSON value, and its default is what a model of an older format gets.

    Times are in the units of the time column, as `TimeReader` gives them.
    """

    time_column: str | None = None  # the input column that put the training rows in order, if a time did
    learned_until: float | None = None  # the latest time learned
    trained_until: float | None = None  # the latest time in training
    rows: float = 0.0  # the rows learned
    row_weight: float = 1.0  # what one observation weighs

    # How fast the weights drift, for each period: see `learning/posterior.py`. The held-out rows were one period.
    period_time: float | None = None
    period_rows: float | None = None
    rates: Sequence[float] = (0.003, 0.0, 0.0)  # of the intercept, of bins and leaves, and of ids and crosses
    damping: Sequence[float] = (1.0, 1.0, 1.0)  # of those rates, for batches of each of `steps.LENGTHS`
    shocks: Sequence[float] = (0.0, 0.0, 0.0)  # likewise: the variance of a shift of all log-odds that does not last

    # Under L1, the weights that are zero for now: their means without it, and their precisions.
    dormant: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    dormant_means: np.ndarray = field(default_factory=lambda: np.zeros((0, 1)))
    dormant_precision: np.ndarray = field(default_factory=lambda: np.zeros((0, 1), np.float32))

    # Which ids to evict.
    capacity: int | None = None  # the most hashed weights to keep
    idle: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))  # rows since each of them occurred

    # Rows by which an input is recognised: see `learning/witnesses.py`.
    witnesses: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    witness_times: np.ndarray = field(default_factory=lambda: np.zeros(0))
    witness_batches: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    # Conversions that come late: see `learning/delays.py`.
    delay_ages: Sequence[float] = ()
    delay_shares: Sequence[float] = ()
    conversion_rate: float = 0.0
    labels_until: float | None = None  # the time at which the learned labels were known
