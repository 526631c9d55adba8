"""The one update: its arithmetic, and that new rows make a model better however they are cut into batches."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from gbdtlr_spark import Learner, Scorer
from gbdtlr_spark.learning.posterior import Posterior
from gbdtlr_spark.learning.prior import Prior
from gbdtlr_spark.learning.slots import ABSENT, SlotIndex
from gbdtlr_spark.training import refresh
from tests.learning.logs import SETTINGS, WEEK, first_week, hours, learned, loss, refreshed
from tests.truth.worlds import WORLDS, World, fit_rows, normalized_entropy


def in_columns(weights, values, columns):
    return pd.Series(values[:, 0], weights.columns, float).reindex(columns, fill_value=0).to_numpy()


def test_a_step_is_the_laplace_approximation_that_scipy_finds():
    model, rows = first_week().model, hours(WEEK, WEEK + 5).assign(ad=lambda rows: rows.ad.replace("a1", "new"))
    matrix = model.layout.matrix(model.converter.rows(model.converter.converted(pa.table(rows))))
    narrow, columns = matrix.narrowed(model.layout.first_bucket)
    x, y, prior, dense = narrow.tocsr(), rows.y.to_numpy(), Prior.of(model), model.layout.first_bucket
    means = in_columns(model.weights, model.weights.coefficients, columns)
    evidence = in_columns(model.weights, model.weights.precision, columns)
    hashed = prior.hashed[model.layout.encoder.hashed.feature_of(columns[dense:] - dense)]
    precision = np.append(prior.dense + prior.overlap * evidence[:dense], hashed + evidence[dense:])

    def objective(w):
        margins, pull = x @ w, precision * (w - means)
        return np.logaddexp(0, margins).sum() - y @ margins + pull @ (w - means) / 2, x.T @ (expit(margins) - y) + pull

    best = minimize(objective, means, jac=True, method="L-BFGS-B", tol=1e-14).x
    posterior = Posterior(model)
    posterior.learn_matrix(matrix, y, np.ones(len(y)))
    weights, _ = posterior.weights()
    found, p = in_columns(weights, weights.coefficients, columns), expit(x @ best)
    assert np.linalg.norm(found - best) < 0.05 * np.linalg.norm(best - means)
    assert in_columns(weights, weights.precision, columns) == pytest.approx(evidence + x.T @ (p * (1 - p)), rel=0.02)


def test_variances_grow_with_time_and_not_with_the_number_of_steps():
    def precisions(*waits):
        posterior = Posterior(replace(model, learning=replace(model.learning, rates=(1.0, 1.0, 1.0))))
        for periods in waits:
            posterior.wait(periods)
            weights, _ = posterior.weights()
            posterior = Posterior(replace(posterior.model, weights=weights))
        return weights.precision[weights.columns >= model.layout.first_bucket]

    model = first_week().model
    assert precisions(*[0.1] * 5) == pytest.approx(precisions(0.5), rel=1e-4)
    assert (precisions(0.5) < 0.61 * precisions(0.0)).all()
    assert precisions(50.0) == pytest.approx(0, abs=1e-6)


def test_slots_are_those_of_a_dict():
    index, known, random = SlotIndex(), {}, np.random.default_rng(0)
    for size in (3, 500, 20, 5000):
        columns = random.integers(3000, size=size) * 4096
        assert index.found(columns).tolist() == [known.get(each, ABSENT) for each in columns]
        distinct, slots, places = index.placed(columns)
        assert slots[places].tolist() == [known.setdefault(each, len(known)) for each in columns]
        assert distinct.tolist() == list(dict.fromkeys(columns))


@pytest.mark.parametrize(("drift", "timed"), [(0.0, True), (0.4, True), (0.4, False)])
def test_the_result_hardly_depends_on_the_batches(drift, timed):
    model, day, later = (
        first_week(drift, timed).model,
        hours(WEEK, WEEK + 24, drift),
        hours(WEEK + 24, WEEK + 26, drift, 5000),
    )
    losses = [loss(learned(model, day, batches), later) for batches in (1, 6, 240)]
    assert np.ptp(losses) < 0.004
    assert max(losses) < loss(Scorer(model), later) - (0.008 if drift else -0.0005)


def test_training_finds_drift_only_where_there_is_some():
    calm, drifting = (first_week(drift).model.learning.rates for drift in (0.0, 0.4))
    assert max(calm[1:]) == 0 < max(drifting[1:])


@pytest.mark.parametrize(
    "name", [name for name, world in WORLDS.items() if world.oversampling == 1 and world.rows <= 50_000]
)
def test_updating_is_never_worse_than_not(name):
    """Oversampled logs are left out, since their future is not oversampled: updating wins there for that reason."""
    world = WORLDS[name]
    log, future = world.draw()
    model, future = world.fit(log).model, future.assign(w=1.0)[:20_000]
    never = normalized_entropy(future.p, Scorer(model).predict_proba(future)[:, 1])
    for batches in (5, 60):
        learner, predicted = Learner(model), []
        for part in np.array_split(np.arange(len(future)), batches):
            predicted.append(learner.predict_proba(future.iloc[part])[:, 1])
            learner.partial_fit(future.iloc[part])
        assert normalized_entropy(future.p, np.concatenate(predicted)) < never + 0.002


def test_a_few_rows_move_the_base_rate_little():
    world = World(rows=30_000, base=-4.3)
    log, future = world.draw()
    model = world.fit(log).model
    quiet = refreshed(model, future[:300].assign(y=0)).model
    before, after = (Scorer(each).predict_proba(future)[:, 1].mean() for each in (model, quiet))
    assert 0.9 * before < after < before


def test_a_change_of_the_base_rate_is_followed_though_training_saw_none():
    rows = hours(WEEK, WEEK + 96)
    rows["y"] &= np.random.default_rng(0).random(len(rows)) < 0.5
    predicted = learned(first_week().model, rows, 96).predict_proba(rows)[:, 1]
    assert predicted.mean() == pytest.approx(rows.y.mean(), rel=0.2)


def test_the_cluster_the_driver_and_a_learner_agree(monkeypatch):
    model, rows = first_week(0.4).model, hours(WEEK, WEEK + 24, 0.4)
    on_driver = refreshed(model, rows)
    monkeypatch.setattr(refresh, "LOCAL_VALUES", 0)
    on_cluster = refreshed(model, rows)
    wanted = learned(model, rows).predict_proba(rows)
    for each in (on_driver, on_cluster):
        assert Scorer(each.model).predict_proba(rows) == pytest.approx(wanted, abs=1e-9)
        assert each.model.learning.rows == model.learning.rows + len(rows)


def test_three_classes_and_lists_are_learned():
    def draw(seed, tags):
        random = np.random.default_rng(seed)
        tag = random.choice(tags, 2000)
        y = np.where(random.random(2000) < 0.8, tag % 3, random.integers(3, size=2000))
        return pd.DataFrame({"tags": [[f"t{each}", "common"] for each in tag], "y": y})

    model, new = fit_rows(draw(0, range(9)), SETTINGS).model, draw(1, range(9, 18))
    learner = learned(model, new, 10)
    assert (
        (learner.predict_proba(new).argmax(axis=1) == new.y).mean() > 0.8 > (Scorer(model).predict(new) == new.y).mean()
    )
    assert Scorer(learner.model).predict_proba(new) == pytest.approx(learner.predict_proba(new))
    assert (Scorer(learner.model).margin_std(new) < Scorer(model).margin_std(new)).all()


def test_a_sparse_model_stays_sparse_and_still_learns_a_new_id_from_small_batches():
    model = fit_rows(hours(0, WEEK).drop(columns="p"), SETTINGS.updated({"linear.l1": 3e-4})).model
    rows = hours(WEEK, WEEK + 24)
    rows.loc[::40, ["ad", "y"]] = ["new", 1]
    learner = learned(model, rows, 60)
    new, unseen = (learner.predict_proba(rows.assign(ad=ad))[:, 1].mean() for ad in ("new", "unseen"))
    assert new > unseen + 0.1
    assert len(learner.model.weights.columns) < 1.5 * len(model.weights.columns)


def test_memory_overrules_the_tuned_rates():
    model, rows = first_week().model, hours(WEEK, WEEK + 24)

    def moved(changes):
        return np.abs(Scorer(refreshed(model, rows, changes).model).margins(rows) - Scorer(model).margins(rows)).mean()

    assert moved({"refresh.memory": 0.1}) > 1.5 * moved({})
