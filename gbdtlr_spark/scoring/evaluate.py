"""One model's metrics, overall, by segment and within groups; and two models' paired differences."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.metrics.intervals import Metrics, differences, intervals
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.scoring.measure import Judged, Measured, Sums, measure
from gbdtlr_spark.scoring.segments import Segmenter
from gbdtlr_spark.values.columns import find_names

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config


def evaluate_table(
    table: Table,
    judged: Judged,
    config: "Config",
    by: str | Sequence[str] | None = None,
    group: str | None = None,
    thresholds: bool = False,
) -> Metrics:
    """`by` adds `segments`, the worst first. `group` adds the metrics of ranking, and `thresholds` a table of those."""
    if _classes(judged) > 2 and (group or thresholds):
        option = "--group" if group else "--thresholds"
        raise UserError(f"{option} needs two classes, but the model has {_classes(judged)}. Leave it out.")
    sums, segmenters = measure(table, [judged], config, by=table.listed(by, "--by"), group=group)
    metrics = sums.models[0].metrics()
    if group:
        metrics["ungrouped_rows"] = sums.ungrouped
    if thresholds:
        metrics["thresholds"] = sums.models[0].exact.thresholds()
    segments = [
        name | _with_intervals(each) | {"positives": each.exact.positives}
        for name, [each] in _segments(sums, segmenters)
    ]
    return metrics | _by(segmenters, sorted(segments, key=_worst_first))


def compare_table(
    table: Table,
    judged: Sequence[Judged],
    config: "Config",
    group: str | None = None,
    ranks: bool = True,
    by: str | Sequence[str] | None = None,
) -> dict[str, Any]:
    """Each one's metrics with intervals, and for two the second's minus the first's, also in each segment of `by`."""
    _check_comparable(judged[0], judged[-1])
    ranks, listed = ranks and _classes(judged[0]) == 2, table.listed(by, "--by")
    sums, segmenters = measure(table, judged, config, by=listed, group=group, ranks=ranks, with_intervals=True)
    segments = [name | _paired(own) for name, own in _segments(sums, segmenters)]
    return _paired(sums.models) | {"group": group} | _by(segmenters, sorted(segments, key=_most_lost_first))


def with_training_only(judged: Sequence[Judged]) -> list[Judged]:
    """With each model reading its training-only columns, as it did in training."""
    if not any(isinstance(each, Model) and each.layout.encoder.training_only for each in judged):
        raise UserError("--use-training-only needs a model that was trained with data.training_only. Leave it out.")
    return [as_trained(each) if isinstance(each, Model) else each for each in judged]


def with_weights_if_present(config: "Config", table: Table) -> "Config":
    """For training's own settings. Its weights often undo a sampling that later rows have not been through."""
    name = config.data.weight_column
    if name is None or find_names([name], table.columns):
        return config
    log.warning("The input has no column %r, which weighted the training rows, so each row counts once.", name)
    return config.model_copy(update={"data": config.data.model_copy(update={"weight_column": None})})


def _classes(judged: Judged) -> int:
    return len(judged.labels) if isinstance(judged, Model) else 2


def _check_comparable(first: Judged, last: Judged) -> None:
    if isinstance(first, Model) and isinstance(last, Model) and first.labels.by_key({}) != last.labels.by_key({}):
        raise UserError(
            f"One model's classes are {listing(first.labels.texts)}, and the other's are {listing(last.labels.texts)}. "
            "Compare models that were trained on the same label, with the same positive class."
        )
    if _classes(first) != _classes(last):
        raise UserError("--score-column needs two classes, but the model has more. Compare it with another model.")


def _segments(sums: Sums, segmenters: Sequence[Segmenter]) -> Iterator[tuple[dict[str, Any], list[Measured]]]:
    for segmenter, own in zip(segmenters, sums.segments, strict=True):
        yield from (({"column": segmenter.column, "value": value}, each) for value, each in own.items())


def _by(segmenters: Sequence[Segmenter], segments: list[Metrics]) -> dict[str, Any]:
    columns = [each.column for each in segmenters]
    return {"by": columns if columns[1:] else columns[0], "segments": segments} if columns else {}


def _paired(measured: Sequence[Measured]) -> dict[str, Any]:
    replicates = [each.replicates() for each in measured]
    metrics = [_with_intervals(each, own) for each, own in zip(measured, replicates, strict=True)]
    paired = differences(metrics[0], metrics[1], list(zip(*replicates, strict=True))) if measured[1:] else {}
    return {"rows": metrics[0]["rows"], "models": metrics, "differences": paired}


def _most_lost_first(segment: Metrics) -> tuple[Any, ...]:
    """By the low end of the interval of what the second adds to the log loss."""
    interval = segment["differences"]["log_loss"]["interval"]
    return -interval[0] if interval else np.inf, -segment["rows"], segment["column"], segment["value"] or ""


def _with_intervals(measured: Measured, replicates: list[Metrics] | None = None) -> Metrics:
    metrics = measured.metrics()
    return metrics | {"intervals": intervals(metrics, replicates or measured.replicates())}


def _worst_first(segment: Metrics) -> tuple[Any, ...]:
    """By the low end of the interval, so that a small segment does not come first by bad luck."""
    interval = segment["intervals"]["normalized_entropy"]
    return -interval[0] if interval else 1.0, -segment["rows"], segment["column"], segment["value"] or ""
