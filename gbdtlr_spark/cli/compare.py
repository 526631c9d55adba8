from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.cli.metrics_text import comparison_text
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session


def _in_order(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    """Gathers --model and --score-column. click handles options in the order in which they were first given."""
    context.params.setdefault("given", []).extend((option.name, value) for value in values)


@click.command()
@click.option(
    "--model",
    multiple=True,
    metavar="PATH",
    callback=_in_order,
    expose_value=False,
    help="A model folder or a registry.",
)
@click.option(
    "--score-column",
    multiple=True,
    metavar="COLUMN",
    callback=_in_order,
    expose_value=False,
    help="A column of probabilities that is already in the input.",
)
@options.source
@options.label
@options.segments
@click.option("--group", metavar="COLUMN", help="Resample this column's groups, not rows, and add group AUC and NDCG.")
@options.use_training_only
@options.as_json
@options.changes
@options.run_date
def command(
    given: list[tuple[str, str]], source: str, label: str | None, changes: dict[str, Any], as_json: bool, **choices: Any
) -> None:
    """Print the metrics of A and B on the same rows, and B minus A with 95% intervals.

    Each is a --model or a --score-column, and A is the one that is named first. A terminal gets a table, and a pipe
    gets JSON. A difference whose interval holds zero may be noise.
    """
    if len(given) != 2:
        raise UserError(
            f"A comparison needs two models, but got {len(given)}. Write --model A --model B, or give --score-column "
            "COLUMN in place of either."
        )
    changes |= {"data.label": label} if label else {}
    with open_session(Config().updated(changes)) as spark:
        from gbdtlr_spark.workflows.evaluate import ScoreColumn, compare

        judged = [value if option == "model" else ScoreColumn(value) for option, value in given]
        result = compare(spark, judged, source, changes=changes, **choices)
    options.print_result(result, comparison_text, as_json)
