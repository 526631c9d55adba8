"""Rows that a model has learned do not count twice, and no other row is taken for one of them."""

import numpy as np
import pandas as pd
import pytest

from gbdtlr_spark import Learner, UserError
from tests.learning.logs import SETTINGS, WEEK, first_week, hours, refreshed
from tests.truth.worlds import fit_rows


def rows_learned(model, *batches):
    learner = Learner(model)
    for batch in batches:
        learner.partial_fit(batch)
    return learner.model.learning.rows - model.learning.rows


@pytest.mark.parametrize("timed", [True, False])
def test_the_training_rows_and_a_repeated_refresh_are_refused(timed):
    model, day = first_week(timed=timed).model, hours(WEEK, WEEK + 24)
    for old, rows in ((model, hours(0, WEEK)), (refreshed(model, day).model, day[::-1])):
        with pytest.raises(UserError, match=r"already learned these rows.*refresh.skip_learned"):
            refreshed(old, rows)
    forced = refreshed(model, hours(0, WEEK), {"refresh.skip_learned": False})
    assert forced.facts["rows"] == 100 * WEEK and "refresh" not in forced.model.settings


@pytest.mark.parametrize("overlap", [30, 3000, 100 * WEEK])
def test_of_a_log_that_has_grown_only_the_new_rows_are_learned(overlap):
    day = hours(WEEK, WEEK + 24)
    facts = refreshed(first_week().model, pd.concat([hours(0, WEEK)[-overlap:], day])).facts
    assert (facts["rows"], facts["skipped_rows"], facts["metrics"]["rows"]) == (len(day), overlap, len(day))


def test_early_training_rows_are_known_by_their_time():
    assert rows_learned(first_week().model, hours(0, WEEK)[:500]) == 0


def test_other_rows_of_the_same_week_are_new():
    assert rows_learned(first_week().model, hours(0, WEEK, seed=1)) == 100 * WEEK


def test_rows_that_come_late_are_learned_and_a_replay_is_not():
    day = hours(WEEK, WEEK + 6).sample(frac=1, random_state=0)
    batches = [day[first : first + 100] for first in range(0, 500, 100)]
    singles = day[500:].to_dict("records")
    assert rows_learned(first_week().model, *batches, *singles, *batches) == 600


def test_new_rows_that_equal_old_ones_by_chance_are_learned():
    def draw(seed):
        random = np.random.default_rng(seed)
        return pd.DataFrame({"ad": random.integers(1500, size=3000).astype(str), "y": random.integers(2, size=3000)})

    assert rows_learned(fit_rows(draw(0), SETTINGS).model, *map(draw, range(1, 30))) == 29 * 3000


def test_the_memory_of_rows_is_bounded():
    learner = Learner(first_week().model)
    for hour in range(WEEK, WEEK + 100):
        learner.partial_fit(hours(hour, hour + 1))
    assert len(learner.model.learning.witnesses) <= 4096


def test_a_weighted_log_is_known_though_training_drew_and_rescaled_its_rows():
    rows = hours(0, WEEK).drop(columns="p").assign(weight=lambda rows: np.ceil(rows.bid) / 2)
    model = fit_rows(rows, SETTINGS.updated({"data.weight_column": "weight", "sampling.rows": 2000})).model
    assert rows_learned(model, rows) == 0


def test_rows_without_a_time_are_learned_once():
    day = hours(WEEK, WEEK + 24)
    day.loc[::50, "time"] = pd.NaT
    assert rows_learned(first_week().model, day, day) == len(day)


def test_a_time_far_in_the_future_is_refused():
    day = hours(WEEK, WEEK + 1)
    day.loc[3, "time"] = pd.Timestamp("2199-01-01")
    with pytest.raises(UserError, match=r"'time' holds '2199-01-01.*in the future"):
        rows_learned(first_week().model, day)


@pytest.mark.parametrize("timed", [True, False])
def test_a_log_with_copied_rows_is_known_though_the_sample_had_few_of_the_copies(timed):
    rows = hours(0, WEEK).drop(columns=["p"] if timed else ["p", "time"])
    rows = pd.concat([rows, rows[::2]]).sort_index(kind="stable")
    model = fit_rows(rows, SETTINGS.updated({"sampling.rows": 2000, "data.split": "latest"})).model
    assert rows_learned(model, rows) == 0
