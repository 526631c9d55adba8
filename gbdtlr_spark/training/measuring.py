"""A model's metrics on cached rows, by the predictor that serves it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.training_only import blanked
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.spark.partitions import Partitions


def measured(model: Model, examples: Partitions[Examples]) -> MetricsAccumulator:
    tasks = examples.joined(at_most=examples.cores)
    with tasks.broadcast(Predictor(model)) as shared:
        sums = tasks.map(partial(_sums, shared)).reduce(MetricsAccumulator.merge)
    assert sums is not None
    return sums


def _sums(shared: Callable[[], Predictor], parts: Iterable[Examples]) -> Iterator[MetricsAccumulator]:
    for examples in parts:
        predictor, observations = shared(), examples.observations
        margins = predictor.margins(blanked(examples.rows, predictor.encoder))
        yield MetricsAccumulator.of(margins, observations.labels, observations.weights, counts=observations.counts)
