"""Probabilities that are already in a table, such as those of the model in production, judged as a model's are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.special import logit

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.model.labels import Labels, choose_labels, label_key
from gbdtlr_spark.model.targets import LabelCounts
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.targets import TargetColumns
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import convert
from gbdtlr_spark.values.notation import Notation

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config

_NEAREST = float(np.finfo(float).eps)  # to 0 and to 1, as in scikit-learn, so that a sure mistake has a finite loss


@dataclass(frozen=True)
class LoggedScorer:
    """What `BatchScorer` is for a model. The column holds the probability of the positive class."""

    column: str
    notation: Notation

    def __call__(self, batch: pa.RecordBatch) -> tuple[np.ndarray, None]:
        p = convert(batch[self.column], Column(self.column, "number"), self.notation).to_numpy(zero_copy_only=False)
        if np.isnan(p).any():
            raise UserError(
                f"The score column {self.column!r} is null in some rows. Fill in their scores, or filter them out "
                "first: no row is dropped in silence."
            )
        if len(outside := p[(p < 0) | (p > 1)]):
            raise UserError(
                f"The score column {self.column!r} holds {outside[0]:g}, but must hold probabilities, from 0 to 1. "
                "Convert percentages, points or log-odds first."
            )
        return logit(np.clip(p, _NEAREST, 1 - _NEAREST))[:, None], None


def labels_in(table: Table, targets: TargetColumns, config: "Config") -> Labels:
    """The two classes, where no model names them. This reads the label's column once."""
    counts = table.batches(targets.names).map(partial(_counts, targets)).reduce(LabelCounts.merge) or LabelCounts()
    counts.check(targets.label, targets.weight, table.no_rows)
    rows, positive = counts.rows_by_meaning(config.data.label_map), config.data.positive
    keys = set(map(label_key, rows))
    if len(keys) > 2:
        raise UserError(
            f"--score-column needs two classes, but the label column {targets.label!r} holds {listing(rows)}. Name "
            "another with --label, or join classes with data.label_map."
        )
    if len(keys) == 2:
        return choose_labels(rows, targets.label, targets.label_type, positive)
    if positive is None:
        return Labels(("0", "1"), "string")
    negative = f"not {positive}" if label_key(positive) in keys else next(iter(rows))
    return Labels((negative, str(positive)), "string")


def _counts(targets: TargetColumns, batches: Batches) -> Iterator[LabelCounts]:
    return (LabelCounts.of(*targets.read(batch)) for batch in batches)
