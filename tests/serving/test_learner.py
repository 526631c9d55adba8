import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from gbdtlr_spark import Learner, Scorer, UserError
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import write_model
from scripts.benchmarks.online import auction_clicks, auction_log
from tests.conftest import ROOT
from tests.learning.logs import SETTINGS, WEEK, first_week, hours, learned
from tests.truth.worlds import fit_rows

ROWS = hours(WEEK, WEEK + 3)


@pytest.fixture
def path(tmp_path):
    write_model(LocalFolder(tmp_path / "model"), first_week().files())
    return tmp_path / "model"


@pytest.mark.parametrize(
    "carrier",
    [
        pa.table,
        lambda rows: rows.to_dict("records"),
        lambda rows: rows.astype({"time": str, "y": bool}).rename(columns=str.upper).to_dict("records"),
        lambda rows: pytest.importorskip("polars").from_pandas(rows),
    ],
)
def test_any_rows_that_a_scorer_takes_teach_the_same(carrier):
    model = first_week().model
    assert (
        Learner(model).partial_fit(carrier(ROWS)).predict_proba(ROWS) == learned(model, ROWS).predict_proba(ROWS)
    ).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="y"), "no column 'y'"),
        (lambda rows: rows.assign(y=rows.y.where(rows.index > 0)), "null or empty in 1 rows"),
        (lambda rows: rows.assign(y=rows.y * 2), "holds '2', which the model never saw"),
        (lambda rows: rows.assign(time="soon"), "'time' must hold times"),
    ],
)
def test_a_bad_batch_is_refused_whole(change, message):
    learner = Learner(first_week().model)
    with pytest.raises(UserError, match=message):
        learner.partial_fit(change(ROWS))
    assert learner.partial_fit([]).predict_proba(ROWS) == pytest.approx(Scorer(first_week().model).predict_proba(ROWS))


def test_a_saved_learner_goes_on_as_if_it_had_not_stopped(path, tmp_path):
    learner = Learner.load(path).partial_fit(ROWS[:100])
    learner.save(tmp_path / "saved")
    again = Learner.load(tmp_path / "saved").partial_fit(ROWS[:200])
    learner.partial_fit(ROWS[100:200]).save(tmp_path / "saved")
    assert Scorer.load(tmp_path / "saved").predict_proba(ROWS) == pytest.approx(again.predict_proba(ROWS), abs=1e-6)
    assert json.loads((tmp_path / "saved" / "run.json").read_text())["rows"] == 200
    with pytest.raises(UserError, match="overwrite=True"):
        learner.save(path)


def test_it_needs_neither_spark_nor_the_drivers_libraries(path, tmp_path):
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["pyspark", "pydantic", "jinja2", "click"]))
from gbdtlr_spark import Learner
learner = Learner.load({str(path)!r})
learner.partial_fit({{"ad": "new", "bid": 1, "time": "2026-04-01", "y": 1}}).save({str(tmp_path / "new")!r})
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
    assert Scorer.load(tmp_path / "new").model.learning.rows == 100 * WEEK + 1


@pytest.mark.parametrize("release", ["stored_0_1_0", "stored_0_2_0"])
def test_models_of_earlier_releases_learn(release):
    learner = Learner.load(ROOT / "tests" / "fixtures" / release / "registry")
    model = learner.model
    row = {column.name: None for column in model.columns}
    before = learner.predict_proba(row)[0, 1]
    learner.partial_fit([row | {model.settings["data"]["label"]: model.labels.classes[1]}] * 100)
    assert before < learner.predict_proba(row)[0, 1] < 1


def test_memory_stays_bounded_as_ids_come_and_go_and_those_that_stay_are_kept():
    model = first_week().model
    learner = Learner(replace(model, settings=model.settings | {"refresh": {"max_weights": 2000}}))
    for hour in range(WEEK, WEEK + 30):
        rows = hours(hour, hour + 1, per_hour=500)
        rows.loc[:299, "ad"] = [f"passing {hour} {each}" for each in range(300)]
        rows.loc[300:309, ["ad", "y"]] = ["staying", 1]
        learner.partial_fit(rows)
    assert len(learner.model.weights.columns) <= 2000 + model.layout.first_bucket
    assert learner.predict_proba(ROWS.assign(ad="staying"))[:, 1].mean() > 0.8


def test_a_training_only_column_is_learned_from_and_not_needed_to_predict():
    def with_position(rows):
        position = np.random.default_rng(0).integers(2, size=len(rows))
        return rows.assign(position=position, y=rows.y * (position | (np.arange(len(rows)) % 3 == 0))).drop(columns="p")

    model = fit_rows(with_position(hours(0, WEEK)), SETTINGS.updated({"data.training_only": "position"})).model
    day = with_position(hours(WEEK, WEEK + 48))
    learner = learned(model, day, 10)
    predicted = learner.predict_proba(day.drop(columns="position"))
    assert predicted == pytest.approx(Scorer(learner.model).predict_proba(day))
    assert predicted[:, 1].mean() == pytest.approx(day.y.mean(), rel=0.08)


def test_the_uncertainty_of_a_new_ad_covers_its_error_and_shrinks_with_its_rows():
    model, random = first_week(timed=False).model, np.random.default_rng(0)
    effects = random.normal(0, 0.7, 100)
    ads = [{"ad": f"new{each}", "bid": 1.0} for each in range(100)]
    learner, spreads = Learner(model), []
    for _ in range(3):
        scorer = Scorer(learner.model)
        errors = (scorer.margins(ads)[:, 0] - (effects - 1.5)) / scorer.margin_std(ads)[:, 0]
        assert 0.6 < np.sqrt(np.mean(errors**2)) < 1.5
        spreads.append(scorer.margin_std(ads).mean())
        clicks = random.random((30, 100)) < expit(effects - 1.5)
        learner.partial_fit([ad | {"y": int(y)} for line in clicks for ad, y in zip(ads, line, strict=True)])
    assert spreads[2] < spreads[1] < 0.75 * spreads[0]


def test_sampling_by_the_uncertainty_earns_more_clicks_than_always_taking_the_best():
    model = fit_rows(auction_log(), SETTINGS.updated({"data.label": "label"})).model
    greedy, exploring = (sum(auction_clicks(model, way, seed, 24) for seed in range(4)) for way in (False, True))
    assert exploring > 1.02 * greedy
