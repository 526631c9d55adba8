"""`spark-submit jobs/train.py` takes the arguments of `gbdtlr train`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
