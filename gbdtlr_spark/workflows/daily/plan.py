"""Which candidates a date calls for."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.registry import Version


@dataclass(frozen=True)
class Plan:
    method: Literal["retrain", "refresh"]
    days: list[date]  # to learn before the gate, if the guards pass them. Without any, `base` is the candidate
    base: str | None = None  # the version to refresh


def plans_for(day: date, current: Version | None, config: Config) -> list[Plan]:
    """In the order to try them. New trees that lose at the gate on `day` must not cost the day its refresh."""
    window = [day - timedelta(back) for back in range(config.window.days, 0, -1)]
    retrain = Plan("retrain", window)
    if current is None or current.last_day is None:  # a refresh might count rows twice
        return [retrain]
    refresh = Plan("refresh", [each for each in window if each > current.last_day], current.name)
    if current.last_day >= day:
        return []
    if current.base:  # a stream's version has learned some rows past its last day
        return [retrain]
    trees_age = (day - (current.trees_day or date.min)).days
    return [retrain, refresh] if trees_age >= config.pipeline.retrain_days else [refresh]


def plans_to_relearn(day: date, base: Version | None, current: Version, config: Config) -> list[Plan]:
    """From `base`, the last version before a restated day; and if that fails, the usual refresh of the current one."""
    fallback = [plan for plan in plans_for(day, current, config) if plan.method == "refresh"]
    return [*plans_for(day, base, config), *fallback]
