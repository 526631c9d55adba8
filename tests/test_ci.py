"""Every test runs somewhere in `.ci/run`."""

import re

from tests.conftest import ROOT


def test_pytest_finds_every_file_of_tests():
    """Those in `sessions/` are found by test_own_sessions.py."""
    files = [path for path in (ROOT / "tests").rglob("*.py") if re.search(r"^def test_", path.read_text(), re.M)]
    unfound = [path for path in files if not path.name.startswith("test_") and path.parent.name != "sessions"]
    assert files and not unfound


def test_ci_runs_the_readmes_command_and_all_that_it_leaves_out():
    assert "-m 'not slow'\"" in (ROOT / "pyproject.toml").read_text()
    script = (ROOT / ".ci" / "run").read_text()
    plain, *slow = re.findall(r"^scripts/test\.sh(.*)", script, re.M)
    [named] = re.findall(r"^named=\((.*)\)", script, re.M)
    groups = [f" -m slow ${{{name}[*]}}" for name in re.findall(r"\w+", named)]
    assert plain == "" and sorted(slow) == sorted([*groups, " -m slow ${named[*]/#/--ignore=}"])
