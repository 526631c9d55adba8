from typing import Any

import click

from gbdtlr_spark.cli import options
from gbdtlr_spark.cli.metrics_text import evaluation_text
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session


@click.command()
@click.option("--model", "model_path", metavar="PATH", help="A model folder, or a registry: its current version.")
@click.option("--score-column", metavar="COLUMN", help="Or a column of probabilities that is already in the input.")
@options.source
@options.label
@options.segments
@click.option("--group", metavar="COLUMN", help="Also give AUC and NDCG within this column's groups, such as users.")
@click.option("--thresholds", is_flag=True, help="Also give precision and recall at several thresholds.")
@options.use_training_only
@options.as_json
@options.changes
@options.run_date
def command(
    model_path: str | None,
    score_column: str | None,
    source: str,
    label: str | None,
    changes: dict[str, Any],
    as_json: bool,
    **choices: Any,
) -> None:
    """Print the metrics of a model, or of logged scores: as a table on a terminal, and otherwise as JSON.

    normalized_entropy is 1 for a model no better than a constant, and lower is better. calibration is
    the ratio of predicted to observed positives, and should be near 1.
    """
    if (model_path is None) == (score_column is None):
        raise UserError("Say what to measure, with either --model PATH or --score-column COLUMN. `compare` takes both.")
    changes |= {"data.label": label} if label else {}
    with open_session(Config().updated(changes)) as spark:
        from gbdtlr_spark.workflows.evaluate import ScoreColumn, evaluate

        judged = ScoreColumn(score_column or "") if model_path is None else model_path
        metrics = evaluate(spark, judged, source, changes=changes, **choices)
    options.print_result(metrics, evaluation_text, as_json)
