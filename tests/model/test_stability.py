"""What counts as drift, and what as a broken column."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from gbdtlr_spark.model.distributions import Distributions
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.stability import GroupCounts, broken_columns, stability_of
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.storage.format import model_from_files, model_to_files
from tests.ads import SITES, TRAINING_DAYS, ad_day, ad_days, ad_fit, fitted_on


@pytest.fixture(scope="module")
def model():
    return model_from_files(model_to_files(ad_fit().model))


def counts_of(model, frame):
    rows = model.converter.rows(model.converter.converted(pa.table(frame)))
    return GroupCounts.of(model.distributions, rows, Predictor(model).margins(rows))


def judged(model, frame):
    return {each.name: each for each in stability_of(model, counts_of(model, frame))}


def drifted(model, frame):
    return {name for name, each in judged(model, frame).items() if each.drifted}


def by_hand(now, then):
    now, then = np.array(now) / np.sum(now), np.array(then) / np.sum(then)
    return np.sum((now - then) * np.log(now / then))


def test_the_index_equals_a_hand_calculation(model):
    then, now = ad_days(range(TRAINING_DAYS)), ad_day(20, 5000)
    now = now.assign(bid=now.bid * 1.7, site=np.random.default_rng(0).choice(SITES, len(now)))
    found = judged(model, now)
    assert found["site"].psi == pytest.approx(by_hand(now.site.value_counts()[SITES], then.site.value_counts()[SITES]))

    def score(frame):
        return Predictor(model).margins(model.converter.rows(model.converter.converted(pa.table(frame))))[:, 0]

    for name, before, after in [("bid", then.bid, now.bid), ("score", score(then), score(now))]:
        edges = [-np.inf, *np.quantile(before, np.arange(1, 10) / 10), np.inf]
        expected = by_hand(np.histogram(after, edges)[0], np.histogram(before, edges)[0])
        assert found[name].psi == pytest.approx(expected, rel=0.01) and expected > 0.02


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_a_hundred_sound_days_raise_no_alarm(model, rows):
    alarms = {day: drifted(model, ad_day(day, rows)) for day in range(TRAINING_DAYS, TRAINING_DAYS + 100)}
    assert {day: names for day, names in alarms.items() if names} == {}


def test_a_single_hour_raises_no_alarm(model):
    hours = ad_day(TRAINING_DAYS, 24_000).groupby("hour_of_day")
    assert [(hour, names) for hour, own in hours if (names := drifted(model, own))] == []


BREAKS = {
    "multiplied": ("bid", lambda rows: rows.bid * 100),
    "divided": ("bid", lambda rows: rows.bid / 100),
    "stuck at zero": ("bid", lambda rows: 0.0),
    "stuck at the median": ("bid", lambda rows: 1.0),
    "missing": ("age", lambda rows: np.nan),
    "a stuck category": ("site", lambda rows: "news"),
    "a recoded category": ("site", lambda rows: "site:" + rows.site),
    "a stuck flag": ("is_member", lambda rows: False),
    "a stuck id": ("ad", lambda rows: "ad20"),
    "a missing id": ("ad", lambda rows: None),
}


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize(("name", "change"), BREAKS.values(), ids=BREAKS)
def test_a_broken_column_is_named_and_ranked_first(model, name, change, rows):
    day = ad_day(TRAINING_DAYS, rows).assign(**{name: change})
    assert drifted(model, day) - {"score"} == {name}
    [reason] = broken_columns(model, counts_of(model, day))
    assert reason.startswith(f"{name!r} looks broken")
    ranked = [each for each in judged(model, day) if each in ("bid", "age", "site", "is_member", "noise", name)]
    assert ranked[0] == name or rows < 1000


@pytest.mark.parametrize("change", [lambda rows: rows.hour_of_day * 100, lambda rows: 0])
def test_a_daily_cycle_hides_no_fault_in_whole_days(model, change):
    days = ad_days(range(TRAINING_DAYS, TRAINING_DAYS + 2))
    assert drifted(model, days) == set()
    assert judged(model, days.assign(hour_of_day=change))["hour_of_day"].broken


@pytest.mark.parametrize("hours", [range(9, 10), range(24)], ids=["an hour", "a day"])
def test_a_daily_cycle_hides_no_value_far_out_of_range(model, hours):
    day = ad_day(TRAINING_DAYS, 24_000)
    rows = day[day.hour_of_day.isin(hours)]
    assert judged(model, rows.assign(hour_of_day=rows.hour_of_day * 100))["hour_of_day"].broken
    assert drifted(model, rows.assign(hour_of_day=rows.hour_of_day * 1.1)) == set()


def test_a_log_without_a_time_shows_values_far_out_of_range_but_lets_a_counter_run():
    def log(days):
        rows = ad_days(days, 6000).drop(columns=["shown_at", "day_number", "day_of_week"])
        return rows.assign(sequence=6000 * days[0] + np.arange(len(rows)))

    model, hour = fitted_on(log(range(2))).model, log([9]).query("hour_of_day == 9")
    assert drifted(model, hour) == set()
    assert judged(model, hour.assign(hour_of_day=900))["hour_of_day"].broken


def test_a_log_partitioned_by_day_shows_a_stuck_hour_to_the_daily_guards():
    model = fitted_on(ad_days(range(7)).drop(columns="shown_at"), window__column="day_number").model
    day = ad_day(7)
    assert broken_columns(model, counts_of(model, day).as_whole_day()) == []
    [reason] = broken_columns(model, counts_of(model, day.assign(hour_of_day=3)).as_whole_day())
    assert reason.startswith("'hour_of_day' looks broken")


def test_an_amount_that_is_mostly_zero_shows_its_new_unit():
    def log(days):
        rows = ad_days(days, 2000)
        return rows.assign(bid=rows.bid * (rows.slot == 0) * (rows.age < 40))

    model, day = fitted_on(log(range(7))).model, log([7])
    assert (day.bid == 0).mean() > 0.85 and drifted(model, day) == set()
    assert "bid" in drifted(model, day.assign(bid=day.bid * 100))


def test_a_real_shift_is_drift_but_may_be_learned_from(model):
    day = ad_day(TRAINING_DAYS, 3000)
    for shifted, name in [(day.assign(bid=day.bid * np.e), "bid"), (day[day.site != "mail"], "site")]:
        assert name in drifted(model, shifted)
        assert broken_columns(model, counts_of(model, shifted)) == []


def test_a_column_that_does_not_matter_drifts_but_breaks_nothing(model):
    day = ad_day(TRAINING_DAYS).assign(noise=0.0)
    assert drifted(model, day) == {"noise"}
    assert broken_columns(model, counts_of(model, day)) == []


def test_the_estimated_move_is_near_the_true_one(model):
    day = ad_day(TRAINING_DAYS, 3000)
    doubled = day.assign(bid=day.bid * 2)
    assert judged(model, doubled)["bid"].moved_score == pytest.approx(0.6 * np.log(2), rel=0.25)


def test_rows_may_come_sampled_as_in_training_or_whole():
    rows = ad_days(range(TRAINING_DAYS))
    rate = np.where(rows.bid > 1, 1, 0.1)
    sampled = rows.assign(weight=1 / rate)[np.random.default_rng(0).random(len(rows)) < rate]
    model = fitted_on(sampled, data__weight_column="weight").model
    assert drifted(model, rows) == drifted(model, sampled) == set()
    assert "bid" in drifted(model, rows.assign(bid=rows.bid * 100))


def test_a_training_only_column_is_not_judged():
    model = ad_fit(data__training_only="slot").model
    for each in (model, as_trained(model)):
        assert "slot" not in judged(each, ad_day(TRAINING_DAYS))


def test_counts_add_up_and_an_older_model_has_none(model):
    day = ad_day(TRAINING_DAYS).assign(bid=0.0)
    halves = counts_of(model, day[:400]) + counts_of(model, day[400:])
    assert stability_of(model, halves) == stability_of(model, counts_of(model, day))
    older = replace(model, distributions=Distributions())
    assert stability_of(older, counts_of(older, day) + counts_of(older, day)) == []


def test_a_rare_value_is_not_stored(model):
    users = ad_days(range(TRAINING_DAYS)).user_id.astype(str).value_counts()
    assert all(users[each] >= 10 for each in model.distributions.values.get("user_id", []))
    assert model.distributions.values["site"] == SITES
