"""Target statistics from all rows: one pass sums each value by period, and a period sees only the sums before it.

A conversion counts in the period in which it came. Else training rows would see labels that no served row can know.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.bins import MISSING_BIN
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.statistics import CODES, OF_LABEL, PERIODS, RATE_STEP, UNSEEN, count_codes
from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.spark.partitions import Partitions

_PRIOR_ROWS = 2.0  # at the base rate. Trees also see the count, so they can discount more.


@dataclass(frozen=True)
class Counted:
    """One encoder with three kinds of table."""

    in_training: Encoder  # a table for each period, the held-out rows' included
    without_held: Encoder  # one table, of the fitting rows
    with_held: Encoder  # one table, of all rows


def count_statistics(examples: Partitions[Examples], encoder: Encoder) -> Counted:
    statistics = encoder.statistics
    if not len(statistics):
        return Counted(encoder, encoder, encoder)
    tasks = examples.joined(at_most=examples.cores)
    with tasks.broadcast(encoder) as shared:
        value_bytes = (PERIODS + 1) * len(statistics.keys) * 8
        sums = tasks.map(partial(_summed, shared)).reduce(_added, value_bytes)
    assert sums is not None
    features = np.append(statistics.keys >> np.uint64(32), 0).astype(np.intp)
    is_rate = statistics.numbers[features] == OF_LABEL
    total_weight = float(sums[:, -1, 1].sum(dtype=np.float64))
    seen = np.zeros(sums.shape[1:])
    tables, base_rates = [np.full(seen.shape, UNSEEN, np.uint8)], [0.5]
    for period_sums in sums:
        seen += period_sums
        positives, weight = seen[-1]
        base_rates.append(float((positives + 0.5) / (weight + 1)))
        tables.append(_codes(seen, base_rates[-1], is_rate, total_weight / max(weight, 1e-300)))

    def with_tables(first: int, last: int) -> Encoder:
        codes = np.array(tables[first : last + 1])
        return replace(encoder, statistics=replace(statistics, codes=codes, base_rate=np.array(base_rates[last])))

    return Counted(with_tables(0, PERIODS), with_tables(PERIODS, PERIODS), with_tables(PERIODS + 1, PERIODS + 1))


def _added(total: np.ndarray, more: np.ndarray) -> np.ndarray:
    return total + more


def _summed(shared: Callable[[], Encoder], parts: Iterable[Examples]) -> Iterator[np.ndarray]:
    """(periods, keys + 1, 2): the sum of weight × target, and of weight. The last line has the label, in all rows."""
    encoder = shared()
    statistics = encoder.statistics
    sums = np.zeros((PERIODS + 1, len(statistics.keys) + 1, 2))
    totals = np.zeros((PERIODS + 1, 1, 2))
    for examples in parts:
        known = examples.observations
        weights, periods = known.plain_weights, known.periods
        bins = encoder.bins.codes(examples.rows.numbers)
        places = statistics.places(encoder.statistic_keys(examples.rows, bins))
        for own, number in zip(places, statistics.numbers, strict=True):
            if number == OF_LABEL:
                _add(sums, own, known.labels, known.label_periods, weights, periods)
            else:
                _add(sums, own, bins[number], periods, weights * (bins[number] != MISSING_BIN), periods)
        _add(totals, np.zeros(len(known), np.int64), known.labels, known.label_periods, weights, periods)
    sums[:, -1:] = totals
    yield sums.astype(np.float32)


@compiled
def _add(
    sums: np.ndarray,
    places: np.ndarray,
    targets: np.ndarray,
    target_periods: np.ndarray,
    weights: np.ndarray,
    periods: np.ndarray,
) -> None:
    for row in range(len(places)):
        sums[target_periods[row], places[row], 0] += weights[row] * targets[row]
        sums[periods[row], places[row], 1] += weights[row]


def _codes(sums: np.ndarray, base_rate: float, is_rate: np.ndarray, growth: float) -> np.ndarray:
    """Counts are scaled up by `growth`, to all rows. Else they would rise with the period, and tell trees the time."""
    totals, weights = sums.T
    rates = np.clip((totals + _PRIOR_ROWS * base_rate) / (weights + _PRIOR_ROWS), 1e-6, 1 - 1e-6)
    steps = np.clip((logit(rates) - logit(base_rate)) / RATE_STEP + UNSEEN[0], 0, CODES - 1)
    means = totals / np.maximum(weights, 1e-300)
    codes = np.column_stack([np.rint(np.where(is_rate, steps, means)), count_codes(weights * growth)]).astype(np.uint8)
    codes[-1] = UNSEEN
    return codes
