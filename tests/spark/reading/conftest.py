import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.reading import read_table
from gbdtlr_spark.spark.reading.conversion import Text, notation_of, text_schema, typed
from gbdtlr_spark.spark.reading.inference import Purpose
from gbdtlr_spark.spark.reading.layout import find_layout
from gbdtlr_spark.spark.reading.records import DelimitedParser


def configured(settings):
    """`data_exclude="a"` sets `data.exclude`. The label is `y` unless it is set."""
    return Config().updated({"data.label": "y"} | {key.replace("_", ".", 1): v for key, v in settings.items()})


class OneTask:
    """Stands in for a DataFrame of one partition, so that the executors' code runs without a JVM."""

    def __init__(self, batches):
        self.batches = batches

    def coalesce(self, partitions):
        return self

    def mapInArrow(self, function, schema):
        return OneTask(list(function(iter(self.batches))))

    def collect(self):
        return [list(row.values()) for batch in self.batches for row in batch.to_pylist()]


@pytest.fixture
def parse():
    """Read delimited text into an Arrow table without Spark, in batches of three lines."""

    def parse(content, expected=None, time_formats=None, **settings):
        content = content.encode() if isinstance(content, str) else content
        purpose = Purpose(configured(settings), expected, time_formats)
        options = purpose.config.input
        layout = find_layout(content, "/t.csv", options, purpose.known_keys(), "y" if expected else None)
        lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
        parts = [lines[start : start + 3] for start in range(0, len(lines), 3)]
        batches = [
            pa.record_batch({"line": part, "file": ["file:/t.csv"] * len(part), "split": [0] * len(part)})
            for part in parts
        ]
        parser = DelimitedParser({"/t.csv": layout}, options.encoding, options.quoting, whole_files=True)
        text = Text("t.csv", OneTask(batches), parser, text_schema(layout.names))
        table = typed(text, purpose, notation_of(purpose, delimited=True))
        return pa.Table.from_batches(table.frame.batches)

    return parse


@pytest.fixture
def read(spark):
    def read(source, expected=None, time_formats=None, run_date=None, **settings):
        config = configured(settings)
        return read_table(spark, str(source), config, run_date=run_date, expected=expected, time_formats=time_formats)

    return read


@pytest.fixture
def write(tmp_path):
    """Write files under a fresh folder, and return that."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pa.Table):
                pq.write_table(content, path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write
