"""Choosing every group's penalty at once, by the gradient of the validation loss.

At the optimum w, a change of the penalty's gradient by δ moves w by −H⁻¹δ. So one solve v = H⁻¹∇(validation
loss) gives the slope −vᵀδ for every penalty. Each then moves against its slope's sign, with a step that
halves when the sign flips (Rprop).
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from gbdtlr_spark.linear.loss import hessian_product, predictions
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.strengths import Strengths, roughness
from gbdtlr_spark.tuning.local_fit import LocalFit

ROUNDS = 7
_BALANCING_ROUNDS = 4
_WIDEST_RATIO = 30.0

# Logarithms of the strengths for numbers, smoothness, leaves, ids and crosses; then the trust itself.
_START = np.array([*np.log([10.0, 30.0, 300.0, 10.0, 20.0]), 0.4])
_FIRST_STEPS = np.array([1.0, 1.0, 1.0, 0.7, 0.7, 0.2])
_LOWEST = np.array([*np.log([0.03, 0.03, 0.1, 0.03, 0.3]), 0.0])
_HIGHEST = np.array([*np.log([1e5] * 5), 1.2])


def default_strengths(layout: Layout) -> Strengths:
    return _strengths(_START, np.ones(len(layout.encoder.slots)), layout)


def _strengths(knobs: np.ndarray, ratios: np.ndarray, layout: Layout) -> Strengths:
    numbers, smoothness, leaves, ids, crosses = np.exp(knobs[:-1]).tolist()
    hashed = ratios * np.where(layout.encoder.slots.is_cross, crosses, ids)
    return Strengths(numbers, smoothness, leaves, float(knobs[-1]), tuple(hashed.tolist()))


def search_strengths(local: LocalFit, rounds: int = ROUNDS) -> Strengths:
    """Leaves `local` at the solution for the strengths that it returns."""
    layout = local.layout
    knobs, steps, last_signs = _START, _FIRST_STEPS, np.zeros(len(_START))
    ratios, tried = np.ones(len(layout.encoder.slots)), []
    for round in range(rounds if len(local.held) else 1):
        strengths = _strengths(knobs, ratios, layout)
        local.solve(strengths)
        if not len(local.held):
            return strengths
        loss, gradient = local.held_loss()
        tried.append((loss, strengths, local.coefficients))
        if round == rounds - 1:
            break
        signs = np.sign(_slopes(local, strengths, gradient))
        steps = steps * np.select([signs * last_signs > 0, signs * last_signs < 0], [1.2, 0.5], 1.0)
        knobs, last_signs = np.clip(knobs - signs * steps, _LOWEST, _HIGHEST), signs
        if round < _BALANCING_ROUNDS:
            ratios = _balanced(local, strengths, ratios)
    _, strengths, local.coefficients = min(tried, key=lambda each: each[0])
    return strengths


def _slopes(local: LocalFit, strengths: Strengths, held_gradient: np.ndarray) -> np.ndarray:
    layout, w, penalty = local.layout, local.coefficients, local.penalty(strengths)
    assert local.curvature is not None
    x, shares = local.fit.matrix.tocsr(), local.fit.weights[:, None] / local.weight
    p, approximate = predictions(local.fit.margins(w)), local.curvature.plus_penalty(penalty)

    def hessian(flat: np.ndarray) -> np.ndarray:
        vector = flat.reshape(w.shape)
        return x.T @ (shares * hessian_product(p, x @ vector)) + penalty.times(vector)

    size = (w.size, w.size)
    inverse = LinearOperator(size, lambda flat: approximate.solve(flat.reshape(w.shape)), dtype=float)
    solved = cg(LinearOperator(size, hessian, dtype=float), held_gradient.ravel(), rtol=0.1, maxiter=8, M=inverse)
    v = solved[0].reshape(w.shape)

    bins, leaves = slice(0, layout.first_leaf), slice(layout.first_leaf, layout.first_slot)
    by_column = (v * penalty.l2 * (w if penalty.centre is None else w - penalty.centre)).sum(axis=1)
    by_kind = np.bincount(layout.encoder.slots.is_cross[_features(local)], by_column[layout.first_slot :], 2)
    smoothness = np.vdot(v[bins], roughness(layout) @ w[bins])
    trust = -np.vdot(v[leaves], local.boosted)
    return -np.array(
        [by_column[INTERCEPT + 1 : layout.first_leaf].sum(), smoothness, by_column[leaves].sum(), *by_kind, trust]
    )


def _features(local: LocalFit) -> np.ndarray:
    first = local.layout.first_slot
    return local.layout.encoder.slots.feature_of(local.columns[first:] - first)


def _balanced(local: LocalFit, strengths: Strengths, ratios: np.ndarray) -> np.ndarray:
    """Within ids and within crosses, hold each feature back by how little it has shown (MacKay's update).

    This reads only fitting rows, so the validation rows choose six numbers however many columns there are.
    """
    assert local.curvature is not None
    first, features, current = local.layout.first_slot, _features(local), np.array(strengths.hashed)
    evidence = local.curvature.diagonal[first:] * local.weight
    settled = np.bincount(features, (evidence / (evidence + current[features, None])).sum(axis=1), len(current))
    squares = np.bincount(features, (local.coefficients[first:] ** 2).sum(axis=1), len(current)) * current
    ratios = ratios.copy()
    for kind in (False, True):
        group = local.layout.encoder.slots.is_cross == kind
        if squares[group].sum() > 0:
            typical = squares[group].sum() / settled[group].sum()
            ratios[group] *= (settled[group] + 2) / (squares[group] / typical + 2)
    return np.clip(ratios, 1 / _WIDEST_RATIO, _WIDEST_RATIO)
