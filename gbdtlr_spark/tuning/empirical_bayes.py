"""Within a group, each feature gets its own L2 strength, by empirical Bayes (MacKay 1992; Wood and Fasiolo 2017).

A penalty is right when the weights' cost under it equals the number of weights that the rows have settled.
This reads only fitting rows, so the validation rows choose a few numbers however many columns there are.
"""

import numpy as np

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.tuning.regression import Regression


def _factors(settled: np.ndarray, costs: np.ndarray, doubt: float) -> np.ndarray:
    """`doubt` is how many settled weights the belief is worth that a feature is like the others."""
    typical = costs.sum() / settled.sum() if costs.sum() > 0 and settled.sum() > 0 else 1.0
    return (np.maximum(settled, 0) + doubt) / (costs / typical + doubt)


def _hashed_evidence(fit: Regression, regularization: Regularization) -> tuple[np.ndarray, np.ndarray]:
    """For each id and cross: how many of its weights the rows have settled, and what its weights cost."""
    first, features, count = fit.layout.first_bucket, fit.bucket_features, len(regularization.hashed)
    precision = fit.precision[first:]
    settled = (precision / (precision + regularization.hashed[features, None])).sum(axis=1)
    costs = np.bincount(features, (fit.coefficients[first:] ** 2).sum(axis=1), count) * regularization.hashed
    return np.bincount(features, settled, count), costs


def hashed_groups(encoder: Encoder) -> np.ndarray:
    """(3, hashed features): which are ids, which are crosses, and which have a list."""
    has_list = np.isin(np.arange(len(encoder.hashed)), encoder.listed)
    return np.array([~encoder.hashed.is_cross & ~has_list, encoder.hashed.is_cross & ~has_list, has_list])


def hashed_factors(fit: Regression, regularization: Regularization, doubt: float) -> np.ndarray:
    settled, costs = _hashed_evidence(fit, regularization)
    factors = np.ones(len(settled))
    for group in hashed_groups(fit.layout.encoder):
        factors[group] = _factors(settled[group], costs[group], doubt)
    return factors


def number_factors(fit: Regression, regularization: Regularization, doubt: float) -> tuple[np.ndarray, np.ndarray]:
    """For the ridge and for the smoothness. A spiky column loosens both, and a gentle one tightens them."""
    layout, roughness = fit.layout, regularization.roughness(fit.layout)
    precision, outputs = fit.precision[: layout.first_leaf].mean(axis=1), fit.coefficients.shape[1]
    settled, costs = np.zeros((2, 2, len(layout.bin_starts)))
    for number, (start, size) in enumerate(zip(layout.bin_starts, layout.encoder.bins.sizes, strict=True)):
        own = slice(start, start + size)
        parts = np.array([regularization.numbers[number] * np.eye(size), roughness[own, own].toarray()])
        prior, w = parts.sum(axis=0), fit.coefficients[own]
        narrowing = np.linalg.inv(prior) - np.linalg.inv(prior + np.diag(precision[own]))
        settled[:, number] = outputs * (parts * narrowing).sum(axis=(1, 2))
        costs[:, number] = (parts @ w * w).sum(axis=(1, 2))
    return _factors(settled[0], costs[0], doubt), _factors(settled[1], costs[1], doubt)
