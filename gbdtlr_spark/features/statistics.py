"""Target statistics: what is known of an id's value, or a cross's, as inputs that trees can split on.

Each gives two inputs. The second is the value's count. The first is its positive rate or, for a statistic of a number,
how far the row's bin lies from the value's mean bin. Training has a table for each period, of the periods before it.
A stored model has one table.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.bins import MISSING_BIN
from gbdtlr_spark.features.hashing import MOST_FIELDS, HashedFeatures
from gbdtlr_spark.features.lookup import KeyIndex
from gbdtlr_spark.values.pickling import WithoutCaches

CODES = 32  # for a rate and for a count
UNSEEN = (CODES // 2, 0)
RATE_STEP = 0.25  # in log-odds, from the base rate's
PERIODS = 16  # of the fitting rows. With more, a row would see little more, and the tables grow in proportion.
OF_LABEL = -1
UNKNOWN_DEVIATION, NO_DEVIATION = 0, 64  # the codes of a missing number or a new id, and of a bin that is the mean


@dataclass(frozen=True)
class TargetStatistics(WithoutCaches):
    fields: np.ndarray = field(default_factory=lambda: np.zeros((0, MOST_FIELDS), np.int32))  # as a hashed feature's
    numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # which each is of, or `OF_LABEL`
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # rising, as `keys_of` gives them
    codes: np.ndarray = field(default_factory=lambda: np.array([[UNSEEN]], np.uint8))  # (tables, keys + 1, 2)
    base_rate: np.ndarray = field(default_factory=lambda: np.array(0.5))

    def __len__(self) -> int:
        return 2 * len(self.fields)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def _hashed(self) -> HashedFeatures:
        return _as_hashed(self.fields)

    @cached_property
    def _of_numbers(self) -> list[int]:
        return np.flatnonzero(self.numbers != OF_LABEL).tolist()

    def places(self, field_keys: np.ndarray) -> np.ndarray:
        """(statistics, rows): where each row's value is among `keys`, or their number if it is not."""
        return self._index.places(self._hashed.of(field_keys, np.uint64))

    def of(self, field_keys: np.ndarray, bins: np.ndarray, periods: np.ndarray | None) -> np.ndarray:
        """(two inputs for each statistic, rows) uint8."""
        places = self.places(field_keys)
        if periods is not None and len(self.codes) > 1:
            places += periods.astype(np.intp) * self.codes.shape[1]
        inputs = _pairs_at(self.codes.ravel(), places)
        for line in self._of_numbers:
            means, counts = inputs[2 * line : 2 * line + 2]
            means[:] = deviation_codes(bins[self.numbers[line]], means, counts > 0)
        return inputs


@compiled
def _pairs_at(pairs: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Two lines for each line of `places`. `pairs` lie end to end."""
    found = np.empty((2 * len(places), places.shape[1]), np.uint8)
    for line in range(len(places)):
        for row, place in enumerate(places[line]):
            if not 0 <= 2 * place < len(pairs):
                raise IndexError("A row's period or value lies outside the target statistics.")
            found[2 * line, row], found[2 * line + 1, row] = pairs[2 * place], pairs[2 * place + 1]
    return found


def keys_of(field_keys: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """(statistics, rows): the statistic's number, then 32 bits of its value."""
    return _as_hashed(fields).of(field_keys, np.uint64)


def _as_hashed(fields: np.ndarray) -> HashedFeatures:
    return HashedFeatures(fields, np.arange(len(fields), dtype=np.int64) << 32, np.full(len(fields), 2**32))


def count_codes(counts: np.ndarray) -> np.ndarray:
    return np.minimum(np.floor(2 * np.log2(1 + counts) + 1e-9), CODES - 1)


def deviation_codes(bins: np.ndarray, mean_bins: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    deviations = np.clip(bins.astype(np.int16) - mean_bins + NO_DEVIATION, 1, 2 * NO_DEVIATION - 1)
    return np.where(is_seen & (bins != MISSING_BIN), deviations, UNKNOWN_DEVIATION).astype(np.uint8)
