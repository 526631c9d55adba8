"""`gbdtlr backtest`: replay a log day by day, to see what refreshing and retraining are worth."""

import json
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from datetime import date
from time import perf_counter
from typing import Any, Literal

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.learning.labelled import time_reader
from gbdtlr_spark.learning.plan import ALL_NEW
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.readers.health import day_column, health_by_day
from gbdtlr_spark.readers.targets import named_column
from gbdtlr_spark.readers.window import EPOCH, on_days
from gbdtlr_spark.report.page import render_backtest
from gbdtlr_spark.scoring.evaluate import evaluate_table
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.format import json_bytes
from gbdtlr_spark.storage.writer import Kind, Writer
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.training.hourly import replay_hours
from gbdtlr_spark.training.refresh import refresh_model
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.workflows.daily.guards import guard_failures, usual_day
from gbdtlr_spark.workflows.inputs import check_apart

POLICIES = {
    "never": "never updated",
    "refresh": "refreshed daily",
    "retrain": "retrained daily",
    "hourly": "refreshed hourly",
}
RESULTS, PLOT = "backtest.json", "backtest.html"
_OLD_PLOT = "backtest.png"  # what release 0.1.0 drew; --overwrite removes it

_USUAL_TEST_DAYS = 7


@dataclass(frozen=True)
class DayResult:
    day: str
    rows: int
    normalized_entropy: dict[str, float | None]  # by policy
    seconds: dict[str, float]  # by policy: what its update for this day took


def backtest(
    spark: SparkSession,
    config: Config,
    source: str,
    output: str,
    *,
    test_days: int | None = None,
    by: Literal["day", "hour"] = "day",
    overwrite: bool = False,
) -> list[DayResult]:
    """Tests on each of the log's last days, with models that have seen only earlier days, or earlier hours."""
    check_apart(spark, output, "input", source)
    kind = Kind("a backtest", re.compile(f"{RESULTS}|{PLOT}|{_OLD_PLOT}"), RESULTS, _proven)
    writer = Writer(open_output(spark, output), kind, overwrite)
    with ExitStack() as caches:
        table = read_table(spark, source, config, caches=caches)
        table = caches.enter_context(table.cached(table.columns))
        names = _sound_days(table, config)
        days = list(names)
        test_days = test_days or max(2, min(_USUAL_TEST_DAYS, len(days) // 2))
        if test_days >= len(days):
            raise UserError(
                f"Testing on {test_days} days needs at least {test_days + 1} sound days in window.column "
                f"{config.window.column!r}, but there are {len(days)}. Give a longer log, or lower --test-days."
            )
        results = _replay(table, config, names, len(days) - test_days, hourly=by == "hour")
    writer.write({PLOT: _plot(results), RESULTS: json_bytes([asdict(result) for result in results])})
    return results


def _proven(folder: Folder, names: set[str]) -> set[str]:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        if {"day", "rows", "normalized_entropy", "seconds"} <= set(json.loads(folder.read(RESULTS))[0]):
            return names & {RESULTS, PLOT, _OLD_PLOT}
    return set()


def _sound_days(table: Table, config: Config) -> dict[date, str]:
    """The days that the daily loop's guards would pass, each with its name."""
    health = health_by_day(table, config)
    usual, names = usual_day(health.values()), {}
    is_whole = isinstance(table.types[day_column(table, config)], T.IntegralType)
    for day, measures in health.items():
        # A log that numbers its days from 0 is read as starting in 1970, but is not shown so.
        name = str((day - EPOCH).days) if is_whole and day.year < 1980 else day.isoformat()
        if failures := guard_failures(measures, usual, config.pipeline.guards, not config.data.conversion_time_column):
            log.warning("Leaving out day %s: %s.", name, "; ".join(failures))
        else:
            names[day] = name
    return names


def _replay(table: Table, config: Config, names: dict[date, str], first_test: int, hourly: bool) -> list[DayResult]:
    days, results, notation = list(names), [], Notation.of(config.input.model_dump())

    def on(days: list[date]) -> Table:
        return on_days(table, day_column(table, config), days, notation)

    for place in range(first_test, len(days)):
        day, started = days[place], perf_counter()
        log.info("backtest: day %s, %d of %d", names[day], place - first_test + 1, len(days) - first_test)
        retrained = fit_model(on(days[:place][-config.window.days :]), config).model
        seconds = {"retrain": perf_counter() - started}
        if place == first_test:  # the policies start from one model
            models = dict.fromkeys(("never", "refresh", "retrain"), retrained)
            seconds = dict.fromkeys(models, seconds["retrain"])
            online = retrained
        else:
            started = perf_counter()
            refreshed = refresh_model(on([days[place - 1]]), models["refresh"], config, seen_until=ALL_NEW).model
            models |= {"refresh": refreshed, "retrain": retrained}
            seconds |= {"never": 0.0, "refresh": perf_counter() - started}

        rows, measured = on([day]), dict[int, dict[str, Any]]()
        for model in models.values():
            if id(model) not in measured:
                measured[id(model)] = evaluate_table(rows, model, config)
        entropies = {policy: measured[id(model)]["normalized_entropy"] for policy, model in models.items()}
        if hourly:
            started = perf_counter()
            online, sums = replay_hours(rows, online, _clock(rows, online, config), config.sampling.negative_rate)
            entropies["hourly"], seconds["hourly"] = sums.metrics()["normalized_entropy"], perf_counter() - started
        results.append(DayResult(names[day], measured[id(retrained)]["rows"], entropies, seconds))
    return results


def _clock(table: Table, model: Model, config: Config) -> str:
    """The column that gives each row's hour."""
    name = named_column(table, model.learning.time_column or str(config.window.column), "data.time_column")
    reader, type = time_reader(model), table.types[name]
    is_text = isinstance(type, T.StringType) and reader is not None and not reader.is_day
    if not (is_text or isinstance(type, T.TimestampType | T.TimestampNTZType)):
        raise UserError(f"--by hour needs each row's time of day, which {name!r} lacks. Name it in data.time_column.")
    return name


def _plot(results: Sequence[DayResult]) -> bytes:
    policies = results[0].normalized_entropy
    entropies = {POLICIES[policy]: [each.normalized_entropy[policy] for each in results] for policy in policies}
    return render_backtest([each.day for each in results], entropies).encode()
