"""The compiled products against those of plain dense matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gbdtlr_spark.linear.gram import gram
from gbdtlr_spark.linear.one_hot import OneHotMatrix
from gbdtlr_spark.model.predictor import Predictor
from tests.model.random_models import full_model, full_table


def random_matrix(random, rows, coded, hashed, with_items):
    """And its dense form."""
    first, width = 5 * coded, 5 * coded + 50 * hashed + 50
    codes, starts = random.integers(5, size=(coded, rows), dtype=np.uint8), np.arange(0, first, 5, np.int32)
    buckets = (random.integers(50, size=(hashed, rows)) + first + 50 * np.arange(hashed)[:, None]).astype(np.int32)
    dense = np.zeros((rows, width))
    dense[:, -50:] = random.normal(size=(rows, 50)) * (random.random((rows, 50)) < 0.1) * with_items
    items = csr_array(dense) if with_items else None
    dense[np.arange(rows), np.concatenate([codes + starts[:, None], buckets])] = 1
    return OneHotMatrix(codes, starts, buckets, width, items), dense


@given(st.sampled_from([0, 1, 40]), st.integers(1, 9), st.integers(0, 5), st.booleans(), st.sampled_from([1, 3]))
def test_one_hots_act_as_their_dense_matrix(rows, coded, hashed, with_items, outputs):
    random = np.random.default_rng(0)
    matrix, dense = random_matrix(random, rows, coded, hashed, with_items)
    weights, values = random.normal(size=(matrix.width, outputs)), random.normal(size=(outputs, rows))
    np.testing.assert_allclose(matrix @ weights, dense @ weights, atol=1e-12)
    np.testing.assert_allclose(values @ matrix, values @ dense, atol=1e-12)
    np.testing.assert_allclose(values @ matrix.power(2), values @ dense**2, atol=1e-12)
    np.testing.assert_array_equal(matrix[1::2].tocsr().toarray(), dense[1::2])
    narrow, columns = matrix.narrowed(5 * coded)
    assert columns.tolist() == sorted({*range(5 * coded), *np.flatnonzero(dense.any(axis=0))})
    np.testing.assert_array_equal(narrow.tocsr().toarray(), dense[:, columns])


def test_a_product_of_the_wrong_shape_is_refused():
    matrix, _ = random_matrix(np.random.default_rng(0), 4, 2, 1, False)
    with pytest.raises(ValueError, match="needs 110 values"):
        matrix @ np.zeros((109, 1))


@pytest.mark.parametrize("with_items", [False, True])
def test_the_gram_matrix_is_within_five_percent_in_every_direction(with_items):
    random = np.random.default_rng(0)
    matrix, dense = random_matrix(random, 5000, 1, 0, with_items)
    columns = np.flatnonzero(dense.any(axis=0))[1:]
    x, weights = dense[:, columns], random.lognormal(sigma=3, size=5000)
    found, counts = gram(matrix.tocsr(), columns, weights)
    ratios = np.linalg.eigvals(np.linalg.solve(x.T * weights @ x, found))
    np.testing.assert_allclose(ratios, 1, atol=0.05)
    assert counts.tolist() == (x != 0).sum(axis=0).tolist()


def test_the_gram_matrix_is_exact_for_equal_weights():
    matrix, dense = random_matrix(np.random.default_rng(0), 3000, 4, 2, True)
    np.testing.assert_allclose(
        gram(matrix.tocsr(), np.arange(matrix.width), np.full(3000, 0.3))[0], 0.3 * dense.T @ dense
    )


def test_a_layouts_matrix_and_block_give_the_predictors_margins():
    model = full_model(0, classes=3)
    rows = model.converter.rows(model.converter.converted(full_table(0)))
    weights = np.zeros((model.layout.width, 3))
    weights[model.weights.columns] = model.weights.coefficients
    block = model.layout.block(rows, np.zeros(len(rows)), np.ones(len(rows)))
    for margins in (model.layout.matrix(rows) @ weights, block.margins(weights)):
        np.testing.assert_allclose(margins, Predictor(model).margins(rows), atol=1e-6)
