"""The three searches for the regression's hyperparameters, each of which starts from the last one's choice."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.linear.loss import outputs_for
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.settings.training import Linear
from gbdtlr_spark.tuning.features import Features, without_trees
from gbdtlr_spark.tuning.regression import Hyperparameters, Regression, SampleRegression
from gbdtlr_spark.tuning.search import Search, default_hyperparameters

_ROUNDS = 6  # by then the steps have halved twice. A search that goes on later, or on all rows, has half as many.
_LATER_PACE = 0.7
_WORTH_A_PASS = 2.0  # times the sample's rows: a table so large is searched on all rows too
_LEAST_GAIN = 1e-3  # of the loss, for another round on all rows


@dataclass(frozen=True)
class Tuned:
    fit: SampleRegression
    chosen: Hyperparameters


@dataclass(frozen=True)
class Tuner:
    sample: Sample
    features: Features
    linear: Linear
    may_fade: bool

    def without_trees(self) -> Tuned:
        fit = without_trees(self.sample, self.features.encoder)
        usual = default_hyperparameters(fit.layout).regularization
        return self._on_sample(fit, Hyperparameters(usual.scaled(self.features.design_effect)), self._search)

    def with_trees(
        self, layout: Layout, leaf_values: Callable[[int], np.ndarray], share: float, linear: Tuned
    ) -> Tuned:
        """Features keep their own penalties: beside leaves grown on these rows, the evidence would mislead."""
        fit = SampleRegression(self.sample, layout, leaf_values(outputs_for(self.sample.classes)))
        fit.start_from(linear.fit)
        regularization = replace(linear.chosen.regularization, leaf_prior_scale=float(np.clip(share, 0.0, 1.0)))
        rounds = _ROUNDS // 2 if self._needs_all_rows else _ROUNDS
        search = replace(self._search, rounds=rounds, pace=_LATER_PACE, by_evidence=False)
        return self._on_sample(fit, replace(linear.chosen, regularization=regularization), search)

    def on_all_rows(self, fit: Regression, start: Hyperparameters) -> Hyperparameters:
        if not (self._is_on and self._needs_all_rows):
            return start
        return replace(self._search, rounds=_ROUNDS // 2, pace=_LATER_PACE, least_gain=_LEAST_GAIN)(fit, start)

    @property
    def _is_on(self) -> bool:
        return self.linear.l2 == "auto" and len(self.sample.held) > 0

    @property
    def _needs_all_rows(self) -> bool:
        return self.sample.growth > _WORTH_A_PASS

    @property
    def _search(self) -> Search:
        return Search(_ROUNDS, 1.0, self.may_fade, self.features.design_effect, by_evidence=True)

    def _on_sample(self, fit: SampleRegression, start: Hyperparameters, search: Search) -> Tuned:
        if self._is_on:
            return Tuned(fit, search(fit, start))
        if self.linear.l2 != "auto":
            plain = Regularization.uniform(self.linear.l2 * self.sample.learned_weight, fit.layout)
            if fit.ordering and fit.ordering.pairs is not None:  # else monotone trees would be held at zero
                plain = replace(plain, leaf_prior_scale=start.regularization.leaf_prior_scale)
            start = Hyperparameters(plain)
        fit.solve(start)
        return Tuned(fit, start)
