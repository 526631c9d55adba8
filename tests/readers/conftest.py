from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark.readers import read_table
from gbdtlr_spark.readers.table import decompressed
from gbdtlr_spark.readers.text.conversion import Text, choose_conversions, typed_batch
from gbdtlr_spark.readers.text.dialect import find_dialect
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.records import DelimitedParser
from gbdtlr_spark.readers.text.survey import Survey, survey_partition
from gbdtlr_spark.settings.config import Config


def configured(settings):
    """`data_exclude="a"` sets `data.exclude`. The label is `y` unless it is set."""
    return Config().updated({"data.label": "y"} | {key.replace("_", ".", 1): v for key, v in settings.items()})


@pytest.fixture
def parse():
    """Read delimited text into an Arrow table without Spark, in batches of three lines."""

    def parse(content, expected=None, **settings):
        content = content.encode() if isinstance(content, str) else content
        reading = ReadOptions(configured(settings), expected)
        options = reading.config.input
        dialect = find_dialect(content, "/t.csv", options, reading.known_keys(), "y" if expected else None)
        lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
        parts = [lines[start : start + 3] for start in range(0, len(lines), 3)]
        batches = [
            pa.RecordBatch.from_pydict({"line": part, "file": ["file:/t.csv"] * len(part), "split": [0] * len(part)})
            for part in parts
        ]
        parser = DelimitedParser({"/t.csv": dialect}, options.encoding, options.quoting, whole_files=True)
        text, notation = Text("t.csv", None, parser, dialect.names), reading.notation(delimited=True)
        surveys, contents = zip((Survey(), None), *survey_partition(parser, (), notation, True, batches), strict=True)
        if (survey := reduce(Survey.merge, surveys)).refusal is not None:
            raise survey.refusal
        conversions = choose_conversions(text, survey, reading)
        typed = [typed_batch(conversions, notation, list(conversions), decompressed(each)) for each in contents[1:]]
        return pa.Table.from_batches(typed)

    return parse


@pytest.fixture
def read(spark):
    def read(source, expected=None, run_date=None, **settings):
        config = configured(settings)
        return read_table(spark, str(source), config, run_date=run_date, expected=expected)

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
