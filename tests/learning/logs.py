"""A timed click log with known probabilities, a model of its first week, and a way to replay the rest."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from gbdtlr_spark import Learner
from gbdtlr_spark.settings.config import Config, parse_config
from gbdtlr_spark.training.refresh import refresh_model
from tests.in_memory import table_of
from tests.truth.worlds import fit_rows

START, WEEK, ADS = pd.Timestamp("2026-03-01"), 7 * 24, 200
SETTINGS = Config().updated({"data.label": "y", "trees.backend": "xgboost", "trees.count": 5, "features.crosses": 2})


def hours(first, stop, drift=0.0, per_hour=100, seed=0):
    """`drift` is the standard deviation of a day's change in each ad's effect. `p` is the true probability."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([first, stop, seed])
    effects = fixed.normal(0, 0.7, ADS) + np.cumsum(fixed.normal(0, drift / np.sqrt(24), (400, ADS)), axis=0)
    size = (stop - first) * per_hour
    seconds = np.sort(random.integers(first * 3600, stop * 3600, size))
    ad, bid = random.integers(ADS, size=size), random.lognormal(size=size)
    p = expit(effects[seconds // 3600, ad] + 0.8 * np.log(bid) - 1.5)
    rows = {"ad": [f"a{each}" for each in ad], "bid": bid, "time": START + pd.to_timedelta(seconds, "s")}
    return pd.DataFrame(rows | {"y": (random.random(size) < p).astype(int), "p": p})


@cache
def first_week(drift=0.0, timed=True):
    return fit_rows(hours(0, WEEK, drift).drop(columns=["p"] if timed else ["p", "time"]), SETTINGS)


def table(rows):
    return table_of(pa.Table.from_pandas(rows, preserve_index=False))


def refreshed(model, rows, changes=None):
    return refresh_model(table(rows), model, parse_config(model.settings).updated(changes or {}))


def learned(model, rows, batches=1):
    learner = Learner(model)
    for part in np.array_split(np.arange(len(rows)), batches):
        learner.partial_fit(rows.iloc[part])
    return learner


def loss(scorer, rows):
    """The expected log loss."""
    predicted = scorer.predict_proba(rows)[:, 1]
    return -np.mean(rows.p * np.log(predicted) + (1 - rows.p) * np.log1p(-predicted))


LOG = hours(0, WEEK + 72, 0.2, per_hour=200)
LOG["converted"] = (LOG.time + pd.to_timedelta(np.random.default_rng(0).exponential(30, len(LOG)), "h")).dt.floor("s")


def known_at(hour, first=0):
    now = START + pd.Timedelta(hours=hour)
    rows = LOG[LOG.time.between(START + pd.Timedelta(hours=first), now)].drop(columns="p")
    is_known = (rows.y == 1) & (rows.converted <= now)
    return rows.assign(y=is_known.astype(int), converted=rows.converted.where(is_known))
