"""A process has one kind of Spark session, so each file of tests in `sessions/` gets a process of its own."""

import os
import sys
from pathlib import Path

import pytest

from tests.system.commands import run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("file", sorted(Path(__file__).with_name("sessions").glob("*.py")), ids=lambda file: file.stem)
def test_in_a_process_of_its_own(file):
    python = sys.executable
    if file.stem == "on_tables" and "GBDTLR_OTHER_VENV" in os.environ:  # only the oldest Spark has an Iceberg jar
        python = Path(os.environ["GBDTLR_OTHER_VENV"], "bin", "python").absolute()
    code, printed = run([python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", file])
    assert code == 0, printed
