"""What each column is like, and how well it predicts the label alone."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.trees.forest import LEAF
from gbdtlr_spark.tuning.fields import Groups
from gbdtlr_spark.values.keys import MISSING_KEY

LEAK_ENTROPY = 0.25  # a column that is right about 24 times in 25, with even classes

_PRIOR_ROWS = (1.0, 20.0)  # for a strong column and for a weak one; the better counts


@dataclass(frozen=True)
class ColumnProfile:
    """Figures are the sample's."""

    name: str
    kind: str
    used: bool
    missing: float
    distinct: int
    bins: int
    hashed: bool
    in_trees: bool
    crosses: int
    entropy_alone: float


def entropies_alone(sample: Sample, encoder: Encoder) -> np.ndarray:
    """For each field, the normalized entropy of its smoothed class rates, leaving each row out of its own.

    Only fitting rows count, since this ranks the columns for crosses and statistics.
    """
    rows, observations = sample.fit.rows, sample.fit.observations
    labels, weights = observations.labels.astype(np.intp), observations.weights
    priors = np.bincount(labels, weights, sample.classes) / weights.sum()
    own_weights = weights / observations.counts
    entropies = []
    for keys in (*rows.keys, *encoder.bins.codes(rows.numbers)):
        groups = Groups.of(keys).codes
        cells = groups * sample.classes + labels
        alike = np.bincount(cells, weights)[cells] - own_weights
        others = np.bincount(groups, weights)[groups] - own_weights
        entropies.append(min(-weights @ np.log((alike + n * priors[labels]) / (others + n)) for n in _PRIOR_ROWS))
    return np.array(entropies) / max(-weights @ np.log(priors[labels]), 1e-300)


def describe_columns(sample: Sample, layout: Layout, entropies: np.ndarray) -> list[ColumnProfile]:
    """One entry for each input column, as `run.json` lists them."""
    rows, encoder, categories = sample.all.rows, layout.encoder, len(layout.encoder.categories)
    split_on = np.unique(layout.forest.feature[layout.forest.feature != LEAF])
    in_trees = {source.column for feature in split_on for source in encoder.tree_inputs[feature]}
    crosses = encoder.hashed.fields[encoder.hashed.is_cross]
    fields: dict[str, list[int]] = {}
    for field, source in enumerate(encoder.fields):
        fields.setdefault(source.column.name, []).append(field)
    described = []
    for column in encoder.columns:
        own = fields[column.name]
        is_category, plain = own[0] < categories, [field for field in own if field < encoder.lists.start]
        values = rows.keys[own[0]] if is_category else rows.numbers[own[0] - categories]
        missing = values == MISSING_KEY if is_category else np.isnan(values)
        described.append(
            ColumnProfile(
                name=column.name,
                used=column.name not in encoder.unused,
                kind=column.kind,
                missing=float(np.average(missing, weights=sample.observations.true_weights)),
                distinct=len(np.unique(values[~missing])),
                bins=0 if is_category else int(sum(encoder.bins.sizes[field - categories] - 1 for field in plain)),
                hashed=bool(np.isin(own, encoder.hashed.fields[~encoder.hashed.is_cross, 0]).any()),
                in_trees=column in in_trees,
                crosses=int(np.isin(crosses, own).any(axis=1).sum()),
                entropy_alone=float(entropies[plain].min()),
            )
        )
    return described
