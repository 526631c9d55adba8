"""The one update. Each weight has a mean and a variance, and a batch of rows is one step of a Bayesian filter.

A weight's prior precision λ is its L2 strength, and h is the diagonal of the Hessian of the rows learned. For a batch:

1. The variance 1/(λ + h) relaxes toward 1/λ, by the share 1 − exp(−rate · t), where t is the time since it last did.
2. The new means minimise the batch's summed loss plus Σ ½ (λ + h)(w − mean)².
3. The diagonal of the batch's Hessian is added to h.

Only the weights that occur in the batch are touched. Step 2 sees an objective, so the rows may be anywhere.
"""

from copy import copy, deepcopy
from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.gradient_sum import GradientAggregator
from gbdtlr_spark.linear.objective import INTERCEPT, LocalObjective, Objective, Penalty
from gbdtlr_spark.linear.solver import Problem, solve
from gbdtlr_spark.model.value import Model, Weights

INTERCEPT_RATE, DENSE_RATE, HASHED_RATE = range(3)  # the places in `LearningState.rates`

_WEAKEST_PRIOR = 0.1  # in observations. Without a penalty, one row could send a new id's weight anywhere
_DENSE_ROOM = 16  # prior variances. Under drift, training penalises bins and leaves hard, just where they must move
_FROZEN = 1e12
_TOLERANCE = 0.01  # of the decrease that the first step predicts
_MOST_PASSES = 30


def prior_precisions(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """λ for each column before the buckets, and for each hashed feature. The intercept's prior variance is 1."""
    layout, regularization, unit = model.layout, model.regularization, model.learning.row_weight
    dense = regularization.ridge(layout, np.arange(layout.first_bucket))[:, 0]
    dense[: layout.first_leaf] += regularization.roughness(layout).diagonal()
    dense[INTERCEPT] = unit
    return np.maximum(dense, _WEAKEST_PRIOR * unit), np.maximum(regularization.hashed, _WEAKEST_PRIOR * unit)


def overlap(model: Model) -> int:
    """How many of a row's columns are the intercept, bins and leaves.

    They say much the same, so a diagonal takes them for far less certain together than they are, and each small batch
    would shake the model. Their Hessian is at most this many times its diagonal, so they are held that much firmer.
    """
    return 1 + len(model.layout.bin_starts) + len(model.layout.forest)


@dataclass
class _Slots:
    """One line for each weight in memory. The columns before the buckets come first, each at its own number."""

    columns: np.ndarray
    means: np.ndarray  # (slots, outputs)
    evidence: np.ndarray  # (slots, outputs): h
    prior: np.ndarray  # λ
    clocks: np.ndarray  # when h was last brought up to date, in periods
    rows: np.ndarray  # how many rows had been learned when the column last occurred

    def taken(self, slots: np.ndarray) -> "_Slots":
        return _Slots(*(array[slots] for array in vars(self).values()))


class Posterior:
    """A model's weights, in a form that is updated in place. The model must read its training-only columns."""

    def __init__(self, model: Model, frozen: np.ndarray | None = None) -> None:
        """`frozen` are columns whose weights must stay as they are."""
        self.model, self.rates = model, np.array(model.learning.rates)
        self._dense, self._overlap = model.layout.first_bucket, overlap(model)
        dense_prior, self._hashed_prior = prior_precisions(model)
        self._frozen = frozen
        self._clock = self._rows = 0.0

        weights, columns = model.weights, np.arange(self._dense, dtype=np.int32)
        zeros = np.zeros((self._dense, model.outputs))
        self._slots = _Slots(columns, zeros, zeros.copy(), dense_prior, np.zeros(self._dense), np.zeros(self._dense))
        self._count = self._dense
        self._slot_of = np.full(model.layout.width, -1, np.int32)
        self._slot_of[columns] = columns
        slots = self._placed(weights.columns)
        self._slots.means[slots] = weights.coefficients
        self._slots.evidence[slots] = weights.precision
        if len(model.learning.idle):
            self._slots.rows[self._dense : self._count] = -model.learning.idle

    @property
    def hashed_count(self) -> int:
        return self._count - self._dense

    def means(self, columns: np.ndarray) -> np.ndarray:
        slots = self._slot_of[columns]
        return np.where(slots[:, None] < 0, 0.0, self._slots.means.take(slots, axis=0))

    def margins(self, block: Block) -> np.ndarray:
        return block.matrix @ self.means(block.columns)

    def copy(self) -> "Posterior":
        other = copy(self)
        other._slots, other._slot_of = deepcopy(self._slots), self._slot_of.copy()
        return other

    def wait(self, periods: float) -> None:
        """Let time pass. Each weight's variance catches up when it is next used."""
        self._clock += periods

    def learn_block(self, block: Block) -> int:
        """`learn`, for rows in this process."""
        if not len(block):
            return 0
        objective = LocalObjective(replace(block, columns=np.arange(len(block.columns))))
        return self.learn(objective, block.columns, len(block))

    def learn(self, objective: Objective, columns: np.ndarray, rows: int) -> int:
        """One step, on rows that use these rising columns, and all before the buckets. Returns its passes."""
        slots, table = self._placed(columns), self._slots
        evidence = self._drifted(slots)
        precision = evidence + table.prior[slots, None]
        precision[: self._dense] += (self._overlap - 1) * evidence[: self._dense]
        if self._frozen is not None:
            precision[np.isin(columns, self._frozen)] = _FROZEN
        step = _Step(objective, table.means.take(slots, axis=0))
        means, hessian = step.solved(precision, self.model.regularization.l1)

        self._rows += rows
        table.means[slots] = means
        table.evidence[slots] = evidence + hessian
        table.clocks[slots] = self._clock
        table.rows[slots] = self._rows
        if ordering := getattr(self.model, "ordering", None):
            table.means[: self._dense] = ordering.projected(table.means[: self._dense])
        return step.passes

    def evict(self, keep: int) -> None:
        """Keep so many hashed weights: those whose loss would cost most, by their size and by how lately they came."""
        hashed, table = np.arange(self._dense, self._count), self._slots
        idle = self._rows - table.rows[hashed]
        worth = np.square(table.means[hashed]).sum(axis=1) / (idle + idle.mean() / 100 + 1)
        kept = np.sort(hashed[np.argpartition(-worth, keep)[:keep]])
        self._slot_of[table.columns[hashed]] = -1
        self._slots = table.taken(np.append(np.arange(self._dense), kept))
        self._count = self._dense + keep
        self._slot_of[self._slots.columns] = np.arange(self._count)

    def weights(self) -> tuple[Weights, np.ndarray]:
        """All weights as they are now, and the rows since each hashed one of them occurred."""
        table = self._slots
        slots = np.argsort(table.columns[: self._count], kind="stable")
        weights = Weights.nonzero(table.columns[slots], table.means[slots], self._drifted(slots))
        zeroed = np.union1d(weights.zeroed, self.model.weights.zeroed[self._slot_of[self.model.weights.zeroed] < 0])
        hashed = self._slot_of[weights.columns[weights.columns >= self._dense]]
        return replace(weights, zeroed=zeroed), (self._rows - table.rows[hashed]).astype(np.float32)

    def _drifted(self, slots: np.ndarray) -> np.ndarray:
        """h as it is now, for slots that start with all those before the buckets."""
        table, dense = self._slots, self._dense
        evidence = table.evidence.take(slots, axis=0)
        prior = table.prior[slots, None]
        elapsed = self._clock - table.clocks[slots, None]
        for some, rate, factor, room in (
            (slice(INTERCEPT, INTERCEPT + 1), self.rates[INTERCEPT_RATE], self._overlap, 1),
            (slice(INTERCEPT + 1, dense), self.rates[DENSE_RATE], self._overlap, _DENSE_ROOM),
            (slice(dense, None), self.rates[HASHED_RATE], 1, 1),
        ):
            if rate:
                variance = 1 / (prior[some] + factor * evidence[some])
                variance -= (room / prior[some] - variance) * np.expm1(-rate / room * elapsed[some])
                evidence[some] = (1 / variance - prior[some]) / factor
        return evidence

    def _placed(self, columns: np.ndarray) -> np.ndarray:
        """The columns' slots. A new column gets one, with the prior's mean and variance."""
        slots = self._slot_of[columns]
        is_new = slots < 0
        new = columns[is_new]
        added = slice(self._count, self._count + len(new))
        if added.stop > len(self._slots.columns):
            self._slots = self._slots.taken(np.minimum(np.arange(added.stop * 5 // 4), self._count - 1))
        table = self._slots
        table.columns[added] = new
        table.means[added] = table.evidence[added] = 0.0
        table.prior[added] = self._hashed_prior[self.model.layout.encoder.hashed.feature_of(new - self._dense)]
        table.clocks[added], table.rows[added] = self._clock, self._rows
        self._slot_of[new] = slots[is_new] = np.arange(added.start, added.stop)
        self._count = added.stop
        return slots


class _Step:
    """The batch's objective, which remembers its first pass so that the solver need not repeat it."""

    def __init__(self, objective: Objective, start: np.ndarray) -> None:
        self._objective, self._start = objective, start
        self._first = objective(start, True)
        self.passes = 1

    def __call__(self, coefficients: np.ndarray, with_hessian: bool) -> GradientAggregator:
        if coefficients is self._start:
            return self._first
        self.passes += 1
        return self._objective(coefficients, with_hessian)

    def solved(self, precision: np.ndarray, l1: float) -> tuple[np.ndarray, np.ndarray]:
        """The new means, and the diagonal of the batch's Hessian there."""
        first, centre = self._first, self._start
        if l1:  # it has pulled the weights in once already. Undo that, or every step would pull again
            centre = centre + l1 * np.sign(centre) / precision
            centre[INTERCEPT] = self._start[INTERCEPT]
        penalty = Penalty(precision / first.weight, l1 / first.weight, centre)
        # A small batch can lower its loss by very little, so a tolerance relative to the loss would ignore it.
        decrease = float(np.sum(np.square(first.gradient) / (precision + first.hessian)))
        tolerance = _TOLERANCE * min(decrease / max(first.loss, 1e-300), _TOLERANCE)
        means = solve(Problem(self, penalty), self._start, tolerance=tolerance, max_passes=_MOST_PASSES)
        hessian = self(means.coefficients, True).hessian
        assert hessian is not None
        return means.coefficients, hessian
