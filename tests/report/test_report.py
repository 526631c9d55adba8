"""The report's verdicts and pages, from a real record with metrics of made-up predictions."""

import html
import json
import re

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import binomtest

from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.report.notebook import Page
from gbdtlr_spark.report.page import render_backtest, render_report
from gbdtlr_spark.report.verdict import verdict_of, wilson_interval
from tests.ads import ad_days, ad_fit, fitted_on

WORSE, UNCLEAR, BETTER = [0.01, 0.02], [-0.01, 0.01], [-0.02, -0.01]
WITH_TREES = {"trees.count": 10}


def run_of(rows=100_000, rates=(0.1, 0.5), predicted=None, constant=WORSE, trees=WORSE, linear=WORSE, **changes):
    """Each half of the rows has exactly one of the `rates`, and is given one of the `predicted`."""
    labels = np.concatenate([np.arange(rows // 2) < round(rate * (rows // 2)) for rate in rates]).astype(int)
    margins = np.repeat(logit(predicted or rates), rows // 2)[:, None]
    measured, run = MetricsAccumulator.of(margins, labels, np.ones(len(labels))), ad_fit(**WITH_TREES).record.as_json()
    for name, interval in {"constant": constant, "trees": trees, "linear": linear, "hybrid": [0, 0]}.items():
        run["parts"][name] |= measured.metrics() | {"excess_interval": interval}
    random = {"validation": "random", "validation_column": None, "new_ids": []}
    return run | {"metrics": measured.metrics(), "curves": measured.curves(), "leaks": []} | random | changes


def said(run):
    verdict = verdict_of(run)
    return " ".join([verdict.headline, *verdict.sentences, *verdict.warnings])


@pytest.mark.parametrize(
    ("case", "headline", "is_good"),
    [
        ({}, "is clearly better", True),
        ({"parts": None}, "is clearly better", True),
        ({"rates": (0.28, 0.32)}, "is slightly better", True),
        ({"rates": (0.28, 0.32), "rows": 400, "parts": None}, "not clearly better", False),
        ({"constant": UNCLEAR}, "not clearly better", False),
        ({"predicted": (0.5, 0.1)}, "no better than", False),
        ({"leaks": ["paid"]}, "too good to be true", False),
        ({"validation": "none"}, "too little validation data", False),
        ({"rows": 100}, "is clearly better", True),
        ({"rows": 96}, "too little validation data", False),
        ({"rates": (0.9999, 0.9997)}, "too little validation data", False),
        ({"rates": (0, 0), "predicted": (0.1, 0.1)}, "too little validation data", False),
    ],
)
def test_headlines(case, headline, is_good):
    verdict = verdict_of(run_of(**case))
    assert headline in verdict.headline
    assert verdict.is_good is is_good
    assert verdict.headline in render_report(run_of(**case))


@pytest.mark.parametrize(
    ("case", "sentence"),
    [
        ({}, "On the 100,000 held-out rows, its log loss is 16.7% below"),
        ({"predicted": (0.5, 0.1), "validation": "time"}, r"latest rows, its log loss is \S+ above"),
        ({"rates": (0, 0), "predicted": (0.1, 0.1)}, "Only one class occurs"),
        ({}, "well calibrated on average: it predicts as many positives as there are"),
        ({"predicted": (0.1, 0.518)}, "well calibrated on average: it predicts 3.0% more"),
        ({"predicted": (0.1, 0.56)}, "too high: it predicts 10.0% more"),
        ({"predicted": (0.1, 0.44)}, "too low: it predicts 10.0% fewer"),
        ({"predicted": (0.1, 0.56), "rows": 200}, "10.0% more positives .* within the sampling error of ±21%"),
        ({"rows": 200}, "as many positives as there are, which is within the sampling error"),
        ({}, "It beats its trees alone and the linear model alone"),
        ({"trees": UNCLEAR}, "It beats the linear model alone, and is not clearly different from its trees alone"),
        ({"linear": BETTER}, "It beats its trees alone, and loses to the linear model alone"),
        ({"validation": "position"}, "The last rows of the input were held out. On the 100,000 last rows"),
        ({"validation": "position", "validation_column": "shop"}, "sorted by “shop”, so the last rows of each"),
        ({"validation": "group"}, "all copies of a row on one side"),
        ({"leaks": list("abcdefghij")}, "“h” and 2 more each alone predicts"),
        ({"validation": "none"}, "measured on training rows"),
        ({"rows": 96}, "Fewer than 30 of the held-out rows are outside the majority class"),
    ],
)
def test_sentences(case, sentence):
    assert re.search(sentence, said(run_of(**case)))


@pytest.mark.parametrize(("reason", "cure"), [("pass limit", "linear.max_passes"), ("stalled", "linear.l2")])
def test_an_unfinished_fit_is_never_good(reason, cure):
    run = run_of(solver={"converged": False, "stop_reason": reason})
    assert not verdict_of(run).is_good
    assert f"({reason}), so the model is worse than it could be. Raise {cure}" in said(run)


@pytest.mark.parametrize(
    "case", [{"rates": (0.001, 0.009), "predicted": (0.002, 0.02), "rows": 2000}, {"rows": 4}, {"validation": "none"}]
)
def test_little_evidence_supports_no_claim(case):
    assert not re.search("better than|too high|too low|well calibrated|beats|loses", said(run_of(**case)))
    assert render_report(run_of(**case)).count("too few rows to tell") == 3


def test_ablations_need_enough_rows_of_their_own():
    run = run_of()
    for ablation in run["parts"].values():
        ablation["rows"] = 1
    assert "is clearly better" in said(run)
    assert "beats" not in said(run)


def test_more_classes_and_a_scorecard_are_judged_and_drawn():
    rows = ad_days(range(4))
    run = fitted_on(rows.assign(click=rows.click + (rows.bid > 2)), trees__count=5).record.as_json()
    assert f"Its accuracy is {run['metrics']['accuracy']:.1%}, and its own probabilities predict" in said(run)
    assert "For the class" in render_report(run)
    page = render_report(ad_fit(trees__count=0, features__bins=6).record.as_json())
    assert "is clearly better" in page and "trees alone" not in page.lower()


@pytest.mark.parametrize(("positives", "rows"), [(0, 5), (10, 2000), (60, 200)])
def test_the_interval_is_scipys(positives, rows):
    expected = binomtest(positives, rows).proportion_ci(method="wilson")
    assert wilson_interval(positives / rows, rows) == pytest.approx(tuple(expected), abs=1e-5)


def test_huge_names_and_labels_are_shortened():
    run = ad_fit().record.as_json()
    text = json.dumps(run)
    names = [column["name"] for column in run["columns"]]
    for name in [*names, *run["class_shares"]]:
        text = text.replace(json.dumps(name), json.dumps(f"{'x' * 100_000}{name}{'x' * 100_000}"))
    run = json.loads(text)
    run["leaks"], run["settings"]["data"]["label"] = [run["columns"][0]["name"]], "x" * 200_000
    page = render_report(run)
    assert "x" * 50 in page
    assert "x" * 100 not in page


@pytest.mark.parametrize("days", [2, 7, 30])
def test_a_backtest_has_a_dot_for_each_defined_entropy(days):
    entropies = {"<never>": [None, *np.linspace(0.8, 0.9, days - 1)], "daily": [0.8] * days}
    page = render_backtest([f"day {n}" for n in range(days)], entropies)
    assert page.count("<circle") == 2 * days - 1
    assert len(set(re.findall(r'cx="(.*?)"', page))) == days
    assert "&lt;never&gt;" in page


def test_a_committee_finds_what_it_asks_for():
    fitted = ad_fit().with_input("s3a://key:secret@bucket/clicks?signature=secret")
    page, metrics = fitted.files()["report.html"].decode(), fitted.record.metrics
    expected = ["s3a://bucket/clicks<", "14,000", f"numpy {np.__version__}", "Each important column's effect"]
    expected += [fitted.record.checksum, "Performance by period", "2026-01-14"]
    assert [text for text in [*expected, f"{metrics['ks']:.3f}", f"{metrics['gini']:.3f}"] if text not in page] == []
    assert "secret" not in page


def test_a_notebook_gets_the_whole_page_in_a_frame():
    page = render_report(run_of())
    [inside] = re.fullmatch(r'<iframe sandbox srcdoc="([^"<>]*)" .*</iframe>', Page(page)._repr_html_()).groups()
    assert html.unescape(inside) == page
