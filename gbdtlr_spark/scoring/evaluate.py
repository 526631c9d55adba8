"""One model's metrics, overall, by segment and within groups; and two models' paired differences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.metrics.intervals import Metrics, differences, intervals
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.scoring.measure import Measured, measure

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config


def evaluate_table(
    table: Table,
    model: Model,
    config: "Config",
    by: str | Sequence[str] | None = None,
    group: str | None = None,
    thresholds: bool = False,
) -> Metrics:
    """`by` adds `segments`, the worst first. `group` adds the metrics of ranking, and `thresholds` a table of those."""
    if len(model.labels) > 2 and (group or thresholds):
        option = "--group" if group else "--thresholds"
        raise UserError(f"{option} needs two classes, but the model has {len(model.labels)}. Leave it out.")
    sums, columns = measure(table, [model], config, by=table.listed(by, "--by"), group=group)
    metrics = sums.models[0].metrics()
    if group:
        metrics["ungrouped_rows"] = sums.ungrouped
    if thresholds:
        metrics["thresholds"] = sums.models[0].exact.thresholds()
    if columns:
        segments = [
            {"column": column, "value": value} | _with_intervals(each) | {"positives": each.exact.positives}
            for column, own in zip(columns, sums.segments, strict=True)
            for value, each in own.items()
        ]
        metrics |= {"by": columns if columns[1:] else columns[0], "segments": sorted(segments, key=_worst_first)}
    return metrics


def compare_table(
    table: Table, models: Sequence[Model], config: "Config", group: str | None = None, ranks: bool = True
) -> dict[str, Any]:
    """Each model's metrics with intervals, and for two models the second's minus the first's."""
    first, last = models[0].labels, models[-1].labels
    if first.by_key({}) != last.by_key({}):
        raise UserError(
            f"One model's classes are {listing(first.texts)}, and the other's are {listing(last.texts)}. Compare "
            "models that were trained on the same label, with the same positive class."
        )
    sums, _ = measure(table, models, config, group=group, ranks=ranks and len(first) == 2, with_intervals=True)
    replicates = [each.replicates() for each in sums.models]
    metrics = [_with_intervals(each, own) for each, own in zip(sums.models, replicates, strict=True)]
    paired = differences(metrics[0], metrics[1], list(zip(*replicates, strict=True))) if models[1:] else {}
    return {"rows": metrics[0]["rows"], "group": group, "models": metrics, "differences": paired}


def _with_intervals(measured: Measured, replicates: list[Metrics] | None = None) -> Metrics:
    metrics = measured.metrics()
    return metrics | {"intervals": intervals(metrics, replicates or measured.replicates())}


def _worst_first(segment: Metrics) -> tuple[Any, ...]:
    """By the low end of the interval, so that a small segment does not come first by bad luck."""
    interval = segment["intervals"]["normalized_entropy"]
    return -interval[0] if interval else 1.0, -segment["rows"], segment["column"], segment["value"] or ""
