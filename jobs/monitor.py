"""`spark-submit jobs/monitor.py` takes the arguments of `gbdtlr monitor`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["monitor", *sys.argv[1:]])
