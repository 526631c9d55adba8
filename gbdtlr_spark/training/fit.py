"""Training, top to bottom: scan, hold-out, features, trees, leaves, gradient sums, model."""

from functools import partial

from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.value import Model, Weights
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.container import container_gb
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.training.boosting.backends import backend_named
from gbdtlr_spark.training.boosting.rounds import boost
from gbdtlr_spark.training.checkpoint import resumed_or_grown
from gbdtlr_spark.training.dataset import scan
from gbdtlr_spark.training.describe import Training, described
from gbdtlr_spark.training.examples import AllExamples
from gbdtlr_spark.training.job import Job
from gbdtlr_spark.training.late_labels import reweighted
from gbdtlr_spark.training.linear_fits import fit_on_all_rows, fit_without_held_rows
from gbdtlr_spark.training.linear_stage import LinearStage
from gbdtlr_spark.training.record import Fitted
from gbdtlr_spark.training.sampling import hold_out
from gbdtlr_spark.training.statistics import count_statistics
from gbdtlr_spark.tuning.features import choose_features
from gbdtlr_spark.tuning.tuner import Tuner


def fit_model(table: Table, config: Config, resume_in: Folder | None = None, validation: Table | None = None) -> Fitted:
    """`resume_in` keeps the finished trees for a rerun. `validation` has the user's own validation rows."""
    backend = backend_named(config.trees.backend, table)
    memory_gb = container_gb()
    with Job() as job:
        with job.stage("scan", "reading the rows"):
            dataset = scan(table, config, job.caches, validation)

        with job.stage("sample", f"drawing from {dataset.rows.sum():,.0f} rows of {dataset.width:,} columns"):
            selector, sample = hold_out(dataset, table.time_formats, config)
            split = selector.split

        with job.stage("crosses", "choosing bins, crosses and target statistics"):
            examples, features = job.together(
                lambda: AllExamples.of(dataset.batches, selector, job.caches),
                lambda: choose_features(sample, config, selector.future_column(config.data.split), memory_gb),
            )
            counted = count_statistics(examples.both, features.encoder)
            encoder = counted.in_training
            may_fade = split.has_ages and not selector.delays  # else only the least complete labels would count
            tuner = Tuner(sample, features, config.linear, may_fade)

        with job.stage("trees", "growing trees"):
            grow = partial(boost, examples.side(held=False), sample, features, encoder, backend, config)
            trees, linear = job.together(
                lambda: resumed_or_grown(resume_in, config, examples.totals.checksum, sample, grow),
                tuner.without_trees,
            )
            layout = Layout(encoder, trees.forest)

        with job.stage("encode", "mapping every row to its leaves"):
            stage, hybrid = job.together(
                lambda: LinearStage(examples, layout, sample.classes, config, job.caches),
                lambda: tuner.with_trees(layout, trees.leaf_values, trees.share, linear),
            )

        with job.stage("tune", "choosing penalties"):
            regression = stage.without_held(sample, hybrid.fit)
            chosen = tuner.on_all_rows(regression, hybrid.chosen)

        with job.stage("validate", f"fitting {len(stage.columns):,} weights without the held-out rows"):
            validated = fit_without_held_rows(stage, regression, chosen, sample, config)

        with job.stage("linear", "fitting on all rows"):
            if selector.delays:
                weights = Weights.nonzero(stage.columns, validated.coefficients, validated.precision)
                first = Model(layout, dataset.labels, weights, chosen.regularization, config.remembered())
                examples = reweighted(examples, first, selector.delays, job.caches)
                stage = LinearStage(examples, layout, sample.classes, config, job.caches)
                regression = stage.without_held(sample, hybrid.fit)
            final = fit_on_all_rows(stage, regression, validated, sample, split, hybrid.fit.whole_block, config)

        with job.stage("report", "measuring the model on the held-out rows"):
            training = Training(
                config, dataset, selector, sample, examples, features, counted, trees, linear, stage, validated, final
            )
            return described(training, job)
