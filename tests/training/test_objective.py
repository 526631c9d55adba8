from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from threading import Event

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from gbdtlr_spark.linear.objective import LocalObjective
from gbdtlr_spark.spark import partitions
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.training import objective
from gbdtlr_spark.training.job import Job
from tests.linear.test_gradient_sum import random_block


@pytest.mark.parametrize("direct_bytes", [2**26, 300], ids=["to the driver", "by ranges of columns"])
def test_distributed_sums_are_the_local_ones(spark, monkeypatch, direct_bytes):
    monkeypatch.setattr(objective, "DIRECT_BYTES", direct_bytes)
    block, w = random_block(3)
    blocks = Partitions.of(
        spark.range(60, numPartitions=6), lambda batches: [block.take(each["id"].to_numpy()) for each in batches]
    )
    monkeypatch.setattr(partitions._Classic, "cores", 6)
    with ExitStack() as caches:
        blocks = caches.enter_context(blocks.cached())
        found = objective.DistributedObjective(blocks, objective.used_columns(blocks, 7), caches)(w, True)
    expected = LocalObjective(block)(w, True)
    assert (found.weight, found.loss) == pytest.approx((expected.weight, expected.loss))
    np.testing.assert_allclose([found.gradient, found.hessian], [expected.gradient, expected.hessian])


def test_fits_side_by_side_give_blas_its_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def wait(started, may_end):
        started.set()
        may_end.wait(60)
        return threads()

    with Job() as one, Job() as other, ThreadPoolExecutor(2) as pool:
        before, running = threads(), []
        for job in (one, other):
            started, may_end = Event(), Event()
            running.append((pool.submit(job.together, partial(wait, started, may_end), list), may_end))
            started.wait(60)
        found = [may_end.set() or future.result()[0] for future, may_end in running]  # the first to start ends first
        assert (found[0], threads()) == ({1}, before)
