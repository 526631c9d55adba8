import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import read_run
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.storage.registry.history import History
from gbdtlr_spark.workflows.daily import score_day, update
from tests.learning.logs import SETTINGS, hours, known_at
from tests.workflows.daily.click_log import IN_PROCESS, clicks, day, write_day

STALLED = (1, 5)


@pytest.fixture(scope="module")
def started(spark, tmp_path_factory):
    """The config and the record of a first run, on day 3, with an empty registry."""
    root = tmp_path_factory.mktemp("daily")
    for number in range(7):
        write_day(root / "clicks", number, stalled=number in STALLED)
    paths = {"input.path": str(root / "clicks"), "pipeline.registry": str(root / "registry")}
    config = Config().updated(IN_PROCESS | paths | {"data.label": "clicked", "window.column": "day"})
    return config, update(spark, config, day(3))


@pytest.fixture
def config(started, tmp_path):
    """With a copy of that registry."""
    shutil.copytree(started[0].pipeline.registry, tmp_path / "registry")
    return started[0].updated({"pipeline.registry": str(tmp_path / "registry")})


@pytest.fixture
def registry(config, tmp_path):
    return Registry(LocalFolder(tmp_path / "registry"))


def test_the_first_run_trains_on_sound_days_before_the_gate_and_then_learns_its_day(started, registry):
    record = started[1]
    assert (record["outcome"], record["stale"]) == ("promoted", False)
    assert registry.names() == [record["current"]]
    run = read_run(registry.model_folder(record["current"]))
    assert (run["days"], run["rows"]) == ([str(day(0)), str(day(2)), str(day(3))], 9000)
    assert record["evidence"]["days"] == run["days"][:-1]
    assert record["evidence"]["metrics"]["rows"] == 3000
    assert any(f"Left out {day(1)}: every label is '0'" in reason for reason in record["reasons"])


@pytest.mark.parametrize("number", [3, 2], ids=["repeat", "backfill"])
def test_an_earlier_date_changes_nothing(spark, started, config, registry, number):
    record = update(spark, config, day(number))
    assert (record["outcome"], record["current"]) == ("unchanged", started[1]["current"])
    assert len(registry.names()) == 1


@pytest.mark.parametrize(("number", "reason", "stale"), [(5, "stalled", False), (7, "no rows", True)])
def test_a_bad_day_is_rejected_and_on_record(spark, started, config, registry, number, reason, stale):
    record = update(spark, config, day(number), attempt="first")
    assert (record["outcome"], record["current"], record["stale"]) == ("rejected", started[1]["current"], stale)
    assert reason in record["reasons"][0]
    assert json.loads((registry.folder / "runs" / str(day(number))).read("update.json")) == record


def test_a_refresh_catches_up_around_a_stalled_day_and_stays_rolled_back(spark, started, config, registry):
    first, record = started[1]["current"], update(spark, config, day(6))
    evidence, current = record["evidence"], registry.current()
    assert (evidence["method"], evidence["days"]) == ("refresh", [str(day(4))])
    assert evidence["metrics"]["normalized_entropy"] < evidence["replaced_metrics"]["normalized_entropy"]
    assert (current.parent, current.last_day, current.trees_day) == (first, day(6), day(3))

    registry.roll_back()
    again = update(spark, config, day(6))
    assert (again["outcome"], again["current"], len(registry.names())) == ("unchanged", first, 2)


def test_new_trees_that_lose_give_way_to_a_refresh(spark, config, registry):
    record = update(spark, config.updated({"pipeline.retrain_days": 1, "linear.l2": 10}), day(4))
    assert (record["outcome"], record["evidence"]["method"]) == ("promoted", "refresh")
    assert any("retrain failed: its NE" in reason for reason in record["reasons"])
    assert len(registry.names()) == 2


def test_a_model_that_uses_a_newly_excluded_column_is_replaced_though_it_would_win(spark, config, registry):
    record = update(spark, config.updated({"data.exclude": ["ad"]}), day(4))
    assert (record["outcome"], record["evidence"]["method"]) == ("promoted", "retrain")
    assert Scorer.load(str(registry.folder)).columns == ["price"]


def test_a_column_that_the_model_does_not_use_may_go(spark, config, tmp_path):
    for number in range(4):
        extra = {"request_id": [f"{number}-{row}" for row in range(3000)]} if number < 3 else {}
        (folder := tmp_path / "log" / f"day={day(number)}").mkdir(parents=True)
        pq.write_table(pa.table(clicks(number) | extra), folder / "part-0.parquet")
    config = config.updated({"input.path": str(tmp_path / "log"), "pipeline.registry": str(tmp_path / "other")})
    assert [update(spark, config, day(number))["outcome"] for number in (2, 3)] == ["promoted", "promoted"]


def test_a_rerun_finishes_a_promotion_without_fitting_again(spark, started, config, registry, monkeypatch):
    def crash(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "append", crash)  # the model is copied, and not yet listed
        update(spark, config, day(4))
    assert registry.current().name == started[1]["current"]

    record = update(spark, config.updated({"input.path": "/no/rows/are/needed"}), day(4))
    assert (record["outcome"], registry.current().last_day) == ("promoted", day(4))
    assert (registry.folder / "versions").names() == registry.names()


def test_scoring_a_date_again_replaces_its_scores(spark, started, config, tmp_path):
    config = config.updated({"pipeline.scores": str(tmp_path / "scores")})
    for _ in range(2):
        record = score_day(spark, config, day(3))
    assert record["current"] == started[1]["current"]
    assert spark.read.parquet(record["output"]).where("probability > 0").count() == record["rows"] == 3000
    assert score_day(spark, config, day(2))["output"] is None  # the only version has learned from that day


def test_every_missing_setting_is_named_at_once(spark):
    with pytest.raises(UserError, match=r"'input.path', 'window.column', 'data.label', 'pipeline.registry'"):
        update(spark, Config(), day(0))


def loop_on(tmp_path, rows, changes):
    """The config of a loop on these rows of `tests.learning.logs`."""
    rows.assign(day=rows.time.dt.date).to_parquet(tmp_path / "log.parquet", coerce_timestamps="us", index=False)
    paths = {"input.path": str(tmp_path / "log.parquet"), "pipeline.registry": str(tmp_path / "registry")}
    return SETTINGS.updated(paths | {"window.column": "day"} | changes)


def test_the_served_model_has_learned_the_gates_day_but_not_a_day_with_a_broken_column(spark, tmp_path):
    rows = hours(0, 5 * 24).drop(columns="p")
    rows.loc[3 * 2400 + 100 : 3 * 2400 + 200, ["ad", "y"]] = ["new", 1]
    rows.loc[rows.time.dt.date == day(4), "bid"] *= 100
    config = loop_on(tmp_path, rows, {})
    assert update(spark, config, day(3))["outcome"] == "promoted"
    new, unseen = (Scorer.load(tmp_path / "registry").margins(rows[:9].assign(ad=ad)) for ad in ("new", "unseen"))
    assert (new > unseen + 1).all()
    record = update(spark, config, day(4))
    assert record["outcome"] == "rejected" and "'bid' looks broken" in record["reasons"][0]


def test_the_gate_allows_for_conversions_that_are_still_to_come(spark, tmp_path):
    for number, method in ((6, "retrain"), (7, "refresh")):
        rows = known_at(24 * number + 23.99)
        record = update(spark, loop_on(tmp_path, rows, {"data.conversion_time_column": "converted"}), day(number))
        assert (record["outcome"], record["evidence"]["method"]) == ("promoted", method), record["reasons"]
    later = hours(8 * 24, 9 * 24, 0.2)
    assert Scorer.load(tmp_path / "registry").predict_proba(later)[:, 1].mean() == pytest.approx(
        later.p.mean(), rel=0.1
    )
