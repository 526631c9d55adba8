"""Which days are fit to learn from and to judge on."""

from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from statistics import median

from gbdtlr_spark.errors import listing
from gbdtlr_spark.readers.health import Health
from gbdtlr_spark.settings.pipeline import Guards

# A count this many standard deviations from the expected one is not luck. Rare labels on small days need it.
_DEVIATIONS = 4
_NOTABLE_SHORTFALL = 0.15


def usual_day(days: Iterable[Health]) -> Health | None:
    """The median of each measure. Days with one label have no say, so that a long stall never looks usual."""
    alive = [day for day in days if len(day.label_shares) > 1]
    if not alive:
        return None
    return Health(
        rows=round(median(day.rows for day in alive)),
        unlabelled=0,
        label_shares=_medians([day.label_shares for day in alive]),
        missing_shares=_medians([day.missing_shares for day in alive], absent=None),
    )


def _medians(shares: Sequence[Mapping[str, float]], absent: float | None = 0.0) -> dict[str, float]:
    """Where a name is `absent`, it counts as that share, or with None not at all."""
    names = dict.fromkeys(name for each in shares for name in each)
    return {name: median(x for each in shares if (x := each.get(name, absent)) is not None) for name in names}


def guard_failures(day: Health | None, usual: Health | None, guards: Guards, are_final: bool = True) -> list[str]:
    """The reasons to distrust a day's rows. Unless the labels `are_final`, a young day rightly has few positives."""
    if day is None:
        return ["there are no rows"]
    if day.unlabelled:
        return [f"{day.unlabelled:,} of the {day.rows:,} rows have no label"]
    if are_final and len(day.label_shares) == 1:
        return [f"every label is {listing(day.label_shares)}, as if the feed of labels had stalled"]
    if usual is None:
        return []
    rates = _rates(day, usual, guards) if are_final else ()
    return [*_volume(day, usual, guards), *rates, *_missing(day, usual, guards)]


def late_labels(day: Health, usual: Health | None) -> Iterable[str]:
    """A shortfall of the rarest label that is no luck, though too small for the guards to refuse the day."""
    if usual is not None:
        label, expected = min(usual.label_shares.items(), key=lambda pair: pair[1])
        share = day.label_shares.get(label, 0.0)
        if expected - share > max(_NOTABLE_SHORTFALL * expected, _DEVIATIONS * sqrt(expected / day.rows)):
            yield (
                f"only {share:.2%} of the labels are {label!r}, against a usual {expected:.2%}. If labels come late, "
                "set pipeline.label_delay_days; a day whose labels change is learned again"
            )


def _volume(day: Health, usual: Health, guards: Guards) -> Iterable[str]:
    if day.rows < guards.min_volume * usual.rows:
        yield f"there are {day.rows:,} rows, against a usual {usual.rows:,} (pipeline.guards.min_volume)"


def _rates(day: Health, usual: Health, guards: Guards) -> Iterable[str]:
    for label, expected in usual.label_shares.items():
        share = day.label_shares.get(label, 0.0)
        in_bounds = expected / guards.rate_factor <= share <= expected * guards.rate_factor
        if not in_bounds and abs(share - expected) > _DEVIATIONS * sqrt(max(expected, share) / day.rows):
            yield (
                f"{share:.2%} of the labels are {label!r}, against a usual {expected:.2%} (pipeline.guards.rate_factor)"
            )


def _missing(day: Health, usual: Health, guards: Guards) -> Iterable[str]:
    for column, share in day.missing_shares.items():
        expected = usual.missing_shares.get(column, share)  # a new column has no usual share yet
        if share > expected + guards.max_missing_rise:
            yield (
                f"{share:.0%} of {column!r} is missing, against a usual {expected:.0%} "
                "(pipeline.guards.max_missing_rise)"
            )
