"""Test log loss and seconds with three flags, against tuned LightGBM and CatBoost.

    python -m scripts.benchmarks.accuracy WORK_DIR SET_DIR... [--set KEY=VALUE ...]

Each set holds train.parquet and test.parquet, with a `label` column. The peers stop early on a random tenth of the
training rows. They are slow and do not change with this package, so their two losses are kept in WORK_DIR/SET.json.
For a log in time order, write there what they reach when they stop early on the latest tenth.
"""

import argparse
import json
import warnings
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from catboost import CatBoostClassifier
from scipy.stats import entropy
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer
from scripts.benchmarks.harness import GBDTLR, print_header, print_row, run_of, timed


def peer_losses(folder: Path, kept: Path) -> list[float]:
    if not kept.exists():
        train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
        y, y_test = train.pop("label"), test.pop("label")
        texts = [name for name in train if not pd.api.types.is_numeric_dtype(train[name])]
        held = np.random.default_rng(0).random(len(train)) < 0.1
        losses = [log_loss(y_test, peer(train, y, held, test.copy(), texts)) for peer in (lightgbm, catboost)]
        kept.write_text(json.dumps(losses))
    return json.loads(kept.read_text())


def catboost(train: pd.DataFrame, y: pd.Series, held: np.ndarray, test: pd.DataFrame, texts: list[str]) -> np.ndarray:
    """With its defaults."""
    for rows in (train := train.copy(), test):
        rows[texts] = rows[texts].fillna("?").astype(object)
    model = CatBoostClassifier(cat_features=texts, early_stopping_rounds=60, verbose=0, allow_writing_files=False)
    return model.fit(train[~held], y[~held], eval_set=(train[held], y[held])).predict_proba(test)


def lightgbm(train: pd.DataFrame, y: pd.Series, held: np.ndarray, test: pd.DataFrame, texts: list[str]) -> np.ndarray:
    """The best of up to six settings."""
    train = train.astype(dict.fromkeys(texts, "category"))
    for name in texts:
        test[name] = test[name].where(test[name].isin(train[name].cat.categories)).astype(train[name].dtype)
    fixed = {"n_estimators": 1500, "colsample_bytree": 0.6, "reg_lambda": 10, "verbose": -1}
    fixed["learning_rate"] = 0.05 if len(train) < 200_000 else 0.1
    candidates = [
        lgb.LGBMClassifier(num_leaves=leaves, cat_smooth=smoothing, **fixed).fit(
            train[~held], y[~held], eval_set=[(train[held], y[held])], callbacks=[lgb.early_stopping(40, verbose=False)]
        )
        for leaves in (8, 31, 127)
        for smoothing in ((10, 100) if texts else (10,))
    ]
    best = min(candidates, key=lambda model: min(model.best_score_["valid_0"].values()))
    return best.predict_proba(test)


def main(work: Path, folders: list[Path], settings: list[str]) -> None:
    warnings.filterwarnings("ignore", module="lightgbm")
    work.mkdir(parents=True, exist_ok=True)
    print_header("Set", "Ours", "LightGBM", "CatBoost", "Ratio", "Reported NE", "Test NE", "Trees", "Seconds")
    binary_ratios = []
    for folder in folders:
        model = work / folder.name
        paths = ["--input", folder / "train.parquet", "--label", "label", "--output", model, "--overwrite"]
        used = timed(work, GBDTLR, "train", *paths, *(f"--set={each}" for each in settings))
        test, run = pq.read_table(folder / "test.parquet"), run_of(model)
        probabilities = Scorer.load(model).predict_proba(test)
        ours, theirs = log_loss(test["label"], probabilities), peer_losses(folder, work / f"{folder.name}.json")
        test_entropy = ours / entropy(np.unique(test["label"], return_counts=True)[1])
        ratios = (f"{each:.3f}" for each in (ours / min(theirs), run["metrics"]["normalized_entropy"], test_entropy))
        losses = (f"{each:.4g}" for each in (ours, *theirs))
        print_row(folder.name, *losses, *ratios, run["trees"]["count"], f"{used.seconds:.0f}")
        binary_ratios += [ours / min(theirs)] if probabilities.shape[1] == 2 else []
    if binary_ratios:
        print(f"\nGeometric mean of the ratios, over the binary sets: {np.exp(np.log(binary_ratios).mean()):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--set", dest="settings", action="append", default=[])
    main(**vars(parser.parse_args()))
