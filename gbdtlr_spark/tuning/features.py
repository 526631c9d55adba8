"""The features, as they are chosen on the sample's fitting rows: bins, levels, ids, crosses and target statistics."""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.statistics import TargetStatistics
from gbdtlr_spark.holdout.dependence import design_effect
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.holdout.sorting import is_named_as_time
from gbdtlr_spark.linear.loss import outputs_for
from gbdtlr_spark.metrics.accumulator import COARSE, MetricsAccumulator
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.tuning.crosses import Budget, Residuals, choose_crosses, strongest_fields
from gbdtlr_spark.tuning.encoding import (
    choose_bins,
    choose_fine_bins,
    choose_levels,
    expected_distinct,
    expected_weights,
    find_clocks,
    padded_fields,
    recurring_categories,
    share_buckets,
)
from gbdtlr_spark.tuning.fields import Cross, Fields
from gbdtlr_spark.tuning.memory import check_fits
from gbdtlr_spark.tuning.profile import entropies_alone
from gbdtlr_spark.tuning.regression import SampleRegression
from gbdtlr_spark.tuning.search import default_hyperparameters
from gbdtlr_spark.tuning.shaping import Shaping
from gbdtlr_spark.tuning.statistics import choose_statistics
from gbdtlr_spark.values.columns import name_key
from gbdtlr_spark.values.rows import number_sources

_CROSSES = 32  # each costs about 2% of a pass, and later ones gain little
_SCORECARD_CELLS = 150  # in a scorecard's one cross: a two-way table that fits a page


@dataclass(frozen=True)
class Features:
    encoder: Encoder  # its target statistics have keys, and as yet no sums
    shaping: Shaping
    entropies: np.ndarray  # of each field alone
    plain_margins: np.ndarray  # of the held-out rows, by a linear model without crosses
    plain_entropy: float  # that model's NE on the fitting rows
    design_effect: float  # of the held-out rows: what their evidence is divided by


def without_trees(sample: Sample, encoder: Encoder) -> SampleRegression:
    layout = Layout(replace(encoder, statistics=TargetStatistics()), Forest.joined([]))
    return SampleRegression(sample, layout, np.zeros((0, outputs_for(sample.classes))))


def choose_features(sample: Sample, config: Config, time: str | None, memory_gb: float | None) -> Features:
    """`time` names the column whose date is no feature, because new rows lie past all that were seen."""
    shaping = Shaping.of(sample, config)
    recurring = recurring_categories(sample)
    encoder = _binned(sample, config, shaping, recurring, time)
    entropies = entropies_alone(sample, encoder)
    budget = _cross_budget(config)
    if budget.crosses and budget.cells == np.inf:
        number_strengths = -entropies[len(encoder.categories) :]
        encoder = replace(encoder, fine_bins=choose_fine_bins(sample, encoder.bins, number_strengths))

    fields = Fields(encoder, sample.fit.rows)
    ids: list[Cross] = [(field,) for field in (*recurring, *encoder.lists)]
    distinct = expected_distinct(fields, ids, sample.growth)
    encoder = _with_hashed(encoder, ids, distinct, config)
    check_fits(expected_weights(encoder.hashed, distinct) * outputs_for(sample.classes), config.linear, memory_gb)
    plain = without_trees(sample, encoder)
    plain.solve(default_hyperparameters(plain.layout), tolerance=1e-3)

    usable = shaping.may_be_crossed(encoder, strongest_fields(fields, -entropies))
    usable = [field for field in usable if field >= len(encoder.categories) or field in recurring]
    counts = sample.fit.observations.counts
    crosses = choose_crosses(Residuals(plain, counts), fields, usable, budget)
    distinct = np.append(distinct, expected_distinct(fields, crosses, sample.growth))
    encoder = _with_hashed(encoder, [*ids, *crosses], distinct, config)
    if config.features.target_statistics and config.trees.count and sample.classes == 2:
        encoder = replace(
            encoder, statistics=choose_statistics(sample, fields, Residuals(plain, counts), usable, crosses)
        )
    margins = plain.held_margins()
    dependence = design_effect(sample.held.observations, margins)
    return Features(encoder, shaping, entropies, margins, _entropy_left(plain, sample), dependence)


def _entropy_left(plain: SampleRegression, sample: Sample) -> float:
    fit = sample.fit.observations
    margins = replace(plain.fit_block, offsets=None).margins(plain.coefficients)
    metrics = MetricsAccumulator.of(margins, fit.labels, fit.true_weights, COARSE).metrics()
    return float(metrics["normalized_entropy"] or 1.0)


def _cross_budget(config: Config) -> Budget:
    if config.features.crosses != "auto":
        return Budget(config.features.crosses)
    return Budget(1, _SCORECARD_CELLS) if config.trees.count == 0 else Budget(_CROSSES)


def _binned(sample: Sample, config: Config, shaping: Shaping, recurring: list[int], time: str | None) -> Encoder:
    clocks = find_clocks(sample)
    ignored = []  # the event's date, and other counts of time: new rows lie past all that were seen
    for number, source in enumerate(number_sources(sample.columns)):
        is_events = source.part == "time" and name_key(source.column.name) == name_key(time or "")
        if is_events or (number in clocks and (source.part == "time" or is_named_as_time(source.column.name))):
            ignored.append(number)
    most = None if config.features.bins == "auto" else config.features.bins
    return Encoder(
        sample.columns,
        choose_bins(sample, most, clocks, ignored),
        choose_levels(sample, recurring if config.trees.count else []),
        share_buckets(padded_fields([]), np.zeros(0), None),
        increasing=shaping.increasing,
        decreasing=shaping.decreasing,
    )


def _with_hashed(encoder: Encoder, features: list[Cross], distinct: np.ndarray, config: Config) -> Encoder:
    bits = None if config.features.hash_bits == "auto" else config.features.hash_bits
    return replace(encoder, hashed=share_buckets(padded_fields(features), distinct, bits))
