"""Each row's strongest reasons, for many rows at once: the columns that move its log-odds most."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.explain.effects import Effects
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.converter import convert
from gbdtlr_spark.values.rows import Rows

_CHUNK_VALUES = 2_000_000  # rows × (columns + weights in a row)
_ROUNDING = 1e-9  # an effect below this raises nothing


class Reasons:
    """The effects are those of `Explanation.by_column`: toward the positive class, or with more, the likeliest."""

    def __init__(self, model: Model, predictor: Predictor, count: int, adverse: bool = False) -> None:
        self._effects, self._converter, self._adverse = Effects(model, predictor), model.converter, adverse
        needed = set(model.converter.needed)
        self._places = np.flatnonzero([column in needed for column in model.columns])
        self._count = min(count, len(needed))
        self._chunk = max(1, _CHUNK_VALUES // (len(model.columns) + model.layout.ones_per_row))

    def __call__(self, batch: pa.RecordBatch, rows: Rows) -> tuple[np.ndarray, pa.ListArray]:
        """The margins; and for each row, structs of `column` and `effect`, the largest in size first.

        Adverse reasons are only those that raise the log-odds, so a row may have few or none. Each also has a `value`.
        """
        chunks = (rows[first : first + self._chunk] for first in range(0, max(len(rows), 1), self._chunk))
        margins, columns, effects = map(np.concatenate, zip(*map(self._strongest, chunks), strict=True))
        listed = effects > _ROUNDING if self._adverse else np.ones(effects.shape, bool)
        names = pa.array([column.name for column in self._converter.needed], pa.string())
        fields = {"column": names.take(columns[listed]), "effect": pa.array(effects[listed])}
        if self._adverse:
            fields["value"] = self._values(batch, np.nonzero(listed)[0], columns[listed])
        bounds = np.append(0, listed.sum(axis=1).cumsum()).astype(np.int32)
        reasons = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return margins, pa.ListArray.from_arrays(bounds, reasons)

    def _strongest(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The margins; and of shape (rows, count), the strongest among the needed columns, and their effects."""
        predictor = self._effects.predictor
        active = predictor.active_features(rows)
        margins = predictor.margins_of(active)
        columns, effects = np.empty((len(rows), self._count), np.int32), np.empty((len(rows), self._count))
        outputs = margins.argmax(axis=1)
        for output in np.flatnonzero(np.bincount(outputs)).tolist():
            own = np.flatnonzero(outputs == output)
            features = active if len(own) == len(rows) else active[own]
            by_column = self._effects.by_column(features, output)[self._places]
            columns[own] = strongest = _largest(by_column if self._adverse else np.abs(by_column), self._count)
            effects[own] = np.take_along_axis(by_column.T, strongest, axis=1)
        return margins, columns, effects

    def _values(self, batch: pa.RecordBatch, rows: np.ndarray, columns: np.ndarray) -> pa.Array:
        """The input's own value in each of those cells, as text. Only they are turned into text."""
        order = np.argsort(columns.astype(np.int16), kind="stable")
        by_column = np.split(rows[order], np.bincount(columns, minlength=len(self._places)).cumsum()[:-1])
        texts = []
        for column, array, own in zip(self._converter.needed, self._converter.arrays(batch), by_column, strict=True):
            values = array.take(own)
            if pa.types.is_nested(values.type):
                values = _joined(convert(values, column, self._converter.notation))
            texts.append(pc.if_else(values.is_null(nan_is_null=True), None, values.cast(pa.string())))
        places = np.empty(len(order), np.intp)
        places[order] = np.arange(len(order))
        return pa.concat_arrays(texts).take(places)


def _joined(lists: pa.Array) -> pa.Array:
    """A vector's numbers or a list's items, with commas between them."""
    items = lists.flatten()
    texts = (items.field("item") if pa.types.is_struct(items.type) else items).cast(pa.string())
    bounds = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum()).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(bounds, texts.fill_null("nan")), ", ")


@compiled
def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """(columns, rows) in; (rows, count) out: the columns of each row's largest values, in order."""
    found = np.zeros((values.shape[1], count), np.int32)
    best = np.empty(count)
    for row in range(values.shape[1]):
        best[:] = -np.inf
        for column in range(len(values)):
            place, value = count, values[column, row]
            while place > 0 and value > best[place - 1]:
                place -= 1
                if place + 1 < count:
                    best[place + 1], found[row, place + 1] = best[place], found[row, place]
            if place < count:
                best[place], found[row, place] = value, column
    return found
