"""Where conversions come late, the rows' weights go by the mean rate at first, and then by a model's probabilities."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from scipy.special import expit

from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.training.examples import AllExamples


def reweighted(examples: AllExamples, model: Model, delays: Delays, caches: ExitStack) -> AllExamples:
    shared = caches.enter_context(examples.both.broadcast(Predictor(model)))
    return replace(examples, both=examples.both.map(partial(_reweighted, shared, delays)))


def _reweighted(shared: Callable[[], Predictor], delays: Delays, parts: Iterable[Examples]) -> Iterator[Examples]:
    for examples in parts:
        known, probabilities = examples.observations, expit(shared().margins(examples.rows)[:, 0])
        weights = delays.corrected(known.labels, known.plain_weights, known.times, probabilities)
        yield replace(examples, observations=replace(known, weights=weights))
