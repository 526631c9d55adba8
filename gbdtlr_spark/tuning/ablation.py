"""What each part earns: a constant, the trees, the linear model and the hybrid, on the same held-out rows."""

from typing import Any

import numpy as np

from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.linear.loss import constant_margins, loss_and_gradient
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator


def ablation(sample: Sample, margins: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """Metrics with 95% intervals, for the log loss and for its excess over the hybrid's."""
    fit, held = sample.fit.observations, sample.held.observations
    weights = held.true_weights
    constant = constant_margins(np.bincount(fit.labels, fit.true_weights, sample.classes))
    margins = {"constant": np.tile(constant, (len(held), 1))} | margins
    losses = {name: loss_and_gradient(each, held.labels)[0] for name, each in margins.items()}

    def interval(values: np.ndarray) -> list[float]:
        mean = np.average(values, weights=weights)
        reach = 1.96 * np.linalg.norm(weights * (values - mean) / np.sqrt(held.counts)) / weights.sum()
        return [float(mean - reach), float(mean + reach)]

    return {
        name: MetricsAccumulator.of(each, held.labels, weights, counts=held.counts).metrics()
        | {"log_loss_interval": interval(losses[name]), "excess_interval": interval(losses[name] - losses["hybrid"])}
        for name, each in margins.items()
    }
