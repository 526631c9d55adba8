"""Whether a model's arrays agree with each other, so that a damaged one is refused before it scores."""

from collections.abc import Iterator
from typing import get_args

import numpy as np

from gbdtlr_spark.features.bins import MOST_BINS, MOST_FINE_BINS
from gbdtlr_spark.features.hashing import MOST_FIELDS, NO_FIELD
from gbdtlr_spark.features.statistics import OF_LABEL
from gbdtlr_spark.linear.loss import outputs_for
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.trees.forest import LEAF
from gbdtlr_spark.values.columns import MAX_COLUMNS, Kind
from gbdtlr_spark.values.keys import NORMALIZATION

_MOST_BUCKETS = 2**28


def inconsistency(model: Model) -> str | None:
    return next(
        (f"the {what} are out of range or of the wrong size" for what, holds in _checks(model) if not holds), None
    )


def _within(values: np.ndarray, low: float, high: float | np.ndarray) -> bool:
    return values.dtype.kind in "iu" and bool(((values >= low) & (values < high)).all())


def _rising(values: np.ndarray) -> bool:
    return values.ndim == 1 and bool((values[1:] > values[:-1]).all()) and not np.isnan(values).any()


def _checks(model: Model) -> Iterator[tuple[str, object]]:
    """Each may rely on those before it."""
    layout, weights, penalties = model.layout, model.weights, model.regularization
    encoder, forest = layout.encoder, layout.forest
    bins, levels, hashed = encoder.bins, encoder.levels, encoder.hashed
    yield (
        "columns",
        all(
            c.kind in get_args(Kind) and c.size > 0 and set(c.normalization) <= set(NORMALIZATION)
            for c in model.columns
        ),
    )
    yield "columns", 0 < sum(column.size for column in model.columns) <= MAX_COLUMNS
    numbers = len(encoder.numbers)
    yield (
        "bin edges",
        len(bins.edges) == numbers and all(_rising(each) and len(each) < MOST_BINS - 1 for each in bins.edges),
    )
    yield "bins", bins.coarse_bins.shape == (numbers, MOST_BINS) and bins.missing.shape == (numbers,)
    yield "bins", _within(bins.missing, 0, bins.sizes)
    yield (
        "levels",
        _within(levels.categories, 0, len(encoder.categories)) and len(levels.categories) == len(levels.keys),
    )
    yield (
        "levels",
        all(
            _rising(keys) and len(keys) == len(texts) < MOST_BINS
            for keys, texts in zip(levels.keys, levels.texts, strict=True)
        ),
    )
    yield (
        "hashed features",
        hashed.fields.shape == (len(hashed.starts), MOST_FIELDS) and hashed.sizes.shape == hashed.starts.shape,
    )
    yield (
        "hashed features",
        _within(hashed.fields, NO_FIELD, len(encoder.fields)) and _within(hashed.sizes, 1, _MOST_BUCKETS + 1),
    )
    yield "hashed features", _within(hashed.starts, 0, _MOST_BUCKETS - hashed.sizes + 1) and _rising(hashed.starts)
    fine, statistics = encoder.fine_bins, encoder.statistics
    yield (
        "fine bins",
        len(fine.numbers) == len(fine.edges) >= len(fine.medians)
        and all(_rising(each) and len(each) < MOST_FINE_BINS for each in fine.edges),
    )
    yield (
        "target statistics",
        statistics.fields.shape[1:] == (MOST_FIELDS,) and _within(statistics.fields, NO_FIELD, len(encoder.fields)),
    )
    yield (
        "target statistics",
        statistics.codes.shape == (1, len(statistics.keys) + 1, 2) and _within(statistics.codes, 0, MOST_BINS),
    )
    yield (
        "target statistics",
        statistics.numbers.shape == (len(statistics.fields),) and _within(statistics.numbers, OF_LABEL, numbers),
    )
    is_leaf = forest.feature == LEAF
    yield "trees", forest.feature.shape == forest.threshold.shape == forest.table_size.shape
    yield (
        "trees",
        _within(forest.feature, LEAF, len(encoder.tree_inputs)) and _within(forest.table_size, 0, MOST_BINS + 2),
    )
    yield (
        "trees",
        forest.table_size.sum() == len(forest.tables)
        and is_leaf.sum() == len(forest.values) == (~is_leaf).sum() + len(forest),
    )
    yield "trees", np.isfinite(forest.threshold[~is_leaf & (forest.table_size == 0)]).all()
    shape = (len(weights.columns), outputs_for(len(model.labels)))
    yield "weights", len(model.labels.classes) > 1 and weights.coefficients.shape == weights.precision.shape == shape
    yield "weights", all(_within(each, 0, layout.width) and _rising(each) for each in (weights.columns, weights.zeroed))
    yield "weights", np.isfinite(weights.coefficients).all() and np.isfinite(weights.precision).all()
    yield "penalties", (len(penalties.numbers), len(penalties.hashed)) == (numbers, len(hashed))
