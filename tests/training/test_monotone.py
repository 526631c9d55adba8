"""Monotone columns that interact: the guarantee is exact, and little accuracy is lost."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.special import expit
from sklearn.metrics import log_loss

from gbdtlr_spark import Learner, Scorer
from gbdtlr_spark.model.monotone_trees import isotonic, monotone_trees
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import write_model
from tests.truth.worlds import World, fit_rows

SIGNS = {"debt": 1, "arrears": 1, "income": -1, "tenure": -1}
CONFIG = World().settings.updated({"data.increasing": ["debt", "arrears"], "data.decreasing": ["income", "tenure"]})


def loans(rows, seed, sign=1):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 5)), columns=[*SIGNS, "age"]).assign(kind=random.integers(3, size=rows))
    risk = 4 * expit(3 * x.debt) * expit(-3 * x.income) + np.maximum(x.arrears, 0) * (x.kind + (x.tenure < 0))
    margins = sign * (risk + 0.3 * np.sin(3 * x.debt) - 2) + 0.5 * np.abs(x.age) - 1
    x.loc[random.random(rows) < 0.05, "income"] = np.nan
    return x.assign(y=(random.random(rows) < expit(margins)).astype(int))


@pytest.fixture(scope="module")
def fitted():
    return fit_rows(loans(20_000, 0), CONFIG)


@pytest.fixture(scope="module")
def scorers(fitted, tmp_path_factory):
    """As stored, and after learning rows in which every effect is reversed."""
    folder = tmp_path_factory.mktemp("monotone")
    write_model(LocalFolder(folder / "trained"), fitted.files())
    learner = Learner.load(folder / "trained")
    learner.partial_fit(loans(10_000, 1, sign=-1))
    learner.save(folder / "refreshed")
    return [Scorer.load(folder / name) for name in ("trained", "refreshed")]


@given(st.integers(0, 2**32 - 1), st.sampled_from(list(SIGNS)))
def test_the_probability_never_falls(scorers, seed, column):
    rows = loans(20, seed).drop(columns="y")
    grid = rows.loc[rows.index.repeat(300)].assign(**{column: np.tile(np.linspace(-4, 4, 300), 20)})
    for scorer in scorers:
        assert (SIGNS[column] * np.diff(scorer.predict_proba(grid)[:, 1].reshape(20, 300))).min() >= 0


def test_the_columns_interact_as_well_as_in_xgboost_under_the_same_constraints(fitted):
    layout, train, test = fitted.model.layout, loans(20_000, 0), loans(50_000, 2)
    assert monotone_trees(layout.forest, layout.encoder.directions).any()
    peer = xgboost.XGBClassifier(
        n_estimators=300, learning_rate=0.05, max_depth=4, monotone_constraints=SIGNS, n_jobs=1
    )
    theirs = peer.fit(train.drop(columns="y"), train.y).predict_proba(test.drop(columns="y"))
    assert log_loss(test.y, Scorer(fitted.model).predict_proba(test)) < 1.005 * log_loss(test.y, theirs)


@given(st.integers(0, 2**32 - 1))
def test_on_a_chain_the_projection_is_scipys(seed):
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=12), random.uniform(0.1, 5, 12)
    found = isotonic(values, weights, np.array([np.arange(11), np.arange(1, 12)]))
    np.testing.assert_allclose(found, isotonic_regression(values, weights=weights).x, atol=1e-9)


def test_monotone_trees_count_under_a_penalty_that_is_set():
    model = fit_rows(loans(5000, 0), CONFIG.updated({"linear.l2": 1e-3, "trees.count": 20})).model
    assert np.abs(model.dense_weights[model.layout.first_leaf :]).max() > 0.01
