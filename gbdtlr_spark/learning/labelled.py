"""Rows with their labels, weights and times, and how those are read out of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from time import time as now

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.model.labels import Labels
from gbdtlr_spark.model.targets import LabelCounts, class_numbers, is_sound, read_labels, read_weights
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.columns import find_names, match_names, name_key
from gbdtlr_spark.values.event_time import TimeReader
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.rows import Items, Rows

_FURTHEST_AHEAD = 31 * 86_400  # of both the clock and the latest learned row


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    labels: np.ndarray  # class numbers
    weights: np.ndarray
    times: np.ndarray  # NaN where there is none
    conversion_times: np.ndarray  # likewise

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, some: slice | np.ndarray) -> "Labelled":
        return Labelled(
            self.rows[some], self.labels[some], self.weights[some], self.times[some], self.conversion_times[some]
        )

    def where(self, keep: np.ndarray) -> "Labelled":
        return self if keep.all() else self[np.flatnonzero(keep)]

    @classmethod
    def joined(cls, parts: Sequence["Labelled"]) -> "Labelled":
        rows = Rows(
            np.hstack([each.rows.numbers for each in parts]),
            np.hstack([each.rows.keys for each in parts]),
            tuple(map(_joined_items, zip(*(each.rows.lists for each in parts), strict=True))),
        )
        return cls(
            rows,
            np.concatenate([each.labels for each in parts]),
            np.concatenate([each.weights for each in parts]),
            np.concatenate([each.times for each in parts]),
            np.concatenate([each.conversion_times for each in parts]),
        )


def _joined_items(parts: Sequence[Items]) -> Items:
    lengths = np.concatenate([np.diff(each.bounds) for each in parts])
    keys = np.concatenate([each.keys for each in parts])
    values = np.concatenate([each.values for each in parts])
    return Items(np.append(0, np.cumsum(lengths)), keys, values)


def time_reader(model: Model) -> TimeReader | None:
    """It reads the model's time column as training did."""
    name, settings = model.learning.time_column, model.settings
    if name is None:
        return None
    is_window = name_key(name) == name_key(settings.get("window", {}).get("column") or "")
    return TimeReader.of(name, model.converter, is_day=is_window and not settings.get("data", {}).get("time_column"))


@dataclass(frozen=True)
class Targets:
    """The input's own names of the columns that learning reads besides the features."""

    label: str
    weight: str | None
    time: TimeReader | None
    conversion_time: TimeReader | None
    classes: Labels
    label_map: Mapping[str, str]
    notation: Notation
    learned_until: float | None

    @classmethod
    def find(cls, model: Model, present: Sequence[str]) -> "Targets":
        """Rows may lack the time column, as one day's file lacks its partition. They then count as the latest."""
        data = model.settings.get("data", {})

        def required(key: str) -> str | None:
            return match_names([data[key]], present, f"data.{key} names")[0] if data.get(key) else None

        label = required("label")
        if label is None:
            raise UserError("No label column is named. Set data.label.")
        time, conversion_time = time_reader(model), None
        if time and model.learning.labels_until is not None:
            match_names([time.name], present, "the delays of conversions are counted from")
            conversion_time = time.renamed(str(required("conversion_time_column")))
        if time:
            own_name = find_names([time.name], present).get(time.name)
            time = time.renamed(own_name) if own_name else None
        weight, label_map = required("weight_column"), data.get("label_map", {})
        notation, learned_until = model.converter.notation, model.learning.learned_until
        return cls(label, weight, time, conversion_time, model.labels, label_map, notation, learned_until)

    @property
    def names(self) -> list[str]:
        times = [reader.name for reader in (self.time, self.conversion_time) if reader]
        return list(dict.fromkeys(filter(None, [self.label, self.weight, *times])))

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return self.classes.by_key(self.label_map)

    def examples(self, rows: Rows, batch: pa.RecordBatch) -> tuple[Labelled, LabelCounts]:
        """Without the rows that weigh nothing. They may be learned only once `check` has passed the counts."""
        labels = read_labels(batch[self.label])
        weights = read_weights(batch, self.weight, self.notation)
        numbers = class_numbers(labels, self._by_key).astype(np.uint8)
        examples = Labelled(
            rows, numbers, weights, self._times(batch, self.time), self._times(batch, self.conversion_time)
        )
        return examples.where(is_sound(weights) & (weights > 0)), LabelCounts.of(labels, weights)

    def check(self, counts: LabelCounts) -> None:
        """Rows that all weigh nothing are no fault here: they are one batch of many."""
        weighs_nothing = not any(total[2] for total in counts.totals.values())
        if "" in counts.totals or counts.bad_weights or not weighs_nothing:
            counts.check(self.label, self.weight)
        self.classes.numbers_of(list(counts.meanings(self.label_map).values()), self.label)

    def checked_times(self, batch: pa.RecordBatch) -> np.ndarray:
        """The rows' times. Raises `UserError` if any of these columns has a value that cannot be learned from."""
        self.check(LabelCounts.of(read_labels(batch[self.label]), read_weights(batch, self.weight, self.notation)))
        self._times(batch, self.conversion_time)
        return self._times(batch, self.time)

    def _times(self, batch: pa.RecordBatch, reader: TimeReader | None) -> np.ndarray:
        if reader is None:
            return np.full(len(batch), np.nan)
        times = reader(batch[reader.name])
        times = np.where(np.isfinite(times), times, np.nan)
        is_future = times > max(now(), self.learned_until or 0.0) + _FURTHEST_AHEAD
        if reader.in_seconds and is_future.any():
            raise UserError(
                f"Column {reader.name!r} holds {str(batch[reader.name][int(is_future.argmax())])!r}, which lies in the "
                "future, so that all later rows would count as old. Correct that time, or leave it empty."
            )
        return times
