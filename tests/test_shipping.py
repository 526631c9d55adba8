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


def scored_from_a_zip(folder, cache):
    """What a new process prints, with the package in a zip of its own, as each job on a cluster has it."""
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": f"{folder}/gbdtlr_spark.zip"}
    subprocess.run([ROOT / "scripts" / "build_cluster_bundle.sh", folder], env=environment, check=True)
    program = SCORE.format(path=str(STORED / "registry"), row=EXPECTED["rows"][0])
    environment |= {"NUMBA_CACHE_DIR": str(cache), "NUMBA_DEBUG_CACHE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment, text=True)
    assert float(printed.split()[-1]) == pytest.approx([*EXPECTED["registry"].values()][-1][0])
    return printed


@pytest.mark.slow
def test_a_second_job_reuses_the_compiled_loops_unless_others_could_have_changed_them(tmp_path):
    assert "data saved" in scored_from_a_zip(tmp_path / "first", tmp_path / "cache")
    again = scored_from_a_zip(tmp_path / "second", tmp_path / "cache")
    assert "data loaded" in again and "data saved" not in again
    [kept] = (tmp_path / "cache").glob(f"gbdtlr-numba-*-{os.getuid()}")
    kept.chmod(0o777)
    assert "[cache]" not in scored_from_a_zip(tmp_path / "third", tmp_path / "cache")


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
