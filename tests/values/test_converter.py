from dataclasses import replace
from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh64_intdigest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.values.columns import Column, match_names
from gbdtlr_spark.values.converter import Converter, convert, read_days
from gbdtlr_spark.values.keys import MISSING_KEY, NORMALIZATION
from gbdtlr_spark.values.notation import Notation

ID = Column("x", "category", normalization=NORMALIZATION)
FORMAT_1_ID = Column("x", "category")
PLAIN = Notation()


def read(column, values, notation=PLAIN):
    converter = Converter((column,), notation)
    rows = converter.rows(RowReader(converter).converted([{"x": value} for value in values]))
    return (rows.keys if column.kind == "category" else rows.numbers)[0].tolist()


def key(text):
    return xxh64_intdigest(text.encode(), 42)


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        ("7", [7, 7.0, "7.00", "007", "+7", "７", " 7\t", Decimal("7.000"), np.float32(7)]),
        ("1.5", [1.5, "1.50", "01.5", Decimal("1.500")]),
        ("0.123457", [0.1234567, "0.1234567"]),
        ("true", [True, "True", "TRUE"]),
        ("new york", ["New York", "NEW YORK\u00a0", "ｎｅｗ ｙｏｒｋ"]),
        ("zu\u0308rich", ["Zürich", "ZÜRICH", "Zu\u0308rich"]),
        ("1706659200", [date(2024, 1, 31), "2024/1/31", datetime(2024, 1, 31), "2024-01-31T00:00:00Z"]),
        ("00ab", ["00ab", "00AB"]),
        ("12e45678", ["12e45678"]),
        (str(2**70), [2**70, Decimal(2**70)]),
    ],
)
def test_every_spelling_of_an_id_has_the_key_of_one_text(text, spellings):
    assert read(ID, spellings) == [key(text)] * len(spellings)


def test_markers_are_missing_as_the_model_says():
    assert read(ID, [None, "", " ", "NA", "null", np.nan]) == [MISSING_KEY] * 6
    assert read(ID, ["NA", "-"], Notation(("-",))) == [key("na"), MISSING_KEY]
    assert np.isnan(read(Column("x", "number"), ["NA", "?", "nan"])).all()


def test_format_1_keeps_its_spellings():
    values = [7.0, "7.0", "7.00", "007", " Red\t", "NA", 0.1 + 0.2, True, -2.5e-7, Decimal("0.100")]
    texts = ["7", "7", "7.00", "007", "Red\t", "NA", "0.3", "true", "0", "0.1"]
    assert read(FORMAT_1_ID, values) == list(map(key, texts))


@pytest.mark.parametrize("value", [2.0**53, np.float32(2**24), float("inf"), "1.23457E+18", "1.152921504606847e+18"])
def test_an_id_that_a_float_has_rounded_is_refused(value):
    with pytest.raises(UserError, match=r"'x' holds ids.*floating-point"):
        read(replace(ID, numeric_ids=True), [value])


def test_the_models_notation_reads_text():
    assert read(Column("x", "number"), ["1.200,5", "−3"], Notation(decimal=",", thousands=".")) == [1200.5, -3]
    day_first = Column("x", "timestamp", time_format="day-first")
    assert read(day_first, ["01/02/2024"]) == [datetime(2024, 2, 1, tzinfo=timezone.utc).timestamp()]


@pytest.mark.parametrize(
    ("format", "values"),
    [
        (None, ["2024-01-31 17", "2024-01-31T17", "2024/01/31 5 PM", "31 Jan 2024 18:00 +1"]),
        ("YYMMDDHH", [24013117, "24013117", 24013117.0, "2024-01-31 17:00"]),
        ("YYYYMMDDHHMMSS", [20240131170000]),
        ("epoch milliseconds", [1706720400999]),
    ],
)
def test_spellings_of_one_time(format, values):
    assert read(Column("x", "timestamp", time_format=format), values) == [1706720400] * len(values)


@pytest.mark.parametrize(("format", "value"), [(None, "2024-01-31 17:00 EST"), ("YYMMDDHH", 24013124), (None, 17)])
def test_a_time_that_would_be_misread_is_refused(format, value):
    with pytest.raises(UserError, match="'x' must hold times"):
        read(Column("x", "timestamp", time_format=format), [value])


def test_every_spelling_of_a_day():
    days = [
        "2024-10-05",
        "2024-10-5",
        "2024/10/5 23:59",
        "20241005",
        "2024100523",
        "20241005_07",
        "20001",
        "5 Oct 2024",
    ]
    assert read_days(pa.array(days), "day", PLAIN).tolist() == [(date(2024, 10, 5) - date(1970, 1, 1)).days] * 8


def test_a_dictionary_value_that_no_row_has_is_not_refused():
    coded = pa.DictionaryArray.from_arrays([0, None], ["1.5", "oops"])
    assert convert(coded, Column("x", "number"), PLAIN).to_pylist() == [1.5, None]


SINGLE_VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
SINGLE_VALUES |= st.text("0179.+-eE aZN/\t", max_size=6) | st.sampled_from(
    ["2024-1-31", "2024-01-31x", "NA", "n/a", "1E+18"]
)


@given(st.lists(SINGLE_VALUES, min_size=30, max_size=30), st.sets(st.sampled_from(NORMALIZATION)))
def test_the_short_cut_for_single_rows_is_the_converter(values, steps):
    def outcome(work):
        try:
            rows = work()
        except UserError as error:
            return str(error)
        return repr((rows.numbers.tolist(), rows.keys.tolist()))

    for column in (replace(ID, normalization=tuple(steps)), Column("x", "number")):
        reader = RowReader(Converter((column,)))
        for row in ({"x": value} for value in values):
            expected = outcome(lambda: reader.converter.rows(reader.converted([row])))  # noqa: B023
            assert outcome(lambda: reader.read([row])[0]) == expected, row  # noqa: B023


def test_a_loose_name_never_takes_another_columns_values():
    assert match_names(["user_id", "c_1"], ["C1", " User ID"], "") == [" User ID", "C1"]
    for wanted, present, reserved in [
        (["C11"], ["C1_1"], ()),
        (["ab", "a_b"], ["a_b"], ()),
        (["ab"], ["a_b"], ["a_b"]),
    ]:
        with pytest.raises(UserError, match="no column"):
            match_names(wanted, present, "is needed", reserved)
    with pytest.raises(UserError, match="could be any of 'ab', 'a_b'"):
        match_names(["ab", "a_b"], ["AB"], "is needed")
