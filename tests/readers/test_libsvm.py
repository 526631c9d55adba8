import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.text.libsvm import parse_rows
from gbdtlr_spark.readers.text.lines import Lines
from gbdtlr_spark.values.columns import Column


def rows_of(*text, first_index=1):
    return parse_rows(Lines("f", pa.array(text), np.arange(len(text)) + 1), first_index)


def test_tabs_comments_and_unsorted_indexes_are_read():
    rows = rows_of("# made by hand", "+1\t3:.5  1:+2 # note", "", "-1")
    assert rows.labels.to_pylist() == ["+1", "-1"]
    assert [(v["indices"], v["values"]) for v in rows.vectors(3).to_pylist()] == [
        ([0, 2], [2, 0.5]),
        ([], []),
    ]
    assert rows_of("1 0:4", first_index=0).indexes.tolist() == [0]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 0:1", "input.zero_based"), ("1 2:1 2:3", "twice"), ("1 1:2:1", "libffm"), ("1 1:x", "not LIBSVM")],
)
def test_bad_lines_are_refused(line, message):
    with pytest.raises(UserError, match=f"f, line 2: .*{message}"):
        rows_of("0 1:1", line)


def test_vectors_are_sized_by_the_training_file(read, write, caplog):
    folder = write({"train": "+1 1:1 3:2 \n-1 2:1\n", "test/short": "-1 1:5\n", "test/long": "1 2:1 9:1\n"})
    frame = read(folder / "train").frame
    assert frame.collect() == [(1, Vectors.sparse(3, {0: 1, 2: 2})), (-1, Vectors.sparse(3, {1: 1}))]
    scored = read(folder / "test", [Column("features", "vector", 3)]).frame
    assert dict(scored.collect()) == {-1: Vectors.sparse(3, {0: 5}), 1: Vectors.sparse(3, {1: 1})}
    assert "ignores the rest" in caplog.text
