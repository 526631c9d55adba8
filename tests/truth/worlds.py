"""Seeded logs whose true probabilities are known. A `World` combines what real logs do; its future is drawn too."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.training.fit import fit_model
from tests.in_memory import table_of

DAYS, FUTURE_DAYS, FUTURE_ROWS = 100, 15, 20_000


@dataclass(frozen=True)
class World:
    rows: int = 8_000
    seed: int = 0
    base: float = -1.2  # the log-odds of an average row
    signal: float = 1.0
    drift: float = 0.0  # how far the effects wander over the log
    shocks: float = 0.0  # of each day, which no earlier day foretells
    new_ids: bool = False  # each ad lives for about a fortnight
    users: str | None = None  # "effects", "running total", "history" or "one label"
    clock: str | None = None  # "date", "number" or "birth"
    copies: int = 1
    oversampling: int = 1
    row_id: bool = False
    weights: str | None = None  # "counts" or "importance"
    order: str = "time"  # "shuffled", or the column that the rows are sorted by

    @property
    def settings(self):
        weights = {"data.weight_column": "w"} if self.weights else {}
        return Config().updated({"data.label": "y", "trees.backend": "xgboost"} | weights)

    def draw(self):
        """The log as it is delivered; and the rows that follow it, with their true probability `p`."""
        random = np.random.default_rng(self.seed)
        day = np.append(
            np.sort(random.integers(DAYS, size=self.rows)),
            np.sort(random.integers(DAYS, DAYS + FUTURE_DAYS, FUTURE_ROWS)),
        )
        rows, margins = self._events(random, day)
        rows["p"] = expit(margins)
        rows["y"] = (random.random(len(rows)) < rows.p).astype(int)
        rows = self._with_users(random, rows, margins) if self.users else rows
        return self._delivered(random, rows[: self.rows].drop(columns="p")), rows[self.rows :]

    def _events(self, random, day):
        size, days = len(day), DAYS + FUTURE_DAYS
        a, b, noise = random.normal(size=(3, size))
        if self.weights == "counts":
            a, b, noise = np.rint(a), np.rint(b), 0 * noise
        site = random.integers(8, size=size)
        ad = (
            (300 * random.random(size) ** 2).astype(int)
            if not self.new_ids
            else 3 * day + random.integers(45, size=size)
        )
        if self.weights == "counts":
            ad %= 10
        walks = self.drift * np.cumsum(random.normal(size=(10, days)), axis=1) / np.sqrt(DAYS)
        margins = (0.7 + walks[8, day]) * a + 1.0 * (b > 0) * (site % 2 - 0.5) + 0.5 * a * (b > 0.5)
        margins += random.normal(0, 0.4, 8)[site] + walks[site, day] + random.normal(0, 0.5, 500)[ad]
        margins = self.base + self.signal * margins + self.shocks * random.normal(size=days)[day]
        rows = pd.DataFrame({"a": a, "b": b, "noise": noise, "site": [f"s{each}" for each in site], "ad_id": ad})
        if self.clock == "date":
            rows["date"] = (pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")).date
        elif self.clock == "number":
            rows["n"] = day
        elif self.clock == "birth":
            age = random.uniform(18, 80, size)
            rows["d"] = (pd.Timestamp("2026-01-01") - pd.to_timedelta(np.rint(365 * age), "D")).date
            margins += 2 * np.exp(-(age - 18) / 10) - 0.3
        return rows, margins

    def _with_users(self, random, rows, margins):
        """With "one label", each user has twenty rows of the same traits and outcome, and the future has new users."""
        if self.users == "one label":
            first = np.arange(len(rows)) // 20 * 20
            return rows.iloc[first].reset_index(drop=True).assign(user_id=first, month=np.arange(len(rows)) % 20)
        count = max(self.rows // 20, 10)
        user = random.integers(count, size=len(rows))
        user[self.rows :] += count * (np.arange(FUTURE_ROWS) // (3 * count))  # a few more rows each, then new users
        is_known = user < count
        rows["user_id"] = user
        rows["p"] = expit(margins + random.normal(0, 0.7, user.max() + 1)[user])
        rows["y"] = (random.random(len(rows)) < rows.p).astype(int)
        if self.users == "running total":
            spend = rows.y * random.uniform(15, 25, len(rows)).round(2)
            rows["spend_so_far"] = (spend.groupby(user).cumsum() - spend).round(2)
        if self.users == "history":
            clicked, histories = {}, []
            for who, ad, y in zip(user, rows.ad_id, rows.y, strict=True):
                histories.append(clicked.get(who, []))
                clicked[who] = [*histories[-1], f"ad{ad}"] if y else histories[-1]
            rows["history"] = histories
        return rows[is_known].reset_index(drop=True)

    def _delivered(self, random, rows):
        rows = rows.loc[rows.index.repeat(self.copies * np.where(rows.y, self.oversampling, 1))]
        if self.row_id:
            rows = rows.assign(event_id=[f"e{each}" for each in range(len(rows))])
        if self.weights == "counts":
            rows = rows.groupby(list(rows.columns)).size().reset_index(name="w")
        if self.weights == "importance":  # a third of the negatives, each for three
            rows = rows[(rows.y == 1) | (random.random(len(rows)) < 1 / 3)]
            rows = rows.assign(w=np.where(rows.y, 1.0, 3.0))
        if self.order == "shuffled":
            rows = rows.iloc[random.permutation(len(rows))]
        elif self.order != "time":
            rows = rows.sort_values(self.order, kind="stable")
        return rows.reset_index(drop=True)

    def fit(self, log=None, changes=None):
        return fit_rows(self.draw()[0] if log is None else log, self.settings.updated(changes or {}))


def fit_rows(rows, config, partitions=2, validation=None):
    """The product's own training, without a JVM."""

    def table(data):
        is_frame = isinstance(data, pd.DataFrame)
        return table_of(pa.Table.from_pandas(data, preserve_index=False) if is_frame else data, partitions)

    return fit_model(table(rows), config, validation=None if validation is None else table(validation))


def normalized_entropy(truth, predicted):
    """The expected one, since `truth` has true probabilities."""
    truth = np.asarray(truth, float)

    def loss(p):
        return -np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p))

    return loss(predicted) / loss(truth.mean())


WORLDS = {
    "plain": World(),
    "100 rows": World(rows=100),
    "100 rows of noise": World(rows=100, signal=0),
    "1,000 rows": World(rows=1_000),
    "noise": World(signal=0, clock="date"),
    "300,000 rows that drift": World(rows=300_000, drift=0.5, clock="date", new_ids=True),
    "rare class": World(rows=40_000, base=-6.5),
    "drift": World(drift=1.0),
    "drift, dated and shuffled": World(drift=1.0, clock="date", order="shuffled"),
    "shocks by date, shuffled": World(shocks=1.0, clock="date", order="shuffled"),
    "shocks by a number": World(shocks=1.0, clock="number"),
    "new ids": World(new_ids=True),
    "new ids, shocks and users": World(new_ids=True, shocks=0.5, users="effects", clock="date"),
    "birth dates": World(clock="birth"),
    "sorted by the label": World(order="y"),
    "rare class, sorted by the label": World(rows=20_000, base=-5, order="y"),
    "sorted by a category": World(order="site"),
    "sorted by a number": World(order="b"),
    "sorted by user": World(users="effects", order="user_id"),
    "one label for each user": World(users="one label"),
    "one label for each user, shuffled": World(users="one label", order="shuffled"),
    "copies": World(rows=2_000, copies=4),
    "copies with a row id, shuffled": World(rows=2_000, copies=4, row_id=True, order="shuffled"),
    "oversampled and shuffled": World(rows=3_000, base=-2.5, oversampling=10, order="shuffled"),
    "counts": World(rows=50_000, weights="counts"),
    "counts by date, with shocks": World(rows=20_000, weights="counts", clock="date", shocks=0.5),
    "weights": World(rows=15_000, weights="importance"),
    "running totals": World(users="running total"),
    "running totals, sorted by user": World(users="running total", order="user_id"),
    "running totals, shuffled": World(users="running total", order="shuffled"),
    "history lists": World(users="history", clock="date"),
}
