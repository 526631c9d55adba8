"""A column's effect against its value: the mean of what it adds to the log-odds, among rows with about that value."""

from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import shortened
from gbdtlr_spark.explain.rule_text import MIN_ROWS
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.keys import MISSING_KEY
from gbdtlr_spark.values.rows import Rows

_MOST_POINTS, _MOST_VALUES = 24, 10
_LEAST_COVERED = 0.05  # of the rows

Point = dict[str, Any]  # a `value`, which is None if missing; its mean `effect`; and its `share` of the rows


def curve_of(
    encoder: Encoder, column: Column, converted: pa.Array, rows: Rows, effects: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    """`effects` are the column's, row by row. Of a column with several numbers, it takes the one that tells most."""
    if column.kind == "category":
        keys = rows.keys[[source.column for source in encoder.categories].index(column)]
        return {
            "name": shortened(column.name),
            "kind": "category",
            "points": _of_values(keys, converted, effects, weights),
        }
    curves = [
        {"name": shortened(str(source)), "kind": "time" if source.part == "time" else "number"}
        | {"points": _of_numbers(numbers, effects, weights)}
        for source, numbers in zip(encoder.numbers, rows.numbers, strict=True)
        if source.column == column
    ]
    return max(curves, key=lambda curve: _variance(curve["points"]))


def is_telling(curve: dict[str, Any]) -> bool:
    """A few ids among thousands, each in a few rows, tell nothing of their column."""
    return len(curve["points"]) > 1 and sum(point["share"] for point in curve["points"]) >= _LEAST_COVERED


def _variance(points: Any) -> float:
    return sum(point["share"] * point["effect"] ** 2 for point in points)


def _point(value: Any, rows: np.ndarray, effects: np.ndarray, weights: np.ndarray) -> Point:
    share = float(weights[rows].sum())
    return {"value": value, "effect": float(weights[rows] @ effects[rows] / (share or 1.0)), "share": share}


def _of_values(keys: np.ndarray, texts: pa.Array, effects: np.ndarray, weights: np.ndarray) -> list[Point]:
    """The commonest values, from the highest effect down."""
    distinct, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    points = []
    for place in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= MIN_ROWS), _MOST_VALUES)]:
        text = None if distinct[place] == MISSING_KEY else shortened(texts[int(firsts[place])].as_py())
        points.append(_point(text, np.flatnonzero(keys == distinct[place]), effects, weights))
    return sorted(points, key=lambda point: -point["effect"])


def _of_numbers(numbers: np.ndarray, effects: np.ndarray, weights: np.ndarray) -> list[Point]:
    """Ranges of about equal rows, each at its median, from the lowest up; then the missing value."""
    finite = np.flatnonzero(np.isfinite(numbers))
    finite = finite[np.argsort(numbers[finite], kind="stable")]
    ordered = numbers[finite]
    cuts = np.unique(ordered)
    if len(cuts) > _MOST_POINTS:
        cuts = ordered[np.arange(_MOST_POINTS) * len(ordered) // _MOST_POINTS]
        spikes = cuts[1:][cuts[1:] == cuts[:-1]]  # each is a range of its own
        cuts = np.append(cuts, np.nextafter(spikes, np.inf))
    ranges = np.split(finite, np.unique(ordered.searchsorted(cuts)))
    points = [
        _point(float(numbers[own[len(own) // 2]]), own, effects, weights) for own in ranges if len(own) >= MIN_ROWS
    ]
    missing = np.flatnonzero(np.isnan(numbers))
    return points + [_point(None, missing, effects, weights)] * (len(missing) >= MIN_ROWS)
