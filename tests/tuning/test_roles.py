from datetime import time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.tuning.roles import choose_converter
from gbdtlr_spark.values.keys import NORMALIZATION


def role(name, values, **settings):
    config = Config().updated({f"data.{key}": value for key, value in settings.items()})
    [column] = choose_converter({name: pa.array(values)}, {}, config).columns
    return column


@pytest.mark.parametrize(
    ("name", "values", "kind", "format"),
    [
        ("user_id", [1, 2, None], "category", None),
        ("adId", [1.0, 2.0, np.nan], "category", None),
        ("ctr_by_site_id", [0.01, 0.02], "number", None),
        ("score_id", [0.5, 2.0], "number", None),
        ("clicks_per_user_id", [1, 2], "number", None),
        ("amount", pa.array([Decimal(10**6), Decimal(5)], pa.decimal128(20, 0)), "number", None),
        ("device", [2**60, -(2**61), 2**62], "category", None),
        ("hour", [26030100, 26031123], "timestamp", "YYMMDDHH"),
        ("hour", [20120105, 20120106], "timestamp", "YYMMDDHH"),
        ("hour", ["09030100", "09031123"], "timestamp", "YYMMDDHH"),
        ("order_date", [20120105, 20120106], "timestamp", "YYYYMMDD"),
        ("dt", [260301, 260331], "timestamp", "YYMMDD"),
        ("clickTime", [202603011759], "timestamp", "YYYYMMDDHHMM"),
        ("created_at", [1706720400, 1706729999], "timestamp", "epoch seconds"),
        ("ts", [1706720400 * 10**9], "timestamp", "epoch nanoseconds"),
        ("hour", [0, 23], "number", None),
        ("sched_dep_time", [515, 2359], "number", None),
        ("response_time", [120105, 130101], "number", None),
        ("revenue", [26030100, 26031123], "number", None),
        ("seen", ["2024-01-31 17:00", "2024-02-01"], "timestamp", None),
        ("version", ["7.1", "7.2"], "category", None),
        ("price", [f"{n}.25" for n in range(200)], "number", None),
        ("opened", ["31/01/2024", "01/02/2024", "NA"], "timestamp", "day-first"),
        ("wait", pa.array([5], pa.duration("ms")), "number", "duration"),
        ("wait", ["0 days 01:00:00", "NaT"], "number", "duration"),
        ("opens", [time(9, 30)], "number", "duration"),
        ("device", np.eye(6, dtype=int).tolist(), "vector", None),
        ("device", [str(each) for each in np.eye(6, dtype=int)], "vector", None),
        ("flags", [[True, False], [False, False]], "vector", None),
        ("embedding", [str(np.array([0.5, 1e-9]))], "vector", None),
        ("last_three", [[1, 2, 3], [3, 4, 5]], "list", None),
        ("tags", ["['a' 'b']", """["Men's"]""", "[]"], "list", None),
        ("interests", ["{'a': 0.5}", '{"b": 2}', "[('a', 1.0), ('c', 2.0)]", "{}"], "list", None),
        ("user", ["{'city': 'Oslo'}"], "category", None),
        ("author", ["[deleted]", "[removed]"], "category", None),
    ],
)
def test_a_role_follows_from_name_type_and_values(name, values, kind, format):
    column = role(name, values)
    assert (column.kind, column.time_format) == (kind, format)


def test_the_index_that_pandas_saves_is_no_feature():
    values = dict.fromkeys(["__index_level_0__", "Unnamed: 0", "x"], pa.array([1, 2]))
    assert [column.name for column in choose_converter(values, {}, Config()).columns] == ["x"]


def test_only_a_column_of_numeric_ids_refuses_a_rounded_one():
    assert not role("query", ["shoes", "hats", "1e+10"]).holds_ids
    with pytest.raises(UserError, match="'card' holds ids"):
        role("card", ["1.23457E+18", "123456789"], categorical="card")


def test_settings_override_the_guess():
    assert role("user_id", [1, 2], numeric="User ID").kind == role("hour", [26030100], numeric="hour").kind == "number"
    assert role("x", [1, 2], categorical="*", numeric="x").kind == "number"
    with pytest.raises(UserError, match=r"both data\.numeric and data\.categorical"):
        role("x", [1], categorical="x", numeric="x")


@pytest.mark.parametrize(
    ("values", "left_out"),
    [
        (["Oslo", "007", "NA"], set()),
        (["a", "A"], {"case"}),
        (["007", "7"], {"number"}),
        (["1.1", "1.10"], {"number"}),
        (["NA", None], {"missing"}),
        (["red", "red\t"], set()),
    ],
)
def test_spellings_that_training_tells_apart_stay_apart(values, left_out):
    assert set(NORMALIZATION) - set(role("x", values).normalization) == left_out
