"""Why a row got its prediction: contributions that add up to its log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.explain.effects import Effects
from gbdtlr_spark.explain.rule_text import LeafPaths, RuleWriter
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.model.labels import label_key
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.rows import Rows

Kind = Literal["baseline", "number", "rule", "id", "cross"]


@dataclass(frozen=True)
class Contribution:
    kind: Kind
    text: str  # a condition that the row meets
    columns: tuple[str, ...]
    value: float  # in log-odds


@dataclass(frozen=True)
class Explanation:
    label: str | bool | int | float  # the class that is explained
    probability: float
    log_odds: float  # with more than two classes, this class's input to the softmax
    baseline: float  # the log-odds of a typical row
    by_column: dict[str, float]  # largest first; with the baseline, these add up to `log_odds`
    contributions: list[Contribution]  # the baseline, then largest first; these add up to `log_odds`


class Explainer:
    def __init__(self, model: Model) -> None:
        self._model, self._paths = model, LeafPaths(model.layout)
        self._effects = Effects(model, Predictor(model))

    def explain(self, rows: Rows, prepared: Sequence[pa.Array], label: object = None) -> list[Explanation]:
        class_index = None if label is None else self._class_index(label)
        return [
            self._explain_row(rows[row : row + 1], [array.slice(row, 1) for array in prepared], class_index)
            for row in range(len(rows))
        ]

    def _class_index(self, label: object) -> int:
        texts = self._model.labels.texts
        keys = [label_key(text) for text in texts]
        if label_key(str(label)) not in keys:
            raise UserError(f"The model has no class {label!r} to explain. Choose one of {listing(texts)}.")
        return keys.index(label_key(str(label)))

    def _explain_row(self, row: Rows, prepared: Sequence[pa.Array], class_index: int | None) -> Explanation:
        model, layout, effects = self._model, self._model.layout, self._effects
        active, writer = effects.predictor.active_features(row), RuleWriter(self._paths, row, prepared)
        bins, indices = active.bins[:, 0], effects.dense_indices(active)[:, 0]
        single, listed = effects.single, list(zip(effects.listed, active.items, strict=True))
        of_items = [effects.hashed(feature, places) * items.values[:, None] for feature, (items, places) in listed]
        values = np.vstack([effects.dense[indices], effects.hashed(single, active.places[:, 0]), *of_items])
        hashed = [(feature, 0) for feature in single]  # each with the place of its item, if it has a list
        hashed += [(feature, item) for feature, (_, places) in listed for item in range(len(places))]
        margins = effects.baseline + values.sum(axis=0)
        probabilities = class_probabilities(margins[None])[0]
        if class_index is None:
            class_index = 1 if model.outputs == 1 else int(probabilities.argmax())
        output, sign = (0, 1.0 if class_index else -1.0) if model.outputs == 1 else (class_index, 1.0)

        sums: dict[tuple[Kind, str, tuple[str, ...]], float] = {}  # several trees may hold the same rule
        for term in np.flatnonzero(values[:, output]).tolist():
            kind: Kind
            if term < len(bins):
                kind, rule = "number", writer.bin(term, int(bins[term]))
            elif term < len(indices):
                kind, rule = "rule", writer.leaf(int(indices[term]) - layout.first_leaf)
            else:
                feature, item = hashed[term - len(indices)]
                rule = writer.hashed(feature, 0, bins, item)
                kind = "id" if len(rule.columns) == 1 else "cross"
            key = (kind, str(rule), tuple(dict.fromkeys(rule.columns)))
            sums[key] = sums.get(key, 0.0) + sign * float(values[term, output])

        baseline = sign * float(effects.baseline[output])
        by_column = sign * effects.by_column(active, output)[:, 0]
        return Explanation(
            model.labels.classes[class_index],
            float(probabilities[class_index]),
            sign * float(margins[output]),
            baseline,
            {
                model.columns[index].name: float(by_column[index])
                for index in np.argsort(-abs(by_column), kind="stable")
            },
            [
                Contribution("baseline", "a typical row", (), baseline),
                *(Contribution(*key, sums[key]) for key in sorted(sums, key=lambda key: -abs(sums[key]))),
            ],
        )
