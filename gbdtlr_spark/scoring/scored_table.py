"""A table with its probabilities, predictions and reasons after its own columns."""

import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral
from operator import add

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.explain.reasons import Reasons
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.model.drift import drift_of, report_drift
from gbdtlr_spark.model.stability import GroupCounts, report_stability
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.scoring.transform import BatchScorer, label_of
from gbdtlr_spark.spark.frames import check_unused, unused_name
from gbdtlr_spark.values.columns import match_names

VERSION = "model_version"  # the key under which scores record the model that made them

_ALL_COUNT = 256  # partitions
_REASON = T.StructType().add("column", T.StringType()).add("effect", T.DoubleType())
_ADVERSE_REASON = T.StructType([*_REASON, T.StructField("value", T.StringType())])


@dataclass(frozen=True)
class Outputs:
    """What a scored table holds besides the probability."""

    keep: str | Sequence[str] | None = None  # the input columns; all of them if None
    reasons: int = 0
    threshold: float | None = None  # the prediction is positive above it; without one, it is the likeliest class
    version: str | None = None  # the model's, for the metadata of the probability's column
    version_column: str | None = None  # a column that holds it as well
    adverse: bool = False  # only reasons that raise the probability, each with the row's value

    def check(self, model: Model) -> None:
        if not (isinstance(self.reasons, Integral) and self.reasons >= 0):
            raise UserError(f"--reasons is {self.reasons!r}. It must be a whole number, such as 3.")
        if self.adverse and not self.reasons:
            raise UserError("--adverse says which reasons to list, but none are asked for. Add --reasons 4.")
        if self.adverse and len(model.labels) > 2:
            raise UserError(
                f"--adverse needs two classes, but the model has {len(model.labels)}. Leave it out, or train on the "
                "bad outcome against the rest with data.label_map."
            )
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UserError(f"--threshold is {self.threshold}. It must be a probability, from 0 to 1.")
        if self.threshold is not None and len(model.labels) > 2:
            raise UserError(f"--threshold needs two classes, but the model has {len(model.labels)}. Leave it out.")


class ScoredTable:
    """Every row, its columns, then `probability` and `prediction`. Writing it counts its `rows` and its drift."""

    def __init__(self, table: Table, model: Model, prefix: str = "", outputs: Outputs | None = None) -> None:
        outputs, needed, keep = outputs or Outputs(), model.converter.names_in(table.columns), table.schema.names
        outputs.check(model)
        places: Sequence[int] = range(len(keep))
        if outputs.keep is not None:
            keep = match_names(dict.fromkeys(table.listed(outputs.keep, "--keep")), table.schema.names, "--keep names")
            table = table.narrowed([*needed, *keep])
            places = [table.schema.names.index(name) for name in keep]
        self.spark = table.source.sparkSession
        [label] = self.spark.range(0).select(label_of(model, F.lit(0))).schema
        probability = T.DoubleType() if len(model.labels) == 2 else T.ArrayType(T.DoubleType())
        metadata = {VERSION: outputs.version} if outputs.version else None
        added = T.StructType().add(f"{prefix}probability", probability, metadata=metadata)
        added.add(f"{prefix}prediction", label.dataType)
        if outputs.reasons:
            added.add(f"{prefix}reasons", T.ArrayType(_ADVERSE_REASON if outputs.adverse else _REASON))
        if outputs.version_column:
            check_unused(added.names, [outputs.version_column], "Choose another name for --version-column.")
            added.add(outputs.version_column, T.StringType())
        check_unused(keep, added.names, "Give the new columns other names with --prefix, as in --prefix new_.")

        self.schema = T.StructType([*(table.schema[place] for place in places), *added])
        self._table, self._model = table, model
        classes = pa.array(model.labels.texts).cast(to_arrow_type(label.dataType))
        scorer = BatchScorer(model)
        reasons = Reasons(model, scorer.predictor, outputs.reasons, outputs.adverse) if outputs.reasons else None
        self._scorer = _Scorer(scorer, classes, reasons, outputs, places, self.schema.names)

    @property
    def frame(self) -> DataFrame:
        return self.mapped(iter, self.schema.fields)

    def mapped(self, function: Callable[[Batches], Batches], fields: list[T.StructField]) -> DataFrame:
        """What `function` makes of the scored batches, in the same task."""
        counts = T.StructField(unused_name([each.name for each in fields]), T.BinaryType())
        frame = self._table.mapped(partial(_counted, self._scorer, function), [*fields, counts])
        as_text = F.concat_ws(" ", F.collect_list(F.hex(counts.name)))  # Spark 3.5 gives Python no observed array
        self._observed = Observation()  # each serves one write
        return frame.observe(self._observed, as_text.alias("counts")).drop(counts.name)

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self._counts())

    def report_drift(self) -> None:
        """Log how the rows differ from training's."""
        if sent := [counts for _, counts in self._counts() if counts]:
            total = reduce(add, sent)
            report_drift(drift_of(self._model, total.values))
            report_stability(self._model, total.groups)

    def _counts(self) -> list[tuple[int, "_Counts | None"]]:
        return [pickle.loads(zlib.decompress(bytes.fromhex(each))) for each in self._observed.get["counts"].split()]


@dataclass(frozen=True)
class _Counts:
    values: np.ndarray  # as `DriftCounter.count` gives them
    groups: GroupCounts

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(self.values + other.values, self.groups + other.groups)

    def times(self, factor: int) -> "_Counts":
        return _Counts(self.values * factor, self.groups * factor)


@dataclass(frozen=True)
class _Scorer:
    scorer: BatchScorer
    classes: pa.Array
    reasons: Reasons | None
    outputs: Outputs
    places: Sequence[int]  # of the columns to keep
    names: list[str]

    def __call__(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, _Counts]:
        rows, values = self.scorer.read(batch)
        margins, *reasons = self.reasons(batch, rows) if self.reasons else [self.scorer.predictor.margins(rows)]
        p, threshold = class_probabilities(margins), self.outputs.threshold
        bounds = np.arange(len(p) + 1, dtype=np.int32) * np.int32(p.shape[1])
        arrays = [
            *map(batch.column, self.places),
            pa.array(p[:, 1]) if p.shape[1] == 2 else pa.ListArray.from_arrays(bounds, p.ravel()),
            self.classes.take(p.argmax(axis=1) if threshold is None else (p[:, 1] > threshold).astype(np.int8)),
            *reasons,
            *([pa.repeat(pa.scalar(self.outputs.version, pa.string()), len(p))] if self.outputs.version_column else []),
        ]
        groups = GroupCounts.of(self.scorer.distributions, rows, margins)
        return pa.record_batch(arrays, self.names), _Counts(values, groups)


def _counted(scorer: _Scorer, function: Callable[[Batches], Batches], batches: Batches) -> Iterator[pa.RecordBatch]:
    """A partition's counts ride on its last row.

    Of many partitions, ever fewer send their columns' counts, each for those that do not, so the driver gets few.
    """
    total: _Counts | None = None
    number = TaskContext.get().partitionId()  # type: ignore[union-attr]
    stride = 2 ** (number // _ALL_COUNT).bit_length()

    def scored() -> Batches:
        nonlocal total
        for batch, counts in map(scorer, batches):
            total = total + counts if total else counts
            yield batch

    results = iter(function(scored()))
    batch = next(results, None)
    while batch is not None:
        following = next(results, None)
        sent = (total.groups.rows, None if number % stride else total.times(stride)) if total else (0, None)
        last = pa.array([zlib.compress(pickle.dumps(sent)) if following is None else None], pa.binary())
        counts = pa.concat_arrays([pa.nulls(len(batch) - 1, pa.binary()), last])
        yield pa.record_batch([*batch.columns, counts], [*batch.schema.names, "counts"])
        batch = following
