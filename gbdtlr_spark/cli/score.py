from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session


@click.command()
@options.model
@options.source
@click.option("--output", metavar="PATH", help="The folder to write Parquet files to.")
@click.option("--output-table", "table", metavar="NAME", help="Or the catalog table to write, as in db.scores.")
@click.option("--prefix", default="", metavar="TEXT", help="Put this before the names of the new columns.")
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN,...",
    callback=lambda context, option, names: names or None,
    help="Write only these input columns.",
)
@click.option(
    "--reasons",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add the N columns that move each row's score most.",
)
@click.option("--adverse", is_flag=True, help="List only reasons that raise the probability, each with its value.")
@click.option(
    "--threshold",
    metavar="P",
    help="Predict the positive class above this probability; f1 takes the one with the best F1 in validation.",
)
@click.option("--version-column", metavar="NAME", help="Also write the model's version into a column of this name.")
@options.changes
@options.run_date
@options.overwrite
def command(
    model_path: str, source: str, output: str | None, table: str | None, changes: dict[str, Any], **choices: Any
) -> None:
    """Add a model's predictions to every row.

    Writes every input row and column, plus `probability` (the positive class's; with more classes, an array
    in sorted class order) and `prediction` (the most probable class, or by --threshold).
    """
    if (output is None) == (table is None):
        raise UserError("Say where the scores go, with either --output FOLDER or --output-table NAME.")
    output = output or table or ""
    with open_session(Config().updated(changes)) as spark:
        from gbdtlr_spark.workflows.score import score

        result = score(spark, model_path, source, output, as_table=table is not None, changes=changes, **choices)
    click.echo(f"Scored {result['rows']:,} rows into {output}")
