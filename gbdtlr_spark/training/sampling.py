"""Drawing the sample from the cluster, and fixing the hold-out by what it shows. The rules are in `holdout/`."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.choosing import Evidence, choose_split, event_time
from gbdtlr_spark.holdout.orders import ByTime
from gbdtlr_spark.holdout.repeats import is_summed_log
from gbdtlr_spark.holdout.sample import Drawing, Sample, class_chances, gathered, sample_size
from gbdtlr_spark.holdout.selector import Selector
from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.progress import log
from gbdtlr_spark.report.verdict import how_held_out
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.training.dataset import Dataset
from gbdtlr_spark.tuning.roles import choose_converter
from gbdtlr_spark.values.columns import find_names
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.event_time import TimeReader


def hold_out(dataset: Dataset, time_formats: Mapping[str, str], config: Config) -> tuple[Selector, Sample]:
    """What places the rows of any batch, and the sample that it was chosen from."""
    drawing = _drawing(dataset, config)
    tasks = dataset.batches.joined(at_most=dataset.batches.cores)
    drawn = gathered(tasks.map(drawing).collect())
    training, columns = drawn[0], dataset.columns
    converter = _converter(training, columns.features, time_formats, config)
    are_counts = _are_counts(training, columns.features, drawing, config)
    named_time = columns.time or columns.day
    evidence = Evidence(
        drawn=training,
        chances=drawing.chances(training),
        counts=training.weights if are_counts else np.ones(len(training)),
        rows=int(dataset.rows.sum() - dataset.given_rows.sum() * (not columns.indicator)),
        converter=converter,
        described=[*columns.features, *columns.ids],
        named_time=TimeReader.of(named_time, converter, is_day=not columns.time) if named_time else None,
        group=next(iter(find_names(filter(None, [config.data.group_column]), columns.kept).values()), None),
        has_given=bool(dataset.given_rows.any()),
    )
    time = event_time(evidence)
    split = choose_split(evidence, time, config)
    log.info("  %s", how_held_out(split.method, split.column))
    unit = 1.0 if are_counts else _mean(dataset.weights - dataset.given_weights, dataset.rows - dataset.given_rows)
    given_unit = 1.0 if are_counts else _mean(dataset.given_weights, dataset.given_rows)
    conversion = _conversion_time(dataset, time)
    delays = _delays(dataset, evidence, time, conversion) if time and conversion else None
    selector = Selector(split, converter, are_counts, unit, given_unit, time, delays, conversion)
    is_plain = are_counts or config.linear.l2 != "auto"
    return selector, Sample.of(
        drawn, drawing, selector, np.ones(len(dataset.labels)) if is_plain else _balance(dataset)
    )


def _balance(dataset: Dataset) -> np.ndarray:
    """What gives each class a mean weight of 1.

    Where one kept negative weighs for fifty, a fit pushes down the very rows that it has, and overrates all others.
    An offset says the same of the base rate without that bias.
    """
    rows, weights = dataset.rows - dataset.given_rows, dataset.weights - dataset.given_weights
    return np.divide(rows * _mean(weights, rows), weights, np.ones(len(rows)), where=rows > 0)


def _mean(weights: np.ndarray, rows: np.ndarray) -> float:
    return float(weights.sum() / rows.sum()) if rows.any() else 1.0


def _drawing(dataset: Dataset, config: Config) -> Drawing:
    size = sample_size(dataset.values_per_row) if config.sampling.rows == "auto" else config.sampling.rows
    training = class_chances(dataset.rows - dataset.given_rows, size)
    return Drawing(training, class_chances(dataset.given_rows, size * config.data.validation_share), config.seed)


def _converter(drawn: Batch, features: list[str], time_formats: Mapping[str, str], config: Config) -> Converter:
    if config.data.split == "random":  # then a time is a feature like any other
        config = config.updated({"data.time_column": None})
    return choose_converter({name: drawn.values[name] for name in features}, time_formats, config)


def _are_counts(drawn: Batch, features: list[str], drawing: Drawing, config: Config) -> bool:
    column, setting = config.data.weight_column, config.data.weights
    if not column or setting == "importance":
        return False
    if setting == "counts" and (drawn.weights != np.rint(drawn.weights)).any():
        raise UserError('data.weights is "counts", but some weights are fractions. Round them, or use "importance".')
    are_counts = setting == "counts" or is_summed_log(drawn, tuple(features), drawing.training)
    if are_counts:
        log.info("  %r is read as counts of identical rows", column)
    return are_counts


def _conversion_time(dataset: Dataset, time: ByTime | None) -> ByTime | None:
    name = dataset.columns.conversion_time
    if not name:
        return None
    if time is None or len(dataset.labels) > 2:
        raise UserError(
            "data.conversion_time_column needs two classes, and the time of each event. Name that with "
            "data.time_column, or remove the setting."
        )
    return ByTime(time.reader.renamed(name))


def _delays(dataset: Dataset, evidence: Evidence, time: ByTime, conversion: ByTime) -> Delays:
    drawn = evidence.drawn
    cutoff = dataset.batches.map(partial(map, partial(_latest, time, conversion))).reduce(max)
    assert cutoff is not None
    weights = drawn.weights / evidence.chances
    return Delays.estimate(time.times(drawn), conversion.times(drawn), drawn.labels, weights, cutoff)


def _latest(time: ByTime, conversion: ByTime, batch: Batch) -> float:
    """The latest event or conversion of the training rows."""
    if batch.given.all():
        return -np.inf
    times = np.where(batch.labels == 1, np.maximum(time(batch), conversion(batch)), time(batch))
    return float(times[~batch.given].max())
