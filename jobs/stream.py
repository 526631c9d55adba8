"""`spark-submit jobs/stream.py` takes the arguments of `gbdtlr stream`."""

import sys

from gbdtlr_spark.cli.main import main

if __name__ == "__main__":
    main(["stream", *sys.argv[1:]])
