"""Conversions that come late: a model of a log that is cut today does as well as one that knew the final labels."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pandas as pd
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.scoring.evaluate import evaluate_table
from gbdtlr_spark.training.dataset import scan
from gbdtlr_spark.training.sampling import hold_out
from tests.learning.logs import LOG, SETTINGS, START, WEEK, hours, known_at, loss, refreshed, table
from tests.truth.worlds import fit_rows

LATE = SETTINGS.updated({"data.conversion_time_column": "converted"})


@cache
def corrected():
    return fit_rows(known_at(WEEK), LATE)


def test_the_delays_are_found_though_the_rate_has_a_trend():
    random = np.random.default_rng(0)
    times, delays = random.uniform(0, 20, 200_000), random.exponential(3, 200_000)
    labels = (random.random(200_000) < 0.05 + 0.01 * times) & (times + delays <= 20)
    found = Delays.estimate(times, np.where(labels, times + delays, np.nan), labels * 1, np.ones(200_000), 20)
    ages = np.array([0.1, 1, 3, 9, 30])
    assert found.share_by(ages) == pytest.approx(1 - np.exp(-ages / 3), abs=0.02)


@pytest.mark.parametrize("learned", [0.0, 0.2])
def test_the_weighted_odds_are_the_true_ones_at_any_age(learned):
    p, share = 0.3, 0.5
    delays = Delays(np.array([0.0, 10]), np.array([0.0, 1]), 0.0, 5.0)
    negative, positive = delays.corrected(np.arange(2), np.ones(2), np.zeros(2), np.full(2, p), learned)
    assert p * (share - learned) * positive / ((1 - p * share) * negative) == pytest.approx(p / (1 - p))


def test_training_is_calibrated_and_beats_waiting_and_ignoring():
    rows, later = known_at(WEEK).drop(columns="converted"), hours(WEEK, WEEK + 12, 0.2, 1000)
    final = LOG.loc[rows.index, rows.columns]
    others = (final, final[final.time < START + pd.Timedelta(hours=WEEK - 96)], rows)
    oracle, waiting, ignoring = (Scorer(fit_rows(each, SETTINGS).model) for each in others)
    own = Scorer(corrected().model)
    assert "converted" not in [column.name for column in own.model.columns]
    assert own.predict_proba(later)[:, 1].mean() == pytest.approx(oracle.predict_proba(later)[:, 1].mean(), rel=0.05)
    assert loss(own, later) < min(loss(waiting, later), loss(ignoring, later))


def test_rows_that_convert_far_more_often_than_most_are_not_underrated():
    random = np.random.default_rng(0)
    days, is_loyal = np.sort(random.uniform(0, 20, 40_000)), random.random(40_000) < 0.2
    converted = days + random.uniform(0, 12, 40_000)
    labels = (random.random(40_000) < np.where(is_loyal, 0.7, 0.05)) & (converted < 20)
    times = {"time": days, "converted": np.where(labels, converted, np.nan)}
    times = {name: (START + pd.to_timedelta(each, "D")).floor("s") for name, each in times.items()}
    rows = pd.DataFrame(times | {"is_loyal": is_loyal, "y": labels * 1})
    fitted = fit_rows(rows, LATE)
    predicted = pd.Series(Scorer(fitted.model).predict_proba(rows)[:, 1]).groupby(is_loyal).mean()
    assert predicted.tolist() == pytest.approx([0.05, 0.7], abs=0.015)
    assert fitted.record.half_life is None


def test_target_statistics_know_a_conversion_only_from_when_it_came():
    rows, config = known_at(WEEK), LATE.updated({"data.time_column": "time"})
    with ExitStack() as caches:
        _, sample = hold_out(scan(table(rows), config, caches, None), {}, config)
    known, in_order = sample.observations, rows.iloc[sample.positions]
    ends = pd.Series(in_order.time.to_numpy()).groupby(known.periods).max()
    expected = np.minimum(ends.searchsorted(in_order.converted.fillna(in_order.time)), known.periods.max())
    assert np.mean(known.label_periods == expected) > 0.99 and np.mean(known.label_periods > known.periods) > 0.1


def test_refreshes_stay_calibrated_and_gain_from_the_conversions_of_earlier_days():
    later, new_days, whole_log = hours(WEEK + 72, WEEK + 84, 0.2, 1000), corrected().model, corrected().model
    for hour in range(WEEK + 24, WEEK + 73, 24):
        new_days = refreshed(new_days, known_at(hour, hour - 24)).model
        result = refreshed(whole_log, known_at(hour))
        whole_log = result.model
        assert result.facts["rows"] == pytest.approx(24 * 200, rel=0.05)
        assert result.facts["metrics"]["calibration"] == pytest.approx(1, abs=0.15)
    for model in (new_days, whole_log):
        assert Scorer(model).predict_proba(later)[:, 1].mean() == pytest.approx(later.p.mean(), rel=0.08)
    assert loss(Scorer(whole_log), later) < loss(Scorer(new_days), later) < loss(Scorer(corrected().model), later)


def test_the_metrics_of_young_rows_are_those_of_their_final_labels():
    young, model = known_at(WEEK + 72, WEEK), corrected().model
    final = evaluate_table(table(LOG.loc[young.index].drop(columns="converted")), model, LATE)
    found, plain = (evaluate_table(table(young), model, config) for config in (LATE, SETTINGS))
    assert plain["calibration"] > 1.4
    for name in ("calibration", "normalized_entropy", "auc"):
        assert found[name] == pytest.approx(final[name], rel=0.04)
