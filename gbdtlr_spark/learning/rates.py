"""Choosing how fast the weights drift, by replaying the held-out rows: each batch is predicted, and then learned."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.posterior import DENSE_RATE, HASHED_RATE, INTERCEPT_RATE, Posterior
from gbdtlr_spark.learning.steps import LENGTHS, steps_for
from gbdtlr_spark.linear.loss import hessian_diagonal, loss_and_gradient
from gbdtlr_spark.linear.one_hot import OneHotMatrix
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.value import Model

_MOST_VALUES = 5_000_000  # rows × ones in a row
_FEWEST_ROWS = 30  # in a batch, on average
_FEWEST_BATCHES = 3
_LADDERS = {  # the rates to try, in this order
    DENSE_RATE: (0.3, 3.0, 10.0, 30.0, 100.0, 300.0),
    HASHED_RATE: (0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    INTERCEPT_RATE: (0.03, 0.3, 1.0, 3.0),
}
_DAMPINGS = (0.001, 0.01, 0.1, 1.0)
_STANDARD_ERRORS = 1.0  # by which a faster rate must win. Forgetting for no reason costs on every later row


def with_rates(model: Model, held: Labelled) -> LearningState:
    """The model's state, with its rates, damping and shocks. `held` is an even sample of a period's rows, in order."""
    state = model.learning
    every = -(-len(held) * model.layout.ones_per_row // _MOST_VALUES)
    usable = held.weights > 0 if state.period_time is None else (held.weights > 0) & np.isfinite(held.times)
    held = held[np.flatnonzero(usable)[::every]]
    if len(held) < _FEWEST_BATCHES * _FEWEST_ROWS:
        return state
    start = Posterior(model)
    replay, rates = _Replay(start, held, LENGTHS[0]), np.array(state.rates)
    for place, ladder in _LADDERS.items():
        trials = np.tile(rates, (1 + len(ladder), 1))
        trials[1:, place] = ladder
        rates = trials[_fastest_that_pays(replay, trials)]
    has_drift = bool((rates != state.rates).any())
    replays = [replay, *(_Replay(start, held, length) for length in LENGTHS[1:])]
    damping = [1.0]
    for replay in replays[1:]:
        choices = [each for each in _DAMPINGS if each <= damping[-1]] if has_drift else [1.0]
        damping.append(choices[_fastest_that_pays(replay, np.outer(choices, rates))])

    shocks, total = [], 0.0
    for replay, own in zip(replays, damping, strict=True):
        total = max(total, replay.shock() * replay.length)  # shocks average out no faster than independent ones
        is_followed = has_drift and own == 1
        shocks.append(0.0 if is_followed else total / replay.length)
    return replace(state, rates=rates.tolist(), damping=damping, shocks=shocks)


def _fastest_that_pays(replay: "_Replay", trials: np.ndarray) -> int:
    """Which of these rising rates to take."""
    chosen = 0
    for place in range(1, len(trials) if len(replay) >= _FEWEST_BATCHES else 0):
        gains = replay.losses(trials[chosen]) - replay.losses(trials[place])
        error = gains.std(ddof=1) * np.sqrt(len(gains))
        if gains.sum() > _STANDARD_ERRORS * error:
            chosen = place
        elif gains.sum() <= 0:
            break
    return chosen


@dataclass(frozen=True)
class _Step:
    examples: Labelled
    matrix: OneHotMatrix
    periods: float

    def loss(self, posterior: Posterior) -> float:
        losses, _ = loss_and_gradient(posterior.margins(self.matrix), self.examples.labels)
        return float(losses @ self.examples.weights)

    def sums(self, posterior: Posterior) -> np.ndarray:
        """The intercept's gradient and its second derivative."""
        margins, weights = posterior.margins(self.matrix), self.examples.weights
        return np.array(
            [weights @ loss_and_gradient(margins, self.examples.labels)[1], weights @ hessian_diagonal(margins)]
        )


class _Replay:
    """The rows in batches of one length. Rows of one time share a batch, as none of them could precede another."""

    def __init__(self, start: Posterior, held: Labelled, length: float) -> None:
        self._start = start
        self._losses: dict[tuple[float, ...], np.ndarray] = {}
        self._batches: list[list[_Step]] = []
        layout, state = start.model.layout, replace(start.model.learning, period_rows=len(held))
        if state.period_time is None:
            clock = np.arange(len(held)) / len(held)
        else:
            held = held[np.argsort(held.times, kind="stable")]
            clock = (held.times - held.times[0]) / state.period_time
        firsts = np.unique(clock // max(length, _FEWEST_ROWS / len(held)), return_index=True)[1]
        self.length = 1 / len(firsts)  # in periods
        for first, stop in pairwise([*firsts, len(held)]):
            batch = held[first:stop]
            state = replace(state, learned_until=held.times[max(first - 1, 0)])
            steps = steps_for(state, batch.times[0], batch.times[-1], len(batch))
            parts = [(step.of(batch), step.periods) for step in steps]
            self._batches.append([_Step(part, layout.matrix(part.rows), periods) for part, periods in parts])

    def __len__(self) -> int:
        return len(self._batches)

    def shock(self) -> float:
        """The variance of the batches' shifts from the model, beyond chance and beyond what lasts to the next one."""
        if len(self) < _FEWEST_BATCHES:
            return 0.0
        sums = np.array([sum(step.sums(self._start) for step in batch) for batch in self._batches])
        hessians = np.maximum(sums[:, 1], 1e-12)
        shifts = sums[:, 0] / hessians
        noise = self._start.model.learning.row_weight / hessians
        excess = (np.square(np.diff(shifts, axis=0)) - noise[1:] - noise[:-1]).mean(axis=1) / 2
        error = np.sqrt(3 * np.square(noise).mean() / len(excess))  # of their mean, were there no shocks
        return max(float(excess.mean() - _STANDARD_ERRORS * error), 0.0)

    def losses(self, rates: np.ndarray) -> np.ndarray:
        """Each batch's summed loss, before it is learned."""
        if tuple(rates) not in self._losses:
            self._losses[tuple(rates)] = self._replayed(rates)
        return self._losses[tuple(rates)]

    def _replayed(self, rates: np.ndarray) -> np.ndarray:
        posterior, losses = self._start.copy(), []
        posterior.rates = rates
        for batch in self._batches:
            losses.append(sum(step.loss(posterior) for step in batch))
            for step in batch:
                posterior.wait(step.periods)
                posterior.learn_matrix(step.matrix, step.examples.labels, step.examples.weights)
        return np.array(losses)
