import gc
import weakref
from importlib import import_module


def test_a_worker_walks_no_imported_object_and_still_frees_cycles(spark):
    def task(_):
        numba = import_module("numba")
        import_module("gbdtlr_spark.spark.frames")

        class Cycle:
            def __init__(self):
                self.itself = self

        gc.collect()
        cycle = weakref.ref(Cycle())
        gc.collect()
        return any(each is vars(numba) for each in gc.get_objects()), cycle() is None

    assert spark.sparkContext.parallelize([0], 1).map(task).collect() == [(False, True)]


def test_the_driver_freezes_nothing():
    import_module("gbdtlr_spark.spark.frames")
    assert not any(type(each).__module__.startswith("gbdtlr_spark") for each in gc.callbacks)
