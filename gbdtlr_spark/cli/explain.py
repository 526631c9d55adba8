import json
import sys
from dataclasses import asdict
from textwrap import indent
from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import LONGEST_LINE, UserError, shortened
from gbdtlr_spark.explain.contributions import Explanation
from gbdtlr_spark.explain.rule_text import MIN_ROWS
from gbdtlr_spark.serving.scorer import Scorer
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_folder
from gbdtlr_spark.spark.session import session_for
from gbdtlr_spark.storage.model_folder import load_model, read_run
from gbdtlr_spark.storage.registry import resolve_model
from gbdtlr_spark.workflows.weights import save_weights

_TOP = 10
_LISTS = ("importance", "rules", "values")


@click.command()
@options.model
@click.option(
    "--row",
    "row_texts",
    multiple=True,
    metavar="JSON",
    help="""A row to explain, as in '{"age": 41, "job": "chef"}'. Repeatable; - reads JSON Lines from stdin.""",
)
@click.option(
    "--class", "label", metavar="LABEL", help="The class to explain; by default the positive or most probable."
)
@click.option(
    "--top", type=click.IntRange(1), help=f"The most lines in each list: {_TOP}, or with --json all that are kept."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--table", metavar="PATH", help="Write every weight, with its condition in words, to this local CSV file."
)
@options.overwrite
def command(
    model_path: str,
    row_texts: tuple[str, ...],
    label: str | None,
    top: int | None,
    as_json: bool,
    table: str | None,
    overwrite: bool,
) -> None:
    """Show why a model predicts what it does.

    With --row, gives contributions that add up to each row's log-odds. Without, gives the model's most
    important columns, and the rules and values with the largest effect. A model on the local disk needs no Spark.
    """
    if label is not None and not row_texts:
        raise UserError("--class says which class to explain for a row, but no row was given. Add --row.")
    if table is not None and row_texts:
        raise UserError("--table writes the whole model, and --row explains a row. Give one of them at a time.")
    rows = [_parsed(line) for text in row_texts for line in (sys.stdin if text == "-" else [text]) if line.strip()]
    if row_texts and not rows:
        raise UserError("--row was given no row. Give one JSON object, with a key for each of the model's columns.")
    with session_for(Config(), model_path) as spark:
        folder = resolve_model(open_folder(spark, model_path))
        model, insights = load_model(folder), read_run(folder)["insights"]
    if table is not None:
        click.echo(f"Wrote {save_weights(model, table, overwrite):,} lines to {table}")
    elif rows and as_json:
        options.print_json([asdict(each) for each in Scorer(model).explain(rows, label)])
    elif rows:
        click.echo("\n\n".join(_row_text(each, top or _TOP) for each in Scorer(model).explain(rows, label)))
    else:
        _warn_if_fewer(insights, top)
        if as_json:
            options.print_json(insights | {name: insights[name][:top] for name in _LISTS})
        else:
            click.echo(_model_text(insights, top or _TOP))


def _warn_if_fewer(insights: dict[str, Any], top: int | None) -> None:
    rules, values = len(insights["rules"]), len(insights["values"])
    if top and top > min(rules or values, values):
        click.echo(
            f"--top is {top:,}, but the model keeps only its {rules:,} strongest rules and {values:,} strongest "
            f"values, of those that {MIN_ROWS} or more sample rows meet. --table PATH writes every weight.",
            err=True,
        )


def _parsed(text: str) -> dict[str, Any]:
    try:
        row = json.loads(text)
    except ValueError:
        row = None
    if not isinstance(row, dict):
        raise UserError(f"""--row {text.strip()!r} is not a JSON object. Write it as '{{"age": 41, "job": null}}'.""")
    return row


def _row_text(explanation: Explanation, top: int) -> str:
    def section(title: str, values: list[tuple[str, float]]) -> str:
        rest = [(f"{len(values) - top} more", sum(value for _, value in values[top:]))] if values[top:] else []
        shown = [("baseline (a typical row)", explanation.baseline), *values[:top], *rest]
        return _section(title, [[f"{value:+.4f}", text] for text, value in shown], "rl")

    label = shortened(json.dumps(explanation.label, ensure_ascii=False))
    return "\n\n".join(
        [
            f"P({label}) = {explanation.probability:.4g}, from log-odds of {explanation.log_odds:+.4f}",
            section("By column", [(shortened(name), value) for name, value in explanation.by_column.items()]),
            section("By condition", [(each.text, each.value) for each in explanation.contributions[1:]]),
        ]
    )


def _model_text(insights: dict[str, Any], top: int) -> str:
    rows = [[f"{each['effect']:.3f}", each["column"]] for each in insights["importance"][:top]]
    sections = [_section("Importance: the mean absolute contribution of each column", rows, "rl")]
    for name, title in (("rules", "rules"), ("values", "values and crosses")):
        if not insights[name]:
            continue
        rows = [["effect", "rows", "in class", "class", "condition"]]
        rows += [
            [f"{each['effect']:+.3f}", f"{each['support']:.2%}", f"{each['rate']:.2%}", each["class"], each["text"]]
            for each in insights[name][:top]
        ]
        sections.append(_section(f"The strongest {title}, by effect × √rows", rows, "rrrll"))
    note = (
        f'Effects are in log-odds. "rows" is the share of {insights["rows"]:,} training rows that meet the condition,\n'
        'and "in class" is the share of those that belong to the class.'
    )
    return "\n\n".join([*sections, note])


def _section(title: str, rows: list[list[str]], align: str) -> str:
    table = text_table([[shortened(text, LONGEST_LINE) for text in row] for row in rows], align)
    return f"{title}\n{indent(table, '  ')}"
