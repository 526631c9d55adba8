import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.values.columns import Column
from tests.model.random_models import awkward_table, random_model

COLUMNS = (
    Column("price", "number"),
    Column("user_id", "category"),
    Column("at", "timestamp"),
    Column("new", "boolean"),
)
ROW = {"price": 3.5, "user_id": 7, "at": "2024-01-31 17:00", "new": True}
SCORER = Scorer(random_model(0, columns=COLUMNS))


def in_every_form(row):
    return [row, [row] * 100, pd.DataFrame([row]), pd.DataFrame([row], dtype=object)]


def assert_scored_alike(column, values):
    expected = SCORER.predict_proba(ROW | {column: values[0]})[0]
    mixed = [ROW | {column: value} for value in values]
    for rows in [mixed * 70, *(form for row in mixed for form in in_every_form(row))]:
        assert np.abs(SCORER.predict_proba(rows) - expected).max() < 1e-12, rows
    assert np.abs(SCORER.predict_proba(ROW | {column: None}) - expected).max() > 1e-6 or values[0] is None


def test_an_id_is_the_same_in_every_spelling():
    assert_scored_alike("user_id", [7, "7", 7.0, "7.0", np.int32(7), np.float32(7), Decimal("7.00"), np.str_("7")])


def test_an_integer_column_with_gaps_keeps_its_ids_in_pandas():
    rows = [ROW, ROW | {"user_id": None}]
    frame = pd.DataFrame(rows)
    assert frame["user_id"].dtype == float
    for type in (float, "Int64", "category"):
        np.testing.assert_allclose(SCORER.predict_proba(frame.astype({"user_id": type})), SCORER.predict_proba(rows))


@pytest.mark.parametrize("column", ROW)
def test_every_null_is_a_missing_value(column):
    assert_scored_alike(column, [None, np.nan, "", pd.NA, pd.NaT, np.datetime64("NaT")])


def test_a_time_is_the_same_in_every_spelling():
    midnight = [date(2024, 1, 31), datetime(2024, 1, 31), np.datetime64("2024-01-31T00:00:00.999999999")]
    zoned = [pd.Timestamp("2024-01-31 09:00", tz="Asia/Tokyo"), "2024-01-30T19:00-05:00", "2024-01-31 05:30:00+0530"]
    assert_scored_alike("at", [*midnight, *zoned, "2024-1-31"])


def test_a_boolean_is_the_same_in_every_spelling():
    assert_scored_alike("new", [True, np.True_, 1, "TRUE", "yes", "t", "1"])


@given(st.lists(st.none() | st.text() | st.integers() | st.floats(-9e15, 9e15) | st.booleans(), min_size=1, max_size=5))
def test_bulk_conversion_agrees_with_one_value_at_a_time(ids):
    rows = [ROW | {"user_id": each} for each in ids]
    np.testing.assert_allclose(SCORER.predict_proba(rows * 70)[: len(rows)], SCORER.predict_proba(rows), atol=1e-12)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("price", "cheap"),
        ("price", "1_000"),
        ("price", "1d"),
        ("price", "yes"),
        ("price", [1.0]),
        ("price", date(2024, 1, 1)),
        ("at", 1706720400),
        ("at", "31/01/2024"),
        ("at", "2024-02-30"),
        ("user_id", {"id": 7}),
        ("user_id", b"7"),
        ("new", "perhaps"),
    ],
)
def test_a_value_of_the_wrong_kind_is_an_error_that_names_its_column(column, value):
    row = ROW | {column: value}
    for rows in [*in_every_form(row), pa.Table.from_pylist([row])]:
        with pytest.raises(UserError, match=f"Column '{column}' must hold"):
            SCORER.predict_proba(rows)


def test_a_vector_of_the_wrong_size_is_refused():
    scorer, row = Scorer(random_model(0, columns=(Column("v", "vector", 2),))), {"v": [1.0, 2.0, 3.0]}
    for rows in [*in_every_form(row), pa.Table.from_pylist([row])]:
        with pytest.raises(UserError, match="'v' has a vector of size 3, but size 2"):
            scorer.predict_proba(rows)


def test_an_absent_key_is_missing_but_a_table_needs_its_columns():
    row = {name: value for name, value in ROW.items() if name != "price"}
    expected = SCORER.predict_proba(ROW | {"price": None})[0]
    for rows in (row, [row, ROW], [row] * 200 + [ROW]):
        np.testing.assert_array_equal(SCORER.predict_proba(rows)[0], expected)
    for rows in ([row] * 100, pd.DataFrame([row]), pa.Table.from_pylist([row])):
        with pytest.raises(UserError, match="no column 'price'"):
            SCORER.predict_proba(rows)


def test_names_match_whatever_their_order_case_and_spacing():
    row = {"extra": object(), "NEW": True, "At": ROW["at"], "User ID": 7, "price": 3.5}
    for rows in in_every_form(row):
        np.testing.assert_allclose(SCORER.predict_proba(rows)[:1], SCORER.predict_proba(ROW))


def test_a_repeated_column_is_refused():
    frame = pd.DataFrame([ROW])
    with pytest.raises(UserError, match="More than one column is called 'price'"):
        SCORER.predict_proba(pd.concat([frame, frame[["price"]]], axis=1))


@pytest.mark.parametrize("rows", [np.zeros((2, 4)), [[3.5, 7, None, True]], "rows.csv", None])
def test_rows_without_names_are_refused(rows):
    with pytest.raises(UserError, match="Pass a dict, a list of dicts"):
        SCORER.predict_proba(rows)


def test_no_rows_give_no_predictions():
    for rows in ([], pd.DataFrame([ROW])[:0], pa.Table.from_pylist([ROW]).schema.empty_table()):
        assert SCORER.predict_proba(rows).shape == (0, 2)
        assert len(SCORER.predict(rows)) == len(SCORER.explain(rows)) == 0


def test_chunks_slices_and_dictionaries_change_nothing():
    scorer, table = Scorer(random_model(0)), awkward_table(0)
    coded = table.set_column(table.column_names.index("word"), "word", table["word"].dictionary_encode())
    other_text = pa.string_view() if hasattr(pa, "string_view") else pa.large_string()  # pyarrow 15 has no views
    viewed = table.set_column(table.column_names.index("word"), "word", table["word"].cast(other_text))
    for rows in (pa.concat_tables([coded[5:100], coded[100:]]), viewed[5:], table.to_batches()[0][5:]):
        np.testing.assert_allclose(scorer.predict_proba(rows), scorer.predict_proba(table)[5:])


def test_predictions_are_the_likeliest_class():
    scorer, table = Scorer(random_model(3, classes=3)), awkward_table(0)
    assert scorer.classes == ["a", "b", "c"]
    assert scorer.predict(table).tolist() == ["abc"[each] for each in scorer.predict_proba(table).argmax(axis=1)]


def test_threads_share_a_new_scorer():
    rows, scorer = awkward_table(0).to_pylist(), Scorer(random_model(0))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda row: (scorer.predict_proba(row)[0, 1], scorer.explain(row).probability), rows))
    expected = Scorer(random_model(0)).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(found, np.column_stack([expected, expected]))


def test_a_scorer_can_be_sent_to_another_process():
    assert (pickle.loads(pickle.dumps(SCORER)).predict_proba(ROW) == SCORER.predict_proba(ROW)).all()
