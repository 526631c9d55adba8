"""Columns such as a position, which explain the label in training but are not known in scoring.

Such a column is additive: it is in no tree and no cross. A stored model reads it as missing in every row, and its
intercept is shifted so that the training rows keep their mean probability. That fixes the column at a typical effect.
"""

from dataclasses import replace

import numpy as np

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model, Weights
from gbdtlr_spark.values.keys import MISSING_KEY
from gbdtlr_spark.values.rows import Rows

_MOST_STEPS = 200


def withheld(model: Model, names: tuple[str, ...], rows: Rows, without: Rows, weights: np.ndarray) -> Model:
    """The model for scoring. `rows` are training rows, and `without` the same with those columns missing."""
    predictor, shift = Predictor(model), np.zeros(model.outputs)
    wanted, margins = weights @ class_probabilities(predictor.margins(rows)), predictor.margins(without)
    for _ in range(_MOST_STEPS):  # iterative scaling
        steps = np.log(wanted / (weights @ class_probabilities(margins + shift)))
        shift += steps[1:] - steps[0] if model.outputs == 1 else steps
        if np.abs(steps).max() < 1e-6:
            break
    return replace(_with(model, names, shift), intercept_shift=tuple(shift.tolist()))


def blanked(rows: Rows, encoder: Encoder) -> Rows:
    """The rows as scoring reads them: with the training-only columns missing."""
    if not encoder.training_only:
        return rows
    numbers, keys = rows.numbers.copy(), rows.keys.copy()
    numbers[[source.column.name in encoder.training_only for source in encoder.numbers]] = np.nan
    keys[[source.column.name in encoder.training_only for source in encoder.categories]] = MISSING_KEY
    return replace(rows, numbers=numbers, keys=keys)


def as_trained(model: Model) -> Model:
    """The model that reads its training-only columns, as a refresh and the gate need it."""
    if not model.layout.encoder.training_only:
        return model
    return replace(_with(model, (), -np.array(model.intercept_shift)), intercept_shift=())


def _with(model: Model, training_only: tuple[str, ...], shift: np.ndarray) -> Model:
    old, zeros = model.weights, np.zeros((1, model.outputs), np.float32)
    if INTERCEPT not in old.columns[:1]:  # it was exactly zero
        columns = np.append(np.int32(INTERCEPT), old.columns)
        old = Weights(columns, np.vstack([zeros, old.coefficients]), np.vstack([zeros, old.precision]), old.zeroed[1:])
    coefficients = old.coefficients.copy()
    coefficients[INTERCEPT] += shift
    layout = replace(model.layout, encoder=replace(model.layout.encoder, training_only=training_only))
    return replace(model, layout=layout, weights=replace(old, coefficients=coefficients))
