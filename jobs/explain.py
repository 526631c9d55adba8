"""`spark-submit jobs/explain.py` takes the arguments of `gbdtlr explain`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["explain", *sys.argv[1:]])
