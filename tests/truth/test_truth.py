"""With default settings, on logs whose truth is known: the report holds on later rows, and so does the model."""

import numpy as np
import pytest

from gbdtlr_spark import Scorer
from tests.truth.worlds import WORLDS, World, normalized_entropy


def judged(world):
    """The run's record, the log, and the future's true and predicted probabilities."""
    log, future = world.draw()
    fitted = world.fit(log)
    predicted = Scorer(fitted.model).predict_proba(future.drop(columns=["p", "y"]))[:, 1]
    truth, times = future.p.to_numpy(), world.oversampling
    if times > 1:  # nothing in the log tells its true rate, so the future is oversampled too
        rows = np.random.default_rng(0).choice(len(truth), 20_000, p=(mass := 1 + (times - 1) * truth) / mass.sum())
        truth, predicted = (times * truth / mass)[rows], predicted[rows]
    return fitted.record, log, truth, predicted


@pytest.mark.parametrize("name", WORLDS)
def test_the_report_and_the_model_hold_on_later_rows(name):
    world = WORLDS[name]
    record, log, truth, predicted = judged(world)
    real, reported = normalized_entropy(truth, predicted), record.metrics["normalized_entropy"]
    rate = np.average(log.y, weights=log.get("w"))
    events = world.rows * min(rate, 1 - rate) / (20 if world.users == "one label" else world.oversampling)
    luck = 1 / np.sqrt(events)  # about the standard error of the log's own rate, and of the NE of a seventh of it

    assert abs(real - reported) < 0.015 + 3 * luck + 0.08 * world.shocks + 0.03 * world.drift
    unknowable = (
        0.4 * world.shocks + 0.05 * world.drift + 0.08 * world.new_ids
    )  # twice the sd of the future's mean effect
    assert abs(np.log(predicted.mean() / truth.mean())) < 0.02 + 3 * luck + unknowable
    assert real < normalized_entropy(truth, np.full(len(truth), rate)) + 0.002 + luck**2
    if world.signal and events > 1_000 and not (world.shocks or world.new_ids):  # whose effects no model can know
        assert 1 - real > 0.7 * (1 - normalized_entropy(truth, truth))


def real_entropy(world):
    _, _, truth, predicted = judged(world)
    return normalized_entropy(truth, predicted)


@pytest.fixture(scope="module")
def plain():
    return real_entropy(World())


@pytest.mark.parametrize("order", ["y", "site", "b", "shuffled"])
def test_the_order_of_a_file_does_no_harm(plain, order):
    assert real_entropy(World(order=order)) < plain + 0.004


def test_a_history_list_costs_nothing():
    with_list, without = (real_entropy(World(users=users, clock="date")) for users in ("history", "effects"))
    assert with_list < without + 0.004


def test_old_rows_fade_only_where_the_log_drifts():
    drifting, steady = (World(rows=30_000, drift=drift, clock="date").fit().record for drift in (1.5, 0.0))
    assert drifting.half_life < 0.5
    assert steady.half_life is None or steady.half_life > 0.5
