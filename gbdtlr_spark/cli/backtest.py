from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import load_config
from gbdtlr_spark.spark.session import open_session

if TYPE_CHECKING:
    from gbdtlr_spark.workflows.backtest import DayResult


@click.command()
@click.argument("config_path", metavar="[CONF.toml]", required=False)
@click.option("--input", "source", metavar="PATH", help=options.INPUT_HELP)
@click.option("--label", metavar="COLUMN", help="The column to predict.")
@click.option("--day-column", metavar="COLUMN", help="Each row's day: a date or an integer. Sets window.column.")
@click.option("--output", required=True, metavar="FOLDER", help="Where backtest.json and backtest.html go.")
@click.option(
    "--test-days",
    type=click.IntRange(min=2),
    metavar="N",
    help="Test on the last N days; each costs one training. The default is half of the log, and at most 7.",
)
@click.option(
    "--by",
    type=click.Choice(["day", "hour"]),
    default="day",
    help="With `hour`, a fourth policy predicts each hour of the test days, and then learns it.",
)
@options.changes
@options.overwrite
def command(
    config_path: str | None,
    source: str | None,
    label: str | None,
    day_column: str | None,
    output: str,
    changes: dict[str, Any],
    **choices: Any,
) -> None:
    """Replay a log day by day: never updating, refreshing daily and retraining daily.

    Prints each policy's normalized entropy (NE) on each test day, and plots it. Lower is better.
    """
    flags = {"input.path": source, "data.label": label, "window.column": day_column}
    config = load_config(config_path).updated(changes | {key: flag for key, flag in flags.items() if flag})
    if not (config.input.path and config.data.label and config.window.column):
        raise UserError(
            "A backtest needs --input, --label and --day-column, or a config with input.path, data.label and "
            "window.column."
        )
    with open_session(config) as spark:
        from gbdtlr_spark.workflows.backtest import PLOT, POLICIES, backtest

        results = backtest(spark, config, config.input.path, output, **choices)
    click.echo(_table(results, {policy: POLICIES[policy] for policy in results[0].normalized_entropy}))
    click.echo(f"\nPlot: {output.rstrip('/')}/{PLOT}")


def _table(results: Sequence["DayResult"], titles: Mapping[str, str]) -> str:
    lines = [["NE on day", "rows", *titles.values()]]
    for result in results:
        entropies = (result.normalized_entropy[policy] for policy in titles)
        lines.append([result.day, f"{result.rows:,}", *("-" if x is None else f"{x:.4f}" for x in entropies)])
    seconds = (f"{fmean(result.seconds[policy] for result in results[1:]):.0f}" for policy in titles)
    return text_table([*lines, ["seconds a day", "", *seconds]], "lr" + "r" * len(titles))
