"""The quick lookups against plain ones."""

import numpy as np
import pytest

from gbdtlr_spark.features.bins import MISSING_BIN, SHIFTS, FineBins
from gbdtlr_spark.features.hashing import NO_FIELD
from gbdtlr_spark.features.lookup import KeyIndex
from gbdtlr_spark.features.statistics import (
    NO_DEVIATION,
    OF_LABEL,
    UNKNOWN_DEVIATION,
    UNSEEN,
    TargetStatistics,
    keys_of,
)


@pytest.mark.parametrize("size", [0, 1, 1000])
@pytest.mark.parametrize("asked", [5, 5000])
def test_a_key_index_finds_what_a_dict_does(size, asked):
    random = np.random.default_rng(0)
    pool = np.append(random.integers(2**36, size=1500), np.arange(500)).astype(np.uint64)  # some spread, some crowded
    keys, wanted = np.unique(random.choice(pool, size)), random.choice(pool, (2, asked))
    places = {key: place for place, key in enumerate(keys.tolist())}
    expected = [[places.get(key, len(keys)) for key in line] for line in wanted.tolist()]
    assert KeyIndex(keys).places(wanted).tolist() == expected


def test_a_training_row_gets_the_statistics_of_its_period():
    field_keys, fields = np.array([[5, 5, 5, 6]], np.uint64), np.array([[0, NO_FIELD, NO_FIELD]])
    codes = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)  # (periods, the key and unseen, rate and count)
    statistics = TargetStatistics(fields, np.array([OF_LABEL]), keys_of(field_keys, fields)[0, :1], codes)
    found = statistics.of(field_keys, np.zeros((0, 4), np.uint8), np.array([0, 1, 2, 2]))
    assert found.T.tolist() == [[0, 1], [4, 5], [8, 9], [10, 11]]


def test_a_deviation_is_known_only_for_a_seen_value_and_a_present_number():
    field_keys, fields = np.array([[5, 5, 5, 6]], np.uint64), np.array([[0, NO_FIELD, NO_FIELD]])
    codes = np.array([[[10, 3], UNSEEN]], np.uint8)  # the mean bin is 10
    statistics = TargetStatistics(fields, np.array([0]), keys_of(field_keys, fields)[0, :1], codes)
    deviations, _ = statistics.of(field_keys, np.array([[7, 12, MISSING_BIN, 12]], np.uint8), None)
    assert deviations.tolist() == [NO_DEVIATION - 3, NO_DEVIATION + 2, UNKNOWN_DEVIATION, UNKNOWN_DEVIATION]


def test_fine_bins_count_the_edges_below_at_each_resolution():
    edges, values = np.arange(1000.0), np.array([-np.inf, 0, 0.5, 63, 63.5, 999, np.inf, np.nan])
    codes = np.zeros((len(SHIFTS), len(values)), np.uint64)
    FineBins((0,), (edges,)).fill(codes, values[None], np.array([0]))
    assert codes.tolist() == [[1 + (sum(edges < x) >> shift) for x in values[:-1]] + [0] for shift in SHIFTS]
