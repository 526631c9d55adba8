"""No command passes a code from users' data on to the terminal."""

import json

import click
import pytest

from gbdtlr_spark.cli import main, options
from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.progress import log

NAME = "é\x1b]0;title\x07\r\x9b2J\u202e\udc80"
SHOWN = "é\\u001b]0;title\\u0007\\u000d\\u009b2J\\u202e\\udc80"


@pytest.fixture
def printed_by(monkeypatch, capsys):
    def run(body):
        monkeypatch.setattr(main, "gbdtlr", click.command()(body))
        try:
            main.main([])
        except SystemExit as end:
            assert end.code in (1, 2)
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("error", [UserError, RuntimeError, click.UsageError])
def test_results_warnings_and_errors_show_codes_as_text(printed_by, error):
    def body():
        click.echo(NAME)
        log.warning("%s", NAME)
        raise error(NAME)

    out, err = printed_by(body)
    assert out == f"{SHOWN}\n" and f"Warning: {SHOWN}\n" in err and err.endswith(f"Error: {SHOWN}\n")
    assert err.replace("\n", "").isprintable()


def test_json_keeps_its_meaning(printed_by):
    out, _ = printed_by(lambda: options.print_json({NAME: [NAME]}))
    assert json.loads(out) == {NAME: [NAME]} and out.replace("\n", "").isprintable()


def test_a_cell_stays_in_its_row_and_column():
    assert text_table([["a\nb\x07", "1"], ["c", "2"]], "lr").splitlines() == ["a\\nb\\u0007  1", "c           2"]
