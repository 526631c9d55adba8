"""How firmly a weight is held: by its prior's precision λ, and by h, the Hessian's diagonal of the rows learned."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.value import Model

_WEAKEST = 0.1  # in observations. Without a penalty, one row could send a new id's weight anywhere
_FROZEN = 1e15


@dataclass(frozen=True)
class Prior:
    """A weight's precision is λ + h for an id or a cross, and λ + `overlap` · h for the columns before the buckets.

    A row has `overlap` of those. They say much the same, so a diagonal takes them for far less certain together than
    they are, and each small batch would shake the model. Their Hessian is at most `overlap` times its diagonal.
    """

    dense: np.ndarray  # λ for each column before the buckets
    hashed: np.ndarray  # λ for each hashed feature
    overlap: int

    @classmethod
    def of(cls, model: Model) -> "Prior":
        """The intercept's prior variance is 1.

        Training-only columns are frozen: scoring stands in for them with one shift, which holds only while they stay.
        """
        layout, encoder, regularization = model.layout, model.layout.encoder, model.regularization
        dense = regularization.ridge(layout, np.arange(layout.first_bucket))[:, 0]
        dense[: layout.first_leaf] += regularization.roughness(layout).diagonal()
        dense[INTERCEPT] = model.learning.row_weight
        is_frozen = np.array([source.column.name in encoder.training_only for source in encoder.fields])
        frozen_numbers = is_frozen[len(encoder.categories) :][: len(encoder.numbers)]
        dense[INTERCEPT + 1 + np.flatnonzero(frozen_numbers.repeat(encoder.bins.sizes))] = _FROZEN
        hashed = np.where(is_frozen[encoder.hashed.fields[:, 0]], _FROZEN, regularization.hashed)
        weakest = _WEAKEST * model.learning.row_weight
        overlap = 1 + len(layout.bin_starts) + len(layout.forest)
        return cls(np.maximum(dense, weakest), np.maximum(hashed, weakest), overlap)
