"""The model: one immutable value that Spark produces, and that everything else reads."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gbdtlr_spark.linear.ordering import Ordering
from gbdtlr_spark.model.distributions import Distributions
from gbdtlr_spark.model.labels import Labels
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.monotone import ordering_of
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.pickling import WithoutCaches


@dataclass(frozen=True)
class Weights:
    """Only the columns with a weight that is not zero."""

    columns: np.ndarray  # rising int32, in the layout's numbering
    coefficients: np.ndarray  # (columns, outputs)
    precision: np.ndarray  # (columns, outputs) float32: the summed loss's Hessian, which a refresh builds on
    zeroed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # columns that occurred, but L1 emptied

    @classmethod
    def nonzero(cls, columns: np.ndarray, coefficients: np.ndarray, precision: np.ndarray) -> "Weights":
        kept = coefficients.any(axis=1)
        return cls(columns[kept], coefficients[kept], precision[kept].astype(np.float32), columns[~kept])


@dataclass(frozen=True)
class Model(WithoutCaches):
    layout: Layout
    labels: Labels
    weights: Weights
    regularization: Regularization
    settings: dict[str, Any]  # the settings that it was trained with, where they are not the defaults
    missing_shares: dict[str, float] = field(default_factory=dict)  # by column, in training
    unseen_shares: dict[str, float] = field(default_factory=dict)  # by id: held-out rows whose value was new
    intercept_shift: tuple[float, ...] = ()  # by output: what stands in for the training-only columns
    learning: LearningState = field(default_factory=LearningState)
    distributions: Distributions = field(default_factory=Distributions)

    @cached_property
    def converter(self) -> Converter:
        data = self.settings.get("data", {})
        others = (*data.get("exclude", ()), *filter(None, [data.get("label"), data.get("weight_column")]))
        return Converter(self.columns, Notation.of(self.settings.get("input", {})), self.layout.encoder.unused, others)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.layout.encoder.columns

    @cached_property
    def ordering(self) -> Ordering | None:
        """The order that the weights of bins and leaves must keep, if any column is monotone."""
        return ordering_of(self.layout)

    @property
    def outputs(self) -> int:
        return self.weights.coefficients.shape[1]

    @cached_property
    def dense_weights(self) -> np.ndarray:
        """The weights of the intercept, the bins and the leaves, zeros included."""
        count = self.weights.columns.searchsorted(self.layout.first_bucket)
        dense = np.zeros((self.layout.first_bucket, self.outputs))
        dense[self.weights.columns[:count]] = self.weights.coefficients[:count]
        return dense
