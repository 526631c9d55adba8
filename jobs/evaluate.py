"""`spark-submit jobs/evaluate.py` takes the arguments of `gbdtlr evaluate`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
