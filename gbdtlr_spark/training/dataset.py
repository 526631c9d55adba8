"""The training rows: scanned once, checked, numbered, and cached on the executors."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from operator import itemgetter, methodcaller

import numpy as np
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.model.labels import Labels, choose_labels, label_key
from gbdtlr_spark.model.targets import LabelCounts, refuse_markers
from gbdtlr_spark.readers.table import BATCH_VALUES, Table
from gbdtlr_spark.readers.targets import TargetColumns, named_column
from gbdtlr_spark.readers.window import EPOCH
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.training.scan import Scanner, Summary
from gbdtlr_spark.values.columns import (
    MAX_COLUMNS,
    find_names,
    is_row_number,
    looks_like_id,
    match_names,
    name_key,
    too_many_features,
)
from gbdtlr_spark.values.notation import Notation

_TEXTS = (T.StringType, T.CharType, T.VarcharType)
_CLOCKS = (T.TimestampType, T.TimestampNTZType)
_FEWEST_NEGATIVES = 20
_COUNTED, _WEIGHT = 1, 2  # among the totals of `LabelCounts`


@dataclass(frozen=True)
class Dataset:
    batches: Partitions[Batch]
    columns: Scanner  # which columns were read, and for what
    labels: Labels
    summary: Summary
    rows: np.ndarray  # by class, without those of weight zero
    given_rows: np.ndarray  # those of them that are the user's validation rows
    weights: np.ndarray  # by class
    given_weights: np.ndarray

    @property
    def width(self) -> int:
        """The features, with each position of a vector counted."""
        sizes = self.summary.vector_sizes
        return sum(sizes.values()) + len(self.columns.features) - len(sizes)

    @property
    def values_per_row(self) -> float:
        return self.width + self.summary.items / self.rows.sum()

    @property
    def days(self) -> list[date]:
        return [EPOCH + timedelta(day) for day in sorted(self.summary.days)]


def scan(table: Table, config: Config, caches: ExitStack, validation: Table | None = None) -> Dataset:
    scanner = _scanner(table, config)
    scanned = table.batches(scanner.names, in_pieces=True).map(scanner)
    if validation is not None:
        own_scanner = _for_validation(scanner, validation)
        own_names = match_names(own_scanner.names, validation.columns, "the training rows have")
        scanned = scanned.joined(validation.batches(own_names, in_pieces=True).map(own_scanner))
    scanned = caches.enter_context(scanned.cached())
    summary = scanned.map(partial(map, itemgetter(0))).reduce(Summary.merge)
    (summary.labels if summary else LabelCounts()).check(scanner.targets.label, scanner.targets.weight, table.no_rows)
    assert summary is not None
    _check_times(scanner, summary)

    labels = _choose_classes(summary, scanner.targets, config)
    meanings = summary.labels.meanings(config.data.label_map)
    numbers = labels.numbers_of(list(meanings.values()), scanner.targets.label)

    def by_class(counts: LabelCounts, total: int) -> np.ndarray:
        return np.bincount(numbers, [counts.totals[text][total] for text in meanings], len(labels))

    rows, weights = by_class(summary.labels, _COUNTED), by_class(summary.labels, _WEIGHT)
    given_rows = by_class(summary.given, _COUNTED)
    _check_classes(labels, weights, config)
    _check_negatives(rows[0], config.sampling.negative_rate)
    if (validation is not None or scanner.indicator) and not 0 < given_rows.sum() < rows.sum():
        raise UserError("The validation rows must be some of the rows, and leave at least two classes to train on.")

    pieces, sizes = np.array(sorted(summary.pieces.items())).T
    classes = dict(zip(map(label_key, meanings), numbers, strict=True))
    if 2 * rows.sum() * len(scanner.features) > BATCH_VALUES:  # else more tasks would cost more than they save
        scanned = caches.enter_context(scanned.balanced())
    kept = scanned.map(partial(map, itemgetter(1)))
    batches = kept.map(partial(map, methodcaller("numbered", classes, pieces, np.cumsum(sizes) - sizes)))
    batches = batches.map(partial(filter, len))
    dataset = Dataset(batches, scanner, labels, summary, rows, given_rows, weights, by_class(summary.given, _WEIGHT))
    if dataset.width > MAX_COLUMNS:
        raise too_many_features(dataset.width)
    return dataset


def _scanner(table: Table, config: Config) -> Scanner:
    data = config.data
    targets = TargetColumns.find(table, data.label, data.weight_column, Notation.of(config.input.model_dump()))

    def named(name: str | None, setting: str) -> str | None:
        return name and named_column(table, name, setting)

    time = named(data.time_column, "data.time_column")
    day = named(config.window.column, "window.column")
    group = named(data.group_column, "data.group_column")
    indicator = named(data.validation_column, "data.validation_column")
    conversion_time = named(data.conversion_time_column, "data.conversion_time_column")
    excluded = table.matching(data.exclude, "data.exclude")
    left_out = {*excluded, *targets.names, indicator, conversion_time}
    left_out |= set(filter(is_row_number, table.columns)) - set(table.matching([*data.numeric, *data.categorical]))
    # A time still has an hour and a weekday. A day's number never comes again, and a request has no partition.
    if day and day != time and not isinstance(table.types[day], _CLOCKS):
        left_out.add(day)
    features = _features(table, left_out)
    ids = [name for name in excluded if looks_like_id(name) and isinstance(table.types[name], (*_TEXTS, T.NumericType))]
    ids = [name for name in ([group] if group else sorted(ids)) if name not in features]
    return Scanner(features, ids, targets, time, day, conversion_time, indicator or False)


def _for_validation(scanner: Scanner, validation: Table) -> Scanner:
    """Validation rows need no weights, nor the columns that only order or group the training rows."""

    def present(name: str | None) -> str | None:
        return name if name and find_names([name], validation.columns) else None

    targets = replace(scanner.targets, weight=present(scanner.targets.weight))
    return Scanner(scanner.features, [], targets, present(scanner.time), present(scanner.day), None, True)


def _features(table: Table, left_out: set[str | None]) -> list[str]:
    """In the order of their names, so that the input's own order changes nothing."""
    names = sorted((name for name in table.columns if name not in left_out), key=lambda name: (name_key(name), name))
    if not names:
        raise UserError("The input has no column to learn from besides the label. Add some, or exclude fewer.")
    if len(names) > MAX_COLUMNS:
        raise too_many_features(len(names))
    for name in match_names(names, table.columns, ""):
        table.check_feature(name)
    return names


def _choose_classes(summary: Summary, targets: TargetColumns, config: Config) -> Labels:
    """From the training rows. A label that only validation rows have is refused later, as one that is unknown."""
    label_map = config.data.label_map
    refuse_markers(summary.labels.rows_by_meaning(label_map), config.input.missing, targets.label)
    totals = summary.labels.totals
    only_given = {text for text, total in summary.given.totals.items() if 0 < total[_COUNTED] == totals[text][_COUNTED]}
    own = LabelCounts({text: total for text, total in totals.items() if text not in only_given})
    rows = (own if len(own.totals) > 1 else summary.labels).rows_by_meaning(label_map)
    type = targets.label_type if set(rows) <= set(totals) else "string"
    return choose_labels(rows, targets.label, type, config.data.positive)


def _check_classes(labels: Labels, weights: Sequence[float] | np.ndarray, config: Config) -> None:
    if np.count_nonzero(weights) < 2:
        raise UserError(
            f"In the label column {config.data.label!r}, every row that counts is "
            f"{labels.texts[np.argmax(weights)]!r}. Training needs rows of two classes that weigh more than zero."
        )
    if len(labels) > 2 and config.sampling.negative_rate < 1:
        raise UserError(
            f"sampling.negative_rate needs two classes, but the label has {len(labels)}. Remove the setting."
        )


def _check_negatives(rows: float, rate: float) -> None:
    if rate < 1 and rows * rate < _FEWEST_NEGATIVES:
        raise UserError(
            f"sampling.negative_rate = {rate} leaves hardly any of the {rows:,.0f} negative rows. Raise it."
        )


def _check_times(scanner: Scanner, summary: Summary) -> None:
    if summary.untimed:
        raise UserError(
            f"data.time_column {scanner.time!r} is null in {summary.untimed:,} rows, so they cannot be put in order. "
            "Fill in their times, or remove the setting."
        )
