"""`under_connect.py FOLDER`: what a Spark Connect client can do. Connect needs a process of its own."""

import json
import sys

from pyspark.ml.classification import GBTClassifier
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

from gbdtlr_spark import (
    DistributedLogisticRegression,
    DistributedLogisticRegressionModel,
    GBDTLRClassifier,
    GBDTLRModel,
    LeafEncoder,
    UserError,
)

folder = sys.argv[1]
settings = {"spark.connect.grpc.binding.address": "127.0.0.1"}
settings |= {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}
spark = SparkSession.builder.remote("local[2]").config(map=settings).getOrCreate()

rows, model = spark.read.parquet(f"{folder}/rows.parquet"), GBDTLRModel.load(f"{folder}/model")
vectors = spark.createDataFrame(
    [(Vectors.dense(x % 5, x % 3), float(x % 5 > 2)) for x in range(60)], ["features", "label"]
)
trees = GBTClassifier(maxIter=2, maxDepth=2, leafCol="numbers", seed=0).fit(vectors)
encoder = LeafEncoder.from_gbt(trees)
leaves = encoder.transform(trees.transform(vectors)).collect()
regression = DistributedLogisticRegressionModel.load(f"{folder}/regression")
refusals = []
for estimator, frame in ((GBDTLRClassifier(labelCol="click"), rows), (DistributedLogisticRegression(), vectors)):
    try:
        estimator.fit(frame)
    except UserError as error:
        refusals.append(str(error))

found = {
    "session": type(spark).__module__,
    "probabilities": [row.probability[1] for row in model.transform(rows).collect()],
    "metrics": model.evaluate(rows, by="site"),
    "leaves": [row.leaves.indices.tolist() for row in leaves],
    "leafCol": [[row.numbers[0], encoder.leafCounts[0] + row.numbers[1]] for row in leaves],
    "regression": [row.prediction == row.label for row in regression.transform(vectors).collect()],
    "refusals": refusals,
}
with open(f"{folder}/found.json", "w") as file:
    json.dump(found, file)
spark.stop()
