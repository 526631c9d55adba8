"""Logged scores, periods and training-only columns in `evaluate` and `compare`."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics as oracle

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.metrics.accumulator import MOST_KEYS
from gbdtlr_spark.scoring.evaluate import compare_table, evaluate_table, with_training_only
from gbdtlr_spark.scoring.measure import measure
from gbdtlr_spark.settings.config import Config
from tests.ads import ad_config, ad_days, ad_fit
from tests.in_memory import table_of


@pytest.fixture(scope="module")
def rows():
    rows, random = ad_days(range(14, 18)), np.random.default_rng(0)
    return rows.assign(old=rows.bid / (rows.bid + 3), w=random.uniform(0.5, 2, len(rows)), query=np.arange(4000) // 8)


def evaluate(rows, judged="old", by=None, group=None, **changes):
    return evaluate_table(table_of(rows, 3), judged, ad_config(**changes), by, group)


def expected_of(y, p, weights=None):
    false_rate, recall, _ = oracle.roc_curve(y, p, sample_weight=weights)
    loss, rate = oracle.log_loss(y, p, sample_weight=weights), np.average(y, weights=weights)
    auc = oracle.roc_auc_score(y, p, sample_weight=weights)
    return {
        "rows": len(y),
        "log_loss": loss,
        "normalized_entropy": loss / oracle.log_loss(y, np.full(len(y), rate), sample_weight=weights),
        "auc": auc,
        "pr_auc": oracle.average_precision_score(y, p, sample_weight=weights),
        "ks": np.abs(recall - false_rate).max(),
        "gini": 2 * auc - 1,
        "calibration": np.average(p, weights=weights) / rate,
    }


SCORES = {
    "smooth": lambda p: p,
    "tied, with zeros and ones": lambda p: p.round(1),
    "narrow": lambda p: 0.3 + p * 1e-6,
    "tiny": lambda p: p * 1e-9,
}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("change", SCORES.values(), ids=SCORES)
def test_a_logged_scores_metrics_are_scikit_learns(rows, change, weight):
    rows = rows.assign(old=change(rows.old))
    expected = expected_of(rows.click, rows.old, weight and rows[weight])
    assert evaluate(rows, data__weight_column=weight) == pytest.approx(expected, rel=1e-7)


def test_it_has_the_groups_and_segments_that_a_model_has(rows):
    found = evaluate(rows, by="site", group="query")
    assert found["ks"] == pytest.approx(ks_2samp(rows.old[rows.click == 1], rows.old[rows.click == 0]).statistic)
    mixed = [own for _, own in rows.groupby("query") if own.click.nunique() == 2]
    assert found["group_auc"] == pytest.approx(np.mean([oracle.roc_auc_score(own.click, own.old) for own in mixed]))
    assert len(found["segments"]) == 4
    for segment in found["segments"]:
        own = rows[rows.site == segment["value"]]
        expected = expected_of(own.click, own.old)
        assert {key: segment[key] for key in expected} == pytest.approx(expected)


def test_labels_are_spelt_as_for_training(rows):
    words = rows.assign(click=np.where(rows.click, "bad", "good"))
    assert evaluate(words, data__positive="bad") == evaluate(rows.assign(click=rows.click == 1)) == evaluate(rows)
    for label in ("bad", "good"):
        found = evaluate(words[words.click == label], data__positive="bad")
        p = rows.old[words.click == label]
        assert found["log_loss"] == pytest.approx(-np.log(p if label == "bad" else 1 - p).mean())


def test_a_model_is_compared_with_a_logged_score_row_by_row(rows):
    model = ad_fit().model
    rows = rows.assign(same=Scorer(model).predict_proba(rows)[:, 1])
    found = compare_table(table_of(rows), ["old", model], ad_config(), by="site")
    losses = [-np.log(np.where(rows.click, p, 1 - p)) for p in (rows.old, rows.same)]
    gains, loss = losses[1] - losses[0], found["differences"]["log_loss"]
    assert loss["difference"] == pytest.approx(gains.mean())
    assert np.diff(loss["interval"])[0] == pytest.approx(2 * 1.96 * gains.std() / np.sqrt(len(rows)), rel=0.4)
    by_site = {each["value"]: each["differences"]["log_loss"]["difference"] for each in found["segments"]}
    assert by_site == pytest.approx(pd.Series(gains).groupby(rows.site).mean().to_dict())
    same = compare_table(table_of(rows), [model, "same"], ad_config())["differences"]
    assert [each["difference"] for each in same.values()] == pytest.approx([0] * len(same), abs=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"old": lambda rows: rows.old * 100}, "must hold probabilities, from 0 to 1"),
        ({"old": lambda rows: rows.old.where(rows.slot > 0)}, "'old' is null in some rows"),
        ({"old": "high"}, "must hold numbers"),
        ({"click": lambda rows: rows.slot}, "needs two classes"),
        ({"click": lambda rows: np.where(rows.click, "bad", "good")}, "data.positive"),
    ],
)
def test_a_score_that_cannot_be_judged_is_refused(rows, changes, message):
    with pytest.raises(UserError, match=message):
        evaluate(rows.assign(**changes))


CARRIERS = {
    "timestamp": lambda times: times,
    "zoned": lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "text": lambda times: times.astype(str),
    "seconds": lambda times: (times - pd.Timestamp(0)) // pd.Timedelta("1s"),
    "digits": lambda times: times.dt.strftime("%Y%m%d%H").astype(int),
    "milliseconds": lambda times: (times - pd.Timestamp(0)) // pd.Timedelta("1ms"),
}


def rows_by_segment(rows, by, **changes):
    return {each["value"]: each["rows"] for each in evaluate(rows, by=by, **changes)["segments"]}


@pytest.mark.parametrize(("unit", "format"), [("hour", "%Y-%m-%d %H:00"), ("day", "%Y-%m-%d"), ("month", "%Y-%m")])
@pytest.mark.parametrize("carrier", CARRIERS.values(), ids=CARRIERS)
def test_a_time_is_cut_into_periods(rows, carrier, unit, format):
    rows = rows[:: 400 if unit == "hour" else 1]
    expected = rows.shown_at.dt.strftime(format).value_counts().to_dict()
    assert rows_by_segment(rows.assign(shown_at=carrier(rows.shown_at)), f"shown_at:{unit}") == expected


def test_dates_have_no_hours(rows):
    with pytest.raises(UserError, match="holds days, and no hours"):
        rows_by_segment(rows.assign(on=rows.shown_at.dt.date), "on:hour")


def test_the_unit_or_the_column_may_be_left_out(rows):
    days = rows.shown_at.dt.strftime("%Y-%m-%d").value_counts().to_dict()
    assert rows_by_segment(rows, "shown_at") == rows_by_segment(rows, "day") == days
    assert rows_by_segment(rows.assign(shown_at=rows.shown_at.astype(str)), "shown_at") == days
    assert rows_by_segment(rows.assign(on=rows.shown_at.dt.date), "on") == days
    assert len(rows_by_segment(rows[:300], "shown_at")) == rows.hour_of_day[:300].nunique()
    assert set(rows_by_segment(rows.assign(day=rows.slot), "day")) == set("0123")
    assert rows_by_segment(rows.assign(shown_at=rows.shown_at.where(rows.slot > 0)), "day")[None] == 1000
    two_times = rows.assign(born=pd.Timestamp(0))
    assert rows_by_segment(two_times, "day", data__time_column="shown_at") == days
    with pytest.raises(UserError, match="'shown_at', 'born' are all times"):
        evaluate(two_times, by="day")
    with pytest.raises(UserError, match="'site' must hold times"):
        evaluate(rows, by="site:day")


def test_a_training_only_column_is_read_when_asked_for(rows):
    model = ad_fit(data__training_only="slot").model
    scorer = Scorer(model)
    priced = scorer.predict_proba(rows, use_training_only=True)[:, 1]
    [as_trained] = with_training_only([model])
    assert evaluate(rows, as_trained) == pytest.approx(expected_of(rows.click, priced))
    assert evaluate(rows, as_trained)["log_loss"] < evaluate(rows, model)["log_loss"] - 0.005
    ad = rows.drop(columns="slot").iloc[0].to_dict()
    slots = scorer.margins([{"slot": 0}, {"slot": 3}], shared=ad, use_training_only=True)[:, 0]
    assert slots[0] - slots[1] == pytest.approx(1.2, abs=0.25) and slots[1] < scorer.margins(ad)[0, 0] < slots[0]
    with pytest.raises(UserError, match="'slot'"):
        scorer.predict(rows.drop(columns="slot"), use_training_only=True)
    with pytest.raises(UserError, match=r"trained with data\.training_only"):
        with_training_only([ad_fit().model, "old"])


def test_the_sums_of_segments_stay_bounded_in_a_log_that_is_sorted_by_them():
    random, count = np.random.default_rng(0), 20_000
    scores = {"p": random.random(20 * count), "y": random.integers(2, size=20 * count)}
    table = table_of(pd.DataFrame(scores | {"part": np.arange(20).repeat(count)}), 20)
    sums, _ = measure(table, ["p"], Config().updated({"data.label": "y"}), by=["part"])
    [segments] = sums.segments
    assert len(segments) == 20 and sum(len(each.exact.keys) for [each] in segments.values()) <= MOST_KEYS
    [first] = segments["0"]
    assert first.metrics()["auc"] == pytest.approx(oracle.roc_auc_score(scores["y"][:count], scores["p"][:count]), 1e-4)
