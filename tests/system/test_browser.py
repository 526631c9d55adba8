"""The pages as Chromium reads them."""

import html
import os
import re
import shutil
import subprocess

import pytest

from gbdtlr_spark.report.page import render_monitor
from gbdtlr_spark.scoring.monitor import monitor_table
from tests.ads import SITES, ad_config, ad_days, fitted_on
from tests.in_memory import table_of

pytestmark = pytest.mark.slow

SCRIPT, FORMULA = "<script>alert(1)</script>", "$x^2$ {{7*7}}"
VALUES = [f"{SCRIPT}!", f"{FORMULA}!", "</svg><b>", "\u202e\"'"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def pages():
    rows = ad_days(range(14)).replace({"site": dict(zip(SITES, VALUES, strict=True))})
    rows = rows.rename(columns={"age": SCRIPT, "bid": FORMULA, "click": f"{SCRIPT}?"})
    fitted = fitted_on(rows, data__label=f"{SCRIPT}?").with_input(f"{SCRIPT}?")
    result = monitor_table(table_of(rows.assign(**{SCRIPT: 0, FORMULA: 0})), fitted.model, ad_config(), "site")
    monitor = render_monitor(result | {"model": "1", "input": f"{SCRIPT}?"})
    return {"report": fitted.files()["report.html"].decode(), "monitor": monitor}


@pytest.mark.parametrize("name", ["report", "monitor"])
def test_markup_in_names_and_values_stays_text(pages, name, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    page = tmp_path / "page.html"
    page.write_text(pages[name], "utf-8")

    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}", *OFFLINE]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    dom = subprocess.run([browser, *flags, "--dump-dom", page.as_uri()], capture_output=True, check=True, timeout=120)
    dom = re.sub(r' (title|aria-label)="[^"]*"', "", dom.stdout.decode())

    assert not re.search(r"<(script|link|img|iframe)|(src|href)=|url\(|\u202e", dom)
    assert dom.count("<svg") == dom.count("</svg>") >= 4
    shown = html.unescape(re.sub(r"<[^>]*>", "", dom))
    for text in (SCRIPT, FORMULA, f"{SCRIPT}?", *VALUES[:3]):
        assert text in shown
