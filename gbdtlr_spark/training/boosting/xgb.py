"""Trees from XGBoost, in the driver's own process: the sample is already there."""

import xgboost

from gbdtlr_spark.training.boosting.request import FEATURE_SHARE, Round
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.trees.importing import CHECKED_ROWS, check_leaves, from_xgboost


class XGBoostTrees:
    def grow(self, round: Round) -> Forest:
        types = ["c" if feature in round.arities else "q" for feature in range(len(round.inputs))]
        rows = xgboost.DMatrix(round.inputs.T, round.labels, weight=round.weights, feature_types=types)
        settings = {
            "objective": "binary:logistic",
            "max_depth": round.depth,
            "learning_rate": round.step,
            "min_child_weight": round.leaf_rows / 4,
            "reg_lambda": 10,
            "colsample_bynode": FEATURE_SHARE,
            "subsample": round.row_share,
            "max_cat_to_onehot": 1,
            "base_score": 0.5,
            "seed": round.seed,
            "nthread": 1,  # the driver's other work runs beside it, and sums then do not depend on the cores
            "verbosity": 0,
        }
        booster = xgboost.train(settings, rows, round.count)
        forest, numbers = from_xgboost(booster.save_raw("json"))
        checked = round.inputs[:, :CHECKED_ROWS]
        theirs = booster.predict(xgboost.DMatrix(checked.T, feature_types=types), pred_leaf=True)
        ours = numbers[forest.leaves(checked) + forest.leaf_starts[:, None]]
        check_leaves(ours, theirs.reshape(checked.shape[1], -1).T, "XGBoost")
        return forest
