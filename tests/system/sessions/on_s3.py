"""The commands on S3, through hadoop-aws. There, a rename is a copy, and throws where HDFS's returns false."""

import itertools
import json
import os
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import GBDTLRModel, Scorer, UserError
from gbdtlr_spark.serving.loading import folder_at
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.spark.hadoop_files import HadoopFolder
from gbdtlr_spark.spark.session import open_session
from gbdtlr_spark.storage.model_folder import checked_files, model_id, write_model
from gbdtlr_spark.storage.registry import Registry
from scripts.platforms.jars import AVAILABLE
from scripts.platforms.processes import QUICK_JVM
from scripts.platforms.s3 import BUCKET, s3_server
from tests.conftest import ROOT as CHECKOUT
from tests.storage.overlaps import CHANGES, Models, Scores, Watched, overtake_at_every_moment
from tests.system.commands import flags, gbdtlr, toml
from tests.workflows.daily.click_log import QUICK, clicks, day

pytestmark = pytest.mark.skipif("s3" not in AVAILABLE, reason="no hadoop-aws is listed for this version of Spark")

ROOT = f"s3a://{BUCKET}"
TRAIN = ["train", "--input", f"{ROOT}/clicks/day={day(0)}", "--label", "clicked", "--output", f"{ROOT}/model"]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as started:
        for number in range(3):
            path = f"{BUCKET}/clicks/day={day(number)}/rows.parquet"
            pq.write_table(pa.table(clicks(number)), path, filesystem=started.files)
        yield started


@pytest.fixture(scope="module")
def spark(s3):
    with open_session(Config(spark=s3.spark | {"spark.driver.extraJavaOptions": QUICK_JVM})) as session:
        yield session


@pytest.fixture(scope="module")
def model(spark):
    gbdtlr(*TRAIN, *flags(QUICK))
    return open_output(spark, f"{ROOT}/model")


def test_a_model_and_scores_are_replaced_only_on_request(s3, model):
    first = model_id(model)
    assert "already exists" in gbdtlr(*TRAIN, code=2)
    gbdtlr(*TRAIN, *flags(QUICK | {"trees.count": 1}), "--overwrite")
    assert model_id(model) != first
    assert model.names() == ["arrays.npz", "manifest.json", "model.json", "report.html", "run.json"]

    score = ["score", "--model", model, "--input", f"{ROOT}/clicks", "--overwrite", "--output"]
    for _ in range(2):
        gbdtlr(*score, f"{ROOT}/scores")
    assert pq.read_table(f"{BUCKET}/scores", filesystem=s3.files).num_rows == 9000
    assert "one lies inside the other" in gbdtlr(*score, f"{ROOT}/clicks/scores", code=2)


def test_no_model_is_lost_to_a_death_at_any_move(spark, model):
    folder, new = open_output(spark, f"{ROOT}/saved"), checked_files(model)
    GBDTLRModel.load(str(model)).save(str(folder))

    class Dying(HadoopFolder):
        def move(self, name, target):
            if not name.endswith(".unfinished") and next(moves) == fatal:
                raise KeyboardInterrupt
            super().move(name, target)

    for fatal in (1, 4, 7, 99):
        moves = itertools.count()
        with suppress(KeyboardInterrupt):
            write_model(Dying(spark, str(folder)), new, overwrite=True)
        assert checked_files(folder) == new
        assert (folder.names() == sorted(new)) == (fatal == 99)


@pytest.mark.parametrize("client, kind", [("hadoop", Models), ("hadoop", Scores), ("arrow", Models)])
def test_a_second_job_before_any_change_leaves_one_whole_result(spark, client, kind):
    uri = f"{ROOT}/overlaps/{client}-{kind.__name__}"
    folder = open_output(spark, uri) if client == "hadoop" else folder_at(uri)
    assert overtake_at_every_moment(kind(), folder, partial(Watched, operations=CHANGES)) > 3


def test_the_daily_loop_repeats_a_date_and_keeps_a_registry(s3, model, tmp_path):
    settings = QUICK | {"input.path": f"{ROOT}/clicks", "window.column": "day", "data.label": "clicked"}
    settings |= {"pipeline.registry": f"{ROOT}/registry", "pipeline.scores": f"{ROOT}/daily", "window.days": 2}
    (config := tmp_path / "daily.toml").write_text(toml(settings))
    records = [json.loads(gbdtlr("daily", step, config, "--date", day(2))) for step in ["update", "score"] * 2]
    assert [record.get("outcome") for record in records] == ["promoted", None, "unchanged", None]
    assert pq.read_table(f"{BUCKET}/daily/{day(2)}", filesystem=s3.files).num_rows == 3000

    added = gbdtlr("registry", "add", f"{ROOT}/registry", "--model", model, "--promote").strip()
    assert gbdtlr("registry", "rollback", f"{ROOT}/registry").strip() == records[0]["current"] != added


def test_a_scorer_loads_and_follows_a_registry(s3):
    registry, row = Registry(folder_at(f"{ROOT}/served")), {"city": "OSLO", "user_id": 4, "price": 12.0}
    models = sorted((CHECKOUT / "tests" / "fixtures" / "stored_0_1_0" / "registry" / "versions").iterdir())
    first, second = (registry.add(folder_at(each)) for each in models)
    registry.promote(first)
    options = f"?scheme=http&region=us-east-1&endpoint_override={os.environ['AWS_ENDPOINT_URL'].partition('//')[2]}"
    scorers = [Scorer.load(uri) for uri in (f"{ROOT}/served", f"s3://{BUCKET}/served/{options}")]
    assert [(each.version, each.reload()) for each in scorers] == [(first, False)] * 2
    registry.promote(second)
    for scorer in scorers:
        assert scorer.reload() and scorer.version == second
        assert (scorer.predict_proba(row) == Scorer.load(models[1]).predict_proba(row)).all()
    with pytest.raises(UserError, match="There is no model at"):
        Scorer.load(f"{ROOT}/nothing")
