from collections.abc import Mapping
from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.cli.metrics_text import shown
from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import listing
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session

_MOST_LINES = 40


@click.command()
@options.model
@options.source
@click.option(
    "--by",
    metavar="UNIT|COLUMN",
    help="Also judge each period: hour, day or month of the rows' time; or a column; or both, as in shown_at:day.",
)
@click.option("--output", metavar="FOLDER", help="Write monitor.html, a page with plots, and monitor.json here.")
@options.as_json
@options.changes
@options.run_date
@options.overwrite
def command(model_path: str, source: str, changes: dict[str, Any], as_json: bool, **choices: Any) -> None:
    """Tell whether rows still look like those that a model was trained on. It needs no labels.

    Gives the population stability index (PSI) of each column and of the score: as a table on a terminal, and
    otherwise as JSON. The exit code is 0 whether or not anything has drifted.
    """
    with open_session(Config().updated(changes)) as spark:
        from gbdtlr_spark.workflows.monitor import monitor

        result = monitor(spark, model_path, source, changes=changes, **choices)
    options.print_result(result, _text, as_json)


def _text(result: Mapping[str, Any]) -> str:
    drifted = f"Drifted: {listing(result['drifted'], 20)}." if result["drifted"] else "Nothing has drifted."
    lines = [["", "PSI", "limit", "moved the log-odds by", ""]]
    for each in [result["score"], *result["columns"][:_MOST_LINES]]:
        figures = (f"{(each['worst'] or each)[key]:.3f}" for key in ("psi", "limit", "moved_score"))
        state = f"{each['state']}, worst in {shown(each['worst']['period'])}" if each["worst"] else each["state"]
        lines.append([shown(each["name"]), *figures, state])
    sections = [f"{result['rows']:,} rows. {drifted}", text_table(lines, "lrrrl")]
    if flagged := [each for each in result["periods"] if each["drifted"]]:
        lines = [["period", "rows", "drifted"]]
        lines += [
            [shown(each["period"]), f"{each['rows']:,}", listing(each["drifted"])] for each in flagged[-_MOST_LINES:]
        ]
        sections.append(
            f"{len(flagged):,} of {len(result['periods']):,} periods have drift\n{text_table(lines, 'lrl')}"
        )
    elif result["periods"]:
        sections.append(f"None of the {len(result['periods']):,} periods has drift.")
    if len(flagged) > _MOST_LINES or len(result["columns"]) > _MOST_LINES:
        sections.append("--json prints every column and period.")
    return "\n\n".join(sections)
