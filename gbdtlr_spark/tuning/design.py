"""Every choice that is made on the sample, in order: bins, crosses, then penalties."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.slots import view_keys
from gbdtlr_spark.linear.loss import outputs_for
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.strengths import Strengths
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.tuning.boosting import Boosted
from gbdtlr_spark.tuning.crosses import Cells, Cross, choose_crosses
from gbdtlr_spark.tuning.encoding import (
    choose_bins,
    choose_levels,
    expected_distinct,
    expected_weights,
    padded_parts,
    recurring_categories,
    share_slots,
)
from gbdtlr_spark.tuning.local_fit import LocalFit
from gbdtlr_spark.tuning.parts import calibrated, compare_parts
from gbdtlr_spark.tuning.penalties import default_strengths, search_strengths
from gbdtlr_spark.tuning.profile import describe_columns, entropies_alone
from gbdtlr_spark.tuning.sample import Sample


@dataclass(frozen=True)
class Linear:
    """The model without its trees."""

    encoder: Encoder
    strengths: Strengths
    coefficients: np.ndarray
    held_margins: np.ndarray
    columns: list[dict[str, Any]]


@dataclass(frozen=True)
class Design:
    """What the fit on all rows starts from."""

    layout: Layout
    boosted: np.ndarray  # (leaves, outputs)
    strengths: Strengths  # in the user's weights
    columns: np.ndarray
    coefficients: np.ndarray
    parts: dict[str, dict[str, Any]]


class Designer:
    """`without_trees` needs no trees, so it can run while they grow."""

    def __init__(self, sample: Sample, config: Config, rows: int, weight: float) -> None:
        self.sample, self.config, self.growth = sample, config, rows / len(sample)
        self.outputs = outputs_for(len(sample.rates))
        self.total_weight = weight / sample.unit
        self.bins = choose_bins(sample, [config.data.time_column, config.window.column])
        self.views = view_keys(sample.rows.keys, self.bins.bands_of(self.bins.codes(sample.rows.numbers)))
        self.levels = choose_levels(sample)
        self.id_parts = padded_parts([(category,) for category in recurring_categories(sample)])
        self.distinct_ids = expected_distinct(self.views, self.id_parts, self.growth)

    @cached_property
    def plain_encoder(self) -> Encoder:
        return self._encoder([])

    @property
    def fewest_weights(self) -> int:
        return expected_weights(self.plain_encoder.slots, self.distinct_ids)

    def _encoder(self, crosses: list[Cross]) -> Encoder:
        parts, bits = padded_parts(crosses), self.config.features.hash_bits
        distinct = np.append(self.distinct_ids, expected_distinct(self.views, parts, self.growth))
        slots = share_slots(np.vstack([self.id_parts, parts]), distinct, None if bits == "auto" else bits)
        return Encoder(self.sample.columns, self.bins, self.levels, slots)

    def _treeless(self, encoder: Encoder) -> LocalFit:
        return LocalFit(self.sample, Layout(encoder, Forest.joined([])), np.zeros((0, self.outputs)))

    def _tuned(self, local: LocalFit, without_trees: Strengths | None = None) -> Strengths:
        l2 = self.config.linear.l2
        if l2 == "auto":
            return search_strengths(local, without_trees)
        strengths = Strengths.uniform(l2 * self.total_weight, local.layout)
        local.solve(strengths, tolerance=1e-3)
        return strengths

    def without_trees(self) -> Linear:
        sample, encoder = self.sample, self.plain_encoder
        entropies = entropies_alone(sample, encoder)
        if self.config.features.crosses:
            base = self._treeless(encoder)
            base.solve(default_strengths(base.layout), tolerance=1e-3)
            views = [Cells.of(keys) for keys in self.views[:-1, sample.fit]]
            encoder = self._encoder(choose_crosses(base, views, -entropies, self.config.features.crosses))
        local = self._treeless(encoder)
        strengths, columns = self._tuned(local), describe_columns(sample, encoder, entropies)
        return Linear(encoder, strengths, local.coefficients, self._held_margins(local), columns)

    def with_trees(self, linear: Linear, trees: Boosted) -> Design:
        sample, layout = self.sample, Layout(linear.encoder, trees.forest)
        local = LocalFit(sample, layout, trees.leaf_values(self.outputs))
        local.coefficients = np.insert(linear.coefficients, [layout.first_leaf], 0 * local.boosted, axis=0)
        strengths = self._tuned(local, linear.strengths)
        parts = {}
        if sample.has_held_rows:
            inputs = self.plain_encoder.encode(sample.rows[sample.held]).tree_inputs
            margins = {"trees": calibrated(trees.margins(inputs, self.outputs), sample)}
            parts = compare_parts(
                sample, margins | {"linear": linear.held_margins, "hybrid": self._held_margins(local)}
            )
        return Design(layout, local.boosted, strengths.scaled(sample.unit), local.columns, local.coefficients, parts)

    def _held_margins(self, local: LocalFit) -> np.ndarray:
        return replace(local.held, offsets=None).margins(local.coefficients)
