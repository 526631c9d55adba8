"""How a model does on rows whose ids are new to it, which rows held out at random may hardly show."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.training_only import blanked
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.report.verdict import MIN_MINORITY_ROWS
from gbdtlr_spark.tuning.profile import ColumnProfile

_MANY_VALUES, _TRIED, _SHOWN, _MOST_ROWS = 100, 6, 3, 12_000
_NOTABLE = 1.01  # times the log loss


@dataclass(frozen=True)
class NewIds:
    column: str
    share: float  # of the held-out rows, whose value in the column is new
    metrics: dict[str, Any] | None  # on those rows, if they are enough
    if_all_new: dict[str, Any]  # on all held-out rows, with that value replaced by a new one
    excess_loss: float  # the log loss that this adds, as a share


def new_id_metrics(model: Model, seen: ColumnSet, held: Examples, columns: list[ColumnProfile]) -> list[NewIds]:
    """For the ids that the model relies on most. It has not seen the held-out rows, and `seen` has its columns."""
    ids = [each for each in columns if each.kind == "category" and each.hashed and each.distinct > _MANY_VALUES]
    if not (ids and len(held)):
        return []
    held = held[:: -(-len(held) // _MOST_ROWS)]
    rows, observations = blanked(held.rows, model.layout.encoder), held.observations
    predictor, counter = Predictor(model), DriftCounter(model, seen)

    def measured(margins: np.ndarray, some: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        own = observations[some]
        return MetricsAccumulator.of(margins[some], own.labels, own.true_weights, counts=own.counts).metrics()

    margins, found = predictor.margins(rows), []
    usual = max(measured(margins)["log_loss"], 1e-12)
    for column in sorted(ids, key=lambda each: each.entropy_alone)[:_TRIED]:
        line, keys = counter.lines[column.name], rows.keys.copy()
        is_new = ~counter.is_seen(line, keys[line])
        keys[line] = np.random.default_rng(0).integers(2**64, size=len(rows), dtype=np.uint64)
        if_all_new = measured(predictor.margins(replace(rows, keys=keys)))
        minority = is_new.sum() - np.bincount(observations.labels[is_new], minlength=1).max()
        metrics = measured(margins, is_new) if minority >= MIN_MINORITY_ROWS else None
        share = float(np.average(is_new, weights=observations.true_weights))
        if if_all_new["log_loss"] > _NOTABLE * usual:
            found.append(NewIds(column.name, share, metrics, if_all_new, if_all_new["log_loss"] / usual - 1))
    return sorted(found, key=lambda each: -each.excess_loss)[:_SHOWN]
