"""The jars that the platform tests need, fetched by Spark's own Ivy. The package itself needs none of them.

python -m scripts.platforms.jars [PART...]      (default: all that this version of Spark has)
"""

import os
import subprocess
import sys
from pathlib import Path

import pyspark

SPARK_JARS = Path(pyspark.__path__[0], "jars")
FOLDER = Path(os.environ.get("GBDTLR_JARS", Path(__file__).resolve().parents[2] / ".jars"))

# By Spark's version, since each must match Spark or the Hadoop client that it ships.
_COORDINATES = {
    "3.5": {
        "delta": ["io.delta:delta-spark_2.12:3.3.3", "io.delta:delta-storage:3.3.3"],
        "iceberg": ["org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.1"],
    },
    "4.3": {
        "hadoop": [
            "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
            "org.junit.jupiter:junit-jupiter-api:5.13.3",
            "org.opentest4j:opentest4j:1.3.0",
            "org.bouncycastle:bcprov-jdk18on:1.82",
            "org.bouncycastle:bcpkix-jdk18on:1.82",
            "org.bouncycastle:bcutil-jdk18on:1.82",
        ],
        "s3": [
            "org.apache.hadoop:hadoop-aws:3.5.0",
            "software.amazon.awssdk:bundle:2.35.4",
            "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1",
        ],
        "kafka": [  # the connector
            "org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0",
            "org.apache.spark:spark-token-provider-kafka-0-10_2.13:4.3.0",
            "org.apache.kafka:kafka-clients:4.4.0",
            "org.apache.commons:commons-pool2:2.12.1",
        ],
        "broker": [  # Kafka's, beside the libraries that Spark has too
            "org.apache.kafka:kafka_2.13:4.4.0",
            *(
                f"org.apache.kafka:kafka-{name}:4.4.0"
                for name in (
                    *("clients", "metadata", "raft", "server", "server-common", "storage", "storage-api", "tools-api"),
                    *("coordinator-common", "group-coordinator", "group-coordinator-api"),
                    *("share-coordinator", "transaction-coordinator"),
                )
            ),
            "com.dynatrace.hash4j:hash4j:0.22.0",
            "com.fasterxml.jackson.datatype:jackson-datatype-jdk8:2.21.7",
            "com.github.ben-manes.caffeine:caffeine:3.2.0",
            "com.google.re2j:re2j:1.8",
            "com.typesafe.scala-logging:scala-logging_2.13:3.9.6",
            "com.yammer.metrics:metrics-core:2.2.0",
            "commons-validator:commons-validator:1.10.1",
            "net.sf.jopt-simple:jopt-simple:5.0.4",
            "net.sourceforge.argparse4j:argparse4j:0.7.0",
            "org.bitbucket.b_c:jose4j:0.9.6",
            "org.hdrhistogram:HdrHistogram:2.2.2",
            "org.pcollections:pcollections:4.0.2",
        ],
        "delta": [
            "io.delta:delta-spark_4.3_2.13:4.5.0",
            *(
                f"io.delta:delta-{name}:4.5.0"
                for name in ("storage", "kernel-api", "kernel-defaults", "kernel-unitycatalog")
            ),
        ],
    },
}
AVAILABLE = _COORDINATES.get(".".join(pyspark.__version__.split(".")[:2]), {})


def fetch(part: str) -> list[Path]:
    return [fetch_jar(*coordinates.split(":")) for coordinates in AVAILABLE[part]]


def fetch_jar(group: str, name: str, version: str) -> Path:
    jar = FOLDER / f"{name}-{version}.jar"
    if not jar.exists():
        [ivy] = SPARK_JARS.glob("ivy-*.jar")
        options = ["-error", "-notransitive", "-confs", "master", "-cache", FOLDER / "ivy" / name, "-symlink"]
        wanted = ["-dependency", group, name, version, "-retrieve", FOLDER / "[artifact]-[revision].[ext]"]
        subprocess.run(
            ["java", "-XX:TieredStopAtLevel=1", "-jar", ivy, *options, *wanted], check=True, stdout=subprocess.DEVNULL
        )
    return jar


if __name__ == "__main__":
    for each in sys.argv[1:] or AVAILABLE:
        print(*fetch(each), sep="\n")
