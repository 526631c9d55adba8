"""A log of ads in which time passes and ids come and go, but nothing is wrong; and models of it, without a JVM."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from gbdtlr_spark.settings.config import Config
from tests.truth.worlds import fit_rows

TRAINING_DAYS = 14
SITES = ["news", "mail", "games", "maps"]

_EFFECTS = np.random.default_rng(99).normal(0, 0.5, 10_000)


def ad_day(day, rows=1000):
    """Three of the forty live ads are replaced each day, and a fifth of the users are new. A page has four slots."""
    random = np.random.default_rng(day)
    seconds = np.sort(random.integers(86_400, size=rows))
    ad, site = 3 * day + random.zipf(1.3, rows) % 40, random.choice(4, rows, p=[0.5, 0.3, 0.15, 0.05])
    user = np.where(random.random(rows) < 0.2, 10_000 * (day + 1), 0) + random.integers(3000, size=rows)
    bid, age = random.lognormal(size=rows), random.integers(18, 70, rows // 4 + 1).repeat(4)[:rows]
    slot, hour, is_member = np.arange(rows) % 4, seconds // 3600, random.random(rows) < 0.1
    z = _EFFECTS[ad] + 0.6 * np.log(bid) + 0.4 * site + (age - 44) / 40 + np.sin(hour / 4) / 2 - 0.4 * slot + is_member
    columns = {
        "shown_at": pd.Timestamp("2026-01-01") + pd.to_timedelta(day * 86_400 + seconds, unit="s"),
        "day_number": day,
        "hour_of_day": hour,
        "day_of_week": "mtwTfsS"[day % 7] + str(day % 7),
        "ad": [f"ad{each}" for each in ad],
        "user_id": user,
        "site": np.array(SITES)[site],
        "bid": bid,
        "age": np.where(random.random(rows) < 0.05, np.nan, age),
        "slot": slot,
        "is_member": is_member,
        "noise": random.normal(size=rows),
    }
    return pd.DataFrame(columns | {"click": (random.random(rows) < expit(z - 1)).astype(int)})


def ad_days(days, rows=1000):
    return pd.concat([ad_day(day, rows) for day in days], ignore_index=True)


def ad_config(**changes):
    return Config().updated({"data.label": "click"} | {key.replace("__", "."): each for key, each in changes.items()})


def fitted_on(rows, **changes):
    return fit_rows(rows, ad_config(trees__backend="xgboost", **changes))


@cache
def ad_fit(**changes):
    return fitted_on(ad_days(range(TRAINING_DAYS)), **changes)
