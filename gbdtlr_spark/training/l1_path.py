"""`linear.l1 = "auto"`: the sparsest model on a path that is as good as the best."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbdtlr_spark.progress import log
from gbdtlr_spark.tuning.regression import Hyperparameters, Regression

_ALLOWED_EXCESS = 0.001  # of the held-out loss
_FIRST, _MOST_STEPS = 0.25, 16  # a strength of 1 is one that no id seen only once can overcome


def with_l1(chosen: Hyperparameters, l1: float) -> Hyperparameters:
    """`l1` is on the scale of the summed loss."""
    return replace(chosen, regularization=replace(chosen.regularization, l1=l1))


def walk_l1_path(fit: Regression, dense: Hyperparameters) -> tuple[Hyperparameters, list[dict[str, Any]]]:
    """Double the strength until the held-out loss gives way, then try once between the last two.

    Leaves `fit` at the solution for its choice. Also gives the path that was tried.
    """
    path: list[dict[str, Any]] = []
    kept, kept_l1 = fit.coefficients, 0.0

    def passes(l1: float) -> bool:
        fit.coefficients = kept
        fit.solve(with_l1(dense, l1))
        sums = fit.held(fit.coefficients, False)
        loss, nonzero = sums.loss / sums.weight, int(np.count_nonzero(fit.coefficients.any(axis=1)))
        path.append({"l1": l1 / fit.weight, "log_loss": loss, "nonzero": nonzero})
        log.info("  l1 %.3g: %s weights, validation loss %.5f", l1 / fit.weight, f"{nonzero:,}", loss)
        return loss <= (1 + _ALLOWED_EXCESS) * min(point["log_loss"] for point in path)

    for l1 in [0.0, *(_FIRST * 2.0 ** np.arange(_MOST_STEPS))]:
        if not passes(l1):
            between = (kept_l1 + l1) / 2
            if passes(between):
                kept, kept_l1 = fit.coefficients, between
            break
        kept, kept_l1 = fit.coefficients, l1
        if path[-1]["nonzero"] <= 1:
            break
    fit.coefficients = kept
    return with_l1(dense, float(kept_l1)), sorted(path, key=lambda point: point["l1"])
