"""An exact additive decomposition of a model's margins: by bin, leaf, id and cross, and by input column.

Each numeric feature, tree, id and cross is a one-hot group, so a constant can move between any group and the
intercept without changing a prediction. An effect is therefore a weight minus its group's mean, and the baseline
is the intercept plus those means. Means are weighted by each weight's stored precision, so they need no data.
"""

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.hashing import MOST_FIELDS, NO_FIELD
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.predictor import ActiveFeatures, Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.trees.forest import LEAF, Forest
from gbdtlr_spark.values.keys import MISSING_KEY

_CACHED_ROWS = 256
_FEWEST_ROWS, _MOST_ROWS = 2_000, 20_000
_MOST_ENTRIES = 10_000_000  # rows × weights in a row × outputs


def affordable_rows(model: Model) -> int:
    """How many rows to measure a whole model's effects on."""
    return int(np.clip(_MOST_ENTRIES // (model.layout.ones_per_row * model.outputs), _FEWEST_ROWS, _MOST_ROWS))


def spread_out(rows: int, most: int) -> np.ndarray:
    """Up to `most` of so many rows, in order. They are drawn at random, since a stride could keep step with a cycle."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def parents_of(forest: Forest) -> np.ndarray:
    """Each node's parent, or -1 for a root."""
    parents, splits = np.full(len(forest.feature), -1), np.flatnonzero(forest.feature != LEAF)
    parents[splits + 1] = parents[forest.right[splits]] = splits
    return parents


class Effects:
    """A model's centred weights, and how each is attributed to input columns."""

    def __init__(self, model: Model, predictor: Predictor) -> None:
        layout = model.layout
        self.predictor = predictor
        self.single = predictor.live_hashed[predictor.encoder.single]  # which feature each of `active.places` is
        self.listed = predictor.live_hashed[predictor.encoder.listed]  # and each of `active.items`
        encoder, weights = layout.encoder, model.weights
        count, precision = weights.columns.searchsorted(layout.first_bucket), weights.precision.sum(axis=1, dtype=float)
        stored = np.zeros(layout.first_bucket)
        stored[weights.columns[:count]] = precision[:count]

        starts = np.concatenate([[INTERCEPT], layout.bin_starts, layout.first_leaf + layout.forest.leaf_starts])
        groups = np.repeat(np.arange(len(starts)), np.diff(starts, append=layout.first_bucket))
        total = max(np.bincount(groups, stored).max(), 1e-12)
        masses = _masses(stored, groups, total)
        means = _group_sums(groups, masses[:, None] * model.dense_weights, len(starts))
        for number, source in enumerate(encoder.numbers):
            if source.column.name in encoder.training_only:  # the same in every row, so part of the baseline
                means[1 + number] = model.dense_weights[starts[1 + number] + encoder.bins.missing[number]]
        self._starts = np.concatenate([predictor.bin_starts, predictor.leaf_starts])
        self.dense = model.dense_weights - means[groups]

        buckets = weights.columns[count:] - layout.first_bucket
        features, hashed = encoder.hashed.feature_of(buckets), weights.coefficients[count:]
        totals = np.maximum(np.bincount(features, precision[count:], len(encoder.hashed)), total)
        self._means = _group_sums(features, precision[count:, None] * hashed, len(totals)) / totals[:, None]
        self._means[encoder.listed] = 0.0  # a list is no one-hot group: its baseline is the empty list
        for feature, field in enumerate(encoder.hashed.fields[:, 0]):
            if encoder.fields[field].column.name in encoder.training_only:
                missing = encoder.hashed.of_one(feature, np.array([MISSING_KEY], np.uint64))
                self._means[feature] = predictor.hashed[:, predictor.places(missing)[0]]
        self.baseline = means.sum(axis=0) + self._means.sum(axis=0)

        indices = {column: index for index, column in enumerate(encoder.columns)}
        field_columns = np.array([indices[field.column] for field in encoder.fields])
        input_shares = np.zeros((len(encoder.tree_inputs), MOST_FIELDS))  # a cross's statistic is split evenly
        input_columns = np.zeros(input_shares.shape, np.intp)
        for line, sources in enumerate(encoder.tree_inputs):
            input_shares[line, : len(sources)] = 1 / len(sources)
            input_columns[line, : len(sources)] = [indices[source.column] for source in sources]
        self._hashed_columns = [field_columns[fields[fields != NO_FIELD]] for fields in encoder.hashed.fields]
        bins, first = np.arange(INTERCEPT + 1, layout.first_leaf), layout.first_leaf
        attributions = [(bins, input_columns[groups[bins] - 1, 0], self.dense[bins])]
        for leaves, inputs, steps in _path_attributions(layout.forest, self.dense[first:], masses[first:]):
            for columns, shares in zip(input_columns[inputs].T, input_shares[inputs].T, strict=True):
                some = shares > 0
                attributions.append((leaves[some] + first, columns[some], steps[some] * shares[some, None]))
        rows, columns, values = map(np.concatenate, zip(*attributions, strict=True))
        self._attributions = [
            csr_array((each, (rows, columns)), (layout.first_bucket, len(indices))) for each in values.T
        ]

    def dense_indices(self, active: ActiveFeatures) -> np.ndarray:
        """(numbers + trees, rows): indices in `dense`."""
        return np.concatenate([active.bins, active.leaves]) + self._starts[:, None]

    def hashed(self, feature: int | np.ndarray, places: np.ndarray) -> np.ndarray:
        """(places, outputs): the effects of ids or crosses."""
        return self.predictor.hashed.T[places] - self._means[feature]

    def by_column(self, active: ActiveFeatures, output: int) -> np.ndarray:
        """(columns, rows), adding up to each row's margin minus the baseline. A cross is split evenly."""
        shares = self._attributions[output]
        sums = np.empty((shares.shape[1], active.bins.shape[1]))
        codes = np.concatenate([active.bins, active.leaves])
        bounds, columns = shares.indptr.astype(np.uint32), shares.indices.astype(np.uint32)
        _sum_shares(sums, self._starts, codes, shares.data, bounds, columns)
        weights = self.predictor.hashed[output]
        for feature, places in zip(self.single, active.places, strict=True):
            _add_evenly(sums, self._hashed_columns[feature], weights, places, self._means[feature, output])
        for feature, (items, places) in zip(self.listed, active.items, strict=True):
            effect = items.sums(weights[places, None])[:, 0]
            for column in (own := self._hashed_columns[feature]):
                sums[column] += effect / len(own)
        return sums


@compiled
def _sum_shares(
    sums: np.ndarray, starts: np.ndarray, codes: np.ndarray, shares: np.ndarray, bounds: np.ndarray, columns: np.ndarray
) -> None:
    """Set `sums`, (columns, rows), to the sum of each row's lines of a CSR matrix. Those are `starts` + `codes`."""
    by_row = np.empty((_CACHED_ROWS, len(sums)))
    for first in range(0, sums.shape[1], _CACHED_ROWS):
        count = min(_CACHED_ROWS, sums.shape[1] - first)
        by_row[:] = 0.0
        for term in range(len(codes)):
            own_bounds = bounds[starts[term] :]
            for row, code in enumerate(codes[term, first : first + count]):
                own = by_row[row]
                for entry in range(own_bounds[code], own_bounds[code + np.uint64(1)]):
                    own[columns[entry]] += shares[entry]
        sums[:, first : first + count] = by_row[:count].T


@compiled
def _add_evenly(sums: np.ndarray, columns: np.ndarray, weights: np.ndarray, places: np.ndarray, mean: float) -> None:
    """To those columns of `sums`, (columns, rows), add equal shares of each row's weight less the mean."""
    share = 1 / len(columns)
    for column in columns:
        own = sums[column]
        for row, place in enumerate(places):
            own[row] += (weights[place] - mean) * share


def _group_sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(groups, each, count) for each in values.T])


def _masses(stored: np.ndarray, groups: np.ndarray, total: float) -> np.ndarray:
    """Each column's share of its group. A zero weight has no stored precision, so those share what is left."""
    left = (total - np.bincount(groups, stored)) / np.maximum(np.bincount(groups, stored == 0), 1)
    masses = np.where(stored > 0, stored, left[groups]) + total * 1e-9
    return masses / np.bincount(groups, masses)[groups]


def _path_attributions(forest: Forest, effects: np.ndarray, masses: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Attribute each leaf's effect to the splits above it: each gets its change of the mean effect (Saabas's method).

    Returns (leaves, the splits' features, steps) for each height above the leaves.
    """
    parents, leaves = parents_of(forest), np.flatnonzero(forest.feature == LEAF)
    heights, members, nodes = [], np.arange(len(leaves)), leaves
    mass, sums = np.zeros(len(parents)), np.zeros((len(parents), effects.shape[1]))
    while len(nodes):
        mass += np.bincount(nodes, masses[members], len(parents))
        sums += _group_sums(nodes, masses[members, None] * effects[members], len(parents))
        below_root = parents[nodes] >= 0
        heights.append((members[below_root], nodes[below_root]))
        members, nodes = members[below_root], parents[nodes[below_root]]
    means = sums / mass[:, None]
    return [
        (members, forest.feature[parents[nodes]], means[nodes] - means[parents[nodes]]) for members, nodes in heights
    ]
