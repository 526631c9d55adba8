"""What the scripts hand to a cluster."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.storage.test_stored import EXPECTED, STORED

SCORE = """
import gbdtlr_spark
assert ".zip" in gbdtlr_spark.__file__
print(gbdtlr_spark.Scorer.load({path!r}).predict_proba({row})[0, 1])
"""
# Prints its arguments, and the content of what --files names.
SPARK_SUBMIT = """#!/bin/sh
printf '%s\\n' "$@"
while [ "$1" != --files ]; do shift; done
cat "$2"
"""


@pytest.mark.slow
def test_compiled_loops_run_from_a_zip_where_no_cache_can_be_written(tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG"))}
    environment |= {"PYTHON": sys.executable, "PYTHONPATH": f"{tmp_path}/gbdtlr_spark.zip"}
    subprocess.run([ROOT / "scripts" / "build_cluster_bundle.sh", tmp_path], env=environment, check=True)
    (tmp_path / "file").touch()
    program = SCORE.format(path=str(STORED / "registry"), row=EXPECTED["rows"][0])
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment | {"HOME": f"{tmp_path}/file"}
    )
    assert float(printed) == pytest.approx([*EXPECTED["registry"].values()][-1][0])


@pytest.mark.parametrize("name", ["a,b.toml", "v#2.toml", "-a [b]*.toml"])
def test_a_config_travels_whatever_its_name(name, tmp_path):
    """The real script, beside stand-ins for the slow build and for spark-submit."""
    programs = {"submit.sh": (ROOT / "scripts" / "submit.sh").read_text(), "spark-submit": SPARK_SUBMIT}
    (scripts := tmp_path / "scripts").mkdir()
    for program, text in (programs | {"build_cluster_bundle.sh": "#!/bin/sh\n"}).items():
        (scripts / program).write_text(text)
        (scripts / program).chmod(0o755)
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    (tmp_path / name).write_text("seed = 7")
    environment = os.environ | {"PATH": f"{scripts}:{os.environ['PATH']}", "PYTHON": sys.executable, "BUNDLE": "dist"}
    command = [scripts / "submit.sh", "--deploy-mode", "cluster", "--", "train", name]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    *words, config, content = done.stderr.splitlines()
    assert (config, content) == ("gbdtlr-config-0.toml", "seed = 7")
    assert words[words.index("--files") + 1].endswith(f"/{config}")
