"""A refresh that learns from a share of the negative rows."""

import numpy as np
import pyarrow as pa
import pytest

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.plan import ALL_NEW, Plan, Survey
from gbdtlr_spark.learning.witnesses import RowHasher
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.training.new_rows import Lesson, Scored
from tests.learning.logs import WEEK, first_week, hours


def test_batches_of_one_size_keep_other_negatives():
    """Or the luck of one draw would be repeated in every batch, and miscalibrate the model."""
    model, weights = first_week().model, []
    for hour in range(WEEK, WEEK + 50):
        rows = model.converter.rows(model.converter.converted(pa.table(hours(hour, hour + 1))))
        nothing = np.full(len(rows), np.nan)
        examples = Labelled(rows, np.zeros(len(rows), int), np.ones(len(rows)), nothing, nothing)
        plan = Plan.of(model.learning, Survey.of(examples, model.learning, RowHasher(model)), ALL_NEW)
        weights.append(Lesson(plan, 2, 0.1).to_learn(Scored(examples, Predictor(model).margins(rows))).weights.sum())
    assert len(set(weights)) > 5 and np.mean(weights) == pytest.approx(100, rel=0.15)
