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

from gbdtlr_spark.learning.fit import Fit
from gbdtlr_spark.learning.prior import Prior
from gbdtlr_spark.learning.slots import ABSENT, SlotIndex
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.objective import INTERCEPT, LocalObjective, Objective
from gbdtlr_spark.linear.one_hot import OneHotMatrix
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model, Weights

INTERCEPT_RATE, DENSE_RATE, HASHED_RATE = range(3)  # the places in `LearningState.rates`

# Under drift, training penalises bins and leaves hard, just where they must move. So their variance levels off later.
_DENSE_ROOM = 16


@dataclass
class _Table:
    """One line for each slot. The columns before the buckets come first, each in the slot of its own number."""

    columns: np.ndarray
    means: np.ndarray  # (slots, outputs)
    dormant: np.ndarray  # (slots, outputs): where L1 holds a mean at zero, what it would otherwise be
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
        self._table = _Table(columns, zeros, zeros.copy(), zeros.copy(), self._prior.dense, *np.zeros((2, dense)))
        self._index = SlotIndex()
        self._index.placed(columns)
        weights = self.model.weights
        slots, _ = self._placed(weights.columns)
        self._table.means[slots] = weights.coefficients
        self._table.evidence[slots] = weights.precision
        if len(model.learning.idle):
            self._table.rows[dense : self._index.count] = -model.learning.idle
        if len(model.learning.dormant):
            slots, _ = self._placed(model.learning.dormant)
            self._table.dormant[slots] = model.learning.dormant_means
            self._table.evidence[slots] = model.learning.dormant_precision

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

    def learn(self, objective: Objective, columns: np.ndarray, rows: int, shock: float = 0.0) -> int:
        """One step, on rows that use these columns, which start with all before the buckets. Returns its passes.

        `shock` is the variance of a shift of all these rows' log-odds that will not last, such as a holiday's.
        """
        return self._step(objective, self._placed(columns)[0], rows, shock)

    def learn_matrix(self, matrix: OneHotMatrix, labels: np.ndarray, weights: np.ndarray, shock: float = 0.0) -> int:
        """`learn`, for rows in this process."""
        if not len(labels):
            return 0
        hashed, places = self._placed(_hashed_entries(matrix))
        slots = np.append(np.arange(self._dense), hashed)
        matrix = _renumbered(matrix, places + self._dense, len(slots))
        block = Block(matrix, np.arange(len(slots)), labels.astype(np.uint8), weights)
        return self._step(LocalObjective(block), slots, len(labels), shock)

    def evict(self, keep: int) -> None:
        """Keep so many hashed weights: those whose loss would cost most, by their size and by how lately they came."""
        hashed, table = np.arange(self._dense, self._index.count), self._table
        idle = self._rows - table.rows[hashed]
        worth = np.square(table.means[hashed]).sum(axis=1) / (idle + idle.mean() / 100 + 1)
        kept = hashed[np.lexsort((table.columns[hashed], -worth))[:keep]]
        self._table = table.taken(np.append(np.arange(self._dense), kept))
        self._index = SlotIndex()
        self._index.placed(self._table.columns)

    def weights(self) -> tuple[Weights, dict[str, np.ndarray]]:
        """All weights as they are now, and the fields of `LearningState` that go with them."""
        table, unused = self._table, self.model.weights.zeroed
        slots = np.argsort(table.columns[: self._index.count], kind="stable")
        evidence = self._drifted(slots)
        weights = Weights.nonzero(table.columns[slots], table.means[slots], evidence)
        zeroed = np.union1d(weights.zeroed, unused[self._index.found(unused) == ABSENT])
        hashed = self._index.found(weights.columns[weights.columns >= self._dense])
        is_dormant = table.dormant[slots].any(axis=1)
        return replace(weights, zeroed=zeroed), {
            "idle": (self._rows - table.rows[hashed]).astype(np.float32),
            "dormant": table.columns[slots[is_dormant]],
            "dormant_means": table.dormant[slots[is_dormant]],
            "dormant_precision": evidence[is_dormant].astype(np.float32),
        }

    def _step(self, objective: Objective, slots: np.ndarray, rows: int, shock: float) -> int:
        table, dense = self._table, self._dense
        evidence = self._drifted(slots)
        precision = evidence + table.prior[slots, None]
        precision[:dense] += (self._prior.overlap - 1) * evidence[:dense]
        # The shock is a second intercept. Only the sum of the two shows, and its move is shared by their variances.
        shock /= self.model.learning.row_weight
        lasting = 1 / (1 + shock * precision[INTERCEPT])
        precision[INTERCEPT] *= lasting
        start = table.means.take(slots, axis=0)
        centre = self._without_l1(slots, start, precision)
        fit = Fit(objective, start)
        means, sums = fit.solved(centre, precision, self.model.regularization.l1)
        assert sums.hessian is not None
        hessian = sums.hessian
        if self.model.regularization.l1:
            table.dormant[slots] = (means == 0) * (precision * centre - sums.gradient) / (precision + hessian)
        means[INTERCEPT] = start[INTERCEPT] + lasting * (means[INTERCEPT] - start[INTERCEPT])
        hessian[INTERCEPT] /= 1 + shock * hessian[INTERCEPT]
        if ordering := self.model.ordering:
            means[:dense] = ordering.projected(means[:dense])

        self._rows += rows
        table.means[slots] = means
        table.evidence[slots] = evidence + hessian
        table.clocks[slots] = self._clock
        table.rows[slots] = self._rows
        return fit.passes

    def _without_l1(self, slots: np.ndarray, means: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """The means without L1's pull, which would otherwise act anew in every step (as in FTRL, McMahan 2011)."""
        l1 = self.model.regularization.l1
        if not l1:
            return means
        centre = means + l1 * np.sign(means) / precision + self._table.dormant[slots]
        centre[INTERCEPT] = means[INTERCEPT]
        return centre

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
        table.means[added] = table.dormant[added] = table.evidence[added] = 0.0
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
