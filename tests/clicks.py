"""A small click log with known probabilities, and quick settings to train on it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from gbdtlr_spark.readers import Table
from gbdtlr_spark.scoring.evaluate import evaluate_table
from gbdtlr_spark.scoring.scored_table import ScoredTable
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.training.refresh import refresh_model
from tests.in_memory import table_of


def click_table(rows, seed=0, shift=-1.0, ads=range(40)):
    effects, random = np.random.default_rng(99).normal(size=1000), np.random.default_rng(seed)
    ad, age, bid = random.choice(ads, rows), random.integers(18, 70, rows), random.lognormal(size=rows)
    p = expit(shift + effects[ad] + 1.5 * ((age > 40) & (bid > 1)))
    values = {"ad_id": ad, "age": pa.array(age, mask=random.random(rows) < 0.05), "bid": bid}
    return pa.table(values | {"site": random.choice(["a", "b", "c"], rows), "click": (random.random(rows) < p) * 1})


def frame_of(spark, table, folder):
    path = folder / f"table{len(list(folder.iterdir()))}.parquet"
    pq.write_table(table, path)
    return spark.read.parquet(str(path))


def fit(frame, config, **more):
    return fit_model(Table.of(frame), config, **more)


def fit_in_memory(table, config, **more):
    """Without a JVM, and so with XGBoost's trees."""
    return fit_model(table_of(table), config.updated({"trees.backend": "xgboost"}), **more)


def refresh(frame, model, config):
    return refresh_model(Table.of(frame), model, config)


def evaluate(frame, model, config, by=None):
    return evaluate_table(Table.of(frame), model, config, by)


def score(frame, model, prefix=""):
    return ScoredTable(Table.of(frame), model, prefix).frame


def quick(changes=None):
    return Config().updated({"data.label": "click", "trees.count": 3, "trees.depth": 3} | (changes or {}))
