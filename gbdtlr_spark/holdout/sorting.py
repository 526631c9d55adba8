"""Inputs that are sorted by the label or by a category, whose last rows are therefore unlike the others."""

import re

import numpy as np
import pyarrow as pa

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.orders import ByPosition
from gbdtlr_spark.holdout.repeats import as_numbers, value_codes
from gbdtlr_spark.values.columns import looks_like_id
from gbdtlr_spark.values.text import is_numeric

_MOST_RUNS = 100  # with more, as in a file sorted by user, the last rows are a fair sample of the values
_MOST_NUMBERED_RUNS = 12  # a number that rises in more steps is a clock or a measurement
_LONG_RUN = 200  # rows: more than one user or one burst gives
_EVEN_PACE = 0.99  # the correlation with the position that a counter of days or events has, and a bell curve has not
_CLOCK_NAME = re.compile(
    r"(^|[ _.])(date|datetime|time|timestamp|hour|day|week|month|quarter|year|period|step|ts|dt|ds|t)"
    r"([ _]?(id|no|num|number|index|idx))?$"
)


def is_named_as_time(name: str) -> bool:
    """`day`, `orderDate` or `week_no`, but not `lifetime_value`."""
    return _CLOCK_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()) is not None


def by_position(drawn: Batch, label: str, rows: int) -> ByPosition | None:
    """`drawn` is in the input's order. None if it is sorted by a measurement, so that no position means a time."""
    columns = {label: _label_runs(drawn.labels)}
    for name, values in zip(drawn.values.schema.names, drawn.values.columns, strict=True):
        if not is_named_as_time(name):
            columns[name] = _category_runs(value_codes(values), is_numeric(values.type))
            if not (len(columns[name]) or looks_like_id(name)) and _is_sorted_measurement(values):
                return None
    sorted_by = {name: starts for name, starts in columns.items() if len(starts)}
    if not sorted_by:
        return ByPosition(np.array([0, rows]))
    starts = np.unique(np.concatenate(list(sorted_by.values())))
    between = (drawn.positions[starts - 1] + drawn.positions[starts] + 1) // 2
    return ByPosition(np.array([0, *between, rows]), next(iter(sorted_by)))


def _run_starts(codes: np.ndarray) -> np.ndarray:
    """Where each run of one value starts, but the first."""
    return 1 + np.flatnonzero(codes[1:] != codes[:-1])


def _label_runs(labels: np.ndarray) -> np.ndarray:
    """The bounds of all runs, if the classes come in few. Else those of a run that has half of its class."""
    bounds = np.array([0, *_run_starts(labels), len(labels)])
    lengths, class_rows = np.diff(bounds), np.bincount(labels)
    minority = len(labels) - class_rows.max()
    most_runs = max(len(class_rows), min(_MOST_RUNS, len(labels) // _LONG_RUN, minority // 2))
    if len(lengths) <= most_runs:
        return bounds[1:-1]
    is_block = lengths > np.maximum(class_rows[labels[bounds[:-1]]] / 2, _LONG_RUN)
    return np.setdiff1d([bounds[:-1][is_block], bounds[1:][is_block]], [0, len(labels)])


def _category_runs(codes: np.ndarray, is_number: bool) -> np.ndarray:
    """The starts of the runs, if each value has one, and they are few and long."""
    starts = _run_starts(codes)
    most = min(_MOST_NUMBERED_RUNS if is_number else _MOST_RUNS, len(codes) // _MOST_NUMBERED_RUNS)
    is_sorted = len(starts) < most and len(starts) + 1 == len(np.unique(codes)) and codes.min() >= 0
    return starts if is_sorted else starts[:0]


def _is_sorted_measurement(values: pa.Array) -> bool:
    if not is_numeric(values.type):
        return False
    numbers = as_numbers(values)
    numbers = numbers[np.isfinite(numbers)]
    steps = np.sign(np.diff(numbers))
    is_sorted = np.count_nonzero(steps) == abs(steps.sum()) > _MOST_NUMBERED_RUNS
    return bool(is_sorted and abs(np.corrcoef(numbers, np.arange(len(numbers)))[0, 1]) < _EVEN_PACE)
