"""What each part earns: a constant, the calibrated trees, the linear model and the hybrid, on the same rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.loss import constant_margins, loss_and_gradient
from gbdtlr_spark.linear.objective import LocalObjective, Penalty
from gbdtlr_spark.linear.solver import Problem, solve
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.tuning.sample import Sample


def calibrated(margins: np.ndarray, sample: Sample) -> np.ndarray:
    """Platt's scaling of the held rows' margins. Each half of them is scaled by a fit to the other."""
    x = csr_array(np.column_stack([np.ones(len(margins)), margins]))
    block = Block(x, np.arange(x.shape[1]), sample.labels[sample.held], sample.weights[sample.held], sample.offsets)
    totals = np.bincount(sample.labels[sample.fit], sample.weights[sample.fit], len(sample.rates))
    unscaled = np.vstack([constant_margins(totals) - sample.offsets, np.eye(margins.shape[1])])
    penalty = Penalty(np.full((x.shape[1], 1), 2 / len(margins)), centre=unscaled)
    result = x @ unscaled
    for half in (0, 1)[: len(margins) - 1]:
        other = block.take(slice(1 - half, None, 2))
        fitted = solve(Problem(LocalObjective(other), penalty, other), unscaled, tolerance=1e-6, max_passes=50)
        result[half::2] = (x @ fitted.coefficients)[half::2]
    return result


def ablation(sample: Sample, margins: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """Metrics on the held rows, with 95% intervals for the log loss and for its excess over the hybrid's."""
    labels, weights = sample.labels[sample.held], sample.true_weights[sample.held]
    totals = np.bincount(sample.labels[sample.fit], sample.true_weights[sample.fit], len(sample.rates))
    margins = {"constant": np.tile(constant_margins(totals), (len(labels), 1))} | margins
    losses = {name: loss_and_gradient(each, labels)[0] for name, each in margins.items()}

    def interval(values: np.ndarray) -> list[float]:
        mean = np.average(values, weights=weights)
        reach = 1.96 * np.linalg.norm(weights * (values - mean) / np.sqrt(sample.counts[sample.held])) / weights.sum()
        return [float(mean - reach), float(mean + reach)]

    return {
        name: MetricsAccumulator.of(each, labels, weights).metrics()
        | {"log_loss_interval": interval(losses[name]), "excess_interval": interval(losses[name] - losses["hybrid"])}
        for name, each in margins.items()
    }
