"""`spark-submit jobs/registry.py` takes the arguments of `gbdtlr registry`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["registry", *sys.argv[1:]])
