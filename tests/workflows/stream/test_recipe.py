"""The manual's recipe for joining clicks to impressions runs as it is written."""

import re

import pandas as pd

from tests.conftest import ROOT


def test_each_impression_comes_out_once_with_its_label(spark, tmp_path):
    def streamed(name, rows, schema):
        frame = pd.DataFrame(rows, columns=[each.split()[0] for each in schema.split(", ")])
        frame["time"] = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(frame.time, "min")
        (tmp_path / name).mkdir()
        frame.to_parquet(tmp_path / name / "0.parquet", coerce_timestamps="us")
        return spark.readStream.schema(schema).parquet(str(tmp_path / name))

    shown = [(1, 0, "twice"), (2, 1, "never"), (3, 2, "too late"), (4, 60, "still waiting")]
    names = {
        "impressions": streamed("impressions", shown, "impression_id long, time timestamp, ad string"),
        "clicks": streamed("clicks", [(1, 3), (1, 4), (3, 20), (9, 5), (4, 60)], "impression_id long, time timestamp"),
        "output": str(tmp_path / "labelled"),
        "state": str(tmp_path / "state"),
    }
    page = (ROOT / "docs" / "online.md").read_text()
    [recipe] = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "withWatermark" in code]
    exec(recipe.replace('processingTime="10 seconds"', "availableNow=True"), names)
    names["query"].awaitTermination()
    labelled = spark.read.parquet(names["output"]).select("ad", "clicked").collect()
    assert sorted(map(tuple, labelled)) == [("never", 0), ("too late", 0), ("twice", 1)]
