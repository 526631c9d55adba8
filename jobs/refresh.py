"""`spark-submit jobs/refresh.py` takes the arguments of `gbdtlr refresh`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["refresh", *sys.argv[1:]])
