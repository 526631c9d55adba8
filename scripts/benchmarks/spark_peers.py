"""The boosters that a Spark user would pick instead, on the generated log, as `peers.py` runs the others.

    python -m scripts.benchmarks.spark_peers xgboost|synapseml LOG_DIR RESULT_FILE

SynapseML needs Spark 3.5 and the `synapseml` package. The time covers reading, indexing the ids and 300 trees.
"""

import os
import sys
import time
from pathlib import Path

from pyspark.ml import Estimator, Pipeline
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import SparkSession

from scripts.benchmarks.harness import normalized_entropy

NUMBERS, IDS = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
JARS = {"xgboost": "", "synapseml": "com.microsoft.azure:synapseml-lightgbm_2.12:1.1.3"}


def booster(name: str, tasks: int) -> Estimator:
    if name == "xgboost":
        from xgboost.spark import SparkXGBClassifier

        return SparkXGBClassifier(
            num_workers=tasks, n_estimators=300, learning_rate=0.1, colsample_bytree=0.6, reg_lambda=10
        )
    from synapse.ml.lightgbm import LightGBMClassifier

    return LightGBMClassifier(numIterations=300, numTasks=tasks, featureFraction=0.6, lambdaL2=10.0, verbosity=-1)


def main(name: str, log: Path, result: Path) -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {"spark.driver.memory": "12g", "spark.ui.enabled": "false", "spark.jars.packages": JARS[name]}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    codes = [f"{column}_code" for column in IDS]
    stages = [
        StringIndexer(inputCols=IDS, outputCols=codes, handleInvalid="keep"),
        VectorAssembler(inputCols=NUMBERS + codes, outputCol="features", handleInvalid="keep"),
        booster(name, spark.sparkContext.defaultParallelism),
    ]
    model = Pipeline(stages=stages).fit(spark.read.parquet(f"{log}/day0[0-6]*"))
    trained = time.time()
    scored = model.transform(spark.read.parquet(f"{log}/day07*"))
    labels, probabilities = scored.select("label", vector_to_array("probability")[1]).toPandas().to_numpy(float).T
    result.write_text(f"{trained} {normalized_entropy(labels, probabilities)}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
