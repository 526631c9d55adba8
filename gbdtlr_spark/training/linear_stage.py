"""The logistic regression on all rows: fit without the held-out rows, measure on them, then fit on all."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gbdtlr_spark.linear.directions import CorrectionPairs
from gbdtlr_spark.linear.gradient_sum import GradientAggregator
from gbdtlr_spark.linear.hessian import DENSE_COLUMNS, Hessian, measure_hessian
from gbdtlr_spark.linear.memory import check_memory
from gbdtlr_spark.linear.objective import INTERCEPT, Objective, Penalty
from gbdtlr_spark.linear.solver import Problem, Solution, solve
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.value import Weights
from gbdtlr_spark.progress import log_pass, warn_of_early_stop
from gbdtlr_spark.report.verdict import cure_for
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.settings.training import Linear
from gbdtlr_spark.spark.container import container_gb
from gbdtlr_spark.training.dataset import Dataset
from gbdtlr_spark.training.leaf_udf import RowReader, leaf_udf
from gbdtlr_spark.training.objective import DistributedObjective, used_columns
from gbdtlr_spark.tuning.sample import Sample
from gbdtlr_spark.tuning.shaping import Shaping

_CHEAP_PASS_ROWS = 100_000  # below this, a few more passes cost less than a large dense block of the Hessian
_VALIDATION_TOLERANCE = 10  # times the final fit's: its metrics are noisier than that anyway


def check_fits(weights: int, linear: Linear) -> None:
    cure = "Lower features.hash_bits or features.crosses, or raise linear.memory_gb or the driver's memory overhead."
    check_memory(weights, linear.l1 != 0, container_gb() if linear.memory_gb == "auto" else linear.memory_gb, cure)


@dataclass(frozen=True)
class Validated:
    """A fit without the held-out rows, and how it does on them."""

    solution: Solution
    sums: MetricsAccumulator

    @property
    def loss(self) -> float:
        return self.sums.metrics()["log_loss"]

    @property
    def nonzero(self) -> int:
        return int(np.count_nonzero(self.solution.coefficients.any(axis=1)))


class LinearStage:
    """Runs the leaf UDF once, and caches its blocks. A penalty is given as a function of the rows' total weight."""

    def __init__(self, dataset: Dataset, sample: Sample, layout: Layout, config: Config, caches: ExitStack) -> None:
        self.linear, method = config.linear, dataset.split.method
        reader = RowReader.of(dataset, sample, layout.encoder.unused, False)
        reader = replace(reader, folds=sample.folds if len(layout.encoder.statistics) else None)
        rates = np.append(config.sampling.negative_rate, reader.rates[1:])  # held-out rows are never down-sampled
        fit, held = (
            caches.enter_context(dataset.batches.map(partial(leaf_udf, each, layout)).cached())
            for each in (replace(reader, rates=rates), replace(reader, held=True))
        )
        self.fit_columns = used_columns(fit, layout.width)
        self.used = self.fit_columns if method == "none" else self.fit_columns | used_columns(held, layout.width)
        self.columns = self.used.members()
        check_fits(len(self.columns) * sample.offsets.shape[1], config.linear)

        self.has_held_rows = method != "none"
        self._fit = DistributedObjective(fit, self.used, caches)
        self._held = DistributedObjective(held, self.used, caches) if self.has_held_rows else self._fit
        self._all = (
            self._fit if method in ("none", "given") else DistributedObjective(fit.joined(held), self.used, caches)
        )
        total = float(dataset.weights.sum())
        self.fit_weight = total * float(sample.true_weights[sample.fit].sum() / sample.true_weights.sum())
        self.weight = self.fit_weight if self._all is self._fit else total

        block = replace(sample.block(layout), weights=sample.true_weights, offsets=None)
        ranks = self.used.ranks(block.columns)
        if ranks.min() < 0:
            block = replace(block, matrix=block.matrix.tocsr()[:, ranks >= 0])
        self._sample = replace(block, columns=ranks[ranks >= 0])
        self._dense_columns = DENSE_COLUMNS // (3 if dataset.distinct.sum() < _CHEAP_PASS_ROWS else 1)
        self._hessian: Hessian | None = None
        self._history = CorrectionPairs()
        self._ordering = Shaping.of(sample, config).ordering(layout)

    def measure(self, coefficients: np.ndarray) -> MetricsAccumulator:
        """On the held-out rows, or where there are none, on the training rows."""
        return self._held.metrics(coefficients)

    def held_sums(self, coefficients: np.ndarray) -> GradientAggregator:
        return self._held(coefficients, False)

    def measure_hessian(self, layout: Layout, boosted: np.ndarray, intercept: np.ndarray) -> None:
        """At the trees' own predictions, so that it need not wait for the sample's solution."""
        coefficients = np.zeros((len(self.columns), boosted.shape[1]))
        coefficients[INTERCEPT], coefficients[layout.first_leaf : layout.first_bucket] = intercept, boosted
        sums = self._fit(coefficients, True)
        assert sums.hessian is not None
        self._hessian = measure_hessian(sums.hessian / sums.weight, self._sample, coefficients, self._dense_columns)

    def fit_roughly(self, penalty: Penalty, start: np.ndarray) -> Solution:
        """Without the held-out rows."""
        return self._solve(self._fit, penalty, start, min(_VALIDATION_TOLERANCE * self.linear.tolerance, 1e-3))

    def validate(self, penalty: Callable[[float], Penalty], start: np.ndarray) -> Validated:
        solution = self.fit_roughly(penalty(self.fit_weight), start)
        return Validated(solution, self.measure(solution.coefficients))

    def finish(self, penalty: Callable[[float], Penalty], start: np.ndarray) -> Solution:
        solution = self._solve(self._all, penalty(self.weight), start, self.linear.tolerance)
        warn_of_early_stop(solution, f"Raise {cure_for(solution.stop_reason)}.")
        return solution

    def weights(self, solution: Solution, earlier_precision: np.ndarray | float = 0.0) -> Weights:
        precision = solution.hessian.diagonal * self.weight + earlier_precision
        return Weights.nonzero(self.columns, solution.coefficients, precision)

    def _solve(self, objective: Objective, penalty: Penalty, start: np.ndarray, tolerance: float) -> Solution:
        problem = Problem(objective, penalty, self._sample, self._dense_columns, self._ordering)
        solution = solve(
            problem,
            start,
            tolerance=tolerance,
            max_passes=self.linear.max_passes,
            hessian=self._hessian,
            history=self._history,
            on_pass=log_pass,
        )
        self._hessian = solution.hessian
        return solution
