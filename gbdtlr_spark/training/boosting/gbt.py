"""Trees from Spark ML's GBTClassifier."""

import numpy as np
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

from gbdtlr_spark.spark.vectors import labelled_vectors
from gbdtlr_spark.training.boosting.request import FEATURE_SHARE, Round
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.trees.importing import check_leaves, from_spark

_CHECKED_ROWS = 16  # each is a call to the JVM, which for so few is quicker than a Spark job


class SparkTrees:
    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def grow(self, round: Round) -> Forest:
        trainer = GBTClassifier(
            weightCol="weight",
            maxIter=round.count,
            maxDepth=round.depth,
            stepSize=round.step / 2,  # on even classes, Spark's step of 0.5 is a whole Newton step
            maxBins=max(2, int(round.inputs.max()) + 1, *round.arities.values()),
            minInstancesPerNode=round.leaf_rows,
            featureSubsetStrategy=str(FEATURE_SHARE),
            subsamplingRate=round.row_share,
            checkpointInterval=-1,
            seed=round.seed,
        )
        frame = labelled_vectors(self.spark, round.inputs, round.labels, round.weights, _attributes(round)).persist()
        try:
            model = trainer.fit(frame)
        finally:
            frame.unpersist()
        forest = from_spark(model.toDebugString, round.arities)
        checked = round.inputs[:, :: -(-len(round.labels) // _CHECKED_ROWS)]
        theirs = np.array([model.predictLeaf(Vectors.dense(row)).toArray() for row in checked.T.astype(float)])
        check_leaves(forest.leaves(checked), theirs.T, "Spark")
        return forest


def _attributes(round: Round) -> dict:
    """The column metadata that tells Spark which features are categories."""
    numeric = [{"idx": feature} for feature in range(len(round.inputs)) if feature not in round.arities]
    nominal = [{"idx": feature, "num_vals": arity} for feature, arity in round.arities.items()]
    attributes = {kind: each for kind, each in (("numeric", numeric), ("nominal", nominal)) if each}
    return {"ml_attr": {"num_attrs": len(round.inputs), "attrs": attributes}}
