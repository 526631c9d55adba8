"""Times cut into hours, days or months, and the metrics of each such period."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gbdtlr_spark.metrics.accumulator import MetricsAccumulator

UNITS = {"hour": "h", "day": "D", "month": "M", "year": "Y"}  # with numpy's names for them
MOST_PERIODS = 62  # where the unit is chosen

_PARTS = 8
_FEWEST_ROWS = 200  # in an average period of a report


def periods_of(seconds: np.ndarray, unit: str) -> np.ndarray:
    """The start of each time's period, in UTC. A missing time is NaT."""
    whole = np.where(np.isfinite(seconds), np.floor(seconds), -(2.0**63)).astype(np.int64)
    return whole.view("datetime64[s]").astype(f"datetime64[{UNITS[unit]}]")


def unit_for(first: float, last: float, most: float = MOST_PERIODS) -> str:
    """The finest unit that cuts the times between these into no more than `most` periods."""
    spans = {unit: np.diff(periods_of(np.array([first, last]), unit).astype(np.int64))[0] for unit in UNITS}
    return next((unit for unit, span in spans.items() if span < most), "year")


def period_name(start: np.datetime64) -> str | None:
    """Such as 2024-01-31 17:00, 2024-01-31 or 2024-01."""
    if np.isnat(start):
        return None
    return str(start).replace("T", " ") + ":00" * ("T" in str(start))


def split_by_period(seconds: np.ndarray, unit: str) -> Iterator[tuple[str | None, np.ndarray]]:
    """Each period's name and rows, the earliest first. None stands for a missing time, and comes before them."""
    periods = periods_of(seconds, unit)
    order = np.argsort(periods.view(np.int64), kind="stable")
    starts = np.flatnonzero(np.diff(periods.view(np.int64)[order]) != 0) + 1
    return ((period_name(periods[rows[0]]), rows) for rows in np.split(order, starts) if len(rows))


def performance_by_period(
    margins: np.ndarray, labels: np.ndarray, weights: np.ndarray, times: np.ndarray | None, in_seconds: bool
) -> list[dict[str, Any]]:
    """The metrics of held-out rows by period, or none where the rows have no times or fill only one period.

    `times` are seconds since 1970 if `in_seconds`, and otherwise any numbers that rise with time.
    """
    if times is None or not (timed := np.isfinite(times)).any():
        return []
    margins, labels, weights, times = (each[timed] for each in (margins, labels, weights, times))
    affordable = len(times) // _FEWEST_ROWS
    if in_seconds:
        periods = list(split_by_period(times, unit_for(times.min(), times.max(), min(affordable, MOST_PERIODS))))
    else:
        periods = list(_equal_parts(times, min(affordable, _PARTS)))
    if len(periods) < 2:
        return []
    return [
        {"period": name} | MetricsAccumulator.of(margins[rows], labels[rows], weights[rows]).metrics()
        for name, rows in periods
    ]


def _equal_parts(times: np.ndarray, count: int) -> Iterator[tuple[str | None, np.ndarray]]:
    """Each is named by its first time."""
    firsts = np.unique(np.quantile(times, np.arange(count) / max(count, 1), method="lower"))
    places = firsts.searchsorted(times, "right") - 1
    return ((f"{first:.12g}", np.flatnonzero(places == place)) for place, first in enumerate(firsts))
