"""Boosted trees feeding a logistic regression, on Spark.

The names load on first use: executors and serving hosts import this package without the driver's libraries.

In the docstrings' examples, `clicks` is a DataFrame of `city`, `user_id`, `price` and a 0/1 `label`, and `row` is
one such row as a dict. `model` and `scorer` hold a model of those columns, stored at `model_path`. `vectors` has
`features` and `label`; `gbt_model`, its `encoder` and `linear_model` were fitted on it. `folder` is an empty folder.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gbdtlr_spark.errors import UserError
    from gbdtlr_spark.ml.classifier import GBDTLRClassifier, GBDTLRModel
    from gbdtlr_spark.ml.leaf_encoder import LeafEncoder
    from gbdtlr_spark.ml.regression import (
        DistributedLogisticRegression,
        DistributedLogisticRegressionModel,
    )
    from gbdtlr_spark.serving.learner import Learner
    from gbdtlr_spark.serving.scorer import Scorer

__all__ = [
    "DistributedLogisticRegression",
    "DistributedLogisticRegressionModel",
    "GBDTLRClassifier",
    "GBDTLRModel",
    "LeafEncoder",
    "Learner",
    "Scorer",
    "UserError",
]

__version__ = "0.3.0"

_HOMES = {
    "DistributedLogisticRegression": "ml.regression",
    "DistributedLogisticRegressionModel": "ml.regression",
    "GBDTLRClassifier": "ml.classifier",
    "GBDTLRModel": "ml.classifier",
    "LeafEncoder": "ml.leaf_encoder",
    "Learner": "serving.learner",
    "Scorer": "serving.scorer",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
