"""Choosing all hyperparameters of the regression at once, by the gradient of the held-out loss.

At the optimum w, a change of the objective's gradient by δ moves w by −H⁻¹δ. So one solve v = H⁻¹∇(held-out loss) gives
the gradient −vᵀδ for every hyperparameter. Each then moves against its gradient's sign, with a step that halves when
the sign flips (Rprop). A weak prior keeps a handful of held-out rows from moving them far.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.tuning.empirical_bayes import hashed_factors, hashed_groups, number_factors
from gbdtlr_spark.tuning.regression import Hyperparameters, Regression


class Move(NamedTuple):
    """A change of the hyperparameters: of each one's logarithm, but for the leaves' prior scale."""

    numbers: float
    smoothness: float
    ids: float
    crosses: float
    lists: float
    leaves: float
    leaf_prior_scale: float
    fading: float


# The first step of each.
_STEPS = Move(
    numbers=0.8, smoothness=0.8, ids=0.6, crosses=0.6, lists=0.9, leaves=1.2, leaf_prior_scale=0.15, fading=0.6
)
_SPREAD = 1.8  # the prior's standard deviation, in steps; twice that toward stronger penalties, which risk less
_GROWTH, _SHRINKAGE = 1.2, 0.5  # of a step, as Rprop's authors chose them
_WEAKEST, _STRONGEST = 0.03, 1e6  # penalties past these change no prediction
_WEAKEST_ON_BINS = 0.2  # a rarely missing number has only this between it and an infinite weight
_LARGEST_PRIOR_SCALE = 1.3  # stopping early leaves boosted values a little short
_FASTEST_FADING = 20.0  # about the latest tenth of the rows still count
_FADING_PRICE = 2.0  # in nats, for each unit of log(1 + rate): luck alone gains about one


@dataclass(frozen=True)
class Search:
    rounds: int
    pace: float  # the share of `_STEPS` to start with
    may_fade: bool
    design_effect: float  # of the held-out rows
    by_evidence: bool  # whether each feature's own penalty moves too
    least_gain: float = -np.inf  # a round that gains a smaller share of the loss is the last

    def __call__(self, fit: Regression, start: Hyperparameters) -> Hyperparameters:
        """Leaves `fit` at the solution for what it returns."""
        steps = self.pace * np.array(_STEPS)
        place, last_signs = np.zeros(len(steps)), np.zeros(len(steps))
        current = start
        tried: list[_Trial] = []
        for rounds_left in reversed(range(self.rounds)):
            fit.solve(current)
            precisions = _prior_precisions(Move(*place))
            sums = fit.held(fit.coefficients, False)
            loss = (
                sums.loss / self.design_effect
                + 0.5 * precisions @ place**2
                + _FADING_PRICE * np.log1p(current.fading_rate)
            )
            has_settled = bool(tried) and loss > (1 - self.least_gain) * tried[-1].loss
            tried.append(_Trial(loss, current, fit.coefficients))
            if has_settled or not rounds_left:
                break
            slopes = hypergradient(fit, current, sums.gradient / self.design_effect, self.may_fade)
            slopes = slopes._replace(fading=slopes.fading + _FADING_PRICE)
            signs = np.sign(np.array(slopes) + precisions * place)
            steps = steps * np.select([signs * last_signs > 0, signs * last_signs < 0], [_GROWTH, _SHRINKAGE], 1.0)
            current = moved(fit, current, Move(*(-signs * steps)))
            if self.by_evidence:
                current = _balanced(fit, current, tried[-1].chosen.regularization, self.design_effect)
            place, last_signs = place - signs * steps, signs
        best = min(tried, key=lambda trial: trial.loss)
        fit.coefficients = best.coefficients
        return best.chosen


def _prior_precisions(place: Move) -> np.ndarray:
    """Fading has a price instead."""
    is_safer = np.array(place._replace(leaf_prior_scale=-place.leaf_prior_scale)) > 0
    return 1 / (_SPREAD * (1 + is_safer) * np.array(_STEPS._replace(fading=np.inf))) ** 2


class _Trial(NamedTuple):
    loss: float
    chosen: Hyperparameters
    coefficients: np.ndarray


def default_hyperparameters(layout: Layout) -> Hyperparameters:
    """About the middle of what the search finds on real tables."""
    sizes = layout.encoder.bins.sizes
    hashed = np.where(layout.encoder.hashed.is_cross, 20.0, 10.0)
    return Hyperparameters(Regularization(np.full(len(sizes), 5.0), 1.0 * sizes, hashed, 300.0, leaf_prior_scale=0.4))


def moved(fit: Regression, old: Hyperparameters, move: Move) -> Hyperparameters:
    penalties = old.regularization
    hashed = np.exp([move.ids, move.crosses, move.lists] @ hashed_groups(fit.layout.encoder))
    regularization = replace(
        _scaled(penalties, np.exp(move.numbers), np.exp(move.smoothness), hashed),
        leaves=float(np.clip(penalties.leaves * np.exp(move.leaves), _WEAKEST, _STRONGEST)),
        leaf_prior_scale=float(np.clip(penalties.leaf_prior_scale + move.leaf_prior_scale, 0, _LARGEST_PRIOR_SCALE)),
    )
    fading_rate = np.expm1(np.log1p(old.fading_rate) + move.fading)
    return Hyperparameters(regularization, float(np.clip(fading_rate, 0.0, _FASTEST_FADING)))


def _balanced(fit: Regression, chosen: Hyperparameters, fitted_with: Regularization, doubt: float) -> Hyperparameters:
    factors = (*number_factors(fit, fitted_with, doubt), hashed_factors(fit, fitted_with, doubt))
    return replace(chosen, regularization=_scaled(chosen.regularization, *factors))


def _scaled(old: Regularization, numbers: np.ndarray, smoothness: np.ndarray, hashed: np.ndarray) -> Regularization:
    return replace(
        old,
        numbers=np.clip(old.numbers * numbers, _WEAKEST_ON_BINS, _STRONGEST),
        smoothness=np.clip(old.smoothness * smoothness, _WEAKEST, _STRONGEST),
        hashed=np.clip(old.hashed * hashed, _WEAKEST, _STRONGEST),
    )


def hypergradient(fit: Regression, chosen: Hyperparameters, held_gradient: np.ndarray, may_fade: bool) -> Move:
    """The held-out loss's slope along each part of a move."""
    layout, w = fit.layout, fit.coefficients
    penalty = fit.penalty(chosen.regularization)
    v = -fit.inverse_hessian_times(held_gradient, penalty)
    bins, leaves = slice(0, layout.first_leaf), slice(layout.first_leaf, layout.first_bucket)
    by_column = (v * penalty.l2 * (w if penalty.centre is None else w - penalty.centre)).sum(axis=1)
    by_feature = np.bincount(fit.bucket_features, by_column[layout.first_bucket :], len(layout.encoder.hashed))
    ids, crosses, lists = hashed_groups(layout.encoder) @ by_feature
    fading = 0.0
    if may_fade:
        by_rate = fit.rows.objective(fit.fading(chosen).derivative)(w, False).gradient
        fading = float(np.vdot(v, by_rate)) / fit.weight * (1 + chosen.fading_rate)
    return Move(
        numbers=by_column[bins].sum(),
        smoothness=float(np.vdot(v[bins], chosen.regularization.roughness(layout) @ w[bins])) / fit.weight,
        ids=ids,
        crosses=crosses,
        lists=lists,
        leaves=by_column[leaves].sum(),
        leaf_prior_scale=-float(np.vdot(v[leaves], penalty.l2[leaves] * fit.boosted)),
        fading=fading,
    )
