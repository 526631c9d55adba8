"""Monotone and training-only columns, on a log whose old ranker put the worst items on top."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

from gbdtlr_spark import Scorer
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.storage.format import model_from_files, model_to_files
from tests.clicks import fit_in_memory, frame_of, quick, refresh

QUALITY = np.linspace(-1, 1, 20)
ITEMS = {"item_id": np.arange(20), "price": np.full(20, 5.0), "bid": np.full(20, 1.0)}
SHAPED = quick({"data.training_only": ["Position", "slot"], "data.decreasing": ["price"], "data.increasing": ["bid"]})
SHAPED = SHAPED.updated({"trees.backend": "xgboost"})


def log(seed, rows=8000, price_effect=-0.2):
    random = np.random.default_rng(seed)
    item, price, bid = random.integers(20, size=rows), random.uniform(0, 10, rows), random.lognormal(size=rows)
    position = np.clip(np.round(item / 2 + random.normal(0, 2, rows)), 0, 9).astype(int) + 1
    slot = random.choice(["main", "side"], rows)
    margins = 2.5 + QUALITY[item] - 0.45 * position - (slot == "side") + np.log(bid) / 3
    margins += price_effect * (price - 5) + np.sin(2 * price) * (item % 2)
    columns = {"item_id": item, "price": price, "bid": bid, "position": position, "slot": slot}
    return pa.table(columns | {"click": (random.random(rows) < expit(margins)) * 1})


def stored(fitted):
    return model_from_files(model_to_files(fitted.model))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shaping")


@pytest.fixture(scope="module")
def models(spark, folder):
    """Trained, and then refreshed on rows in which a higher price sells better."""
    trained = stored(fit_in_memory(log(0), SHAPED))
    return trained, stored(refresh(frame_of(spark, log(1, 4000, price_effect=0.1), folder), trained, SHAPED))


def probabilities(model, columns):
    return Scorer(model).predict_proba(pa.table(columns))[:, 1]


@pytest.mark.parametrize(("column", "sign"), [("price", -1), ("bid", 1)])
def test_the_probability_is_exactly_monotone_also_after_a_refresh(models, column, sign):
    grid = {name: values.repeat(500) for name, values in ITEMS.items()} | {
        column: np.tile(np.linspace(-1, 12, 500), 20)
    }
    for model in models:
        steps = sign * np.diff(probabilities(model, grid).reshape(20, 500))
        assert steps.min() >= 0
        assert steps.sum(axis=1).min() > 0.01


def test_training_only_recovers_the_true_order_where_plain_training_does_not(models):
    plain = fit_in_memory(log(0), quick({"data.exclude": ["position", "slot"]})).model
    assert spearmanr(probabilities(plain, ITEMS), QUALITY)[0] < 0
    assert min(spearmanr(probabilities(model, ITEMS), QUALITY)[0] for model in models) > 0.9


def test_scoring_ignores_the_columns_and_keeps_the_mean(models):
    scorer, rows = Scorer(models[0]), log(0)
    assert scorer.columns == ["bid", "item_id", "price"]
    served, trained = probabilities(models[0], rows), probabilities(as_trained(models[0]), rows)
    np.testing.assert_array_equal(served, probabilities(models[0], rows.drop(["position", "slot"])))
    assert served.mean() == pytest.approx(trained.mean(), rel=1e-4) == pytest.approx(np.mean(rows["click"]), rel=0.01)
    row = {"item_id": 3, "price": 2.0, "bid": 1.0}
    why = scorer.explain(row)
    assert why.probability == pytest.approx(scorer.predict_proba(row)[0, 1])
    assert not any({"position", "slot"} & set(each.columns) for each in why.contributions)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.increasing": ["slot"]}, "read as a category.*data.numeric"),
        ({"data.increasing": ["price"]}, "in both"),
        ({"data.training_only": ["positon"]}, "Did you mean 'position'"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        fit_in_memory(log(0, 300), SHAPED.updated(changes))


def test_a_refresh_cannot_change_the_shape(spark, folder, models):
    with pytest.raises(UserError, match=r"cannot apply 'data.decreasing'"):
        refresh(frame_of(spark, log(0, 300), folder), models[0], SHAPED.updated({"data.decreasing": []}))
