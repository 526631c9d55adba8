"""What each setting of training does, on fits without a JVM."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.cli.summary import summary
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import CHECKPOINT
from gbdtlr_spark.training.fit import fit_model
from tests.clicks import click_table, fit_in_memory, quick
from tests.in_memory import table_of
from tests.truth.worlds import World, fit_rows

TRAIN, TEST = click_table(6000), click_table(4000, seed=1)


def probabilities(model, table=TEST):
    return Scorer(model).predict_proba(table)[:, 1]


def with_column(table, name, values):
    return table.drop([name] if name in table.column_names else []).append_column(name, pa.array(values))


@pytest.fixture(scope="module")
def fitted():
    return fit_in_memory(TRAIN, quick())


def test_the_partitions_change_nothing_also_when_rows_are_sampled():
    config = quick({"trees.backend": "xgboost", "trees.count": 30, "sampling.rows": 1000, "linear.tolerance": 1e-9})
    one, seven = (fit_model(table_of(TRAIN, partitions), config) for partitions in (1, 7))
    np.testing.assert_allclose(probabilities(one.model), probabilities(seven.model), atol=1e-6)
    assert one.record.checksum == seven.record.checksum


def test_a_weight_of_zero_is_no_row_and_the_weights_unit_changes_nothing(fitted):
    padded = pa.concat_tables([TEST, TRAIN])
    weights = np.repeat([0.0, 2.5], [len(TEST), len(TRAIN)])
    weighted = fit_in_memory(with_column(padded, "w", weights), quick({"data.weight_column": "w"}))
    np.testing.assert_allclose(probabilities(weighted.model), probabilities(fitted.model), atol=1e-8)


def test_a_weight_of_two_counts_as_a_repeated_row():
    times = np.where(TRAIN["click"].to_numpy(), 2, 1)
    config = quick({"trees.count": 0, "features.crosses": 0, "linear.l2": 1e-3, "features.bins": 2})
    weighted = fit_in_memory(with_column(TRAIN, "w", times), config.updated({"data.weight_column": "w"}))
    repeated = fit_in_memory(TRAIN.take(np.arange(len(TRAIN)).repeat(times)), config.updated({"data.split": "latest"}))
    assert np.abs(probabilities(weighted.model) - probabilities(repeated.model)).mean() < 0.002


def test_trees_are_reused_only_for_the_same_rows_and_settings(tmp_path):
    unfinished = LocalFolder(tmp_path / "unfinished")
    first = fit_in_memory(TRAIN, quick(), resume_in=unfinished)
    saved = unfinished.read(CHECKPOINT)
    rerun = fit_in_memory(TRAIN, quick(), resume_in=unfinished)
    assert (first.record.trees.resumed, rerun.record.trees.resumed) == (False, True)
    np.testing.assert_array_equal(probabilities(rerun.model), probabilities(first.model))
    for rows, config in (
        (with_column(TRAIN, "bid", pc.add(TRAIN["bid"], 1)), quick()),
        (TRAIN, quick({"trees.depth": 2})),
    ):
        unfinished.write(CHECKPOINT, saved)
        assert not fit_in_memory(rows, config, resume_in=unfinished).record.trees.resumed


def test_the_latest_rows_validate_a_leak_is_called_out_and_so_is_stopping_early(caplog):
    day = np.random.default_rng(0).integers(7, size=len(TRAIN))
    timed = with_column(with_column(TRAIN, "day", day), "paid", TRAIN["click"].to_numpy() * TRAIN["bid"].to_numpy())
    run = fit_in_memory(timed, quick({"data.time_column": "day", "linear.max_passes": 1})).record
    assert (run.validation, run.metrics["rows"]) == ("time", (day == 6).sum())
    assert "day" not in [column.name for column in run.columns]
    assert run.leaks == ["paid"]
    assert run.solver.stop_reason == "pass limit"
    assert "DID NOT CONVERGE" in caplog.text


def test_auto_l1_keeps_the_sparsest_model_near_the_best_and_stores_no_zero():
    users = np.random.default_rng(0).integers(15_000, size=30_000).astype(str)
    sparse = fit_in_memory(with_column(click_table(30_000), "user", users), quick({"linear.l1": "auto"}))
    best = min(point["log_loss"] for point in sparse.record.l1_path)
    assert sparse.record.metrics["log_loss"] <= 1.001 * best
    assert sparse.record.weights["nonzero"] < sparse.record.weights["occurring"] / 4
    assert sparse.model.weights.coefficients.all()


def test_down_sampled_negatives_leave_the_model_calibrated():
    train = click_table(200_000, 2, shift=-6.5)
    fitted = fit_in_memory(train, quick({"sampling.negative_rate": 0.02, "sampling.rows": 20_000}))
    assert fitted.record.metrics["rows"] == pytest.approx(0.15 * 200_000, rel=0.02)
    assert probabilities(fitted.model, train).sum() == pytest.approx(train["click"].to_numpy().sum(), rel=0.02)


def test_negatives_that_the_user_has_down_sampled_and_weighted_leave_the_model_calibrated():
    whole = click_table(400_000, 2, shift=-6.5, ads=range(1000))
    clicks = whole["click"].to_numpy()
    kept = np.flatnonzero((clicks == 1) | (np.random.default_rng(0).random(len(clicks)) < 0.02))
    sampled = with_column(whole.take(kept), "w", np.where(clicks[kept], 1.0, 50.0))
    model = fit_in_memory(sampled, quick({"data.weight_column": "w", "trees.count": "auto"})).model
    assert probabilities(model, whole).sum() == pytest.approx(clicks.sum(), rel=0.08)


def test_crowds_of_equal_rows_are_split_and_sampled_row_by_row():
    site = np.arange(40_000) % 4
    clicks = np.random.default_rng(0).random(40_000) < 0.025 * (1 + site)
    config = quick({"sampling.negative_rate": 0.5, "data.split": "random"})
    fitted = fit_in_memory({"site": site.astype(str), "click": clicks * 1}, config)
    assert fitted.record.metrics["rows"] == pytest.approx(6000, rel=0.05)
    found = probabilities(fitted.model, [{"site": site} for site in range(4)])
    np.testing.assert_allclose(found, [0.025, 0.05, 0.075, 0.1], rtol=0.15)


def test_a_row_id_gets_no_weights(fitted):
    numbered = fit_in_memory(with_column(TRAIN, "request", [f"r{row}" for row in range(len(TRAIN))]), quick())
    assert numbered.record.weights["occurring"] < 2 * fitted.record.weights["occurring"] < 6000
    assert [column.name for column in numbered.record.columns if not column.used] == ["request"]


def test_categories_that_differ_only_in_case_keep_their_own_rates():
    grades = np.repeat(["a", "A"], 1000)
    clicks = np.random.default_rng(0).random(2000) < np.where(grades == "a", 0.9, 0.1)
    model = fit_in_memory({"grade": grades, "click": clicks * 1}, quick()).model
    assert probabilities(model, [{"grade": "a"}, {"grade": "A"}]) == pytest.approx([0.9, 0.1], abs=0.04)


def test_the_summary_tells_what_new_users_will_get_and_a_group_column_measures_it():
    def ratings(users, seed):
        random = np.random.default_rng(seed)
        who, x = random.integers(users, size=9000), random.normal(size=9000)
        margins = x + 1.5 * random.normal(size=users)[who] + random.logistic(size=9000)
        return pa.table({"user": [f"u{seed}-{n}" for n in who], "x": x, "y": (margins > 0) * 1})

    def loss(model):
        p = probabilities(model, new)
        return -np.log(np.where(new["y"].to_numpy(), p, 1 - p)).mean()

    known, new, config = ratings(300, 0), ratings(900, 1), World().settings
    latest, by_user = (fit_rows(known, config.updated(changes)) for changes in ({}, {"data.group_column": "user"}))
    [found] = latest.record.new_ids
    assert latest.record.metrics["log_loss"] < 0.9 * loss(latest.model)
    assert (found.column, found.if_all_new["log_loss"]) == ("user", pytest.approx(loss(latest.model), rel=0.07))
    assert "data.group_column" in summary(latest.record, "out")
    assert by_user.record.metrics["log_loss"] == pytest.approx(loss(by_user.model), rel=0.1)
    assert "Whole values of “user” were held out" in summary(by_user.record, "out")


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_unweighted_validation_rows_serve_whatever_the_unit_of_the_weights(unit):
    config, given = quick({"trees.count": "auto"}), table_of(TEST)
    plain = fit_in_memory(TRAIN, config, validation=given)
    weighted = with_column(TRAIN, "w", np.full(len(TRAIN), unit))
    fitted = fit_in_memory(weighted, config.updated({"data.weight_column": "w"}), validation=given)
    np.testing.assert_allclose(probabilities(fitted.model), probabilities(plain.model), atol=1e-4)


def test_validation_rows_change_no_penalty_that_is_set():
    config = quick({"linear.l2": 0.01, "trees.count": 0, "features.crosses": 0})
    few, many = (fit_in_memory(TRAIN, config, validation=table_of(TEST[:rows])).model for rows in (100, 4000))
    np.testing.assert_allclose(probabilities(few), probabilities(many), atol=1e-6)


def test_validation_rows_from_after_the_last_conversion_keep_their_weight():
    def timed(table, start):
        times = start + np.arange(len(table), dtype=float)
        converted = np.where(table["click"].to_numpy(), times + np.arange(len(table)) % 50, np.nan)
        return with_column(with_column(table, "at", times), "bought", converted)

    config = quick({"data.time_column": "at", "data.conversion_time_column": "bought"})
    record = fit_in_memory(timed(TRAIN, 0), config, validation=table_of(timed(TEST, 10_000))).record
    assert record.metrics["calibration"] == pytest.approx(1, abs=0.05)
