"""Choosing bins, the levels that trees see, and each hashed feature's share of the buckets."""

from collections.abc import Collection, Sequence

import numpy as np

from gbdtlr_spark.features.bins import MISSING_BIN, MOST_BINS, MOST_FINE_BINS, Bins, FineBins, Levels, without_spikes
from gbdtlr_spark.features.hashing import MOST_FIELDS, NO_FIELD, HashedFeatures, mixed
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.tuning.fields import FINER, Cross, Fields
from gbdtlr_spark.values.keys import MISSING_KEY

_BINS = 64  # GBTClassifier's time grows with them, and twice as many gain nothing
_COARSE_BINS = 8  # of a number in a cross, whose cells then have rows enough
_FINE_NUMBERS = 12  # each adds candidates to the search for crosses
_LEVELS = 31  # with "other", they fit the 32-bit word that `Forest.leaves` tests in one sweep
_COVERED = 0.9  # trees get a category if its commonest levels cover this share of the rows
_FEW_ROWS = 10  # too few to learn what a missing value means, or to show a clock
_ENOUGH_TO_RECUR = 200  # rows, among which a value that is no row id would repeat
_MOST_WEIGHTS = 2**22  # under a gigabyte in the solver


def find_clocks(sample: Sample) -> set[int]:
    """The numbers that move with the order, so that held-out rows lie at or past the end of the fitting rows."""
    clocks = set()
    for number, (fit, held) in enumerate(zip(sample.fit.rows.numbers, sample.held.rows.numbers, strict=True)):
        for sign in (1, -1) if len(held) > _FEW_ROWS else ():
            end = np.fmax.reduce(sign * fit)
            if np.mean(sign * held >= end) - np.mean(sign * fit >= end) > 0.5:
                clocks.add(number)
    return clocks


def choose_bins(sample: Sample, most: int | None, clocks: Collection[int], ignored: Collection[int]) -> Bins:
    """From the fitting rows. A clock gets few bins, so that its last one is a long stretch and not one odd day."""
    rows, weights = sample.fit.rows, sample.fit.observations.weights
    missing = np.full(len(rows.numbers), MISSING_BIN, np.uint8)
    coarse_bins = np.zeros((len(rows.numbers), MOST_BINS), np.uint8)
    all_edges = []
    for number, numbers in enumerate(rows.numbers):
        present = ~np.isnan(numbers) & (number not in ignored)
        count = min(most or _BINS, _COARSE_BINS) if number in clocks else most
        edges, masses = _cut(numbers[present], weights[present], count or _BINS, count or 2 * _BINS)
        all_edges.append(edges)
        coarse_ends = _group_ends(masses, 1.5 * _COARSE_BINS, _COARSE_BINS)
        coarse_bins[number, 1:] = 1 + coarse_ends.searchsorted(range(MOST_BINS - 1))
        if not present.any() or np.count_nonzero(~present) < min(_FEW_ROWS, 1 + len(present) // 1000):
            missing[number] = 1 + np.cumsum(masses).searchsorted(masses.sum() / 2)
    return Bins(tuple(all_edges), coarse_bins, missing)


def choose_fine_bins(sample: Sample, bins: Bins, strengths: np.ndarray) -> FineBins:
    """For the strongest numbers that have more to tell than their coarse bins."""
    order = np.argsort(-strengths, kind="stable").tolist()
    detailed = [number for number in order if len(bins.edges[number]) >= FINER * _COARSE_BINS]
    edges, medians = {}, []
    for number in sorted(detailed[:_FINE_NUMBERS]):
        numbers, weights = sample.fit.rows.numbers[number], sample.fit.observations.weights
        present = ~np.isnan(numbers)
        edges[number], _ = _cut(numbers[present], weights[present], MOST_FINE_BINS, MOST_FINE_BINS)
        median = int(edges[number].searchsorted(np.median(numbers[present])))
        medians.append(None if bins.missing[number] == MISSING_BIN else median)
    return FineBins(tuple(edges), tuple(edges.values()), tuple(medians))


def _cut(numbers: np.ndarray, weights: np.ndarray, bins: int, every_value_up_to: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges of bins of about equal weight, and those weights."""
    values, places = np.unique(numbers, return_inverse=True)
    masses = np.bincount(places, weights, len(values))
    lasts = _group_ends(masses, every_value_up_to, bins)
    edges = np.array([_between(values[last], values[last + 1]) for last in lasts], np.float64)
    return edges, np.bincount(lasts.searchsorted(np.arange(len(values))), masses)


def _group_ends(masses: np.ndarray, all_up_to: float, groups: int) -> np.ndarray:
    """Cut a run into groups of about equal mass; gives where each but the last ends. A spike counts as one."""
    if len(masses) <= all_up_to:
        return np.arange(len(masses) - 1)
    masses = without_spikes(masses, groups)
    middles = (np.cumsum(masses) - masses / 2) / masses.sum() * groups
    return np.flatnonzero(np.diff((middles + 1e-9).astype(int)))


def _between(low: float, high: float) -> float:
    """A round edge that reads well in a rule, and that float32's rounding does not carry a value across."""
    largest = float(np.finfo(np.float64).max)
    low, high = max(float(low), -largest), min(float(high), largest)
    half = high / 2 - low / 2
    if (low.is_integer() and half == 0.5) or half <= 0 or largest in (-low, high):
        return low
    edge = round(low + half, -int(np.floor(np.log10(half))))
    return edge if low <= edge < high else low


def choose_levels(sample: Sample, categories: Collection[int]) -> Levels:
    """Of those categories. Trees spend their splits badly on long-tailed ids, which target statistics serve better."""
    observations = sample.fit.observations
    texts = [sample.converted[place] for place, column in enumerate(sample.columns) if column.kind == "category"]
    chosen, all_keys, all_texts = [], [], []
    for category in sorted(categories):
        distinct, firsts, places = np.unique(sample.fit.rows.keys[category], True, True)
        masses = np.bincount(places, observations.weights)
        common = np.sort(np.argsort(-masses, kind="stable")[: min(_LEVELS, len(observations) - 1)])
        if len(distinct) > 1 and masses[common].sum() >= _COVERED * masses.sum():
            pairs = zip(distinct[common], texts[category].take(firsts[common]).to_pylist(), strict=True)
            chosen.append(category)
            all_keys.append(distinct[common])
            all_texts.append(tuple(None if key == MISSING_KEY else text for key, text in pairs))
    return Levels(np.array(chosen, np.intp), tuple(all_keys), tuple(all_texts))


def recurring_categories(sample: Sample) -> list[int]:
    """Not constants, nor row ids, whose weights could only memorise labels.

    A row id may have a few repeats, and one value for "unknown" besides the missing one.
    """
    recurring = []
    for category, keys in enumerate(sample.all.rows.keys):
        distinct, places = np.unique(keys, return_inverse=True)
        counts = np.sort(np.bincount(places, sample.observations.counts)[distinct != MISSING_KEY])[:-1]
        is_row_id = counts.sum() >= _ENOUGH_TO_RECUR and counts[counts > 1].sum() * sample.growth < 0.02 * counts.sum()
        if len(distinct) > 1 and not is_row_id:
            recurring.append(category)
    return recurring


def padded_fields(features: Sequence[Sequence[int]]) -> np.ndarray:
    padded = [[*fields, *[NO_FIELD] * (MOST_FIELDS - len(fields))] for fields in features]
    return np.array(padded, np.int32).reshape(-1, MOST_FIELDS)


def expected_distinct(fields: Fields, crosses: Sequence[Cross], growth: float) -> np.ndarray:
    """The values of each hashed feature in `growth` times the rows, by Heaps' law from those seen once."""
    expected = []
    for cross, padded in zip(crosses, padded_fields(crosses), strict=True):
        keys = fields.keys
        if cross[0] in fields.encoder.lists:
            keys = np.array(fields.encoder.items_of(padded, fields.rows, keys)[1])
            padded = np.arange(MOST_FIELDS) % len(keys)
        counts = np.unique(mixed(keys, padded[None]).astype(np.uint32), return_counts=True)[1]
        expected.append(max(len(counts), 1) + (counts == 1).sum() * (max(growth, 1.0) ** 0.8 - 1) / 0.8)
    return np.array(expected)


def share_buckets(parts: np.ndarray, distinct: np.ndarray, hash_bits: int | None) -> HashedFeatures:
    """Half of the buckets are shared evenly, and half by the number of values."""
    bits = hash_bits or (24 if distinct.sum() <= _MOST_WEIGHTS / 2 else 22)
    shares = (1 / max(len(parts), 1) + distinct / max(distinct.sum(), 1)) / 2
    sizes = (shares * 2**bits).astype(np.int64)
    return HashedFeatures(parts, np.cumsum(sizes) - sizes, sizes)


def expected_weights(buckets: HashedFeatures, distinct: np.ndarray) -> int:
    """How many buckets that many values will fill."""
    return int(np.sum(buckets.sizes * -np.expm1(-distinct / buckets.sizes)))
