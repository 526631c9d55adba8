"""The executors' side of a refresh: each batch is converted, scored by the old model, and cut into blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import pyarrow as pa

from gbdtlr_spark.holdout.marks import read_marks
from gbdtlr_spark.learning.judging import Findings
from gbdtlr_spark.learning.labelled import Labelled, Targets
from gbdtlr_spark.learning.plan import Plan, Survey
from gbdtlr_spark.learning.steps import Step
from gbdtlr_spark.learning.witnesses import RowHasher
from gbdtlr_spark.linear.block import BLOCK_ENTRIES, Block
from gbdtlr_spark.linear.loss import predictions
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.targets import LabelCounts
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Batches
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import convert, read_days
from gbdtlr_spark.values.notation import Notation


@dataclass(frozen=True)
class Scored:
    examples: Labelled
    margins: np.ndarray  # the old model's


@dataclass(frozen=True)
class Scan:
    """What is known of all rows before any is learned."""

    labels: LabelCounts
    survey: Survey
    drift: np.ndarray  # as `DriftCounter` counts it
    days: frozenset[int]
    items: int  # in lists

    def merge(self, other: "Scan") -> "Scan":
        return Scan(
            self.labels.merge(other.labels),
            self.survey.merge(other.survey),
            self.drift + other.drift,
            self.days | other.days,
            self.items + other.items,
        )


def is_marked(name: str, wanted: bool, marks: pa.Array) -> np.ndarray:
    return read_marks(marks, name) == wanted


def hours_of(name: str, notation: Notation, times: pa.Array) -> np.ndarray:
    """Rows without a time come last."""
    seconds = convert(times, Column(name, "timestamp"), notation).to_numpy(zero_copy_only=False)
    return np.nan_to_num(seconds // 3600, nan=np.inf)


def read_batches(
    shared: Callable[[], Model], targets: Targets, day: str | None, batches: Batches
) -> Iterator[tuple[Scan, Scored]]:
    model = shared()
    converter, predictor, drift, hasher = model.converter, Predictor(model), DriftCounter(model), RowHasher(model)
    for batch in batches:
        converted = converter.converted(batch)
        rows = converter.rows(converted)
        examples, labels = targets.examples(rows, batch)
        days = read_days(batch[day], day, converter.notation) if day else np.zeros(0)
        scan = Scan(
            labels,
            Survey.of(examples, model.learning, hasher),
            drift.count(rows, converted),
            frozenset(np.unique(days[~np.isnan(days)]).astype(int).tolist()),
            sum(len(items.keys) for items in rows.lists),
        )
        yield scan, Scored(examples, predictor.margins(examples.rows))


@dataclass(frozen=True)
class Tally:
    """Of the rows that are new."""

    rows: int
    class_weights: np.ndarray
    sums: MetricsAccumulator  # the old model's

    def merge(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.class_weights + other.class_weights, self.sums.merge(other.sums))


@dataclass(frozen=True)
class Lesson:
    plan: Plan
    classes: int
    negative_rate: float = 1.0

    def to_learn(self, batch: Scored) -> Labelled:
        examples = self.plan.to_learn(batch.examples, batch.margins)
        if self.negative_rate == 1:
            return examples
        rates = np.where(examples.labels == 0, self.negative_rate, 1.0)
        seed = crc32(batch.margins.tobytes())  # other batches draw otherwise, and a task that is run again the same
        draws = np.random.default_rng(seed).random(len(examples))
        return replace(examples, weights=examples.weights / rates).where(draws < rates)

    def tally(self, batch: Scored) -> Tally:
        new, margins = _to_measure(self.plan, batch)
        class_weights = np.bincount(new.labels, new.weights, self.classes)
        return Tally(len(new), class_weights, MetricsAccumulator.of(margins, new.labels, new.weights))


def _to_measure(plan: Plan, batch: Scored) -> tuple[Labelled, np.ndarray]:
    """The new rows, weighted for any delays, and their margins."""
    is_new = ~plan.is_seen(batch.examples)
    new, margins = batch.examples.where(is_new), batch.margins[is_new]
    if delays := plan.delays:
        new = replace(new, weights=delays.corrected(new.labels, new.weights, new.times, predictions(margins)[:, 0]))
    return new, margins


def findings_of(plan: Plan, gated: Model, batches: Iterable[Scored]) -> Iterator[Findings]:
    predictor = Predictor(gated)
    return (Findings.of(gated, predictor, *_to_measure(plan, batch)) for batch in batches)


def blocks_of(lesson: Lesson, step: Step, layout: Layout, batches: Iterable[Scored]) -> Iterator[Block]:
    size = BLOCK_ENTRIES // layout.ones_per_row + 1
    for batch in batches:
        examples = step.of(lesson.to_learn(batch))
        for first in range(0, len(examples), size):
            some = examples[first : first + size]
            yield layout.block(some.rows, some.labels, some.weights)
