"""How far a table's columns and scores lie from training's, in all and by period. It needs no labels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.explain.group_names import group_names
from gbdtlr_spark.model.distributions import GROUPS, Distributions
from gbdtlr_spark.model.drift import drift_of, report_drift
from gbdtlr_spark.model.stability import NO_DISTRIBUTIONS, SCORE, GroupCounts, GroupedRows, Stability, stability_of
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.window import EPOCH
from gbdtlr_spark.scoring.segments import MAX_SEGMENTS, Segmenter, find_segmenters
from gbdtlr_spark.scoring.transform import BatchScorer
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.values.columns import name_key
from gbdtlr_spark.values.converter import Converter, read_days

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config

_MOST_LINES, _LINE_BYTES = 500_000, 8 * GROUPS  # periods × columns


@dataclass(frozen=True)
class _Period:
    groups: GroupCounts
    probability: float  # summed over the rows

    def __add__(self, other: "_Period") -> "_Period":
        return _Period(self.groups + other.groups, self.probability + other.probability)


@dataclass(frozen=True)
class _Sums:
    values: np.ndarray  # as `DriftCounter.count` gives them
    periods: dict[str | None, _Period]


def monitor_table(table: Table, model: Model, config: "Config", by: str | None = None) -> dict[str, Any]:
    """What `gbdtlr monitor` prints. A name is in `drifted` if it has drifted in all rows, or in any period."""
    if not model.distributions:
        raise UserError(f"{NO_DISTRIBUTIONS} Train it again to monitor it.")
    names, notation = model.converter.names_in(table.columns), model.converter.notation
    lines = len(model.distributions.shares)
    most = min(MAX_SEGMENTS, _MOST_LINES // lines)
    with user_errors():
        [segmenter] = find_segmenters(table, [by], model, config, notation, most) if by else [None]
        batches = table.batches([*names, segmenter.column] if segmenter else names)
        summed = batches.map(partial(_summed, BatchScorer(model), segmenter))
        sums = summed.reduce(partial(_merged, most, by), value_bytes=most * lines * _LINE_BYTES if by else 0)
    if sums is None:
        raise UserError(table.no_rows or "The input has no rows. Check the path, and any filters.")

    report_drift(drift_of(model, sums.values))
    total = reduce(add, sums.periods.values())
    overall = _judged(model, total, None)
    periods = _judged_periods(model, sums.periods, segmenter) if segmenter else {}
    states = _states([overall, *periods.values()])
    worst = _worst_periods(periods)

    def described(each: Stability) -> dict[str, Any]:
        figures = {"name": each.name, "state": states[each.name]} | _figures(model, each, total) | {"worst": None}
        if each.name in worst:
            name, then = worst[each.name]
            figures["worst"] = {"period": name} | _figures(model, then, sums.periods[name])
        return figures

    *columns, score = map(described, overall)
    return _summary(model, overall, total) | {
        "drifted": [each.name for each in overall if states[each.name] != "stable"],
        "broken": [each.name for each in overall if states[each.name] == "broken"],
        "by": segmenter and segmenter.column,
        "unit": segmenter and segmenter.unit,
        "score": score,
        "columns": columns,
        "periods": [{"period": name} | _summary(model, each, sums.periods[name]) for name, each in periods.items()],
    }


def counts_by_day(table: Table, model: Model, column: str) -> dict[date, GroupCounts]:
    """For `broken_columns`. `column` is the table's name for each row's day, which is read as `window.column` is."""
    if not model.distributions:
        return {}
    with user_errors():
        batches = table.batches([*model.converter.names_in(table.columns), column])
        counts = batches.map(partial(_by_day, model.converter, model.distributions, column)).reduce(_added) or {}
    return {EPOCH + timedelta(day): counts[day].as_whole_day() for day in sorted(counts)}


def _by_day(
    converter: Converter, distributions: Distributions, column: str, batches: Batches
) -> Iterator[dict[int, GroupCounts]]:
    for batch in batches:
        days = read_days(batch[column], column, converter.notation)
        grouped = GroupedRows.of(distributions, converter.rows(converter.converted(batch)))
        yield {int(day): grouped[np.flatnonzero(days == day)].counts() for day in np.unique(days[~np.isnan(days)])}


def _summed(scorer: BatchScorer, segmenter: Segmenter | None, batches: Batches) -> Iterator[_Sums]:
    for batch in batches:
        rows, values = scorer.read(batch)
        margins = scorer.predictor.margins(rows)
        grouped, probabilities = GroupedRows.of(scorer.distributions, rows, margins), expit(margins[:, 0])
        periods = {
            name: _Period(grouped[some].counts(), float(probabilities[some].sum()))
            for name, some in (segmenter(batch) if segmenter else [(None, np.arange(len(batch)))])
        }
        yield _Sums(values, periods)


def _added(one: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    return one | {key: one[key] + each if key in one else each for key, each in other.items()}


def _merged(most: int, by: str | None, one: _Sums, other: _Sums) -> _Sums:
    periods = _added(one.periods, other.periods)
    if len(periods) > most:
        raise UserError(f"--by {by!r} makes more than {most:,} periods. Choose a longer unit, or give fewer rows.")
    return _Sums(one.values + other.values, periods)


def _in_order(name: str | None) -> tuple[bool, float, str]:
    """Numbers and ranges go by their first number, other names by their text, and a missing value last."""
    first = re.fullmatch(r"(?:\[|>= )?(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?:, .*)?", name or "")
    return name is None, float(first[1]) if first else -np.inf, name or ""


def _judged_periods(
    model: Model, periods: dict[str | None, _Period], segmenter: Segmenter
) -> dict[str | None, list[Stability]]:
    """In order. A day between two others is whole, while the first and the last may be only a few hours."""
    names = sorted(periods, key=_in_order)
    inner = list(filter(None, names))[1:-1] if segmenter.unit == "day" else []
    whole = {name: replace(periods[name], groups=periods[name].groups.as_whole_day()) for name in inner}
    periods = periods | whole
    return {name: _judged(model, periods[name], segmenter.column) for name in names}


def _judged(model: Model, period: _Period, by: str | None) -> list[Stability]:
    """The column that makes the periods has one value in each, which is no drift. `score` is always the model's."""
    *columns, score = stability_of(model, period.groups)
    columns = [each for each in columns if by is None or name_key(each.name) != name_key(by)]
    return [*(replace(each, name=f"{SCORE} (column)") if each.name == SCORE else each for each in columns), score]


def _states(judgements: list[list[Stability]]) -> dict[str, str]:
    """Each name's worst."""
    every = [each for judged in judgements for each in judged]
    states = {each.name: "stable" for each in every}
    states |= {each.name: "drifted" for each in every if each.drifted}
    return states | {each.name: "broken" for each in every if each.broken}


def _worst_periods(periods: dict[str | None, list[Stability]]) -> dict[str, tuple[str | None, Stability]]:
    """For each name that has drifted in some period."""
    drifted = [(period, each) for period, judged in periods.items() for each in judged if each.drifted]
    worst_last = sorted(drifted, key=lambda pair: (pair[1].broken, pair[1].psi))
    return {each.name: (period, each) for period, each in worst_last}


def _summary(model: Model, judged: list[Stability], period: _Period) -> dict[str, Any]:
    return {
        "rows": period.groups.rows,
        "mean_probability": period.probability / period.groups.rows if model.outputs == 1 else None,
        "psi": {each.name: each.psi for each in judged},
        "limit": {each.name: each.limit for each in judged},
        "drifted": [each.name for each in judged if each.drifted],
        "broken": [each.name for each in judged if each.broken],
    }


def _figures(model: Model, each: Stability, period: _Period) -> dict[str, Any]:
    now, then = period.groups.counts[each.line] / period.groups.rows, model.distributions.shares[each.line]
    names = group_names(model, each.line)
    groups = [
        {"values": names[group], "share": float(now[group]), "share_in_training": float(then[group])}
        for group in np.flatnonzero(now + then)
    ]
    return {"psi": each.psi, "limit": each.limit, "moved_score": each.moved_score, "groups": groups}
