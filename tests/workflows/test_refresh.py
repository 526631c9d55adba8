"""A refresh learns each day once, and applies a setting or refuses it."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.refresh import refresh
from gbdtlr_spark.workflows.train import train
from tests.learning.logs import SETTINGS, hours
from tests.workflows.daily.click_log import IN_PROCESS, clicks, day, write_day


@pytest.fixture(scope="module")
def refreshed(spark, tmp_path_factory):
    """Refreshes a model of days 0 and 1, on a log of days 0 to 3."""
    folder = tmp_path_factory.mktemp("refresh")
    for number in range(4):
        write_day(folder / "log", number)
    config = Config().updated(IN_PROCESS | {"data.label": "clicked", "window.column": "day"})
    train(spark, config, str(folder / "log"), str(folder / "old"), run_date=day(1))

    def run(source="log", **choices):
        return refresh(spark, str(folder / "old"), str(folder / source), str(folder / "new"), overwrite=True, **choices)

    return run


@pytest.mark.parametrize(("run_date", "days"), [(day(2), [2]), (None, [2, 3])])
def test_only_new_days_are_learned(refreshed, run_date, days):
    record = refreshed(run_date=run_date)
    assert (record["rows"], record["days"]) == (3000 * len(days), [str(day(number)) for number in days])
    assert "days" not in record["settings"]["window"]


def test_days_are_remembered_past_rows_without_one_and_validation_days_are_not_learned(spark, tmp_path):
    for number in range(3):
        write_day(tmp_path / "log", number)
    write_day(tmp_path / "held", 3)
    pq.write_table(pa.table(clicks(4)), tmp_path / "undated.parquet")
    settings = IN_PROCESS | {
        "data.label": "clicked",
        "window.column": "day",
        "input.validation": str(tmp_path / "held"),
    }
    train(spark, Config().updated(settings), str(tmp_path / "log"), str(tmp_path / "first"))
    refresh(spark, *(str(tmp_path / name) for name in ("first", "undated.parquet", "second")))
    with pytest.raises(UserError, match=f"already learned from the days up to {day(2)}"):
        refresh(spark, *(str(tmp_path / name) for name in ("second", "log", "third")))
    registry = Registry(LocalFolder(tmp_path / "registry"))
    registry.promote(registry.add(LocalFolder(tmp_path / "first")))
    assert registry.served_before(day(2)) is None and registry.served_before(day(3))


@pytest.mark.parametrize("choices", [{"run_date": day(1)}, {"source": f"log/day={day(0)}"}])
def test_learned_days_alone_are_refused(refreshed, choices):
    with pytest.raises(UserError, match=f"already learned from the days up to {day(1)}"):
        refreshed(**choices)


@pytest.mark.parametrize(
    "changes",
    [{"linear.l1": 0.1}, {"trees.count": 9}, {"features.crosses": 3}, {"data.exclude": "ad"}, {"data.numeric": "ad"}],
)
def test_a_setting_that_cannot_apply_is_refused(refreshed, changes):
    with pytest.raises(UserError, match=f"cannot apply '{next(iter(changes))}'"):
        refreshed(changes=changes)


def test_with_a_time_of_day_the_rest_of_a_learned_day_is_new(spark, tmp_path):
    rows = hours(0, 60).drop(columns="p")
    rows["day"] = rows.time.dt.date
    for name, part in {"morning": rows[:5400], "grown": rows}.items():
        part.to_parquet(tmp_path / f"{name}.parquet", coerce_timestamps="us", index=False)
    config = SETTINGS.updated({"window.column": "day", "data.time_column": "time"})
    train(spark, config, str(tmp_path / "morning.parquet"), str(tmp_path / "old"))
    assert refresh(spark, *(str(tmp_path / name) for name in ("old", "grown.parquet", "new")))["rows"] == 600
