"""`spark-submit jobs/daily.py` takes the arguments of `gbdtlr daily`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["daily", *sys.argv[1:]])
