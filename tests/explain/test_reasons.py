import pyarrow as pa
import pytest

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.explain.reasons import Reasons
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.scoring.scored_table import Outputs
from tests.ads import ad_day, ad_fit
from tests.model.random_models import full_model, full_table


def reasons_of(model, table, count, adverse):
    [batch] = table.combine_chunks().to_batches()
    rows = model.converter.rows(model.converter.converted(batch))
    margins, reasons = Reasons(model, Predictor(model), count, adverse)(batch, rows)
    assert (margins == Scorer(model).margins(table)).all()
    return reasons.to_pylist()


@pytest.mark.parametrize(("classes", "count"), [(2, 3), (3, 3), (2, 100)])
@pytest.mark.parametrize("adverse", [False, True])
def test_reasons_are_the_explanations_strongest_columns(classes, count, adverse):
    model, table = full_model(0, classes), full_table(0, 30)
    for reasons, why in zip(reasons_of(model, table, count, adverse), Scorer(model).explain(table), strict=True):
        expected = [effect for effect in why.by_column.values() if effect > 0 or not adverse][:count]
        assert [each["effect"] for each in reasons] == pytest.approx(expected)
        assert [why.by_column[each["column"]] for each in reasons] == pytest.approx(expected)


def test_an_adverse_reason_has_the_rows_own_value():
    table = pa.table(ad_day(14, 200))
    cells = {name: table[name].cast(pa.string()).to_pylist() for name in table.column_names}
    reasons = reasons_of(ad_fit().model, table, 12, True)
    assert len({len(each) for each in reasons}) > 2
    for row, own in enumerate(reasons):
        assert [each["value"] for each in own] == [cells[each["column"]][row] for each in own]


def test_a_list_is_given_as_its_items():
    table = full_table(0, 60)
    table = table.set_column(table.column_names.index("tags"), "tags", pa.array([["red", "7"]] * 60))
    found = [each for seed in range(3) for own in reasons_of(full_model(seed), table, 100, True) for each in own]
    assert {each["value"] for each in found if each["column"] == "tags"} == {"red, 7"}
    assert "0, 1" in {each["value"] for each in found if each["column"] == "vector"}


def test_a_number_that_is_nan_has_no_value():
    table = full_table(0, 60)
    name = next(field.name for field in table.schema if field.type == pa.float64())
    table = table.set_column(table.column_names.index(name), name, pa.array([float("nan")] * 60))
    found = [each for seed in range(5) for own in reasons_of(full_model(seed), table, 100, True) for each in own]
    assert {each["value"] for each in found if each["column"] == name} == {None}


def test_adverse_reasons_need_two_classes():
    with pytest.raises(UserError, match="--adverse needs two classes, but the model has 3"):
        Outputs(reasons=2, adverse=True).check(full_model(0, 3))
