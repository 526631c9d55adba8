"""The usual spellings of dates and times, read with Arrow and numpy. A time without a zone is UTC."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.values.text import matches

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: n + 1 for n, name in enumerate(_MONTHS) for length in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:[.,](?P<fraction>\d{0,9})\d*)?)?)?"
    r"\s?(?P<half>[ap]m)?\s?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>[01]?\d):?(?P<zone_minute>\d\d)?)?)?"
)
_YEAR_FIRST = r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?"
_YEAR_LAST = r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})"
_SHORT_YEAR = r"(?P<day>\d\d?)/(?P<month>\d\d?)/(?P<year>\d\d)"
_DAY_THEN_NAME = _WEEKDAY + r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?,?[- ](?P<year>\d{4}|\d\d)"
_NAME_THEN_DAY = _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})"

# Cheap to test, and true of every spelling above.
MAYBE_DATE = r"\d[-/.年]\d\d?[-/.月]\d|\d[- ][A-Za-z]{3,9}\.?,?[- ]\d\d|[A-Za-z]{3}\.? \d\d?[a-z]*,? \d{4}"

# Times written as whole numbers. Where several formats fit all of a column's values, the first is taken.
_DIGITS = (
    "YYYYMMDD",
    "YYMMDDHH",
    "YYYYMMDDHH",
    "YYMMDDHHMM",
    "YYYYMMDDHHMM",
    "YYMMDDHHMMSS",
    "YYYYMMDDHHMMSS",
    "YYMMDD",
)
EPOCH_UNITS = {"epoch seconds": 1, "epoch milliseconds": 10**3, "epoch microseconds": 10**6, "epoch nanoseconds": 10**9}
COMPACT_FORMATS = (*_DIGITS, *EPOCH_UNITS)
DAY_WORDS = {"date", "day", "dt", "ds", "ymd", "yyyymmdd", "yymmdd", "dob"}
_PLAUSIBLE = {"epoch": (6e8, 2.2e9), "digits": (-2.3e9, 3.2e9)}  # in seconds: 1989 to 2039, and 1897 to 2071
_LAST_DAY_COUNT = 99_999


def read_times(text: pa.Array, order: str | None = None) -> np.ndarray:
    """Read text without nulls as `datetime64[us]`, with NaT for whatever is no date.

    Dates such as 01/02/2024 are read only with an `order`, "day-first" or "month-first".
    """
    with suppress(pa.ArrowInvalid):  # plain ISO 8601 is far quicker this way
        return text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    times = np.full(len(text), np.datetime64("NaT", "us"))
    spellings = [_YEAR_FIRST, _DAY_THEN_NAME, _NAME_THEN_DAY, *([_YEAR_LAST, _SHORT_YEAR] if order else [])]
    for spelling in spellings:
        pattern = f"(?i)^{spelling}{_CLOCK}$"
        if (found := matches(text, pattern)).any():
            swap = order == "month-first" and spelling in (_YEAR_LAST, _SHORT_YEAR)
            times[found] = _assembled(pc.extract_regex(pc.filter(text, found), pattern), swap)
    return times


def _assembled(parts: pa.StructArray, swap: bool) -> np.ndarray:
    def number(name: str) -> np.ndarray:
        return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    spelled = pc.utf8_lower(parts.field("month")).dictionary_encode()
    months = [int(name) if name.isdigit() else _MONTH_NUMBERS.get(name, 0) for name in spelled.dictionary.to_pylist()]
    year, month, day = number("year"), np.array(months)[spelled.indices.to_numpy()], number("day")
    if swap:
        month, day = day, month
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    hour, has_half = number("hour"), matches(parts.field("half"), ".")
    hour = np.where(has_half & (hour < 13), hour % 12 + 12 * matches(parts.field("half"), "[pP]"), hour + 24 * has_half)
    zone = np.where(matches(parts.field("sign"), "-"), -1, 1) * (number("zone_hour") * 60 + number("zone_minute"))
    nanos = pc.utf8_rpad(parts.field("fraction"), 9, "0").cast(pa.int64()).to_numpy()
    times = _calendar(year, short, month, day, hour, number("minute"), number("second"))
    return times + (nanos // 1000 - zone * 60_000_000).astype("timedelta64[us]")


def _calendar(year: np.ndarray, short: np.ndarray | bool, *fields: np.ndarray) -> np.ndarray:
    """`fields` run from the month to the second. Two-digit years are read as POSIX does."""
    month, day, hour, minute, second = fields
    year = year + short * np.where(year < 69, 2000, 1900)
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = first.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == first)
    valid &= (hour < 24) & (minute < 60) & (second < 61)
    times = date + ((hour * 60 + minute) * 60 + second).astype("timedelta64[s]")
    return np.where(valid, times, np.datetime64("NaT", "us"))


def seconds_of(times: np.ndarray) -> np.ndarray:
    """Whole seconds since 1970, rounded down, with NaN for NaT."""
    return np.where(np.isnat(times), np.nan, times.astype("datetime64[s]").astype(np.int64))


def compact_seconds(numbers: np.ndarray, format: str) -> np.ndarray:
    """Read doubles in one of `COMPACT_FORMATS`, with NaN for whatever is no such time."""
    if format in EPOCH_UNITS:
        return np.where(np.isfinite(numbers), np.floor(numbers / EPOCH_UNITS[format]), np.nan)
    fits = (numbers >= 0) & (numbers < 10.0 ** len(format)) & (numbers == np.floor(numbers))
    short = not format.startswith("YYYY")
    digits = np.where(fits, numbers, 0).astype(np.int64) * 10 ** (14 - 2 * short - len(format))
    return seconds_of(_calendar(digits // 10**10, short, *(digits // 10**place % 100 for place in (8, 6, 4, 2, 0))))


def day_numbers(numbers: np.ndarray) -> np.ndarray:
    """Days since 1970, from counts of days or from digits that start with YYYYMMDD; NaN for anything else."""
    days = np.where((numbers >= 0) & (numbers <= _LAST_DAY_COUNT), np.floor(numbers), np.nan)
    for format in (each for each in _DIGITS if each.startswith("YYYY")):
        has_length = numbers >= 10.0 ** (len(format) - 1)
        days = np.where(np.isnan(days) & has_length, compact_seconds(numbers, format) // 86_400, days)
    return days


def compact_format(numbers: np.ndarray, words: list[str]) -> str | None:
    """20120105 is a day in 2012, or an hour in 2020: the name settles it. 120105 is a day only if so named."""
    has_clock, numbers = bool({"hour", "hr", "minute"} & set(words)), np.unique(numbers)
    is_whole = (numbers == np.floor(numbers)).all()
    for format in sorted(COMPACT_FORMATS, key=lambda format: has_clock and "HH" not in format):
        is_epoch, seconds = format in EPOCH_UNITS, compact_seconds(numbers, format)
        low, high = _PLAUSIBLE["epoch" if is_epoch else "digits"]
        has_length = is_epoch or (is_whole and numbers[0] >= 10.0 ** (len(format) - 2))
        if (
            has_length
            and ((seconds >= low) & (seconds <= high)).all()
            and (format != "YYMMDD" or DAY_WORDS & set(words))
        ):
            return format
    return None
