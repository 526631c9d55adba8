"""`spark-submit jobs/backtest.py` takes the arguments of `gbdtlr backtest`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["backtest", *sys.argv[1:]])
