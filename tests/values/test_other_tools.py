"""Values as pandas, numpy, polars and Spark write them keep their meaning."""

import json
from dataclasses import replace
from datetime import datetime, time, timedelta
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.readers.columnar.types import as_spark_reads, in_table
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.values.arrays import conformed, one_array
from gbdtlr_spark.values.columns import DURATION, Column
from gbdtlr_spark.values.converter import Converter, convert
from gbdtlr_spark.values.keys import MISSING_KEY, NORMALIZATION, normalized, text_keys
from gbdtlr_spark.values.notation import Notation
from tests.clicks import fit_in_memory, quick
from tests.readers.random_tables import COMMON, OTHERS, random_table
from tests.values.test_converter import ID, PLAIN, key, read

WAIT = Column("x", "number", time_format=DURATION)
PIECES = st.sampled_from(["0", "7", "2024", "-", "/", "01", ".", "+", "e", "E", " ", "N", "a", "@[`{", "é", "Z" * 13])


@given(
    st.lists(st.lists(PIECES, min_size=1, max_size=6).map("".join), min_size=40),
    st.sets(st.sampled_from(NORMALIZATION)),
)
def test_a_key_is_the_xxh64_of_the_normalized_text(texts, steps):
    array = pa.array(texts + ["Ab" * size + "c"[: size % 3] for size in range(1, 40)])
    expected = [MISSING_KEY if each is None else key(each) for each in normalized(array, steps, PLAIN).to_pylist()]
    assert text_keys(array, steps, PLAIN).tolist() == expected


def test_a_duration_is_seconds_in_every_unit_and_spelling():
    wait = pd.Timedelta("25h 1.5s")
    spellings = [wait, wait.to_pytimedelta(), wait.to_numpy(), str(wait), str(wait.to_pytimedelta()), wait.isoformat()]
    assert read(WAIT, [*spellings, 90_001.5, "90001.5"]) == [90_001.5] * 8
    assert read(WAIT, [str(-wait), "2 days", time(1, 30)]) == [-90_001.5, 172_800, 5_400]
    for unit in ("s", "ms", "us", "ns"):
        assert convert(pa.array([timedelta(hours=1), None], pa.duration(unit)), WAIT, PLAIN).to_pylist() == [3600, None]


@pytest.mark.parametrize(("column", "value"), [(WAIT, 3600), (WAIT, "3600"), (Column("x", "number"), timedelta(1))])
def test_a_count_of_unknown_units_is_refused(column, value):
    with pytest.raises(UserError, match="'x' must hold"):
        read(column, [value])


def test_a_price_in_single_precision_is_the_same_category():
    single = np.float32(499.99)
    assert read(ID, [499.99, "499.99", single, float(single)]) == [key("499.99")] * 4
    assert read(replace(ID, first_spellings=True), [single]) == [key("499.98999")]


def test_an_id_is_read_in_the_models_notation():
    assert read(ID, ["77,000", 77_000, "a,b"], Notation(thousands=",")) == [key("77000"), key("77000"), key("a,b")]
    assert read(ID, ["1.200,50", 1200.5], Notation(decimal=",", thousands=".")) == [key("1200.5")] * 2


def test_times_that_name_groups_keep_their_fractions():
    times = pa.array([datetime(1970, 1, 1, 0, 0, 10, micros) for micros in (0, 250_000)])
    assert convert(times, Column("x", "category"), PLAIN).to_pylist() == ["10", "10.25"]
    assert convert(times, ID, PLAIN).to_pylist() == ["10", "10"]


def test_odd_free_text_is_a_value_like_any_other():
    assert read(ID, ["1e+10", "cut \ud83d", "a\0b"]) == [key("1e+10"), key("cut ?"), key("a\0b")]
    broken = pa.array([b"CAF\xe9"]).view(pa.string())
    assert text_keys(convert(broken, ID, PLAIN), NORMALIZATION, PLAIN).tolist() == [key("caf\ufffd")]


@pytest.mark.parametrize(
    ("items", "printed"),
    [
        (["Men's", 'a "b"', "c, d"], [str, lambda each: str(np.array(each)), lambda each: str(list(np.array(each)))]),
        (
            [str(number) for number in range(100, 130)],
            [lambda each: str(np.array(each, int)), lambda each: str(tuple(each))],
        ),
        (["back\\slash", "é\u00a0e", 'it\'s "so"'], [str, json.dumps]),
    ],
)
def test_printed_lists_give_their_items(items, printed):
    lists = convert(pa.array([print_of(items) for print_of in printed]), Column("x", "list"), PLAIN).to_pylist()
    assert [[pair["item"] for pair in each] for each in lists] == [items] * len(printed)


@pytest.mark.parametrize(("text", "message"), [(str(np.arange(2000)), "numpy cut short"), ("[[1], [2]]", "flat lists")])
def test_a_list_that_cannot_be_read_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        convert(pa.array([text]), Column("x", "list"), PLAIN)


def test_polars_and_duckdb_give_their_rows():
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    reader, device = RowReader(Converter((ID, replace(ID, name="s.y"), Column("tags", "list")))), UUID(int=7)
    rows = [{"x": str(device), "s": {"y": "new"}, "tags": ["a"]}]
    frame = polars.DataFrame(
        rows, {"x": polars.Categorical, "s": polars.Struct({"y": polars.Enum(["new"])}), "tags": None}
    )
    relation = duckdb.sql(f"SELECT '{device}'::UUID AS x, {{y: 'new'}} AS s, ['a'] AS tags")
    for source in (frame, relation, [rows[0] | {"x": device}], pd.DataFrame(rows).set_index("x")):
        found, _ = reader.read(source)
        assert found.keys.tolist() == [[key(str(device))], [key("new")]]
        assert found.lists[0].keys.tolist() == [key("a")]


def test_a_model_learns_from_every_type_that_may_be_a_feature():
    random = np.random.default_rng(0)
    types = {name: each for name, each in (COMMON | OTHERS).items() if name not in ("bytes", "visits", "uint64")}
    rows = random_table(random, types, 400)
    rows = pa.table(
        {each.name: conformed(one_array(rows[each.name]), in_table(as_spark_reads(each.type))) for each in rows.schema}
    )
    rows = rows.append_column("wait", pa.array(random.integers(10**7, size=400), pa.duration("us")))
    labels = random.random(400) < np.where(rows["wait"].to_numpy() > np.timedelta64(5, "s"), 0.9, 0.1)
    model = fit_in_memory(rows.append_column("click", [labels]), quick()).model
    assert roc_auc_score(labels, Scorer(model).predict_proba(rows)[:, 1]) > 0.8
