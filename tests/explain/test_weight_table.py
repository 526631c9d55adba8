"""The table of weights, added up as a reader would: by its words alone."""

import csv
import io
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.explain.weight_table import write_weights
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.workflows.weights import save_weights
from tests.ads import ad_days, fitted_on
from tests.explain.conditions import COLUMNS, meets, plain_rows
from tests.model.random_models import full_model, random_model


def table_of(model):
    file = io.StringIO()
    count = write_weights(model, file)
    lines = list(csv.DictReader(io.StringIO(file.getvalue())))
    assert len(lines) == count
    return lines


def added_up(lines, row, weight="weight"):
    """A row meets one line of each term, and `anything else` only if no other."""
    met = [
        line for line in lines if " is hashed " not in line["condition"] and "anything else" not in line["condition"]
    ]
    met = [line for line in met if meets(row, line["condition"])]
    assert set(Counter(line["term"] for line in met).values()) == {1}
    return sum(float(line[weight]) for line in met)


@pytest.mark.parametrize(("classes", "trees"), [(2, 0), (2, 8), (3, 2)])
def test_the_lines_that_a_row_meets_add_up_to_its_log_odds(classes, trees):
    model = random_model(4, classes, COLUMNS, trees)
    rows = [
        row | {"price": row["price"] and row["price"] + 0.25} for row in plain_rows(60) if row["colour"] != "unseen"
    ]
    lines, names = table_of(model), ["weight"] if classes == 2 else [f"weight of {each}" for each in "abc"]
    sums = [[added_up(lines, row, name) for name in names] for row in rows]
    np.testing.assert_allclose(sums, Scorer(model).margins(rows), atol=1e-12)


def added_up_by_pandas(lines, rows):
    """Each condition becomes a query. No row here is missing a value, or has a new one."""
    sums = pd.Series(0.0, rows.index)
    for line in lines:
        condition = re.sub(r"\((.*?) or missing\)", r"\1", line["condition"])
        if not re.search("is missing|is anything else", condition):
            query = re.sub(r" = (\S+)", r" == '\1'", condition)
            sums += float(line["weight"]) * (1 if query == "always" else rows.eval(query))
    return sums


def test_a_scorecards_table_adds_up_with_a_training_only_column_in_its_intercept():
    rows = ad_days(range(5))[["site", "bid", "slot", "noise", "click"]]
    rows = rows.assign(place=rows.slot.astype(str) + "th")
    model = fitted_on(rows, trees__count=0, features__bins=6, data__training_only="slot,place").model
    lines = table_of(model)
    assert {"site", "bid"} <= {line["term"] for line in lines} and not re.search("slot|place", str(lines))
    np.testing.assert_allclose(added_up_by_pandas(lines, rows), Scorer(model).margins(rows)[:, 0], atol=1e-9)


def test_a_scorecard_of_bank_is_short_and_near_lightgbm(public_data):
    train, test = (pd.read_parquet(public_data / "suite" / "bank" / f"{name}.parquet") for name in ("train", "test"))
    model = fitted_on(train, data__label="label", trees__count=0, features__bins=10).model
    lines = table_of(model)
    assert len(lines) <= 400
    assert log_loss(test.label, expit(added_up_by_pandas(lines, test))) < 1.05 * 0.2829


def test_no_weight_is_left_out_even_where_its_value_has_no_name():
    model = full_model(0, kept=0.1)
    written = {float(line["weight"]) for line in table_of(model)}
    hashed = model.weights.columns >= model.layout.first_leaf
    assert set(model.weights.coefficients[hashed, 0]) <= written


def test_a_name_is_no_formula():
    lines = table_of(random_model(0, 2, (Column("=cmd()", "number"), Column("@x", "category")), 0))
    assert not any(line[key].startswith(("=", "@", "-")) for line in lines for key in ("term", "condition"))


def test_only_an_earlier_table_is_replaced(tmp_path):
    model, path = random_model(0, 2, COLUMNS, 0), tmp_path / "new" / "card.csv"
    assert save_weights(model, str(path)) == len(path.read_text().splitlines()) - 1
    with pytest.raises(UserError, match="pass --overwrite"):
        save_weights(model, str(path))
    save_weights(model, str(path), overwrite=True)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(UserError, match="is no table of weights"):
        save_weights(model, str(path), overwrite=True)
    assert path.read_text() == "a,b\n1,2\n"
