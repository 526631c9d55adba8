"""How uncertain a row's log-odds are: the variances of its weights, added up."""

import numpy as np

from gbdtlr_spark.learning.prior import Prior
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.rows import Rows


class Uncertainty:
    def __init__(self, model: Model) -> None:
        layout, weights, unit = model.layout, model.weights, model.learning.row_weight
        prior, count = Prior.of(model), weights.columns.searchsorted(layout.first_bucket)
        self._layout = layout
        evidence = np.zeros((layout.first_bucket, model.outputs))
        evidence[weights.columns[:count]] = weights.precision[:count]
        self._dense = unit / (prior.dense[:, None] + prior.overlap * evidence)
        self._known = ColumnSet.of(weights.columns[count:], layout.width)
        # The last line serves rank -1: a value that has no weight, and so has its prior's variance.
        self._evidence = np.pad(weights.precision[count:], [(0, 1), (0, 0)]) / unit
        self._prior = prior.hashed / unit

    def margin_std(self, rows: Rows) -> np.ndarray:
        """(rows, outputs), as the margins are."""
        matrix = self._layout.matrix(rows)
        variances = self._dense[matrix.codes + matrix.starts[:, None]].sum(axis=0)
        variances += self._hashed(matrix.hashed).sum(axis=0)
        if matrix.items is not None:
            items = matrix.items.tocoo()
            np.add.at(variances, items.row, np.square(items.data)[:, None] * self._hashed(items.col))
        return np.sqrt(variances)

    def _hashed(self, columns: np.ndarray) -> np.ndarray:
        features = self._layout.encoder.hashed.feature_of(columns - self._layout.first_bucket)
        return 1 / (self._prior[features][..., None] + self._evidence[self._known.ranks(columns)])
