"""Input past a limit gets one message, in processes whose memory and time are capped."""

import gzip
import json
import os
import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.text import long_lines
from gbdtlr_spark.readers.text.long_lines import MAX_LINE_BYTES
from gbdtlr_spark.values.nested import MAX_DEPTH, MAX_ITEMS
from tests.conftest import ROOT

ROWS = b"y,x\n" + b"0,1\n1,2\n" * 100_000
JSON_ROWS = b'{"y": 0, "x": "a"}\n{"y": 1, "x": "b"}\n' * 20_000
# One session for all inputs, with the least heap that Spark runs in. It prints what became of each.
TRAIN_ON_EACH = """
import json, sys
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.spark.session import open_session
from gbdtlr_spark.workflows.train import train

settings = {"data.label": "y", "trees.count": 1, "spark": {"driver.memory": "600m", "master": "local[2]"}}
config, outcomes = Config().updated(settings), {}
with open_session(config) as spark:
    for path in sys.argv[1:]:
        try:
            own = config.updated({"data.exclude": "note"} if path == "large" else {})
            with user_errors():
                outcomes[path] = f"{train(spark, own, path, path + '.model').rows} rows"
        except UserError as error:
            outcomes[path] = str(error)
print(json.dumps(outcomes))
"""


def endless(rows):
    """A gzip of 3 MB, whose last line has 3 GB."""
    return gzip.compress(rows) + gzip.compress(b"x" * 2**24) * 192


def deep_json(depth, rows=40):
    return b"".join(b'{"y": %d, "d": %s%d%s}\n' % (n % 2, b'{"a": ' * depth, n, b"}" * depth) for n in range(rows))


def deep_table(depth):
    deep = pa.array(np.arange(40.0))
    for _ in range(depth):
        deep = pa.StructArray.from_arrays([deep], ["a"])
    return pa.table({"y": [0, 1] * 20, "d": deep})


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1536 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))


def outcomes_under_caps(folder, inputs):
    for name, content in inputs.items():
        if isinstance(content, pa.Table):
            pq.write_table(content, folder / name, store_schema=False)
        elif content is not None:
            (folder / name).write_bytes(content)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "ARROW_DEFAULT_MEMORY_POOL": "system"}
    del environment["SPARK_SUBMIT_OPTS"]  # the caps are for the JVM as users start it
    command = [sys.executable, "-c", TRAIN_ON_EACH, *inputs]
    done = subprocess.run(command, cwd=folder, env=environment, preexec_fn=capped, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
def test_each_limit_is_one_message(tmp_path):
    long, deep = "has a line of more than 16 MB", f"more than {MAX_DEPTH} levels deep"
    cases = {
        "endless.csv.gz": (endless(ROWS), long),
        "endless.jsonl.gz": (endless(JSON_ROWS), long),
        "endless.libsvm.gz": (endless(b"1 1:1\n" * 20_000), long),
        "long.csv": (ROWS + b"1," + b"x" * MAX_LINE_BYTES + b"\n", long),
        "long.jsonl": (JSON_ROWS + b'{"x": "' + b"x" * MAX_LINE_BYTES + b'"}\n', long),
        "deep.jsonl": (deep_json(600), deep),
        "deeper.jsonl": (deep_json(100_000, 2), deep),
        "deep.parquet": (deep_table(MAX_DEPTH + 1), deep),
        "deeper.parquet": (deep_table(900), deep),
        "list.parquet": (pa.table({"y": [0, 1] * 20, "x": [list(range(MAX_ITEMS + 1))] * 40}), "the limit is 1,000"),
        "at the limit.jsonl": (deep_json(MAX_DEPTH), "40 rows"),
        "at the limit.parquet": (deep_table(MAX_DEPTH), "40 rows"),
    }
    outcomes = outcomes_under_caps(tmp_path, {name: content for name, (content, _) in cases.items()})
    assert {name: outcomes[name] for name, (_, message) in cases.items() if message not in outcomes[name]} == {}


@pytest.mark.slow
def test_files_of_234_mb_train_in_a_small_heap(tmp_path):
    random, rows = np.random.default_rng(0), 60_000
    (tmp_path / "large").mkdir()
    for name in "ab":
        text = pa.array([random.bytes(2_045).hex() for _ in range(rows)])
        table = pa.table({"y": random.integers(2, size=rows), "x": random.random(rows), "note": text})
        pq.write_table(table, tmp_path / "large" / name, row_group_size=10_000, compression="none")
    assert (tmp_path / "large" / "a").stat().st_size > 234 * 2**20
    assert outcomes_under_caps(tmp_path, {"large": None}) == {"large": "120000 rows"}


def test_a_compressed_file_in_an_object_store_is_looked_through_too(read, write, monkeypatch):
    monkeypatch.setattr(long_lines, "is_mounted", lambda *_: False)
    with pytest.raises(UserError, match=r"rows\.csv\.gz has a line of more than 16 MB"):
        read(write({"rows.csv.gz": endless(ROWS)}))
