from dataclasses import replace

import numpy as np
import pytest

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.explain.importance import find_insights
from gbdtlr_spark.explain.rule_text import MIN_ROWS
from gbdtlr_spark.model.value import Weights
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.trees.forest import Forest, Node
from gbdtlr_spark.values.columns import Column
from tests.ads import ad_fit
from tests.explain.conditions import COLUMNS, meets, plain_rows
from tests.model.random_models import awkward_table, random_model


@pytest.mark.parametrize(("classes", "trees", "kept"), [(2, 8, 1.0), (4, 8, 1.0), (2, 8, 0.3), (2, 0, 1.0), (2, 3, 0)])
def test_contributions_add_up_to_the_log_odds(classes, trees, kept):
    scorer, table = Scorer(random_model(5, classes, trees=trees, kept=kept)), awkward_table(1, 60)
    answers = zip(scorer.explain(table), scorer.margins(table), scorer.predict_proba(table), strict=True)
    for explanation, margins, probabilities in answers:
        number = 1 if classes == 2 else margins.argmax()
        log_odds = pytest.approx(margins[0 if classes == 2 else number], rel=0, abs=1e-9)
        assert explanation.label == scorer.classes[number]
        assert explanation.probability == pytest.approx(probabilities[number])
        assert explanation.log_odds == log_odds
        assert sum(each.value for each in explanation.contributions) == log_odds
        assert explanation.baseline + sum(explanation.by_column.values()) == log_odds


def test_any_class_can_be_explained():
    scorer, row = Scorer(random_model(0)), awkward_table(0).to_pylist()[0]
    assert scorer.explain(row, "No").log_odds == -scorer.explain(row).log_odds
    assert scorer.explain(row, "no").probability == pytest.approx(scorer.predict_proba(row)[0, 0])
    with pytest.raises(UserError, match=r"no class 'maybe' to explain\. Choose one of 'no', 'yes'"):
        scorer.explain(row, "maybe")


def insights_of(model, rows, labels):
    converted = RowReader(model.converter).converted(rows)
    return find_insights(
        model, converted, model.converter.rows(converted), np.array(labels, np.uint8), np.ones(len(rows))
    )


def test_a_row_meets_every_condition_that_explains_it():
    rows, kinds = plain_rows(80), set()
    for row, explanation in zip(rows, Scorer(random_model(4, columns=COLUMNS)).explain(rows), strict=True):
        kinds |= {each.kind for each in explanation.contributions}
        assert [each.text for each in explanation.contributions[1:] if not meets(row, each.text)] == []
    assert kinds == {"baseline", "number", "rule", "id", "cross"}


def one_rule_model():
    """Two trees that both ask `hour > 17`, then for a colour, and whose weights care for the hour only."""
    model = random_model(0, columns=COLUMNS)
    texts = model.layout.encoder.levels.texts[0]
    colours = Node(2, goes_left=[False, *(text in ("red", "7") for text in texts)])
    layout = replace(model.layout, forest=Forest.from_nodes([Node(0, 6.5), Node(), colours, Node(), Node()] * 2))
    columns = np.arange(layout.first_leaf, layout.first_bucket, dtype=np.int32)
    weights = Weights(columns, np.array([[-1.0, 1.0, 1.0] * 2]).T, np.array([[2.0, 1.0, 1.0] * 2]).T)
    return replace(model, layout=layout, weights=weights)


def test_a_leaf_reads_as_a_rule_and_its_effect_goes_to_the_column_that_earned_it():
    explanation = Scorer(one_rule_model()).explain({"hour": 18, "price": 1, "colour": "red"})
    (_, rule) = explanation.contributions
    assert (rule.text, rule.columns) == ("hour > 17 and colour in {7, red}", ("hour", "colour"))
    assert rule.value == pytest.approx(2)
    assert explanation.by_column == pytest.approx({"hour": 2, "colour": 0, "price": 0})


def test_times_and_odd_values_read_in_their_own_units():
    scorer = Scorer(random_model(0, columns=(Column("at", "timestamp"), Column("city", "category")), trees=0))
    texts = {each.text for each in scorer.explain({"at": "2024-03-11 17:30", "city": "a, b"}).contributions}
    span = "2024-03-10 07:29:59 < at <= 2024-11-03 01:30:00"
    assert {span, "hour(at) = 17", "weekday(at) = Mon", 'city = "a, b"'} <= texts


def test_insights_count_the_rows_that_meet_each_condition():
    rows = plain_rows(600)
    labels = [row["colour"] == "red" for row in rows]
    insights = insights_of(random_model(4, columns=COLUMNS), rows, labels)
    assert insights["rules"] and insights["values"]
    for entry in insights["rules"] + insights["values"]:
        meeting = [label for row, label in zip(rows, labels, strict=True) if meets(row, entry["text"])]
        assert entry["rows"] == len(meeting), entry["text"]
        assert (entry["support"], entry["rate"]) == pytest.approx((len(meeting) / len(rows), np.mean(meeting)))


def test_insights_join_equal_rules_and_rank_columns():
    insights = insights_of(one_rule_model(), plain_rows(600), [0] * 600)
    assert sorted(rule["effect"] for rule in insights["rules"]) == pytest.approx([-2, 2, 2])
    assert [each["column"] for each in insights["importance"] if each["effect"] > 1e-9] == ["hour"]


def test_insights_never_name_a_rare_value():
    rare = [{"hour": 18, "price": 1, "colour": colour} for colour in ("red", "someone@example.com")]
    rows = rare * (MIN_ROWS - 1) + [row for row in plain_rows(600) if row["colour"] != "red"]
    for model in (one_rule_model(), random_model(4, columns=COLUMNS, trees=30)):
        shown = str(insights_of(model, rows, [0] * len(rows)))
        assert "red" not in shown and "someone" not in shown and "(1 more)" in shown


def test_huge_names_and_values_are_shortened():
    number, category, values = "n" * 200_000, "c" * 200_000, [f"{'v' * 100_000}{n}{'v' * 100_000}" for n in range(2)]
    model = random_model(4, columns=COLUMNS)
    encoder = replace(
        model.layout.encoder, columns=(Column(number, "number"), COLUMNS[1], Column(category, "category"))
    )
    model = replace(model, layout=replace(model.layout, encoder=encoder))
    rows = [{number: n % 20, "price": n % 3, category: values[n % 2]} for n in range(60)]
    texts = [each.text for explanation in Scorer(model).explain(rows[:2]) for each in explanation.contributions]
    assert max(map(len, texts)) < 1000
    assert len({text for text in texts if text.startswith("ccc") and "vvv" in text and " and " not in text}) == 2
    insights = str(insights_of(model, rows, [0] * len(rows)))
    assert all(letter * 50 in insights and letter * 100 not in insights for letter in "ncv")


def test_a_curve_follows_the_true_effect():
    curves = {each["name"]: each["points"] for each in ad_fit().record.insights["curves"]}
    bids, effects = (np.array([point[key] for point in curves["bid"]]) for key in ("value", "effect"))
    assert np.abs(effects - 0.6 * np.log(bids)).mean() < 0.1
    assert [point["value"] for point in curves["site"]][2:] == ["mail", "news"]
    assert curves["age"][-1]["value"] is None and curves["age"][-1]["share"] == pytest.approx(0.05, abs=0.01)
