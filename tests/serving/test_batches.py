"""A row scores the same alone, and in any batch of rows that are written in other ways."""

from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.values.columns import DURATION, Column
from gbdtlr_spark.values.keys import NORMALIZATION
from tests.model.random_models import random_model

ABSENT = object()
NULLS = [None, np.nan, pd.NA, "", ABSENT]
NUMBERS = [1, 17.5, True, "0.1", " -3 ", "NA", np.float32(2), np.int8(1), Decimal("17.25"), 2**70, "1e+10"]
WORDS = ["red", "RED", " red", "007", "-007", "-7", 7, 7.0, 0.5, np.float32(499.99), True, "1e+10", "Zürich", "null"]
WORDS += [
    "a\0b",
    "cut \ud83d",
    "2024-02-30",
    "2024-01-31",
    date(2024, 1, 31),
    UUID(int=1),
    2**70,
    "x" * 300,
    "[",
    "\ufffd",
]
TIMES = [date(2024, 1, 31), datetime(2024, 1, 31, 5), datetime(2024, 1, 31, 5, tzinfo=timezone(timedelta(hours=9)))]
TIMES += ["2024-01-31T07:00+0530", "31 Jan 2024", "2024-01-31", np.datetime64("2024-01-31T03:00:00.5"), pd.NaT]
WAITS = [timedelta(seconds=2), pd.Timedelta("18s"), np.timedelta64(500, "ms"), "0 days 00:00:18", 0.05, time(0, 0, 2)]
LISTS = [["a", "B"], ("a",), {"a"}, np.array(["a", "b"]), np.array([7, 8]), [7, "a", None], [], {"a": 2, 7: "0.5"}]
LISTS += [[("a", 2.0)], '["a", "b"]', "['a' 'b']", "[7 8]", '{"a": 2}', "{'a': 2.0}", "[]", """["Men's", 'a']"""]
VECTORS = [[1, 2], [0.5, None], (17.5, "1"), np.array([1.5, 2]), np.array([0, 1], np.int8), "[0.5, 18]", "[1. 2.]"]
POOLS = {
    Column("number", "number"): NUMBERS,
    Column("other number", "number"): [1, 17.5],
    Column("flag", "boolean"): [True, 0, "yes", "F", np.True_],
    Column("word", "category", normalization=NORMALIZATION): WORDS,
    Column("other word", "category", normalization=NORMALIZATION): ["red", "Blue", "0012"],
    Column("exact word", "category", normalization=("space",)): WORDS,
    Column("at", "timestamp"): TIMES,
    Column("wait", "number", time_format=DURATION): WAITS,
    Column("tags", "list", normalization=NORMALIZATION): LISTS,
    Column("genres", "list", separator="|"): [*LISTS, "a|b", "[REC]|a", "[unclosed", "(1995)", 7],
    Column("vector", "vector", 2): VECTORS,
}
MODEL = random_model(0, columns=(*POOLS, Column("user.age", "number")))


def random_row(random):
    def drawn(pool):
        pool = NULLS if random.random() < 0.15 else pool
        return pool[random.integers(len(pool))]

    row = {column.name: drawn(pool) for column, pool in POOLS.items()} | {
        "user": drawn([{"age": 18}, {"age": "1"}, {}])
    }
    return {name: value for name, value in row.items() if value is not ABSENT}


def as_read(source):
    """For each row, all that a model sees of it."""
    rows, _ = RowReader(MODEL.converter).read(source)
    items = [[(each[[at]].keys.tolist(), each[[at]].values.tolist()) for each in rows.lists] for at in range(len(rows))]
    return list(map(repr, zip(rows.numbers.T.tolist(), rows.keys.T.tolist(), items, strict=True)))


@pytest.mark.parametrize("seed", range(3))
def test_a_row_scores_alike_alone_and_in_any_batch(seed):
    random = np.random.default_rng(seed)
    rows = [random_row(random) for _ in range(60)]
    alone = [as_read(row)[0] for row in rows]
    for size in (2, 5, 13, 40, 150):
        picks = random.integers(len(rows), size=size)
        batch, expected = [rows[pick] for pick in picks], [alone[pick] for pick in picks]
        assert as_read(batch) == expected
        assert as_read(pd.DataFrame(batch, columns=[*(each.name for each in POOLS), "user"], dtype=object)) == expected
    scorer = Scorer(MODEL)
    singly = np.vstack([scorer.predict_proba(row) for row in rows])
    np.testing.assert_allclose(scorer.predict_proba(rows[:19]), singly[:19], rtol=0, atol=1e-12)
