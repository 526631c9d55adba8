"""Which rows are held out, for each way that a table may come."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.cli.summary import summary
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.holdout.sample import class_chances
from gbdtlr_spark.training.dataset import scan
from gbdtlr_spark.training.sampling import hold_out
from tests.in_memory import table_of
from tests.truth.worlds import WORLDS, World, fit_rows, normalized_entropy


def held_out(log, changes=None, world=None):
    """The split, and the log's held-out rows."""
    config = (world or World()).settings.updated(changes or {})
    dataset = scan(table_of(pa.Table.from_pandas(log, preserve_index=False), 3), config, ExitStack())
    selector, sample = hold_out(dataset, {}, config)
    return selector.split, log.iloc[sample.positions[len(sample.fit) :]]


@pytest.mark.parametrize(
    ("name", "method", "column"),
    [
        ("plain", "position", None),
        ("shocks by date, shuffled", "time", "date"),
        ("shocks by a number", "position", None),
        ("birth dates", "position", None),
        ("sorted by the label", "position", "y"),
        ("rare class, sorted by the label", "position", "y"),
        ("sorted by a category", "position", "site"),
        ("sorted by a number", "random", None),
        ("sorted by user", "position", None),
        ("one label for each user", "position", None),
        ("one label for each user, shuffled", "group", "user_id"),
        ("copies", "position", None),
        ("copies with a row id, shuffled", "group", None),
        ("oversampled and shuffled", "group", None),
        ("counts", "random", None),
        ("counts by date, with shocks", "time", "date"),
        ("history lists", "time", "date"),
        ("running totals", "position", None),
        ("running totals, shuffled", "group", "user_id"),
    ],
)
def test_each_kind_of_table_gets_its_hold_out(name, method, column):
    split, _ = held_out(WORLDS[name].draw()[0], world=WORLDS[name])
    assert (split.method, split.column) == (method, column)
    assert split.share == pytest.approx(0.15, abs=0.02)


def test_the_latest_days_are_held_out_whole_and_the_setting_overrides_that():
    log = World(clock="date", order="shuffled").draw()[0]
    _, held = held_out(log)
    assert len(held) == (log.date >= held.date.min()).sum()
    split, held = held_out(log, {"data.split": "random"})
    assert (split.method, held.date.nunique()) == ("random", 100)
    copies = World(rows=2000, copies=4, order="shuffled").draw()[0]
    assert held_out(copies, {"data.split": "latest"})[1].index.min() == 6800


def test_a_time_is_a_feature_only_under_a_random_split():
    world = World(shocks=1.0, clock="date")
    for setting, has_bins in (("auto", False), ("random", True)):
        encoder = world.fit(changes={"data.split": setting, "trees.count": 0}).model.layout.encoder
        [edges] = (
            each for each, number in zip(encoder.bins.edges, encoder.numbers, strict=True) if str(number) == "date"
        )
        assert bool(len(edges)) == has_bins


@pytest.mark.parametrize(("name", "most_edges"), [("day", 0), ("weekNo", 0), ("n", 7), ("lifetime_value", 7)])
def test_a_number_that_counts_the_days_gets_few_bins_or_none(name, most_edges):
    world = World(clock="number")
    encoder = world.fit(world.draw()[0].rename(columns={"n": name}), {"trees.count": 0}).model.layout.encoder
    assert len(encoder.bins.edges[list(map(str, encoder.numbers)).index(name)]) == most_edges


def test_a_week_that_the_hold_out_shares_with_the_fitting_rows_is_a_clock_too():
    log = World(clock="number").draw()[0]
    encoder = World().fit(log.assign(week=log.pop("n") // 20), {"trees.count": 0}).model.layout.encoder
    assert "week" in encoder.unused


def test_of_several_times_the_events_own_orders_the_rows():
    log = World(clock="date", order="shuffled").draw()[0]
    years = pd.to_timedelta(np.random.default_rng(0).integers(3650, size=(2, len(log))).ravel(), "D")
    log["opened"], log["born"] = (pd.Timestamp("2026-01-01") - years).to_numpy().reshape(2, -1)
    assert held_out(log)[0].column == "date"
    assert held_out(log.drop(columns=["date", "opened"]))[0].method == "position"


@pytest.mark.parametrize("kept", ["index < 6000", "index > 7000"])
def test_a_time_that_would_leave_one_side_with_one_class_is_not_used(kept):
    log = World(clock="date").draw()[0]
    split, held = held_out(log.assign(y=log.y * log.eval(kept)))
    assert split.method == "random" and held.y.nunique() == 2


def test_positives_that_were_appended_are_on_both_sides():
    log = World().draw()[0]
    _, held = held_out(pd.concat([log, World(seed=1, rows=10_000).draw()[0].query("y == 1")], ignore_index=True))
    assert 0.4 < held.y.mean() < 0.5


def test_one_huge_group_is_on_both_sides_and_the_others_are_whole():
    log = World(users="effects").draw()[0]
    log["user_id"] *= np.arange(len(log)) % 5 > 2
    _, held = held_out(log, {"data.group_column": "user_id"})
    shares = (held.user_id.value_counts() / log.user_id.value_counts()).dropna()
    assert shares[0] == pytest.approx(0.15, abs=0.03)
    assert set(shares.drop(0)) == {1.0}


def test_an_excluded_id_that_fixes_the_label_is_held_out_whole():
    log = WORLDS["one label for each user, shuffled"].draw()[0]
    assert held_out(log, {"data.exclude": "user_id"})[0].column == "user_id"


def test_a_log_and_its_summary_to_counts_agree():
    world = World(rows=60_000, weights="counts")
    summed, future = world.draw()
    single = summed.loc[summed.index.repeat(summed.w)].drop(columns="w").sample(frac=1, random_state=0)
    fits = world.fit(summed), fit_rows(single, World().settings)
    ours, theirs = (Scorer(each.model).predict_proba(future.drop(columns=["p", "y"]))[:, 1] for each in fits)
    assert normalized_entropy(future.p, ours) == pytest.approx(normalized_entropy(future.p, theirs), abs=0.001)
    assert np.abs(ours - theirs).mean() < 0.01
    assert fits[0].record.metrics["rows"] == pytest.approx(fits[1].record.metrics["rows"], rel=0.03)


def test_the_summary_says_what_was_held_out_and_a_useless_model_gets_a_warning(caplog):
    record = World(rows=2000, signal=0, clock="date").fit().record
    assert "The latest rows by “date” were held out" in summary(record, "out")
    assert "NO BETTER THAN A CONSTANT" in caplog.text
    caplog.clear()
    World(rows=2000).fit()
    assert "CONSTANT" not in caplog.text


def test_validation_rows_need_no_weights_may_be_marked_by_numbers_and_make_no_class():
    log, future = World(rows=1000, weights="importance").draw()
    config, given = World(weights="importance").settings.updated({"trees.count": 2}), future.drop(columns="p")[:300]
    assert fit_rows(log, config, validation=given).record.metrics["rows"] == 300
    marked = log.assign(held=(np.arange(len(log)) < 100).astype(int))
    assert fit_rows(marked, config.updated({"data.validation_column": "held"})).record.metrics["rows"] == 100
    with pytest.raises(UserError, match="holds '2'"):
        fit_rows(log, config, validation=given.assign(y=given.y.where(given.index != given.index[0], 2)))


def test_a_rare_class_is_kept_whole_and_the_sample_keeps_its_size():
    rows = np.array([10**9, 5_000])
    chances = class_chances(rows, 100_000)
    assert (chances[1], chances @ rows) == (1, pytest.approx(100_000))
    assert class_chances(np.array([50, 5]), 1000).tolist() == [1, 1]
