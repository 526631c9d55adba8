"""A small click log whose ads drift fast enough that yesterday's rows are worth learning from."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ADS = 30
QUICK = {"trees.count": 2, "trees.depth": 2, "features.crosses": 0, "linear.l2": 0.001, "linear.tolerance": 0.001}
IN_PROCESS = QUICK | {"trees.backend": "xgboost"}  # for tests of what happens around training


def day(number):
    return date(2026, 3, 1) + timedelta(number)


def clicks(number, rows=3000):
    effects = np.random.default_rng(0).normal(0, 0.5, (number + 3, ADS)).sum(axis=0)  # a random walk
    rng = np.random.default_rng(number + 1)
    ads, price = rng.integers(ADS, size=rows), rng.normal(size=rows)
    logits = (effects - np.median(effects))[ads] + (price > 0) - 0.5
    clicked = rng.random(rows) < 1 / (1 + np.exp(-logits))
    return {"clicked": clicked.astype(np.int32), "ad": [f"ad{ad}" for ad in ads], "price": price}


def write_day(table, number, stalled=False):
    """A stalled day has its usual rows, and no clicks."""
    columns, folder = clicks(number), table / f"day={day(number)}"
    if stalled:
        columns["clicked"][:] = 0
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), folder / "part-0.parquet")
    (folder / "_SUCCESS").touch()
