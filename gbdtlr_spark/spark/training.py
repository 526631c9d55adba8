"""Training, from a DataFrame of raw columns to the model value."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame

from gbdtlr_spark.linear.objective import Penalty
from gbdtlr_spark.model.store import Folder
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.backends import backend_named
from gbdtlr_spark.spark.checkpoint import Checkpoint
from gbdtlr_spark.spark.examples import prepare_examples
from gbdtlr_spark.spark.failures import fitting
from gbdtlr_spark.spark.linear_stage import check_fits, linear_stage
from gbdtlr_spark.spark.progress import Stages, log
from gbdtlr_spark.spark.roles import choose_columns
from gbdtlr_spark.spark.runs import Fitted, describe_run
from gbdtlr_spark.spark.sampling import draw_sample
from gbdtlr_spark.spark.sparsity import walk_l1_path
from gbdtlr_spark.tuning.boosting import boost
from gbdtlr_spark.tuning.design import Designer
from gbdtlr_spark.tuning.sample import sample_size


def fit_model(frame: DataFrame, config: Config, resume_in: Folder | None = None) -> Fitted:
    """`resume_in` keeps the finished trees for a rerun."""
    with fitting(frame):
        return _fit(frame, config, resume_in, Stages())


def _fit(frame: DataFrame, config: Config, resume_in: Folder | None, stages: Stages) -> Fitted:
    backend = backend_named(config.trees.backend, frame.sparkSession)
    with stages("check", "counting labels"):
        examples = prepare_examples(frame, choose_columns(frame, config), config)

    with stages("sample", f"{examples.rows:,} rows, {len(examples.columns):,} feature columns"):
        size = sample_size(examples.columns) if config.sampling.rows == "auto" else config.sampling.rows
        sample, examples = draw_sample(examples, size, config.sampling.negative_rate)
        designer = Designer(sample, config, examples.rows, float(examples.targets.weights.sum()))
        check_fits(designer.fewest_weights * designer.outputs, config.linear)
        checkpoint = resume_in and Checkpoint(resume_in, config, examples, sample)

    with ThreadPoolExecutor(1) as pool:  # the driver would otherwise idle while the trees grow
        without_trees = pool.submit(designer.without_trees)
        with stages("trees", f"growing trees on {sample.fit_rows:,} rows"):
            trees = resumed = checkpoint.load() if checkpoint else None
            if trees is None:
                trees = boost(sample, designer.plain_encoder, config.trees, backend, config.seed)
                if checkpoint:
                    checkpoint.save(trees)
            else:
                log.info("  reusing the trees of an unfinished run with the same rows and settings")
        with stages("tune", "choosing crosses and penalties"):
            linear = without_trees.result()
            design = designer.with_trees(linear, trees)

    with linear_stage(examples, sample, design.layout, config, stages) as stage:
        l1 = 0.0 if config.linear.l1 == "auto" else config.linear.l1 * stage.weight
        path: list[dict[str, float]] = []

        def penalty(l1: float, weight: float) -> Penalty:
            return replace(design.strengths, l1=l1).penalty(design.layout, stage.columns, design.boosted, weight)

        with stages("validate", f"fitting {len(stage.columns):,} weights without the held-out rows"):
            validated = stage.validate(
                partial(penalty, l1), stage.blocks.used.gather(design.columns, design.coefficients)
            )
            if config.linear.l1 == "auto" and stage.has_held_rows:
                l1, validated, path = walk_l1_path(stage, penalty, validated, sample.unit)
        with stages("linear", "fitting on all rows"):
            final = stage.finish(partial(penalty, l1), validated.solution.coefficients)

    strengths = replace(design.strengths, l1=l1)
    model = Model(design.layout, examples.targets.labels, stage.weights(final), strengths, config.remembered(), {})
    with stages("describe", "finding the strongest rules"):
        run = describe_run(model, examples, sample, linear.columns, validated, final)
    run["trees"] |= {
        "backend": config.trees.backend,
        "depth": trees.forest.depth,
        "step": config.trees.step,
        "resumed": bool(resumed),
    }
    return Fitted(
        model, {"command": "train"} | run | {"parts": design.parts, "l1_path": path, "stages": stages.seconds}
    )
