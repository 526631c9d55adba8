"""Which labels reach what. Each test changes some labels, and looks at what must stay as it was."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer
from gbdtlr_spark.features.statistics import OF_LABEL
from gbdtlr_spark.training import sampling
from gbdtlr_spark.training.dataset import scan
from gbdtlr_spark.training.examples import AllExamples
from gbdtlr_spark.training.statistics import count_statistics
from gbdtlr_spark.tuning.features import choose_features
from tests.in_memory import table_of
from tests.truth.worlds import World, fit_rows


def prepared(log, config):
    """Training, up to the trees: the sample, its features, and all rows."""
    caches = ExitStack()
    dataset = scan(table_of(pa.Table.from_pandas(log, preserve_index=False), 3), config, caches)
    selector, sample = sampling.hold_out(dataset, {}, config)
    features = choose_features(sample, config, selector.future_column("auto"), None)
    return sample, features, AllExamples.of(dataset.batches, selector, caches)


def inputs_by_position(log, config, encoder):
    """The tree inputs of each row of the log, with statistics counted from its labels; and each row's place."""
    sample, _, examples = prepared(log, config)
    inputs = count_statistics(examples.both, encoder).in_training.tree_codes(sample.all.rows)
    order = np.argsort(sample.positions, kind="stable")
    return inputs[:, order], sample.observations.places[order]


def repeating_log():
    """Equal rows come again on other days, with either label."""
    ad, site, day = np.random.default_rng(0).integers([[50], [40], [7]], size=(3, 6000))
    y = np.random.default_rng(1).random(6000) < 0.1 + 0.6 * ((ad * site) % 3 == 0)
    return pd.DataFrame({"ad_id": ad, "site_id": site, "day": 20260301 + day, "y": y.astype(int)})


@pytest.mark.parametrize("kind", ["position", "dates, shuffled", "equal rows across days", "copies, shuffled"])
def test_a_label_reaches_only_the_inputs_of_later_rows(kind):
    world = {
        "dates, shuffled": World(rows=4000, clock="date", order="shuffled"),
        "copies, shuffled": World(rows=1500, copies=4, order="shuffled"),
    }.get(kind, World(rows=4000))
    log, config = world.draw()[0], world.settings
    if "equal" in kind:
        log, config = repeating_log(), config.updated({"window.column": "day"})
    encoder = prepared(log, config)[1].encoder
    assert (encoder.statistics.numbers == OF_LABEL).any()
    before, places = inputs_by_position(log, config, encoder)
    middle = np.sort(places)[len(places) // 2]
    for changed in (places == middle, (places >= middle) & (places < 1), places >= 1):
        after, places_after = inputs_by_position(log.assign(y=log.y ^ changed), config, encoder)
        np.testing.assert_array_equal(places_after, places)
        not_later = places <= places[changed].min() if (places[changed] < 1).any() else slice(None)
        np.testing.assert_array_equal(after[:, not_later], before[:, not_later])
    assert (inputs_by_position(log.assign(y=log.y ^ (places < middle)), config, encoder)[0] != before).any()


def test_copies_of_a_row_share_their_place():
    world = World(rows=1500, copies=4, row_id=True, order="shuffled")
    log = world.draw()[0]
    sample, _, _ = prepared(log, world.settings)
    places = pd.Series(sample.observations.places).groupby(log.a.to_numpy()[sample.positions])
    assert (places.nunique() == 1).all()


def test_held_out_labels_choose_only_the_number_of_trees_and_the_hyperparameters():
    world = World(rows=4000, users="effects", clock="date")
    log = world.draw()[0]
    fixed = {"trees.count": 30, "linear.l2": 1e-3}
    first = world.fit(log, fixed)
    is_held = np.arange(len(log)) >= len(log) - first.record.metrics["rows"]
    second = world.fit(log.assign(y=np.where(is_held, log.noise > 0, log.y)), fixed)
    for name in ("crosses", "target_statistics", "trees"):
        assert getattr(first.record, name) == getattr(second.record, name)
    assert [each.entropy_alone for each in first.record.columns] == [
        each.entropy_alone for each in second.record.columns
    ]
    for ours, theirs in zip(*(each.model.layout.forest.arrays().values() for each in (first, second)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert first.record.solver.validation_objective == second.record.solver.validation_objective


def test_no_part_is_fitted_on_the_rows_that_judge_it():
    """Every part then predicts the old rate of rows whose rate has fallen."""
    world = World(rows=4000)
    log = world.draw()[0]
    log.loc[3400:, "y"] *= (np.arange(600) % 4 == 0).astype(int)
    parts = world.fit(log, {"trees.count": 30, "linear.l2": 1e-3}).record.parts
    assert len(parts) == 4
    assert min(part["calibration"] for part in parts.values()) > 3


@pytest.mark.parametrize("shaping", [{}, {"data.decreasing": "a"}, {"data.training_only": "site"}])
def test_the_figures_are_those_of_the_model_that_is_served(shaping):
    world = World(users="effects")
    log, future = world.draw()
    given = future.drop(columns="p")[:2000]
    fitted = fit_rows(log, world.settings.updated(shaping | {"trees.count": 30}), validation=given)
    served = log_loss(given.y, Scorer(fitted.model).predict_proba(given.drop(columns="y"))[:, 1])
    assert fitted.record.target_statistics
    assert fitted.record.metrics["log_loss"] == pytest.approx(served, rel=1e-9)
    assert fitted.record.parts["hybrid"]["log_loss"] == pytest.approx(served, rel=1e-9)


def test_the_figures_of_the_latest_rows_are_those_of_serving_the_model_of_the_earlier_ones():
    world = World(rows=4000, users="effects")
    log, fixed = world.draw()[0], {"trees.count": 0, "features.crosses": 4, "linear.l2": 1e-3, "linear.tolerance": 1e-8}
    whole = world.fit(log, fixed).record
    as_strong = fixed | {"linear.l2": 1e-3 * 4000 / 3400}  # on the scale of the summed loss
    earlier = fit_rows(log[:3400], world.settings.updated(as_strong), validation=log[3400:]).record
    assert whole.metrics["log_loss"] == pytest.approx(earlier.metrics["log_loss"], rel=2e-3)


def test_validation_rows_have_a_budget_of_their_own():
    world = World(rows=100_000)
    log, future = world.draw()
    config = world.settings.updated({"sampling.rows": 2000, "trees.count": 2})
    record = fit_rows(log, config, validation=future.drop(columns="p")[:300]).record
    assert record.parts["hybrid"]["rows"] == 300


@pytest.mark.parametrize("as_text", [False, True])
def test_long_lists_shrink_the_sample(as_text):
    items = [[f"item{(row + at) % 5000}" for at in range(500)] for row in range(300)]
    tags = pa.array(["|".join(each) for each in items] if as_text else items)
    config = World().settings.updated({"data.lists": {"tags": "|"}} if as_text else {})
    dataset = scan(table_of({"tags": tags, "y": np.arange(300) % 2}), config, ExitStack())
    assert dataset.values_per_row >= 500
    large = replace(
        dataset, rows=dataset.rows * 1e4, summary=replace(dataset.summary, items=dataset.summary.items * 1e4)
    )
    assert sampling._drawing(large, config).training @ large.rows <= 25_000


def test_the_report_lists_as_tree_inputs_only_columns_that_a_tree_splits_on():
    columns = World().fit(changes={"data.training_only": "a", "trees.count": 10}).record.columns
    assert {each.name: (each.in_trees, each.hashed) for each in columns if each.name in ("a", "b", "site")} == {
        "a": (False, False),
        "b": (True, False),
        "site": (True, True),
    }
