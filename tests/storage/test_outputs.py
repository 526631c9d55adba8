"""What the workflows may write to, and what they must leave alone."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from gbdtlr_spark import GBDTLRModel, Scorer, UserError
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.scoring.parquet import write_parquet
from gbdtlr_spark.scoring.scored_table import ScoredTable
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_folder
from gbdtlr_spark.storage.folder import local_folder
from gbdtlr_spark.storage.model_folder import model_id
from gbdtlr_spark.workflows.backtest import backtest
from gbdtlr_spark.workflows.outputs import scores_writer, write_scores
from gbdtlr_spark.workflows.refresh import refresh
from gbdtlr_spark.workflows.score import score
from gbdtlr_spark.workflows.train import train
from tests.clicks import click_table, quick
from tests.storage.test_stored import STORED, STORED_0_2_0
from tests.system.commands import gbdtlr

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(min((STORED / "registry" / "versions").iterdir()), tmp_path / "model")


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table").mkdir()
    rows = pq.read_table(STORED / "scores").drop(["probability", "prediction"]).replace_schema_metadata()
    pq.write_table(rows, tmp_path / "table" / "rows.parquet")
    return tmp_path / "table"


@pytest.fixture
def score_into(spark, model, table):
    return lambda output, source=table: score(spark, str(model), str(source), str(output), overwrite=True)["rows"]


def test_only_scores_that_bear_our_name_are_replaced(score_into, tmp_path):
    """Those of release 0.1.0 look like any Spark job's predictions."""
    theirs, ours = (shutil.copytree(each / "scores", tmp_path / each.name) for each in (STORED, STORED_0_2_0))
    before = contents(theirs)
    with pytest.raises(UserError, match="not a folder of scores"):
        score_into(theirs)
    assert contents(theirs) == before
    assert score_into(ours) == len(pd.read_parquet(ours)) == 40 and "tags" not in pd.read_parquet(ours)


@pytest.mark.parametrize("lost", [slice(None), slice(1)], ids=["all", "one"])
def test_scores_whose_files_did_not_arrive_replace_nothing(score_into, table, lost, tmp_path, monkeypatch):
    """As when executors write to disks of their own."""

    def write_and_lose(scored, folder):
        write_parquet(scored, folder)
        for part in sorted(Path(folder).glob("part-*"))[lost]:
            part.unlink()

    output = shutil.copytree(STORED_0_2_0 / "scores", tmp_path / "scores")
    shutil.copy(table / "rows.parquet", table / "more.parquet")
    before = contents(output)
    monkeypatch.setattr("gbdtlr_spark.workflows.outputs.write_parquet", write_and_lose)
    with pytest.raises(UserError, match=r"80 rows were scored, but the files .* hold 4?0, so it was left"):
        score_into(output)
    assert contents(output) == before


def test_an_input_without_rows_replaces_no_scores(score_into, table, tmp_path):
    pq.write_table(pq.read_table(table).slice(0, 0), empty := tmp_path / "empty.parquet")
    output = shutil.copytree(STORED_0_2_0 / "scores", tmp_path / "scores")
    before = contents(output)
    with pytest.raises(UserError, match="no rows"):
        score_into(output, source=empty)
    assert contents(output) == before


def test_a_tables_name_stays_text_and_only_our_own_mark_counts(spark, model, table, tmp_path):
    spark.sql(f"CREATE DATABASE marks LOCATION '{tmp_path}/marks'")
    spark.sql("CREATE TABLE marks.theirs (a int) USING parquet TBLPROPERTIES ('not.gbdtlr.scores' = 'true')")
    command = ["score", "--model", model, "--input", table, "--overwrite", "--output-table"]
    assert "left alone" in gbdtlr(*command, "marks.theirs", code=2)
    assert "${spark.sql.shuffle.partitions}" in gbdtlr(*command, "marks.`t${spark.sql.shuffle.partitions}`", code=2)
    assert [each.name for each in spark.catalog.listTables("marks") if not each.isTemporary] == ["theirs"]
    assert spark.conf.get("spark.sql.variable.substitute") == "true"


def test_a_rerun_of_training_proves_itself_by_its_id(spark, tmp_path):
    (tmp_path / "rows").mkdir()
    for part in range(3):
        pq.write_table(click_table(1500, seed=part), tmp_path / "rows" / f"{part}.parquet")
    for name in ("first", "rerun"):
        train(spark, quick(), str(tmp_path / "rows"), str(tmp_path / name))
    assert model_id(local_folder(tmp_path / "first")) == model_id(local_folder(tmp_path / "rerun"))


def test_no_link_hides_that_an_output_is_an_input_or_a_parent(spark, model, table, score_into, tmp_path):
    score_into(tmp_path / "scores")
    (tmp_path / "latest").symlink_to(table)
    (tmp_path / "current").symlink_to(model)
    (tmp_path / "view").mkdir()
    (tmp_path / "view" / "rows.parquet").symlink_to(next((tmp_path / "scores").glob("part-*")))
    before = contents(tmp_path)
    for attempt in (
        lambda: score_into(tmp_path / "latest" / "scores"),
        lambda: score_into(table / "scores", source=tmp_path / "latest"),
        lambda: score_into(tmp_path / "scores", source=tmp_path / "view"),
        lambda: score_into(f"file://localhost{tmp_path}/current/scores"),
        lambda: refresh(spark, str(tmp_path / "current"), str(table), str(model), overwrite=True),
        lambda: refresh(spark, str(model), str(table), str(tmp_path / "current"), overwrite=True),
    ):
        with pytest.raises(UserError, match="are one place"):
            attempt()
    assert contents(tmp_path) == before


def test_every_spelling_of_a_path_is_one_folder_with_and_without_spark(spark, tmp_path, monkeypatch):
    (target := tmp_path / "a b").mkdir()
    (tmp_path / "link").symlink_to(target)
    monkeypatch.setenv("HOME", str(tmp_path))
    for path in (target, target.as_uri(), f"file:{target}/", f"file://localhost{target}", "~/link"):
        assert open_folder(spark, path).path == local_folder(path).path == target.resolve()
    with pytest.raises(UserError, match="names the host 'out'"):
        open_folder(spark, "file://out/scores")


def test_a_place_that_cannot_be_written_to_is_one_message(spark, model, score_into, table, tmp_path):
    (tmp_path / "file.txt").touch()
    for output in (tmp_path / "file.txt", tmp_path / "file.txt" / "scores", "nowhere://bucket/scores"):
        with pytest.raises(UserError, match=r"^Cannot \w+ '[^\n]+$"):
            score_into(output)
    rows, before = score_into(tmp_path / "scores"), contents(tmp_path)
    full = F.raise_error("java.io.IOException: No space left on device").cast("int")
    failing = Table.of(spark.read.parquet(str(table)).withColumn("a", full)), Scorer.load(model).model
    for name in ("scores", "new"):
        with pytest.raises(UserError, match=r"Cannot write .*: No space left on device\."):
            write_scores(scores_writer(spark, str(tmp_path / name), True), ScoredTable(*failing))
    assert contents(tmp_path) == before and rows and not (tmp_path / "new").exists()


def test_readers_stop_at_scores_whose_commit_was_cut_short(spark, score_into, tmp_path):
    score_into(output := tmp_path / "scores")
    (output / f"INCOMPLETE-RESULT-000001-{'0' * 32}.json").write_text('{"files": []}')
    with pytest.raises(UserError, match="has not finished writing"):
        read_table(spark, str(output), Config())
    with pytest.raises(Exception, match="INCOMPLETE-RESULT"):
        spark.read.parquet(str(output)).collect()


def test_a_saved_model_replaces_a_model_and_no_table(spark, model, table):
    loaded, before = GBDTLRModel.load(str(model)), contents(table)
    with pytest.raises(UserError, match="left alone"):
        loaded.write().overwrite().save(str(table))
    assert contents(table) == before
    loaded.setProbabilityCol("p").write().overwrite().save(str(model))
    assert GBDTLRModel.load(str(model)).getProbabilityCol() == "p" and Scorer.load(model).columns == loaded.featureCols


@pytest.mark.parametrize(
    "log, kind", [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/00001-a.metadata.json", "Iceberg")]
)
def test_no_part_of_a_table_with_a_log_is_read_as_plain_files(spark, table, log, kind, tmp_path):
    day = shutil.copytree(table, tmp_path / "lake" / "data" / "day=2026-03-01")
    (tmp_path / "lake" / log).parent.mkdir()
    (tmp_path / "lake" / log).write_text("{}")
    (tmp_path / "link").symlink_to(day)
    for source in (day, day / "rows.parquet", tmp_path / "la*" / "data" / "*", tmp_path / "link"):
        with pytest.raises(UserError, match=kind):
            read_table(spark, str(source), Config())


def test_a_backtest_leaves_other_peoples_results(spark, table, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "backtest.json").write_text('[{"day": "2026-03-01", "profit": 3}]')
    with pytest.raises(UserError, match="not a backtest"):
        backtest(spark, Config(), str(table), str(tmp_path / "theirs"), overwrite=True)
