import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from gbdtlr_spark.cli.backtest import command
from gbdtlr_spark.workflows.backtest import backtest
from tests.learning.logs import SETTINGS, hours
from tests.workflows.daily.click_log import IN_PROCESS, clicks


@pytest.fixture
def run(spark, tmp_path):
    """Runs the command on a log of days numbered 0 to 3, of which day 1 has lost most of its rows."""
    days = [pa.table(clicks(n, rows) | {"day": [n] * rows}) for n, rows in enumerate([3000, 100, 3000, 3000])]
    pq.write_table(pa.concat_tables(days), tmp_path / "log.parquet")
    arguments = ["--input", str(tmp_path / "log.parquet"), "--output", str(tmp_path / "out")]
    arguments += ["--label", "clicked", "--day-column", "day"]
    arguments += [f"--set={key}={value}" for key, value in IN_PROCESS.items()]
    return lambda *more: CliRunner().invoke(command, [*arguments, *more])


def test_updating_beats_a_stale_model_on_a_drifting_log(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "backtest.png").write_bytes(b"\x89PNG")  # as release 0.1.0 left them
    (tmp_path / "out" / "backtest.json").write_text(
        '[{"day": "1", "rows": 9, "normalized_entropy": {}, "seconds": {}}]'
    )
    result = run("--overwrite")
    assert result.exit_code == 0, result.exception
    first, second = json.loads((tmp_path / "out" / "backtest.json").read_text())
    assert (first["day"], second["day"], second["rows"]) == ("2", "3", 3000)
    assert len(set(first["normalized_entropy"].values())) == 1
    entropies = second["normalized_entropy"]
    assert max(entropies["refresh"], entropies["retrain"]) < entropies["never"]
    assert result.stdout.splitlines()[2].split() == ["3", "3,000", *(f"{x:.4f}" for x in entropies.values())]
    assert (tmp_path / "out" / "backtest.html").read_text().count("<circle") == 6
    assert not (tmp_path / "out" / "backtest.png").exists()
    assert "--overwrite" in str(run().exception)


def test_days_that_fail_the_guards_do_not_count(run):
    assert "at least 4 sound days in window.column 'day', but there are 3" in str(run("--test-days=3").exception)


def test_by_the_hour_each_hour_is_predicted_and_then_learned(spark, tmp_path):
    rows = hours(0, 4 * 24, drift=1.0, per_hour=600).drop(columns="p")
    rows = rows[rows.time.dt.hour % 8 == 0]
    rows.to_parquet(tmp_path / "log.parquet", coerce_timestamps="us", index=False)
    config = SETTINGS.updated({"window.column": "time"})
    results = backtest(spark, config, str(tmp_path / "log.parquet"), str(tmp_path / "out"), by="hour")
    for entropies in (each.normalized_entropy for each in results):
        assert 0.5 < entropies["hourly"] < min(entropies["never"], entropies["refresh"])
    assert "refreshed hourly" in (tmp_path / "out" / "backtest.html").read_text()


def test_by_the_hour_is_refused_on_day_numbers(run, tmp_path):
    assert "needs each row's time of day, which 'day' lacks" in str(run("--by=hour").exception)
    assert not (tmp_path / "out" / "backtest.json").exists()
