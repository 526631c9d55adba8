"""Learning online: speed against Vowpal Wabbit, replays of real logs, late conversions, and exploring.

python -m scripts.benchmarks.online speed WORK_DIR
python -m scripts.benchmarks.online replay DATA_DIR TIME_COLUMN HOURS [KEY=VALUE...]
python -m scripts.benchmarks.online delays DATA_DIR [KEY=VALUE...]
python -m scripts.benchmarks.online auction

DATA_DIR has train.parquet and test.parquet, with the label `label`. For `delays` it is `journey_delays`.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit
from sklearn.metrics import log_loss

from gbdtlr_spark import Learner, Scorer
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers import Table
from gbdtlr_spark.settings.config import Config, parse_assignments
from gbdtlr_spark.spark.session import open_session
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.workflows.stream import stream
from scripts.benchmarks.harness import FIFTY_TREES, GBDTLR, ON_THE_LOG, click_log, days, print_header, print_row, timed

_BATCH, _SMALL_BATCH = 5_000, 100
_SHARPENING = 0.5  # of the draws, since ads that run for hours leave little time to use what is found
_WEEKS, _LONGEST_DELAY = pd.Timedelta(weeks=8), pd.Timedelta(days=28)


def speed(work: str) -> None:
    folder = Path(work).resolve()
    log, model, registry = click_log(folder, 2_000_000), folder / "online-model", folder / "online-registry"
    timed(folder, GBDTLR, "train", "--input", days(log, 0, 5), "--output", model, *ON_THE_LOG, *FIFTY_TREES)
    files = sorted(log.glob("day0[67]-*"))
    rows = pa.concat_tables(map(pq.read_table, files)).drop_columns(["day", "p_true"]).combine_chunks()
    learner, scorer = Learner.load(model), Scorer.load(model)
    print(f"{len(scorer.model.weights.columns):,} weights\n")
    print_header("Task", "Rows a second")
    learner.partial_fit(rows[:_SMALL_BATCH])  # compiles
    small, large = rows[_SMALL_BATCH : 300 * _SMALL_BATCH], rows[300 * _SMALL_BATCH :]
    print_row(f"Learner, batches of {_BATCH:,}", f"{_rate(learner.partial_fit, large, _BATCH):,.0f}")
    print_row("Vowpal Wabbit, -q ff, from its own text format", f"{_vowpal_wabbit_rate(large.to_pandas()):,.0f}")
    print_row(f"Learner, batches of {_SMALL_BATCH}", f"{_rate(learner.partial_fit, small, _SMALL_BATCH):,.0f}")
    print_row(f"Scorer, batches of {_SMALL_BATCH}", f"{_rate(scorer.predict_proba, small, _SMALL_BATCH):,.0f}")

    shutil.rmtree(registry, ignore_errors=True)
    timed(folder, GBDTLR, "registry", "add", registry, "--model", model, "--promote")
    with open_session(Config()) as spark:
        start = time.perf_counter()
        counts = stream(spark, Config(), str(registry), days(log, 6, 7), once=True)
        print_row("gbdtlr stream, from Parquet files", f"{counts['rows'] / (time.perf_counter() - start):,.0f}")


def _rate(work: Callable[[pa.Table], object], rows: pa.Table, size: int) -> float:
    start = time.perf_counter()
    for first in range(0, len(rows), size):
        work(rows[first : first + size])
    return len(rows) / (time.perf_counter() - start)


def _vowpal_wabbit_rate(rows: pd.DataFrame) -> float:
    """Writing its text, with numbers in bins, is not timed."""
    import vowpalwabbit

    lines = (2 * rows.pop("label") - 1).astype(str) + " |f"
    for number, (_, values) in enumerate(rows.items()):
        tokens = np.rint(2 * np.log1p(values.abs())) if values.dtype.kind in "if" else values
        lines += f" {number}_" + tokens.astype(str).fillna("na")
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("\n".join(lines) + "\n")
        file.flush()
        start = time.perf_counter()
        vowpalwabbit.Workspace(f"-d {file.name} --loss_function logistic -b 24 -q ff --quiet").finish()
        return len(rows) / (time.perf_counter() - start)


def replay(data: str, column: str, hours: str, *settings: str) -> None:
    """Each period of the test rows is predicted, and then learned. A time column of integers counts days."""
    train, test = (pd.read_parquet(f"{data}/{part}.parquet") for part in ("train", "test"))
    [model] = _trained([(train, {})], settings)
    times = test[column]
    seconds = (
        times * 86_400 if times.dtype.kind in "iu" else (pd.to_datetime(times) - pd.Timestamp(0)).dt.total_seconds()
    )
    learner, predicted = Learner(model), pd.Series(np.nan, test.index)
    for _, rows in test.groupby(seconds // (3600 * float(hours))):
        predicted[rows.index] = learner.predict_proba(rows)[:, 1]
        learner.partial_fit(rows)
    print_header("Log loss, never updated", "Updated", "Rates")
    never = log_loss(test.label, Scorer(model).predict_proba(test))
    print_row(f"{never:.4f}", f"{log_loss(test.label, predicted):.4f}", list(model.learning.rates))


def delays(data: str, *settings: str) -> None:
    """The training rows' last eight weeks, with the labels as they were known at their end."""
    event = "transaction_timestamp"
    final, test = (pd.read_parquet(f"{data}/{part}.parquet").drop(columns="basket_id") for part in ("train", "test"))
    now = final[event].max()
    final, test = final[final[event] > now - _WEEKS], test[test[event] <= now + pd.Timedelta(weeks=1)]
    is_known = final.converted_at <= now
    known = final.assign(label=is_known.astype(int), converted_at=final.converted_at.where(is_known))
    plain = {"data.time_column": event, "data.exclude": "converted_at"}
    ways = {
        "Knowing the final labels": (final, plain),
        "Ignoring the delay": (known, plain),
        "Waiting for the labels": (known[known[event] <= now - _LONGEST_DELAY], plain),
        "Correcting for the delay": (known, {"data.time_column": event, "data.conversion_time_column": "converted_at"}),
    }
    print_header("Training", "Calibration in the next week", "Log loss")
    for name, model in zip(ways, _trained(list(ways.values()), settings), strict=True):
        predicted = Scorer(model).predict_proba(test)[:, 1]
        print_row(name, f"{predicted.mean() / test.label.mean():.3f}", f"{log_loss(test.label, predicted):.4f}")


def _trained(runs: Sequence[tuple[pd.DataFrame, dict[str, str]]], settings: Sequence[str]) -> list[Model]:
    config, models = Config().updated({"data.label": "label"} | parse_assignments(settings)), []
    with open_session(config) as spark, tempfile.TemporaryDirectory() as folder:
        for number, (rows, changes) in enumerate(runs):
            rows.to_parquet(path := f"{folder}/{number}.parquet", index=False, coerce_timestamps="us")
            models.append(fit_model(Table.of(spark.read.parquet(path)), config.updated(changes)).model)
    return models


def auction_log(ads: int = 100, rows: int = 20_000) -> pd.DataFrame:
    """Ads that were shown at random, to train on."""
    random = np.random.default_rng(0)
    ad, is_phone = random.integers(ads, size=rows), random.integers(2, size=rows)
    clicked = random.random(rows) < expit(random.normal(-3, 0.6, ads)[ad] + 0.4 * is_phone)
    return pd.DataFrame({"ad": [f"old{each}" for each in ad], "is_phone": is_phone, "label": clicked.astype(int)})


def auction_clicks(model: Model, explores: bool, seed: int, hours: int = 48) -> float:
    """Each hour five ads start, and each runs for twelve hours. Every request shows one of a third of them."""
    random, learner, earned = np.random.default_rng(seed), Learner(model), 0.0
    effects, requests = random.normal(-3, 0.6, 5 * hours), 1_000
    for quarter in range(4 * hours):
        live = np.arange(5 * max(quarter // 4 - 11, 0), 5 * (quarter // 4 + 1))
        is_phone, scorer = random.integers(2, size=requests), Scorer(learner.model)
        offers = pa.table(
            {"ad": np.char.add("new", np.tile(live, 2).astype(str)), "is_phone": np.repeat([0, 1], len(live))}
        )
        margins, spreads = (each(offers).reshape(2, -1)[is_phone] for each in (scorer.margins, scorer.margin_std))
        scores = margins + explores * _SHARPENING * spreads * random.normal(size=margins.shape)
        shown = live[np.argmax(scores - 100 * (random.random(margins.shape) > 1 / 3), axis=1)]
        rates = expit(effects[shown] + 0.4 * is_phone)
        clicked = (random.random(requests) < rates).astype(int)
        learner.partial_fit(
            pa.table({"ad": np.char.add("new", shown.astype(str)), "is_phone": is_phone, "label": clicked})
        )
        earned += clicked.sum()
    return earned


def auction() -> None:
    [model] = _trained([(auction_log(), {})], ())
    print_header("Seed", "Clicks, always taking the best", "Sampling by margin_std")
    for seed in range(5):
        print_row(seed, *(f"{auction_clicks(model, explores, seed):,.0f}" for explores in (False, True)))


if __name__ == "__main__":
    {"speed": speed, "replay": replay, "delays": delays, "auction": auction}[sys.argv[1]](*sys.argv[2:])
