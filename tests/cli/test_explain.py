"""`gbdtlr explain`, on a stored registry. It needs no Spark."""

import json
import re

import pytest
from click.testing import CliRunner
from scipy.special import expit

from gbdtlr_spark.cli.explain import command
from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import UserError
from tests.conftest import ROOT

STORED = ROOT / "tests" / "fixtures" / "stored_0_1_0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
ROWS, PROBABILITIES = EXPECTED["rows"], list(EXPECTED["registry"].values())[-1]


def explain(*arguments, stdin=None):
    arguments = ["--model", str(STORED / "registry"), *arguments]
    return CliRunner().invoke(command, arguments, input=stdin, catch_exceptions=False).stdout


def test_each_printed_list_adds_up_to_the_stored_prediction():
    heading, *sections = explain("--row", json.dumps(ROWS[0]), "--top", "2").split("\n\n")
    assert heading.startswith(f"P(1) = {PROBABILITIES[0]:.4g},")
    assert [section.splitlines()[0] for section in sections] == ["By column", "By condition"]
    for section in sections:
        values = [float(line.split()[0]) for line in section.splitlines()[1:]]
        assert len(values) <= 4
        assert expit(sum(values)) == pytest.approx(PROBABILITIES[0], abs=1e-4)


def test_rows_from_stdin_are_explained_as_json_for_any_class():
    answers = json.loads(explain("--row", "-", "--json", "--class", "0", stdin="\n".join(map(json.dumps, ROWS))))
    assert [1 - each["probability"] for each in answers] == pytest.approx(PROBABILITIES)


def test_without_a_row_it_lists_what_the_model_has_learned():
    insights, text = json.loads(explain("--json")), explain("--top", "1")
    column, rule = insights["importance"][0], insights["rules"][0]
    assert f"{column['effect']:.3f}  {column['column']}" in text
    assert re.search(re.escape(f"{rule['effect']:+.3f}") + ".*" + re.escape(rule["text"]), text)
    assert insights["rules"][1]["text"] + "\n" not in text


def test_a_huge_value_is_shortened():
    text = explain("--row", json.dumps(ROWS[0] | {"city": "x" * 200_000}), "--top", "100")
    assert "200,000 characters" in text
    assert "x" * 100 not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--class", "1"], "Add --row"),
        (["--row", " "], "given no row"),
        (["--row", "x" * 200_000], "not a JSON object"),
    ],
    ids=["no row", "empty", "huge"],
)
def test_mistakes_get_one_short_message(arguments, message):
    with pytest.raises(UserError, match=message) as raised:
        explain(*arguments)
    assert len(str(raised.value)) < 500


def test_a_table_prints_values_as_given():
    assert text_table([["007", "1e3"], ["+0.50", "True"]], "rl") == "  007  1e3\n+0.50  True"


def test_asking_for_more_than_is_kept_is_answered(capsys):
    command.main(["--model", str(STORED / "registry"), "--top", "1000", "--json"], standalone_mode=False)
    printed = capsys.readouterr()
    assert f"{len(json.loads(printed.out)['values'])} strongest values" in printed.err and "--table" in printed.err
    assert len(json.loads(explain("--top", "2", "--json"))["values"]) == 2


def test_an_older_models_weights_are_written_too(tmp_path):
    printed, lines = (
        explain("--table", str(tmp_path / "weights.csv")),
        (tmp_path / "weights.csv").read_text().splitlines(),
    )
    assert f"Wrote {len(lines) - 1:,} lines" in printed
    assert lines[0] == "term,kind,condition,weight" and lines[1].startswith("intercept,intercept,always,")
