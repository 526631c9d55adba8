"""Durations and times of day, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.values.text import matches

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PART_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_SECONDS = r"(?P<seconds>\d+(?:\.\d+)?)"
# As pandas and Python print them. Only the days have a sign: `-1 days +23:00:00` is minus one hour.
_PRINTED = rf"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d):{_SECONDS}$"
_WHOLE_DAYS = r"^(?P<days>-?\d+) days?$"
_ISO = rf"^P(?:(?P<days>-?\d+)D)?T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:{_SECONDS}S)?$"

DURATION_TEXT = f"{_PRINTED}|{_ISO}"


def duration_seconds(durations: pa.Array) -> pa.Array:
    """To the microsecond, which is all that Spark and Python keep."""
    ticks, per_second = durations.cast(pa.int64()), _TICKS_A_SECOND[durations.type.unit]
    if per_second > 10**6:
        ticks, per_second = pc.divide(ticks, per_second // 10**6), 10**6
    return pc.divide(ticks.cast(pa.float64(), safe=False), float(per_second))


def read_durations(text: pa.Array) -> np.ndarray:
    """NaN for whatever is no duration. A time of day is the duration since midnight."""
    seconds = np.full(len(text), np.nan)
    for pattern in (_PRINTED, _WHOLE_DAYS, _ISO):
        if (found := matches(text, pattern)).any():
            parts = pc.extract_regex(pc.filter(text, found), pattern)
            amounts = {part.name: pc.utf8_lpad(parts.field(part.name), 1, "0") for part in parts.type}
            seconds[found] = sum(
                _PART_SECONDS[name] * amount.cast(pa.float64()).to_numpy() for name, amount in amounts.items()
            )
    return seconds
