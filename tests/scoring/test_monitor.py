from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.model.distributions import Distributions
from gbdtlr_spark.model.stability import broken_columns
from gbdtlr_spark.report.page import render_monitor
from gbdtlr_spark.scoring.monitor import counts_by_day, monitor_table
from tests.ads import ad_config, ad_days, ad_fit, fitted_on
from tests.in_memory import table_of


@pytest.fixture(scope="module")
def rows():
    """Ten days without labels, on the last of which bids are in cents."""
    rows = ad_days(range(14, 24)).drop(columns="click")
    return rows.assign(bid=rows.bid * np.where(rows.day_number == 23, 100, 1))


def monitor(rows, by=None, model=None):
    return monitor_table(table_of(rows, 3), model or ad_fit().model, ad_config(), by)


def test_a_bad_day_is_found_among_good_ones(rows):
    result = monitor(rows, "day")
    assert (result["rows"], result["by"], result["unit"], result["broken"]) == (10_000, "shown_at", "day", ["bid"])
    assert result["drifted"] == ["bid", "score"] and result["psi"]["bid"] < 0.25
    assert {each["period"]: each["drifted"] for each in result["periods"] if each["drifted"]} == {
        "2026-01-24": ["bid", "score"]
    }
    last = rows[rows.day_number == 23]
    assert result["periods"][-1]["psi"] == pytest.approx(
        {k: v for k, v in monitor(last)["psi"].items() if k != "shown_at"}
    )
    mean = Scorer(ad_fit().model).predict_proba(last)[:, 1].mean()
    assert result["periods"][-1]["mean_probability"] == pytest.approx(mean)
    [bid] = [each for each in result["columns"] if each["name"] == "bid"]
    assert bid["worst"]["period"] == "2026-01-24" and bid["worst"]["groups"][-1]["share"] > 0.99
    page = render_monitor(result | {"model": "m", "input": "<rows>"})
    assert "“bid”, “score” have drifted" in page and "&lt;rows&gt;" in page and page.count("<svg") >= 6


def test_only_a_whole_day_shows_a_stuck_hour():
    rows = ad_days(range(14, 18), 5000)
    rows = rows[(rows.day_number < 17) | (rows.hour_of_day == 0)]
    result = monitor(rows.assign(hour_of_day=rows.hour_of_day.where(rows.day_number != 15, 3)), "day")
    assert [each["broken"] for each in result["periods"]] == [[], ["hour_of_day"], [], []]
    assert result["periods"][1]["limit"]["hour_of_day"] < 1 < result["periods"][3]["limit"]["hour_of_day"]


def test_periods_may_be_a_columns_values_in_their_order(rows):
    assert [each["period"] for each in monitor(rows, "hour_of_day")["periods"]] == list(map(str, range(24)))
    by_site = monitor(rows[rows.day_number < 23], "site")
    assert "site" not in by_site["drifted"] and len(by_site["periods"]) == 4


def test_a_column_named_score_does_not_hide_the_models():
    model = fitted_on(ad_days(range(3)).rename(columns={"noise": "score"})).model
    result = monitor(ad_days([2]).assign(score=0.0), model=model)
    assert result["drifted"] == ["score (column)"] and result["psi"]["score"] < 0.1


def test_more_classes_are_judged_by_the_likeliest():
    rows = ad_days(range(4)).assign(click=lambda rows: rows.click + (rows.bid > 2))
    model = fitted_on(rows, trees__count=5).model
    result = monitor(rows.assign(bid=rows.bid * 100), "day", model)
    assert result["drifted"] == ["bid", "score"] and result["mean_probability"] is None
    assert "have drifted" in render_monitor(result | {"model": "m", "input": "rows"})


def test_an_older_model_says_so(rows):
    with pytest.raises(UserError, match=r"no record of its training distributions.*Train it again"):
        monitor(rows, model=replace(ad_fit().model, distributions=Distributions()))


def test_the_daily_guards_get_each_days_counts(rows):
    model = ad_fit().model
    counts = counts_by_day(table_of(rows, 3), model, "shown_at")
    assert [each.rows for each in counts.values()] == [1000] * 10
    assert [day for day, each in counts.items() if broken_columns(model, each)] == [date(2026, 1, 24)]
