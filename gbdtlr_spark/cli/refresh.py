from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.report.refresh import refresh_sentences
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session


@click.command()
@options.model
@options.source
@click.option("--output", required=True, metavar="NEW_MODEL", help="The folder to write the new model to.")
@options.changes
@options.run_date
@options.overwrite
def command(model_path: str, source: str, output: str, changes: dict[str, Any], **choices: Any) -> None:
    """Update a model's weights on new rows only.

    The trees stay, new ids get weights, and the old model is not touched. Rows that the model has
    already learned are left out.
    """
    with open_session(Config().updated(changes)) as spark:
        from gbdtlr_spark.workflows.refresh import refresh

        run = refresh(spark, model_path, source, output, changes=changes, **choices)
    click.echo("\n".join([*refresh_sentences(run), f"Model: {output}", f"Report: {output.rstrip('/')}/report.html"]))
