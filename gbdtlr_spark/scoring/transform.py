"""Scoring on Spark: one Arrow function converts the values, walks the trees and adds the weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.spark.frames import check_unused, quoted, unused_name, with_computed
from gbdtlr_spark.values.rows import Rows


@dataclass(frozen=True)
class Scores:
    """A frame with a struct of a model's outputs, and their columns to hand to `select`."""

    frame: DataFrame
    name: str
    outputs: int

    @staticmethod
    def field(present: Sequence[str], outputs: int) -> T.StructField:
        doubles = [T.StructField(name, T.DoubleType()) for name in _names(outputs)[:-1]]
        return T.StructField(unused_name(present), T.StructType(doubles).add("best", T.IntegerType()))

    @property
    def margins(self) -> list[SparkColumn]:
        """The log-odds of the positive class, or each class's softmax input."""
        return [F.col(f"{self.name}.{name}") for name in _names(self.outputs)[: self.outputs]]

    @property
    def probabilities(self) -> list[SparkColumn]:
        return [F.col(f"{self.name}.{name}") for name in _names(self.outputs)[self.outputs : -1]]

    @property
    def best(self) -> SparkColumn:
        """The number of the likeliest class."""
        return F.col(f"{self.name}.best")

    def select(self, outputs: dict[str, SparkColumn], cure: str, metadata: dict[str, dict] | None = None) -> DataFrame:
        """The frame's own rows and columns, and the outputs after them."""
        check_unused(self.frame.columns, outputs, cure)
        named = [column.alias(name, metadata=(metadata or {}).get(name)) for name, column in outputs.items()]
        return self.frame.select("*", *named).drop(self.name)


def _names(outputs: int) -> list[str]:
    return [*(f"m{output}" for output in range(outputs)), *(f"p{k}" for k in range(max(outputs, 2))), "best"]


def score_struct(margins: np.ndarray) -> pa.StructArray:
    """What `Scores.field` describes."""
    probabilities = class_probabilities(margins)
    arrays = [*margins.T, *probabilities.T, probabilities.argmax(axis=1).astype(np.int32)]
    return pa.StructArray.from_arrays(arrays, _names(margins.shape[1]))


def label_of(model: Model, number: SparkColumn) -> SparkColumn:
    """That class in the label's own spelling and type."""
    return F.array(*(F.lit(text) for text in model.labels.texts))[number].cast(model.labels.type)


class BatchScorer:
    """What the executors get."""

    def __init__(self, model: Model) -> None:
        self.converter, self.predictor, self.drift = model.converter, Predictor(model), DriftCounter(model)
        self.distributions = model.distributions

    def __call__(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """The margins, and the counts of missing and unseen values."""
        rows, values = self.read(batch)
        return self.predictor.margins(rows), values

    def read(self, batch: pa.RecordBatch) -> tuple[Rows, np.ndarray]:
        converted = self.converter.converted(batch)
        rows = self.converter.rows(converted)
        return rows, self.drift.count(rows, converted)


def transform(frame: DataFrame, model: Model) -> Scores:
    table, scorer = Table.of(frame), BatchScorer(model)
    names, paths = model.converter.names_in(table.columns), {".".join(path): path for path, _ in table.leaves}
    field = Scores.field(frame.columns, model.outputs)

    def compute(*arrays: pa.Array) -> pa.Array:
        return score_struct(scorer(pa.record_batch(list(arrays), names))[0])

    return Scores(
        with_computed(frame, field, compute, [F.col(".".join(map(quoted, paths[name]))) for name in names]),
        field.name,
        model.outputs,
    )
