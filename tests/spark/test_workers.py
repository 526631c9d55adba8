import gc
import weakref

import gbdtlr_spark.spark  # noqa: F401


def test_a_worker_walks_no_imported_object_and_still_frees_cycles(spark):
    def task(_):
        import numba

        class Cycle:
            def __init__(self):
                self.itself = self

        gc.collect()
        cycle = weakref.ref(Cycle())
        gc.collect()
        return any(each is vars(numba) for each in gc.get_objects()), cycle() is None

    assert spark.sparkContext.parallelize([0], 1).map(task).collect() == [(False, True)]


def test_the_driver_freezes_nothing():
    assert not any(type(each).__module__.startswith("gbdtlr_spark") for each in gc.callbacks)
