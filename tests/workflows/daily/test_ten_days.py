"""Ten days of ordinary trouble upstream, beside the same ten days without it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.daily import update
from tests.workflows.daily.click_log import IN_PROCESS, day

EFFECTS = np.random.default_rng(0).normal(size=30)


def true_rows(number, rows=3000):
    random = np.random.default_rng(number + 1)
    ads, price = random.integers(30, size=rows), random.normal(size=rows)
    clicked = random.random(rows) < expit(EFFECTS[ads] + (price > 0) - 1.2)
    return {"clicked": clicked.astype(np.int32), "ad_id": ads, "price": price}


def changed_rows(number):
    """From day 3 there is a new column, and from day 5 the ids are text."""
    rows = true_rows(number)
    rows |= {"device": np.random.default_rng(number).choice(["phone", "desk"], 3000)} if number >= 3 else {}
    return rows | ({"ad_id": rows["ad_id"].astype(str)} if number >= 5 else {})


class Loop:
    def __init__(self, spark, root):
        self.spark, self.root, self.registry = spark, root, Registry(LocalFolder(root / "registry"))
        paths = {"input.path": str(root / "clicks"), "pipeline.registry": str(root / "registry")}
        own = {"data.label": "clicked", "window.column": "day", "window.days": 4, "pipeline.retrain_days": 6}
        self.config = Config().updated(IN_PROCESS | paths | own)

    def write(self, number, rows):
        (self.root / "clicks" / f"day={day(number)}").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(rows), self.root / "clicks" / f"day={day(number)}" / "part-0.parquet")

    def run(self, number, **changes):
        record = update(self.spark, self.config.updated(changes), day(number))
        return record | {"said": " ".join(record["reasons"])}

    @property
    def scorer(self):
        return Scorer.load(self.root / "registry")


@pytest.mark.slow
def test_the_loop_never_stops_and_ends_as_well_as_an_undisturbed_one(spark, tmp_path):
    loop, calm = Loop(spark, tmp_path / "troubled"), Loop(spark, tmp_path / "calm")
    for number in range(4):
        loop.write(number, changed_rows(number))
    assert loop.run(3)["outcome"] == "promoted"  # only the gate's day has the new column

    for number in (4, 5):  # a quarter of the positives have not arrived
        late = changed_rows(number)
        late["clicked"][:750] = 0
        loop.write(number, late)
    hasty = loop.run(5)
    assert f"On {day(4)}, only" in hasty["said"] and "label_delay_days" in hasty["said"]
    assert (hasty["outcome"], hasty["evidence"]["days"][-1]) == ("promoted", str(day(4)))

    for number in (4, 5):
        loop.write(number, changed_rows(number))
    mended = loop.run(5)
    assert mended["outcome"] == "promoted" and f"{day(4)} has changed since it was read: its labels" in mended["said"]
    assert hasty["current"] not in [version.name for version in loop.registry.lineage(mended["current"])]
    assert loop.run(5)["outcome"] == "unchanged"

    loop.write(6, changed_rows(6) | {"clicked": pa.array(true_rows(6)["clicked"], mask=np.arange(3000) >= 2600)})
    waiting = loop.run(6)
    assert (waiting["outcome"], waiting["pending"], waiting["stale"]) == ("unchanged", {str(day(6)): 400}, False)

    loop.write(6, changed_rows(6) | {"price": true_rows(6)["price"].round(2)})
    loop.write(7, changed_rows(7))
    assert loop.run(7)["evidence"]["days"] == [str(day(6))]
    loop.write(6, changed_rows(6))
    loop.write(8, changed_rows(8))
    restated = loop.run(8)
    assert restated["outcome"] == "promoted" and "the values of 'price' differ" in restated["said"]
    assert loop.registry.current().parent == mended["current"]
    assert loop.scorer.columns == ["ad_id", "price"]

    for number in range(10):
        calm.write(number, true_rows(number))
    for number in (3, 6, 8):
        assert calm.run(number)["outcome"] == "promoted"
    unseen = pa.table(true_rows(99, 50_000))
    troubled, undisturbed = (log_loss(unseen["clicked"], each.scorer.predict_proba(unseen)) for each in (loop, calm))
    assert troubled == pytest.approx(undisturbed, rel=0.002)

    loop.write(9, changed_rows(9))
    last = loop.run(11, **{"pipeline.label_delay_days": 2})
    assert (last["evidence"]["method"], last["evidence"]["gate_day"], last["stale"]) == ("retrain", str(day(9)), False)
    assert loop.registry.current().last_day == day(9)
    assert loop.scorer.columns == ["ad_id", "device", "price"]
