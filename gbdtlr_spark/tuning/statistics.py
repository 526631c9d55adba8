"""Choosing what to keep target statistics of: long-tailed ids, their crosses, and numbers set against an id."""

from itertools import combinations, product

import numpy as np

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.bins import MISSING_BIN
from gbdtlr_spark.features.statistics import OF_LABEL, TargetStatistics, deviation_codes, keys_of
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.tuning.crosses import ENOUGH_EVIDENCE, Residuals
from gbdtlr_spark.tuning.encoding import padded_fields
from gbdtlr_spark.tuning.fields import Cross, Fields, Groups

_MOST_STATISTICS, _MOST_VALUES = 48, 3_000_000  # for the sample as a whole, since the trees' time grows with them
_MOST_KEYS = 400_000  # the commonest; their sums by period take 50 MB in each task
_COMPARED = 6  # the strongest ids and numbers, each of which is tried with each


def choose_statistics(
    sample: Sample, fields: Fields, residuals: Residuals, usable: list[int], crosses: list[Cross]
) -> TargetStatistics:
    """With their keys, and as yet no sums. `usable` has the fields that may take part, the strongest first."""
    encoder = fields.encoder
    count = int(np.clip(_MOST_VALUES // len(sample), 2, _MOST_STATISTICS))
    levels = dict(zip(encoder.levels.categories.tolist(), encoder.levels.sizes, strict=True))
    is_id = [field < len(encoder.categories) and fields[field].count > levels.get(field, 0) for field in usable]
    ids = [field for field, holds in zip(usable, is_id, strict=True) if holds][: count // 2]
    numbers = [
        field - len(encoder.categories) for field in usable if len(encoder.categories) <= field < encoder.lists.start
    ]
    if not ids:
        return TargetStatistics()

    deviations = _telling_deviations(fields, residuals, ids[:_COMPARED], numbers[:_COMPARED])[: count // 4]
    with_ids = [cross for cross in crosses if set(cross) & set(ids) and cross[0] not in encoder.lists]
    pairs = [tuple(sorted(pair)) for pair in combinations(ids, 2)]
    rates = list(dict.fromkeys([*((field,) for field in ids), *with_ids, *pairs]))[: count - len(deviations)]
    own_fields = padded_fields([*rates, *((field,) for field, _ in deviations)])
    own_numbers = np.array([OF_LABEL] * len(rates) + [number for _, number in deviations], np.int32)

    keys, repeats = np.unique(keys_of(encoder.field_keys(sample.uniform.rows), own_fields), return_counts=True)
    commonest = np.lexsort((keys.astype(np.uint32), -repeats))[:_MOST_KEYS]
    return TargetStatistics(own_fields, own_numbers, keys[np.sort(commonest)])


def _telling_deviations(
    fields: Fields, residuals: Residuals, ids: list[int], numbers: list[int]
) -> list[tuple[int, int]]:
    """The pairs of an id and a number whose distance from that id's mean explains the residuals, the best first."""
    bins, evidence = fields.encoder.bins.codes(fields.rows.numbers), {}
    for field, number in product(ids, numbers):
        groups, is_present = fields[field], bins[number] != MISSING_BIN
        totals, rows = _earlier_sums(groups.codes, np.array([bins[number], is_present], np.float64), groups.count)
        codes = deviation_codes(bins[number], np.rint(totals / np.maximum(rows, 1)), rows > 0)
        evidence[field, number] = residuals.evidence(Groups.of((codes + 3) // 4)).nats
    return sorted((pair for pair in evidence if evidence[pair] > ENOUGH_EVIDENCE), key=lambda pair: -evidence[pair])


@compiled
def _earlier_sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each line of `values` and each row: the sum over the earlier rows of its group."""
    sums = np.empty(values.shape)
    for line in range(len(values)):
        totals = np.zeros(count)
        for row, group in enumerate(groups):
            sums[line, row] = totals[group]
            totals[group] += values[line, row]
    return sums
