"""List columns, on a log where a user's history decides which items they click."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers import read_table
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.values.nested import MAX_ITEMS
from tests.clicks import fit_in_memory, frame_of, quick, score


def log(rows, seed):
    affinity, random = np.random.default_rng(9).normal(size=(30, 15)), np.random.default_rng(seed)
    items, histories = (
        random.integers(15, size=rows),
        [random.permutation(30)[: random.integers(7)] for _ in range(rows)],
    )
    margins = [
        1.5 * affinity[seen, item].sum() / np.sqrt(max(len(seen), 1))
        for seen, item in zip(histories, items, strict=True)
    ]
    return pa.table(
        {
            "history": [[f"h{each}" for each in seen] for seen in histories],
            "item": [f"i{each}" for each in items],
            "user": [{"age": int(age)} for age in random.integers(18, 70, rows)],
            "click": (random.random(rows) < expit(margins)) * 1,
        }
    )


def by_position(table):
    columns = {f"h{at}": [[*seen, *[None] * 6][at] for seen in table["history"].to_pylist()] for at in range(6)}
    return pa.table(columns | {"item": table["item"], "click": table["click"]})


TRAIN, TEST = log(8000, 0), log(2000, 1)


@pytest.fixture(scope="module")
def fitted():
    return fit_in_memory(TRAIN, quick())


def predicted(model, rows):
    return Scorer(model).predict_proba(rows)[:, 1]


def test_a_list_beats_its_flattened_form_through_its_cross_with_the_item(fitted):
    flat = fit_in_memory(by_position(TRAIN), quick())
    assert ["history", "item"] in fitted.record.crosses
    assert {each.name: each.kind for each in fitted.record.columns} == {
        "history": "list", "item": "category", "user.age": "number",
    }  # fmt: skip
    ours, theirs = predicted(fitted.model, TEST), predicted(flat.model, by_position(TEST))
    assert log_loss(TEST["click"], ours) < 0.95 * log_loss(TEST["click"], theirs)


def test_lists_score_alike_in_spark_and_in_every_carrier_of_scorer(spark, tmp_path, fitted):
    model, rows = model_from_files(fitted.files()), TEST[:300]
    expected = predicted(fitted.model, rows)
    scored = score(frame_of(spark, rows, tmp_path), model).select("probability").collect()
    np.testing.assert_allclose([row[0] for row in scored], expected, rtol=1e-9)
    as_json = [row | {"history": json.dumps(row["history"])} for row in rows.to_pylist()]
    as_maps = [row | {"history": dict.fromkeys(row["history"], 1.0)} for row in rows.to_pylist()]
    for carrier in (rows.to_pandas(), rows.to_pylist(), as_json, as_maps):
        np.testing.assert_allclose(predicted(model, carrier), expected, rtol=1e-9)
    np.testing.assert_allclose([predicted(model, row)[0] for row in rows.to_pylist()[:20]], expected[:20], rtol=1e-9)


@pytest.mark.parametrize("spelling", ["jsonl", "delimited", "map"])
def test_other_spellings_of_a_list_train_as_well(spark, tmp_path, fitted, spelling):
    path, settings, test = tmp_path / "rows", {}, TEST
    if spelling == "jsonl":
        path.write_text("\n".join(map(json.dumps, TRAIN.to_pylist())))
    else:

        def respelt(table):
            lists = table["history"].to_pylist()
            maps = pa.array([[(each, 1.0) for each in seen] for seen in lists], pa.map_(pa.string(), pa.float64()))
            return table.set_column(0, "history", maps if spelling == "map" else pa.array(map("|".join, lists)))

        settings, test = {"data.lists": {"history": "|"}} if spelling == "delimited" else {}, respelt(TEST)
        pq.write_table(respelt(TRAIN), path)
    model = fit_model(
        read_table(spark, str(path), quick(settings)), quick(settings | {"trees.backend": "xgboost"})
    ).model
    usual = log_loss(TEST["click"], predicted(fitted.model, TEST))
    assert log_loss(TEST["click"], predicted(model, test)) == pytest.approx(usual, rel=0.02)


def test_an_explanation_names_the_item(fitted):
    row = {"history": ["h1", "h2"], "item": "i3", "user": {"age": 30}}
    assert "history has h1" in str(Scorer(fitted.model).explain(row))


def test_a_list_past_the_limit_is_refused(fitted):
    row = {"history": [f"h{n}" for n in range(MAX_ITEMS + 1)], "item": "i3", "user": {"age": 30}}
    with pytest.raises(UserError, match=r"'history'.*1,000"):
        predicted(fitted.model, row)
