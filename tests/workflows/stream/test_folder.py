import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import write_model
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.stream import stream
from tests.learning.logs import SETTINGS, WEEK, first_week, hours, learned
from tests.system.commands import gbdtlr
from tests.truth.worlds import fit_rows

CONFIG = Config().updated({"stream.publish_seconds": 0, "stream.keep": 2})
PROBE = hours(0, 2)


def hour(number, rows=300):
    return hours(WEEK + number, WEEK + number + 1, per_hour=rows).drop(columns="p")


class Place:
    def __init__(self, spark, root):
        self.spark, self.root, self.inbox = spark, root, root / "inbox"
        self.registry = Registry(LocalFolder(root / "registry"))
        self.inbox.mkdir()
        self.promote(first_week())

    def promote(self, fitted):
        write_model(LocalFolder(self.root / "model"), fitted.files(), overwrite=True)
        self.registry.promote(self.registry.add(LocalFolder(self.root / "model")))

    def put(self, name, content):
        (self.root / name).write_bytes(content if isinstance(content, bytes) else content.to_parquet(index=False))
        (self.root / name).rename(self.inbox / name)

    def run(self, once=True, stop=None):
        return stream(self.spark, CONFIG, str(self.root / "registry"), str(self.inbox), once, stop)

    def served(self, rows=PROBE):
        return Scorer.load(self.root / "registry").predict_proba(rows)[:, 1]

    def set_aside(self):
        files = (self.root / "registry" / "runs" / "stream" / "set-aside").iterdir()
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.fixture
def place(spark, tmp_path):
    return Place(spark, tmp_path)


def test_each_good_record_is_learned_once_and_each_bad_one_is_set_aside(place):
    texts = hour(1).to_csv(index=False) + "a1,cheap,2026-03-08 01:59:59,1\nshort,1\n"
    lines = hour(2).to_json(orient="records", lines=True, date_format="iso", double_precision=15)
    lines += '{"ad": "a1", "bid": 1.0, "time": "2026-03-08 02:59:59"}\n{"ad": \n'
    place.put("0 [old].parquet", hours(0, WEEK)[-50:].drop(columns="p"))
    place.put("1.csv", texts.encode())
    assert place.run()["rows"] == 300
    place.put("2.jsonl", lines.encode())
    place.put("3.parquet", hour(3).astype({"y": float}).assign(y=lambda rows: rows.y.where(rows.index > 0, 7)))
    place.put("4.parquet", b"PAR1 and no more")
    counts = json.loads(gbdtlr("stream", "--model", place.root / "registry", "--input", place.inbox, "--once"))

    assert [counts[key] for key in ("rows", "skipped", "set_aside", "unread")] == [899, 50, 5, 1]
    wanted = learned(first_week().model, hour(1)).partial_fit(hour(2)).partial_fit(hour(3)[1:])
    assert place.served() == pytest.approx(wanted.predict_proba(PROBE)[:, 1], abs=1e-6)
    reasons = {str(each.get("record", "file"))[:9]: each["reason"] for each in place.set_aside()}
    assert len(place.set_aside()) == 6 and "4.parquet" in reasons["file"]
    assert "'cheap'" in reasons["a1,cheap,"] and "has 2 fields" in reasons["short,1"]
    assert "not a whole JSON object" in reasons['{"ad": ']


def test_a_broken_column_is_not_learned_and_a_worse_model_is_not_published(place):
    def of_two_ads(number, rows):
        return hour(number, rows).assign(ad=np.resize(["a1", "a2"], rows))

    # One ad's rows are all clicks. They are too few for the guard to judge, and no shock to the whole hour.
    place.put("2.parquet", of_two_ads(2, 900).assign(y=lambda rows: (rows.ad == "a1").astype(int)))
    place.put("3.parquet", of_two_ads(3, 500))
    place.put("4.parquet", hour(4, 2000).assign(bid=lambda rows: rows.bid * 100))
    counts = place.run()
    assert (counts["rows"], counts["set_aside"]) == (1400, 2000)
    assert "'bid' looks broken" in place.set_aside()[0]["reason"]
    [version] = place.registry.published()
    assert json.loads(place.registry.model_folder(version).read("run.json"))["rows"] == 900


def test_a_running_stream_reaches_a_scorer_prunes_and_takes_up_new_trees(place):
    def until(is_done):
        while not is_done():
            assert not running.done(), running.result()
            time.sleep(0.1)

    def has_learned(rows):
        model = (scorer.reload(), scorer.model)[1]
        return model.learning.rows == rows

    stop, scorer, new_ad = Event(), Scorer.load(place.root / "registry"), PROBE.assign(ad="new")
    before, clicks = scorer.predict_proba(new_ad)[:, 1].mean(), hour(2, 100).assign(ad="new", y=1)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(place.run, False, stop)
        try:
            for number, rows in enumerate([hour(0), hour(1), clicks]):
                place.put(f"{number}.parquet", rows)
            until(lambda: has_learned(100 * WEEK + 700))
            assert scorer.predict_proba(new_ad)[:, 1].mean() > before + 0.3
            place.promote(newer := fit_rows(hours(1, WEEK + 1).drop(columns="p"), SETTINGS))
            until(lambda: has_learned(100 * WEEK + 400 + (hour(0).time > hours(1, WEEK + 1).time.max()).sum()))
        finally:
            stop.set()
    assert np.array_equal(scorer.model.layout.forest.values, newer.model.layout.forest.values)
    assert scorer.predict_proba(new_ad)[:, 1].mean() > before + 0.3
    assert len(place.registry.published()) == 2 and running.result()["current"] == scorer.version


@pytest.mark.parametrize(
    ("model", "source", "message"),
    [
        ("model", "inbox", "is one model, but a stream publishes"),
        ("empty", "inbox", "has no current version"),
        ("registry", "absent", "does not exist"),
        ("registry", "kafka://127.0.0.1:1", "names no Kafka topic"),
        ("registry", "kafka://127.0.0.1:1/clicks", "spark.jars.packages=org.apache.spark:spark-sql-kafka"),
    ],
)
def test_what_cannot_stream_is_refused(spark, place, model, source, message):
    with pytest.raises(UserError, match=message):
        stream(spark, CONFIG, str(place.root / model), source if ":" in source else str(place.root / source), True)
