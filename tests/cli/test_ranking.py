"""Judging a model and handing its scores on, as a user types it."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics as oracle

from gbdtlr_spark import Scorer
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import model_id, write_model
from tests.clicks import click_table, fit_in_memory, quick


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With two models, `good` and `blind`, and `rows` in three files, whose labels are backwards on site b."""
    folder = tmp_path_factory.mktemp("ranking")
    table = click_table(3000, shift=-2.5)
    for name, excluded in {"good": [], "blind": ["ad_id"]}.items():
        fitted = fit_in_memory(table, quick({"data.exclude": excluded, "features.crosses": 0, "linear.l2": 0.001}))
        write_model(LocalFolder(folder / name), fitted.files())
    rows = click_table(3000, seed=1, shift=-2.5).to_pandas()
    rows["user"] = pa.array(np.arange(3000) % 100, mask=np.arange(3000) < 7).to_pandas()
    rows.loc[rows.site == "b", "click"] = rows.click[rows.site == "b"].to_numpy()[::-1]
    (folder / "rows").mkdir()
    for part in range(3):
        rows[part * 1000 : (part + 1) * 1000].to_parquet(folder / "rows" / f"{part}.parquet", index=False)
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    rows = pq.read_table(folder / "rows").to_pandas()
    return rows.assign(**{name: Scorer.load(folder / name).predict_proba(rows)[:, 1] for name in ("good", "blind")})


def test_groups_segments_and_thresholds(gbdtlr, folder, rows, monkeypatch):
    arguments = ["evaluate", "--model", folder / "good", "--input", folder / "rows", "--group", "user"]
    arguments += ["--by", "site,bid", "--by", "age", "--thresholds"]
    found = json.loads(gbdtlr(*arguments).out)
    mixed = [own for _, own in rows.groupby("user") if own.click.nunique() == 2]
    aucs = [oracle.roc_auc_score(own.click, own.good) for own in mixed]
    assert found["group_auc"] == pytest.approx(np.average(aucs, weights=list(map(len, mixed))))
    assert found["ndcg"] == pytest.approx(np.mean([oracle.ndcg_score([own.click], [own.good]) for own in mixed]))
    assert (found["groups"], found["ranked_groups"], found["ungrouped_rows"]) == (100, len(mixed), 7)

    worst, on_b = found["segments"][0], rows[rows.site == "b"]
    assert (worst["column"], worst["value"], worst["positives"]) == ("site", "b", on_b.click.sum())
    low, high = worst["intervals"]["auc"]
    assert low < oracle.roc_auc_score(on_b.click, on_b.good) < high < low + 0.15
    bids = [each["rows"] for each in found["segments"] if each["column"] == "bid"]
    assert (len(bids), sum(bids)) == (10, 3000) and min(bids) > 250
    assert [each["rows"] for each in found["segments"] if each["value"] is None] == [rows.age.isna().sum()]

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    text = gbdtlr(*arguments).out
    assert f"{found['group_auc']:.4f}" in text and "precision" in text and "(missing)" in text
    assert "the best F1" in (folder / "good" / "report.html").read_text()


def test_compare_gives_paired_differences(gbdtlr, folder, rows, monkeypatch):
    arguments = ["compare", "--model", folder / "blind", "--model", folder / "good", "--input", folder / "rows"]
    found = json.loads(gbdtlr(*arguments).out)["differences"]["log_loss"]
    blind, good = (-np.log(np.where(rows.click, rows[name], 1 - rows[name])) for name in ("blind", "good"))
    assert found["difference"] == pytest.approx(np.mean(good - blind))
    assert np.diff(found["interval"])[0] == pytest.approx(2 * 1.96 * np.std(good - blind) / np.sqrt(3000), rel=0.4)

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    [line] = [line for line in gbdtlr(*arguments, "--group", "user").out.splitlines() if line.startswith("group AUC")]
    assert line.endswith(" B")


def test_scores_to_hand_on(spark, gbdtlr, folder, rows, tmp_path):
    model, output = folder / "good", tmp_path / "scores"
    choices = ["--keep", "user,bid", "--reasons", 2, "--threshold", "f1", "--version-column", "made_by"]
    printed = gbdtlr("score", "--model", model, "--input", folder / "rows", "--output", output, *choices)
    assert "Warning" not in printed.err
    scores, rows = pq.read_table(output).to_pandas().sort_values("bid"), rows.sort_values("bid")
    assert list(scores) == ["user", "bid", "probability", "prediction", "reasons", "made_by"]
    np.testing.assert_allclose(scores.probability, rows.good)
    best = max(json.loads((model / "run.json").read_text())["curves"]["thresholds"], key=lambda line: line["f1"])
    assert best["threshold"] < 0.5 and (scores.prediction == (scores.probability > best["threshold"])).all()
    for reasons, why in zip(scores.reasons[:50], Scorer.load(model).explain(rows[:50]), strict=True):
        expected = [(name, pytest.approx(effect)) for name, effect in why.by_column.items()]
        assert [(each["column"], each["effect"]) for each in reasons] == expected[:2]

    version = {"model_version": model_id(LocalFolder(model))}
    assert json.loads((output / "_SUCCESS").read_text()) == version
    assert spark.read.parquet(str(output)).schema["probability"].metadata == version
    assert set(scores.made_by) == set(version.values())


def test_a_logged_score_stands_in_for_a_model(gbdtlr, folder, rows, tmp_path, monkeypatch):
    rows.rename(columns={"blind": "old"}).to_csv(log := tmp_path / "log.csv", index=False)
    found = json.loads(gbdtlr("evaluate", "--score-column", "old", "--label", "click", "--input", log).out)
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(rows.click, rows.blind), abs=1e-9)
    gain = oracle.log_loss(rows.click, rows.good) - found["log_loss"]
    compared = json.loads(gbdtlr("compare", "--model", folder / "good", "--score-column", "old", "--input", log).out)
    assert compared["differences"]["log_loss"]["difference"] == pytest.approx(-gain)

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    text = gbdtlr("compare", "--score-column", "old", "--model", folder / "good", "--input", log, "--by", "site").out
    assert text.startswith("A: the column old\n") and f"{gain:+.5f}" in text and "Log loss by segment" in text


def test_a_broken_column_is_seen_by_monitor_and_by_score(gbdtlr, folder, rows, tmp_path, monkeypatch):
    rows.assign(bid=rows.bid * 100).drop(columns="click").to_parquet(log := tmp_path / "log.parquet")
    arguments = ["--model", folder / "good", "--input", log, "--output"]
    found = json.loads(gbdtlr("monitor", *arguments, tmp_path / "seen").out)
    assert found["columns"][0]["name"] == found["drifted"][0] == "bid" and found["psi"]["age"] < 0.02
    assert json.loads((tmp_path / "seen" / "monitor.json").read_text()) == found
    assert "“bid” looks broken" in (tmp_path / "seen" / "monitor.html").read_text()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "Drifted: 'bid'" in gbdtlr("monitor", *arguments, tmp_path / "seen", "--overwrite", "--by", "site").out

    warnings = gbdtlr("score", *arguments, tmp_path / "scores", "--reasons", 4, "--adverse").err
    assert (
        f"'bid' looks broken: its population stability index against training is {found['psi']['bid']:.2f}" in warnings
    )
    scores = pq.read_table(tmp_path / "scores").to_pylist()
    reasons = [(row, each) for row in scores for each in row["reasons"]]
    assert min(each["effect"] for _, each in reasons) > 0
    assert all(each["value"] == str(row["ad_id"]) for row, each in reasons if each["column"] == "ad_id")


def test_rows_without_trainings_weights_count_once(gbdtlr, folder, tmp_path):
    weighted = click_table(1000).append_column("w", [np.linspace(1, 2, 1000)])
    write_model(LocalFolder(tmp_path), fit_in_memory(weighted, quick({"data.weight_column": "w"})).files())
    arguments = ["evaluate", "--model", tmp_path, "--input", folder / "rows"]
    printed = gbdtlr(*arguments)
    assert json.loads(printed.out)["rows"] == 3000 and "each row counts once" in printed.err
    assert "no column 'w'" in gbdtlr(*arguments, "--set", "data.weight_column=w", code=2).err


def test_a_table_records_the_registrys_name_for_the_version(spark, gbdtlr, folder, tmp_path):
    version = gbdtlr("registry", "add", tmp_path, "--model", folder / "good", "--promote").out.strip()
    gbdtlr("score", "--model", tmp_path, "--input", folder / "rows", "--output-table", "handed_on", "--keep", "user")
    try:
        assert dict(spark.sql("SHOW TBLPROPERTIES handed_on").collect())["gbdtlr.model_version"] == version
        assert spark.table("handed_on").columns == ["user", "probability", "prediction"]
    finally:
        spark.sql("DROP TABLE handed_on")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare"], "needs two models, but got 1"),
        (["evaluate", "--score-column", "bid"], "either --model PATH or --score-column"),
        (["score", "--adverse"], "Add --reasons"),
        (["evaluate", "--group", "users"], "Did you mean 'user'"),
        (["score", "--keep", "user,price"], "no column 'price', which --keep names"),
        (["score", "--threshold", "20"], "from 0 to 1"),
        (["score", "--threshold", "best"], "such as 0.2, or f1"),
    ],
)
def test_a_mistake_is_named(gbdtlr, folder, tmp_path, arguments, message):
    output = ["--output", tmp_path / "scores"] if arguments[0] == "score" else []
    assert message in gbdtlr(*arguments, "--model", folder / "good", "--input", folder / "rows", *output, code=2).err
