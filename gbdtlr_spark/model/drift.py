"""Each column's share of missing and unseen values, against training's; and values that have plainly been respelt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.errors import UserError, shortened
from gbdtlr_spark.features.hashing import NO_FIELD
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.values.keys import MISSING_KEY, NORMALIZATION, respellings, text_keys
from gbdtlr_spark.values.rows import Rows

_NOTABLE_RISE = 0.1
_NEARLY_ALL = 0.8  # of the ids that were known in training: new ones are ordinary, until they replace so many
_RESPELT_SHARE = 0.2
_FEWEST_ROWS = 20


class DriftCounter:
    """Counts for one batch are an array, and those of several batches add up."""

    def __init__(self, model: Model, seen: ColumnSet | None = None) -> None:
        """`seen` has the model's columns that occurred in training, where its weights do not show them."""
        layout, encoder = model.layout, model.layout.encoder
        self.converter, self.first_bucket = model.converter, layout.first_bucket
        self.seen = seen or ColumnSet.of(np.append(model.weights.columns, model.weights.zeroed), layout.width)
        self.hashed = encoder.hashed
        self.ids = {int(fields[0]): at for at, fields in enumerate(encoder.hashed.fields) if fields[1] == NO_FIELD}
        self.lines = {
            source.column.name: line
            for sources in (encoder.numbers, encoder.categories)
            for line, source in reversed(list(enumerate(sources)))
        }

    def count(self, rows: Rows, converted: Sequence[pa.Array] | None = None) -> np.ndarray:
        """(3, columns): rows, missing values and unseen values. With `converted`, respelt values are refused."""
        counts = np.zeros((3, len(self.converter.columns)))
        counts[0] = len(rows)
        for place, column in enumerate(self.converter.columns):
            line = self.lines[column.name]
            missing = rows.keys[line] == MISSING_KEY if column.kind == "category" else np.isnan(rows.numbers[line])
            missing = rows.numbers[line] == 0 if column.kind == "list" else missing
            counts[1, place] = np.count_nonzero(missing)
            if column.kind == "category":
                counts[2, place] = self._unseen(place, rows, converted[place] if converted else None)
        return counts

    def refuse_respelt(self, rows: Rows, converted: Mapping[str, pa.Array]) -> None:
        """The refusal of `count`, alone, for the columns that `converted` has."""
        for place, column in enumerate(self.converter.columns):
            if column.kind == "category" and column.normalization != NORMALIZATION and column.name in converted:
                self._unseen(place, rows, converted[column.name])

    def _unseen(self, place: int, rows: Rows, converted: pa.Array | None) -> int:
        column = self.converter.columns[place]
        if (line := self.lines[column.name]) not in self.ids:
            return 0
        unseen = ~self.is_seen(line, rows.keys[line]) & (rows.keys[line] != MISSING_KEY)
        is_suspect = len(rows) >= _FEWEST_ROWS and unseen.mean() > _RESPELT_SHARE
        if converted is not None and is_suspect and column.normalization != NORMALIZATION:
            self._refuse_respelt(place, pc.filter(converted, unseen), len(rows))
        return int(np.count_nonzero(unseen))

    def is_seen(self, line: int, keys: np.ndarray) -> np.ndarray:
        return self.seen.ranks(self.hashed.of_one(self.ids[line], keys) + self.first_bucket) >= 0

    def _refuse_respelt(self, place: int, unseen: pa.DictionaryArray, rows: int) -> None:
        """Training told such spellings apart, or the model is of format 1, so they cannot simply be matched."""
        column, counted = self.converter.columns[place], unseen.dictionary_decode().value_counts()
        texts, counts = counted.field("values"), counted.field("counts").to_numpy()
        for respelt in respellings(texts):
            changed = pc.not_equal(respelt, texts).fill_null(False).to_numpy(zero_copy_only=False)
            known = changed & self.is_seen(
                self.lines[column.name], text_keys(respelt, column.normalization, self.converter.notation)
            )
            if known.sum() > 1 and counts[known].sum() > max(_RESPELT_SHARE * rows, 0.8 * counts[changed].sum()):
                first = int((counts * known).argmax())
                raise UserError(
                    f"Column {column.name!r} has been respelt: it holds {texts[first].as_py()!r} where training had "
                    f"{respelt[first].as_py()!r}, and so on. Spell its values as in training, or train again."
                )


@dataclass(frozen=True)
class Drift:
    """Shares of the rows. None where the column has no ids, or the model has no record of its training."""

    column: str
    missing: float
    missing_in_training: float | None
    unseen: float | None
    unseen_in_training: float | None
    is_id: bool = False

    def warnings(self) -> Iterator[str]:
        for what, now, before in (
            ("missing", self.missing, self.missing_in_training),
            ("unseen in training", self.unseen, self.unseen_in_training),
        ):
            rise = (now or 0.0) - (0.4 if before is None else before)
            is_notable = rise > _NOTABLE_RISE or (before == 0 and rise > 0.01)
            if self.is_id and what != "missing":
                is_notable &= rise > _NEARLY_ALL * (1 - (before or 0.0))
            if is_notable:
                usual = (
                    ""
                    if before is None
                    else f", against {before:.1%} then"
                    if what != "missing"
                    else f", against {before:.1%} in training"
                )
                yield f"{now:.1%} of the values of {self.column!r} are {what}{usual}. Check how they are written."


def drift_of(model: Model, counts: Any) -> list[Drift]:
    """`counts` is the sum of what `DriftCounter.count` gave."""
    encoder, shares = model.layout.encoder, counts[1:] / np.maximum(counts[0], 1)
    ids = {encoder.fields[fields[0]].column for fields in encoder.hashed.fields if fields[1] == NO_FIELD}
    many = {
        source.column for source, is_id in zip(encoder.categories, model.distributions.is_id, strict=False) if is_id
    }
    return [
        Drift(
            each.name,
            missing,
            model.missing_shares.get(each.name),
            unseen if each in ids and each.kind == "category" else None,
            model.unseen_shares.get(each.name),
            each in many,
        )
        for each, missing, unseen in zip(model.columns, *shares.tolist(), strict=True)
        if each.name not in encoder.unused
    ]


def report_drift(drift: Sequence[Drift]) -> None:
    def percent(share: float | None) -> str:
        return "unknown" if share is None else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"

    def shares(now: float | None, before: float | None) -> str:
        return "" if now is None else f"{percent(now)} ({percent(before)})"

    shown = [
        each for each in drift if each.missing or each.missing_in_training or each.unseen or each.unseen_in_training
    ]
    log.info(
        "columns: %d of %d have missing or unseen values. Brackets give the share in training, where a value was "
        "unseen if only held-out rows had it.",
        len(shown),
        len(drift),
    )
    for each in shown:
        missing, unseen = shares(each.missing, each.missing_in_training), shares(each.unseen, each.unseen_in_training)
        log.info("  %-24s missing %-18s%s", shortened(each.column), missing, unseen and f"unseen {unseen}")
    warnings = [warning for column in drift for warning in column.warnings()]
    for warning in warnings[:10]:
        log.warning("%s", warning)
    if warnings[10:]:
        log.warning("%d more columns have such values.", len(warnings) - 10)
