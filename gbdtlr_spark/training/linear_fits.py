"""The two fits on the cluster: the one that is measured, and the one that is served."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.holdout.split import Split
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.solver import Solution
from gbdtlr_spark.progress import warn_of_early_stop
from gbdtlr_spark.report.verdict import cure_for
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.training.l1_path import walk_l1_path, with_l1
from gbdtlr_spark.training.linear_stage import LinearStage
from gbdtlr_spark.tuning.regression import SEARCH_TOLERANCE, Hyperparameters, Regression


@dataclass(frozen=True)
class LinearFit:
    chosen: Hyperparameters
    solution: Solution
    coefficients: np.ndarray
    precision: np.ndarray
    l1_path: list[dict[str, Any]] = field(default_factory=list)


def fit_without_held_rows(
    stage: LinearStage, fit: Regression, chosen: Hyperparameters, sample: Sample, config: Config
) -> LinearFit:
    linear = config.linear
    path: list[dict[str, Any]] = []
    if linear.l1 != "auto":
        chosen = with_l1(chosen, linear.l1 * sample.learned_weight)
    elif len(sample.held):
        chosen, path = walk_l1_path(fit, chosen)
    solution = fit.solve(chosen, max(SEARCH_TOLERANCE, linear.tolerance), linear.max_passes)
    stage.calibrate(fit, chosen, with_held=False)
    return LinearFit(chosen, solution, fit.coefficients.copy(), fit.precision, path)


def fit_on_all_rows(
    stage: LinearStage,
    fit: Regression,
    validated: LinearFit,
    sample: Sample,
    split: Split,
    sample_block: Block,
    config: Config,
) -> LinearFit:
    """The user's own validation rows stay out."""
    if split.learns_held_rows:
        fit = stage.with_held(sample, split, fit, sample_block)
    solution = fit.solve(validated.chosen, config.linear.tolerance, config.linear.max_passes)
    warn_of_early_stop(solution, f"Raise {cure_for(solution.stop_reason)}.")
    stage.calibrate(fit, validated.chosen, split.learns_held_rows)
    return LinearFit(validated.chosen, solution, fit.coefficients, fit.precision, validated.l1_path)
