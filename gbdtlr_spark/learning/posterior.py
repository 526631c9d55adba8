"""The one update. Each weight has a mean and a variance, and a batch of rows is one step of a Bayesian filter.

A weight's precision, or inverse variance, is its prior's λ plus h, the Hessian's diagonal of the rows learned. A step:

1. The variance grows by rate / λ for each period since it last did, and levels off as it nears 1 / λ.
2. The new means minimise the batch's summed loss plus Σ ½ (λ + h)(w − mean)².
3. The diagonal of the batch's Hessian is added to h.

Only the weights that occur in the batch are touched. Step 2 sees an objective, so the rows may be anywhere.
"""

from copy import copy, deepcopy
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.learning.prior import Prior
from gbdtlr_spark.learning.slots import ABSENT, SlotIndex
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.gradient_sum import GradientAggregator
from gbdtlr_spark.linear.objective import INTERCEPT, LocalObjective, Objective, Penalty
from gbdtlr_spark.linear.one_hot import OneHotMatrix
from gbdtlr_spark.linear.solver import Problem, solve
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model, Weights

INTERCEPT_RATE, DENSE_RATE, HASHED_RATE = range(3)  # the places in `LearningState.rates`

# Under drift, training penalises bins and leaves hard, just where they must move. So their variance levels off later.
_DENSE_ROOM = 16
_TOLERANCE = 0.01  # of the decrease that the first step predicts
_MOST_PASSES = 30


@dataclass
class _Table:
    """One line for each slot. The columns before the buckets come first, each in the slot of its own number."""

    columns: np.ndarray
    means: np.ndarray  # (slots, outputs)
    evidence: np.ndarray  # (slots, outputs): h
    prior: np.ndarray  # λ
    clocks: np.ndarray  # when h was last brought up to date, in periods
    rows: np.ndarray  # how many rows had been learned when the column last occurred

    def taken(self, slots: np.ndarray) -> "_Table":
        return _Table(*(array[slots] for array in vars(self).values()))


class Posterior:
    """A model's weights, as it was trained, in a form that is updated in place."""

    def __init__(self, model: Model) -> None:
        self._prior = Prior.of(model)
        self.model = as_trained(model)
        self.rates = np.array(model.learning.rates)
        self._dense = dense = model.layout.first_bucket
        self._clock = self._rows = 0.0

        columns, zeros = np.arange(dense, dtype=np.int32), np.zeros((dense, model.outputs))
        self._table = _Table(columns, zeros, zeros.copy(), self._prior.dense, np.zeros(dense), np.zeros(dense))
        self._index = SlotIndex()
        self._index.placed(columns)
        weights = self.model.weights
        slots, _ = self._placed(weights.columns)
        self._table.means[slots] = weights.coefficients
        self._table.evidence[slots] = weights.precision
        if len(model.learning.idle):
            self._table.rows[dense : self._index.count] = -model.learning.idle

    @property
    def hashed_count(self) -> int:
        return self._index.count - self._dense

    def copy(self) -> "Posterior":
        other = copy(self)
        other._table, other._index = deepcopy((self._table, self._index))
        return other

    def margins(self, matrix: OneHotMatrix) -> np.ndarray:
        """For a matrix of the layout's own columns."""
        slots = self._index.found(_hashed_entries(matrix))
        hashed = np.where(slots[:, None] == ABSENT, 0.0, self._table.means.take(slots, axis=0))
        means = np.concatenate([self._table.means[: self._dense], hashed])
        return _renumbered(matrix, np.arange(self._dense, len(means), dtype=np.int32), len(means)) @ means

    def wait(self, periods: float) -> None:
        """Let time pass. Each weight's variance catches up when it is next used."""
        self._clock += periods

    def learn(self, objective: Objective, columns: np.ndarray, rows: int) -> int:
        """One step, on rows that use these columns, which start with all before the buckets. Returns its passes."""
        return self._step(objective, self._placed(columns)[0], rows)

    def learn_matrix(self, matrix: OneHotMatrix, labels: np.ndarray, weights: np.ndarray) -> int:
        """`learn`, for rows in this process."""
        if not len(labels):
            return 0
        hashed, places = self._placed(_hashed_entries(matrix))
        slots = np.append(np.arange(self._dense), hashed)
        matrix = _renumbered(matrix, places + self._dense, len(slots))
        block = Block(matrix, np.arange(len(slots)), labels.astype(np.uint8), weights)
        return self._step(LocalObjective(block), slots, len(labels))

    def evict(self, keep: int) -> None:
        """Keep so many hashed weights: those whose loss would cost most, by their size and by how lately they came."""
        hashed, table = np.arange(self._dense, self._index.count), self._table
        idle = self._rows - table.rows[hashed]
        worth = np.square(table.means[hashed]).sum(axis=1) / (idle + idle.mean() / 100 + 1)
        kept = hashed[np.lexsort((table.columns[hashed], -worth))[:keep]]
        self._table = table.taken(np.append(np.arange(self._dense), kept))
        self._index = SlotIndex()
        self._index.placed(self._table.columns)

    def weights(self) -> tuple[Weights, np.ndarray]:
        """All weights as they are now, and the rows since each hashed one of them occurred."""
        table, unused = self._table, self.model.weights.zeroed
        slots = np.argsort(table.columns[: self._index.count], kind="stable")
        weights = Weights.nonzero(table.columns[slots], table.means[slots], self._drifted(slots))
        zeroed = np.union1d(weights.zeroed, unused[self._index.found(unused) == ABSENT])
        hashed = self._index.found(weights.columns[weights.columns >= self._dense])
        return replace(weights, zeroed=zeroed), (self._rows - table.rows[hashed]).astype(np.float32)

    def _step(self, objective: Objective, slots: np.ndarray, rows: int) -> int:
        table, dense = self._table, self._dense
        evidence = self._drifted(slots)
        precision = evidence + table.prior[slots, None]
        precision[:dense] += (self._prior.overlap - 1) * evidence[:dense]
        fit = _Fit(objective, table.means.take(slots, axis=0))
        means, hessian = fit.solved(precision, self.model.regularization.l1)
        if ordering := self.model.ordering:
            means[:dense] = ordering.projected(means[:dense])

        self._rows += rows
        table.means[slots] = means
        table.evidence[slots] = evidence + hessian
        table.clocks[slots] = self._clock
        table.rows[slots] = self._rows
        return fit.passes

    def _drifted(self, slots: np.ndarray) -> np.ndarray:
        """h as it is now, for slots that start with all those before the buckets."""
        table, overlap = self._table, self._prior.overlap
        evidence = table.evidence.take(slots, axis=0)
        for some, rate, factor, room in (
            (slice(INTERCEPT, INTERCEPT + 1), self.rates[INTERCEPT_RATE], overlap, 1),
            (slice(INTERCEPT + 1, self._dense), self.rates[DENSE_RATE], overlap, _DENSE_ROOM),
            (slice(self._dense, None), self.rates[HASHED_RATE], 1, 1),
        ):
            if rate:
                prior = table.prior[slots[some], None]
                elapsed = self._clock - table.clocks[slots[some], None]
                variance = 1 / (prior + factor * evidence[some])
                variance -= (room / prior - variance) * np.expm1(-rate / room * elapsed)
                evidence[some] = (1 / variance - prior) / factor
        return evidence

    def _placed(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots of the distinct columns, and each column's place in those. A new one starts from its prior."""
        before = self._index.count
        distinct, slots, places = self._index.placed(columns)
        added, new = slice(before, self._index.count), distinct[slots >= before]
        if added.stop > len(self._table.columns):
            self._table = self._table.taken(np.minimum(np.arange(added.stop * 5 // 4), before - 1))
        table = self._table
        table.columns[added] = new
        table.means[added] = table.evidence[added] = 0.0
        table.prior[added] = self._prior.hashed[self.model.layout.encoder.hashed.feature_of(new - self._dense)]
        table.clocks[added] = self._clock
        table.rows[added] = self._rows
        return slots, places


def _hashed_entries(matrix: OneHotMatrix) -> np.ndarray:
    return matrix.hashed.ravel() if matrix.items is None else np.append(matrix.hashed, matrix.items.indices)


def _renumbered(matrix: OneHotMatrix, numbers: np.ndarray, width: int) -> OneHotMatrix:
    """With a new column number for each of `_hashed_entries`."""
    hashed, items = numbers[: matrix.hashed.size].reshape(matrix.hashed.shape), matrix.items
    if items is not None:
        items = csr_array((items.data.copy(), numbers[hashed.size :], items.indptr), (matrix.shape[0], width))
    return replace(matrix, hashed=hashed, width=width, items=items)


class _Fit:
    """The batch's objective, which remembers its last pass so that none is repeated."""

    def __init__(self, objective: Objective, start: np.ndarray) -> None:
        self._objective = objective
        self._at, self._sums = start, objective(start, True)
        self.passes = 1

    def __call__(self, coefficients: np.ndarray, with_hessian: bool) -> GradientAggregator:
        if coefficients is not self._at or (with_hessian and self._sums.hessian is None):
            self._at, self._sums = coefficients, self._objective(coefficients, with_hessian)
            self.passes += 1
        return self._sums

    def solved(self, precision: np.ndarray, l1: float) -> tuple[np.ndarray, np.ndarray]:
        """The new means, and the diagonal of the batch's Hessian there."""
        first, start = self._sums, self._at
        centre = start
        if l1:  # it has pulled the weights in once already. Undo that, or every step would pull again
            centre = start + l1 * np.sign(start) / precision
            centre[INTERCEPT] = start[INTERCEPT]
        penalty = Penalty(precision / first.weight, l1 / first.weight, centre)
        # A small batch can lower its loss by very little, so a tolerance relative to the loss would ignore it.
        decrease = float(np.sum(np.square(first.gradient) / (precision + first.hessian)))
        tolerance = _TOLERANCE * min(decrease / max(first.loss, 1e-300), _TOLERANCE)
        means = solve(Problem(self, penalty), start, tolerance=tolerance, max_passes=_MOST_PASSES).coefficients
        hessian = self(means, True).hessian
        assert hessian is not None
        return means, hessian
