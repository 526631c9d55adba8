import numpy as np
import pyarrow as pa
import pytest

from gbdtlr_spark.learning.judging import Findings, Guard, excess_after, is_worse
from gbdtlr_spark.learning.labelled import Targets
from gbdtlr_spark.model.predictor import Predictor
from tests.learning.logs import WEEK, first_week, hours


def objections(batches):
    model = first_week().model
    guard, predictor = Guard(model, first_week().record.metrics["auc"]), Predictor(model)
    for batch in map(pa.RecordBatch.from_pandas, batches):
        rows = model.converter.rows(model.converter.converted(batch))
        labelled, _ = Targets.find(model, batch.schema.names).examples(rows, batch)
        yield " ".join(guard.objections(Findings.of(model, predictor, labelled, predictor.margins(rows))))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows.assign(bid=1.0), "'bid' looks broken"),
        (lambda rows: rows.assign(y=0), "0 labels are '1'"),
        (lambda rows: rows.assign(y=1 - rows.y), "as if the labels were mixed up"),
        (lambda rows: rows.assign(y=np.random.default_rng(0).permutation(rows.y)), "as if the labels were mixed up"),
    ],
)
def test_broken_rows_are_refused_also_in_small_batches_until_they_are_sound_again(change, reason):
    broken = change(hours(WEEK, WEEK + 1, per_hour=10_000))
    assert reason in next(objections([broken]))
    if "mixed" not in reason:
        *_, last_broken, sound = objections([*(broken[at::50] for at in range(6)), hours(WEEK + 1, WEEK + 3)])
        assert reason in last_broken and not sound


def test_sound_batches_of_any_size_pass():
    sizes = [1, 5, 30, 200, 1000, 5000] * 5
    assert not any(objections(hours(WEEK + at, WEEK + at + 1, per_hour=size) for at, size in enumerate(sizes)))


def test_earlier_gains_do_not_hide_that_a_model_has_become_worse():
    excess = excess_after(excess_after(0.0, 100, 5000), 130, 100)
    assert is_worse(excess) and not is_worse(excess_after(excess, 100, 115))
