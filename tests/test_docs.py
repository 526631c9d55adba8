"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from gbdtlr_spark.cli.main import gbdtlr

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", [pytest.param("tutorial.md", marks=pytest.mark.slow), "python.md"])
def test_the_examples_run_in_order(spark, tmp_path, page):
    """The JVM keeps its own working folder, so paths are made absolute. The tutorial trains with all defaults."""
    text = re.sub(r"""(?<=[ "])examples/""", f"{ROOT}/examples/", (ROOT / "docs" / page).read_text())
    blocks = re.findall(r"```(python|sh)\n(.*?)```", re.sub(r"""(?<=[ "])out/""", f"{tmp_path}/", text), re.DOTALL)
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else []:
            result = CliRunner().invoke(gbdtlr, shlex.split(line)[1:])
            assert result.exit_code == 0, (line, result.exception)
    assert len(blocks) >= 3 and list(tmp_path.rglob("report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], path
