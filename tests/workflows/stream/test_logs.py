"""Sources with offsets: a real Kafka broker, and a Delta table. Each runs in a JVM of its own, with their jars."""

import json
import os
import signal
import sys

import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import write_model
from gbdtlr_spark.storage.registry import Registry
from scripts.platforms.jars import AVAILABLE, fetch
from scripts.platforms.kafka import broker, connector, produce
from tests.conftest import ROOT
from tests.learning.logs import WEEK, first_week, hours, learned
from tests.system.commands import flags, run

pytestmark = pytest.mark.slow

ROWS = hours(WEEK, WEEK + 24, 0.4).drop(columns="p")


def registry_at(path):
    write_model(LocalFolder(path.with_suffix(".model")), first_week(0.4).files())
    registry = Registry(LocalFolder(path))
    registry.promote(registry.add(LocalFolder(path.with_suffix(".model"))))
    return path


def command(registry, source, settings):
    words = ["--model", registry, "--input", source, "--once", *flags({"stream.publish_seconds": 0} | settings)]
    return [sys.executable, ROOT / "jobs" / "stream.py", *words]


def finished(words):
    code, printed = run(words, os.environ | {"PYTHONPATH": str(ROOT)})
    assert code == 0, printed
    return json.loads(printed[printed.rindex('{\n  "base"') :].partition("}")[0] + "}")


@pytest.mark.skipif("kafka" not in AVAILABLE, reason="no broker is listed for this version of Spark")
def test_a_stream_that_is_killed_again_and_again_ends_with_the_model_of_an_undisturbed_one(tmp_path):
    values = ROWS.to_json(orient="records", lines=True, date_format="iso").splitlines()
    values[1000:1000] = ["not JSON", '{"ad": "a1", "bid": "high", "y": 0}']
    settings = {"spark.jars": connector(), "stream.batch_rows": 500}
    with broker(tmp_path) as address:
        produce(address, "clicks", values)
        calm, troubled = (
            command(registry_at(tmp_path / name), f"kafka://{address}/clicks", settings)
            for name in ("calm", "troubled")
        )
        wanted = finished(calm)
        for moment in ("published", "records are set aside", "before they are learned"):
            kill = {"at": moment, "then": lambda process: os.killpg(process.pid, signal.SIGKILL)}
            assert run(troubled, os.environ | {"PYTHONPATH": str(ROOT)}, **kill)[0] == -signal.SIGKILL
        assert finished(troubled) == wanted  # a version's name is a hash of its model
    assert (wanted["rows"], wanted["set_aside"]) == (len(ROWS), 2)
    assert Scorer.load(tmp_path / "troubled").model.learning.rows == 100 * WEEK + len(ROWS)
    [listed] = (tmp_path / "troubled" / "runs" / "stream" / "set-aside").iterdir()
    assert "not JSON" in [json.loads(line)["record"] for line in listed.read_text().splitlines()]


def test_a_delta_table_is_read_on_from_where_the_model_is(tmp_path):
    ROWS[:1200].to_parquet(tmp_path / "0.parquet", coerce_timestamps="us")
    ROWS[1200:].to_parquet(tmp_path / "1.parquet", coerce_timestamps="us")
    settings = {
        "spark.jars": ",".join(map(str, fetch("delta"))),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    code = f"""
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session
from gbdtlr_spark.workflows.stream import stream
config, root = Config().updated({settings!r}), {str(tmp_path)!r}
with open_session(config) as spark:
    for part in range(2):
        spark.read.parquet(f"{{root}}/{{part}}.parquet").write.format("delta").mode("append").save(f"{{root}}/log")
        assert stream(spark, config, f"{{root}}/registry", f"{{root}}/log", once=True)["rows"] == 1200 * (part + 1)
"""
    registry = registry_at(tmp_path / "registry")
    exit_code, printed = run([sys.executable, "-c", code], os.environ | {"PYTHONPATH": str(ROOT)})
    assert exit_code == 0, printed
    wanted = learned(first_week(0.4).model, ROWS, 2).predict_proba(ROWS)
    assert Scorer.load(registry).predict_proba(ROWS) == pytest.approx(wanted, abs=1e-6)
