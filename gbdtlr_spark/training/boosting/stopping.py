"""When to stop growing trees: once they no longer lower the held-out loss of a blend with the linear model.

The regression will learn what is additive anyway, so a log of ids needs few trees, and a table of numbers many.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from gbdtlr_spark.linear.loss import loss_and_gradient

_DOUBLING_GAIN = 0.016  # of the loss, that is worth doubling the time of training
_OTHER_ROUNDS = 2  # a training's other work, in rounds
_LEAST_NATS = 1.0  # for a round's gain to be more than luck
_ROUNDS_PER_PATIENCE = 8  # late gains are small beside their noise
_BEYOND_DOUBT = 10.0  # in nats: a round that misses so high a price is the last. Else the next gets a chance too.
_STEEP = 0.03  # while a round removes this share of the trees' own loss, they have yet to show what they can do
_BLEND_RIDGE = 10.0  # toward an even blend, for few held-out rows
_NEWTON_STEPS = 4


@dataclass
class Stopping:
    """For one class against the rest."""

    labels: np.ndarray
    weights: np.ndarray
    linear: np.ndarray  # the linear model's log-odds
    losses: list[float] = field(default_factory=list)  # before the first round, and after each
    own_losses: list[float] = field(default_factory=list)  # of the trees alone
    shares: list[float] = field(default_factory=list)  # the trees' coefficient in the blend

    def record(self, margins: np.ndarray) -> None:
        """The intercept is free too, since a shift of the base rate says nothing about trees."""
        x = np.column_stack([np.ones(len(margins)), margins, self.linear])
        centre = np.array([0.0, 0.5, 0.5])
        blend = centre.copy()
        for _ in range(_NEWTON_STEPS):
            p = expit(x @ blend)
            gradient = x.T @ (self.weights * (p - self.labels)) + _BLEND_RIDGE * (blend - centre)
            hessian = x.T @ (x * (self.weights * p * (1 - p))[:, None]) + _BLEND_RIDGE * np.eye(3)
            blend -= np.linalg.solve(hessian, gradient)
        losses, _ = loss_and_gradient((x @ blend)[:, None], self.labels)
        self.losses.append(float(losses @ self.weights + _BLEND_RIDGE / 2 * np.sum((blend - centre) ** 2)))
        self.own_losses.append(float(loss_and_gradient(margins[:, None], self.labels)[0] @ self.weights))
        self.shares.append(float(blend[1]))

    @property
    def best_rounds(self) -> int:
        """How many to keep. Their time is spent, so each need only gain more than luck would."""
        return int(np.argmin(self.losses + _LEAST_NATS * np.arange(len(self.losses))))

    @property
    def is_over(self) -> bool:
        """Each round has a price, by the share of the time that it adds. The last few have not paid theirs."""
        rounds = len(self.losses) - 1
        shares_of_time = 1 / (_OTHER_ROUNDS + np.arange(rounds + 1))
        prices = np.maximum(_DOUBLING_GAIN * min(self.losses) * shares_of_time, _LEAST_NATS)
        unpaid = rounds - np.argmin(self.losses + prices.cumsum())
        patience = (1 if prices[-1] > _BEYOND_DOUBT else 2) + rounds // _ROUNDS_PER_PATIENCE
        return not (unpaid < patience or self.own_losses[-1] < (1 - _STEEP) * self.own_losses[-2])
