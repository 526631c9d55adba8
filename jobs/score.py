"""`spark-submit jobs/score.py` takes the arguments of `gbdtlr score`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
