"""What grows the trees: Spark ML's GBTClassifier, or XGBoost."""

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.training.boosting.gbt import SparkTrees
from gbdtlr_spark.training.boosting.request import Backend


def backend_named(name: str, table: Table) -> Backend:
    if name == "spark":
        return SparkTrees(table.source.sparkSession)
    try:
        from gbdtlr_spark.training.boosting.xgb import XGBoostTrees
    except ImportError as error:
        raise UserError(
            f'trees.backend = "xgboost" needs XGBoost, but {error}. Install the extra on the driver '
            """(pip install '.[xgboost]' in the checkout), or use trees.backend = "spark"."""
        ) from None
    return XGBoostTrees()
