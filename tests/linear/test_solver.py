"""The solver against scikit-learn, on the objective of docs/method.md."""

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack
from scipy.special import softmax
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gbdtlr_spark.linear import solver
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.linear.objective import LocalObjective, Penalty
from gbdtlr_spark.linear.solver import Problem, StopReason, solve

PENALTIES = {"l2": (0.0, 1e-3), "l1": (2e-3, 0.0), "elastic net": (1e-3, 1e-3)}


def generated(classes, rows=1500, columns=20):
    random = np.random.default_rng(classes)
    x = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < 0.5)
    x[:, 1] += x[:, 0]
    truth = random.normal(size=(columns, classes)) * (np.arange(columns) < 8)[:, None]
    return x, (x @ truth + np.arange(classes) + random.gumbel(size=(rows, classes))).argmax(axis=1)


def block_of(x, y, weights=None):
    matrix = csr_array(hstack([csr_array(np.ones((len(y), 1))), csr_array(x)]))
    return Block(matrix, np.arange(matrix.shape[1]), y, np.ones(len(y)) if weights is None else weights)


def fit(x, y, l1, l2, outputs=1, weights=None, tolerance=1e-9, max_passes=300):
    block = block_of(x, y, weights)
    problem = Problem(LocalObjective(block), Penalty.uniform(len(block.columns), l2, l1), block)
    return solve(problem, np.zeros((len(block.columns), outputs)), tolerance=tolerance, max_passes=max_passes)


def reference(x, y, l1, l2, tolerance=1e-9):
    method = "saga" if l1 else "newton-cholesky"
    model = LogisticRegression(C=1 / (len(y) * (l1 + l2)), solver=method, tol=tolerance, max_iter=3000, random_state=0)
    if l1:
        model.set_params(l1_ratio=l1 / (l1 + l2))
        if model.get_params().get("penalty") == "l2":  # before scikit-learn 1.8, which would ignore `l1_ratio`
            model.set_params(penalty="elasticnet")
    model.fit(x, y)
    value = log_loss(y, model.predict_proba(x)) + l1 * np.abs(model.coef_).sum() + l2 / 2 * (model.coef_**2).sum()
    return value, model


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_optimum_is_scikit_learns(classes, penalty):
    x, y = generated(classes)
    value, model = reference(x, y, *PENALTIES[penalty])
    solution = fit(x, y, *PENALTIES[penalty], outputs=len(model.coef_))
    assert solution.stop_reason is StopReason.CONVERGED
    assert solution.values[-1] == pytest.approx(value, rel=1e-6)
    assert solution.residual < 1e-4
    if classes == 2:
        assert ((solution.coefficients[1:] == 0) == (model.coef_.T == 0)).all()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_optimum_on_a9a_is_scikit_learns(public_data, penalty):
    x, y = load_svmlight_file(str(public_data / "raw" / "a9a.train.gz"))
    x, y = csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32))), (y > 0).astype(int)
    value, _ = reference(x, y, *PENALTIES[penalty], tolerance=1e-6)
    solution = fit(x, y, *PENALTIES[penalty], tolerance=1e-7)
    assert solution.values[-1] == pytest.approx(value, rel=1e-5)
    assert solution.passes <= 40


def test_two_class_softmax_is_the_binary_model():
    x, y = generated(2)
    binary, soft = fit(x, y, 0, 1e-3, tolerance=1e-13), fit(x, y, 0, 2e-3, outputs=2, tolerance=1e-13)  # W = ±w/2
    block = block_of(x, y)
    expected = class_probabilities(block.margins(binary.coefficients))
    np.testing.assert_allclose(softmax(block.margins(soft.coefficients), axis=1), expected, atol=1e-5)


def test_a_weight_of_two_is_a_repeated_row():
    x, y = generated(2)
    weighted = fit(x, y, 0, 1e-3, weights=1.0 + (np.arange(len(y)) < 400))
    repeated = fit(np.vstack([x, x[:400]]), np.append(y, y[:400]), 0, 1e-3)
    np.testing.assert_allclose(weighted.coefficients, repeated.coefficients, atol=1e-8)


def test_strong_l1_leaves_only_the_intercept():
    x, y = generated(2)
    solution = fit(x, y, 10.0, 0.0)
    assert not solution.coefficients[1:].any()
    assert solution.coefficients[0, 0] == pytest.approx(np.log(y.mean() / (1 - y.mean())), abs=1e-4)


def test_separable_rows_end_cleanly():
    x, _ = generated(2)
    solution = fit(x, (x[:, 0] > 0.1).astype(int), 0.0, 0.0)
    assert solution.stop_reason is StopReason.SEPARABLE
    assert np.isfinite(solution.coefficients).all()


def test_columns_of_any_scale_converge():
    x, y = generated(2)
    scaled = fit(x * np.logspace(-6, 6, x.shape[1]), y, 0.0, 0.0)
    assert scaled.values[-1] == pytest.approx(fit(x, y, 0.0, 0.0).values[-1], rel=1e-7)


def test_running_out_of_passes_is_not_convergence():
    solution = fit(*generated(2), 0.0, 1e-3, max_passes=2)
    assert (solution.stop_reason, solution.passes, solution.converged) == (StopReason.PASS_LIMIT, 2, False)


@pytest.mark.parametrize("factor", [0.0, 1e-14, -1.0, np.nan], ids=["no step", "a tiny step", "uphill", "NaN"])
@pytest.mark.parametrize(("penalty", "function"), [("l1", "proximal_direction"), ("l2", "smooth_direction")])
def test_a_failed_step_is_not_convergence(monkeypatch, penalty, function, factor):
    x, y = generated(2)
    correct = getattr(solver, function)
    monkeypatch.setattr(solver, function, lambda *arguments: factor * correct(*arguments))
    assert not fit(x, y, *PENALTIES[penalty], max_passes=3).converged
    solution = fit(x, y, *PENALTIES[penalty])
    assert solution.converged
    assert solution.values[-1] == pytest.approx(reference(x, y, *PENALTIES[penalty])[0], rel=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_tolerance_of_zero_stops_at_rounding_error(penalty):
    solution = fit(*generated(2), *PENALTIES[penalty], tolerance=0.0)
    assert solution.converged
    assert solution.residual < 1e-7
