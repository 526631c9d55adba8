"""Arguments that several commands share."""

import json
import sys
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import click

from gbdtlr_spark.settings.config import parse_assignments


def _as_date(context: click.Context, option: click.Parameter, value: datetime | None) -> date | None:
    return value.date() if value else None


model = click.option(
    "--model", "model_path", required=True, metavar="PATH", help="A model folder, or a registry: its current version."
)
INPUT_HELP = "A file, folder, glob or catalog table: Parquet, ORC, CSV or TSV, JSON Lines, LIBSVM."
source = click.option("--input", "source", required=True, metavar="PATH", help=INPUT_HELP)
changes = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    callback=lambda context, option, values: parse_assignments(values),
    help="Change a setting, as in --set data.exclude=id,day. Repeatable; `gbdtlr settings` lists them.",
)
run_date = click.option(
    "--date",
    "run_date",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    callback=_as_date,
    help="Read only the last window.days days up to this date, according to window.column.",
)
label = click.option("--label", metavar="COLUMN", help="The column of labels; by default, the model's own.")
use_training_only = click.option(
    "--use-training-only", is_flag=True, help="Let a model read its training-only columns, such as a logged position."
)
segments = click.option(
    "--by",
    multiple=True,
    metavar="COLUMN,...",
    help="Also measure each value of these columns, the worst first. Numbers are cut into deciles, and times into "
    "hours, days or months: choose with COLUMN:day.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result at the output.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too.")


def print_result(value: Any, as_text: Callable[[Any], str], as_json: bool) -> None:
    if as_json or not sys.stdout.isatty():
        print_json(value)
    else:
        click.echo(as_text(value))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))
