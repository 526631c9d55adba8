"""How much less held-out rows tell than as many independent rows would."""

import numpy as np

from gbdtlr_spark.holdout.observations import Observations
from gbdtlr_spark.linear.loss import loss_and_gradient

NEIGHBOURS = 64  # rows so near in the order may depend on each other, as a user's rows or a row's copies do

_FEWEST_STRETCHES = 20  # to average over


def design_effect(held: Observations, margins: np.ndarray) -> float:
    """The variance of residuals summed over stretches of the order, over what independent rows would give (Kish)."""
    if len(held) < _FEWEST_STRETCHES:
        return 1.0
    _, gradients = loss_and_gradient(margins, held.labels)
    residuals = (gradients - np.average(gradients, axis=0, weights=held.true_weights)) * held.true_weights[:, None]
    stretch = min(NEIGHBOURS, len(held) // _FEWEST_STRETCHES)
    sums = np.add.reduceat(residuals, np.arange(0, len(held), stretch))
    return max(1.0, float(np.sum(sums**2) / max(np.sum(residuals**2), 1e-300)))
