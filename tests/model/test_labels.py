import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.model.labels import Labels, choose_labels


def choose(texts, type="string", positive=None):
    return choose_labels(dict.fromkeys(texts, 100), "y", type, positive)


@pytest.mark.parametrize(
    ("texts", "type", "classes"),
    [
        (["1", "0"], "int", (0, 1)),
        (["1.0", "-1.0"], "double", (-1.0, 1.0)),
        (["+1", "-1"], "string", ("-1", "+1")),
        (["true", "false"], "boolean", (False, True)),
        (["YES", "No", "yes "], "string", ("No", "YES")),
        (["10", "9", "2"], "bigint", (2, 9, 10)),
        (["10", "9", "2"], "string", ("10", "2", "9")),
        (["cat", "ant", "bee"], "string", ("ant", "bee", "cat")),
    ],
)
def test_classes_keep_their_spelling_with_the_positive_one_last(texts, type, classes):
    assert choose(texts, type).classes == classes


def test_the_positive_class_can_be_named():
    assert choose(["good", "Fraud"], positive="fraud").classes == ("good", "Fraud")
    assert choose(["0", "1"], "int", positive="0").classes == (1, 0)


@pytest.mark.parametrize(
    ("texts", "positive", "message"),
    [
        (["1"], None, "at least two classes"),
        (["a", "b"], None, "data.positive"),
        (["a", "b"], "c", "must be one of exactly two"),
        (["0.5", "1.5", "2.25"], None, "ids or measurements"),
        ([f"u{n}" for n in range(101)], None, "ids or measurements"),
    ],
)
def test_labels_that_are_not_clear_classes_are_refused(texts, positive, message):
    with pytest.raises(UserError, match=message):
        choose(texts, positive=positive)


def test_new_rows_may_spell_a_known_class_otherwise():
    answers = Labels(("No", "Yes"), "string")
    assert answers.numbers_of(["YES", " no"], "y") == answers.numbers_of(["1.0", "-1"], "y") == [1, 0]
    with pytest.raises(UserError, match="holds '-1', which the model never saw"):
        Labels(("0", "1"), "int").numbers_of(["0", "1", "-1"], "y")
    with pytest.raises(UserError, match=r"""data.label_map=\{"<=50K\." = "<=50K"\}"""):
        Labels(("<=50K", ">50K"), "string").numbers_of(["<=50K."], "y")
