import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.linear.loss import loss_and_gradient, outputs_for, predictions
from gbdtlr_spark.linear.memory import check_memory
from gbdtlr_spark.linear.objective import LocalObjective


def random_block(classes, rows=60, columns=7):
    random = np.random.default_rng(classes)
    x = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < 0.6)
    offsets = random.normal(size=(rows, outputs_for(classes)))
    block = Block(csr_array(x), np.arange(columns), random.integers(classes, size=rows), random.random(rows), offsets)
    return block, random.normal(size=(columns, outputs_for(classes)))


@pytest.mark.parametrize("classes", [2, 4])
def test_gradient_and_curvature_match_finite_differences(classes):
    block, w = random_block(classes)
    objective = LocalObjective(block)
    sums = objective(w, True)
    for place in np.ndindex(w.shape):
        step = np.zeros_like(w)
        step[place] = 1e-5
        above, below = objective(w + step, False), objective(w - step, False)
        assert sums.gradient[place] == pytest.approx((above.loss - below.loss) / 2e-5, abs=1e-6)
        assert sums.hessian[place] == pytest.approx((above.gradient - below.gradient)[place] / 2e-5, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_hessian_product_matches_finite_differences(classes):
    block, w = random_block(classes)
    change = np.random.default_rng(0).normal(size=w.shape)
    above, below = (LocalObjective(block)(w + sign * 1e-6 * change, False).gradient for sign in (1, -1))
    product = block.hessian_product(predictions(block.margins(w)), change)
    np.testing.assert_allclose(product, (above - below) / 2e-6, atol=1e-7)


def test_gradient_sum_is_the_documented_formula():
    block, w = random_block(2)
    x, y = block.matrix.toarray(), 2.0 * block.labels - 1
    expected = ((1 / (1 + np.exp(-y * (x @ w[:, 0]))) - 1) * y) @ x
    plain = Block(block.matrix, block.columns, block.labels, np.ones(len(y)))
    np.testing.assert_allclose(LocalObjective(plain)(w, False).gradient[:, 0], expected)


@pytest.mark.parametrize("outputs", [1, 3])
def test_margins_of_a_thousand_overflow_nothing(outputs):
    margins = np.array([[1000.0, -1000, 0], [-1000, 1000, 0]])[:, :outputs]
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        losses, gradients = loss_and_gradient(margins, np.array([1, 1]))
    assert sorted(losses) == [0, 1000 if outputs == 1 else 2000]
    assert np.abs(gradients).max() == 1


def test_sums_of_parts_survive_the_journey_and_add_up_to_the_whole():
    block, w = random_block(3)
    whole = LocalObjective(block)(w, True)
    parts = [LocalObjective(block.take(rows))(w, True) for rows in (slice(0, 1), slice(1, 1), slice(1, None))]
    first, *others = pickle.loads(pickle.dumps(parts))
    for other in others:
        first.merge(other)
    assert (first.weight, first.loss) == pytest.approx((whole.weight, whole.loss))
    np.testing.assert_allclose([first.gradient, first.hessian], [whole.gradient, whole.hessian])


def test_traffic_follows_the_columns_that_a_partition_has():
    block, _ = random_block(2)
    sums = LocalObjective(block)(np.zeros((1_000_000, 1)), False)
    assert len(pickle.dumps(sums)) < sums.gradient.nbytes / 50


@given(st.sets(st.integers(0, 299)))
def test_a_column_set_ranks_its_members(members):
    columns = ColumnSet.of(np.array(sorted(members), int), 300)
    assert columns.members().tolist() == sorted(members)
    expected = [sorted(members).index(column) if column in members else -1 for column in range(300)]
    assert columns.ranks(np.arange(300)).tolist() == expected


def test_too_many_weights_are_refused_with_the_cure():
    check_memory(1_000_000, False, 2.0, "")
    with pytest.raises(UserError, match=r"16,777,216 weights need 3.8 GB.*Lower it"):
        check_memory(2**24, False, 2.0, "Lower it.")
