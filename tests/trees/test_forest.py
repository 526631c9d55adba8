import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdtlr_spark.trees.forest import Forest, Node
from gbdtlr_spark.trees.importing import check_leaves, from_spark, from_xgboost

SPARK_TEXT = """GBTClassificationModel: uid = GBTClassifier_1, numTrees=2, numClasses=2, numFeatures=2
  Tree 0 (weight 1.0):
    If (feature 0 <= 1.5E-4)
     Predict: -0.5
    Else (feature 0 > 1.5E-4)
     If (feature 1 in {0.0,2.0,3.0})
      Predict: 0.25
     Else (feature 1 not in {0.0,2.0,3.0})
      Predict: 1.0
  Tree 1 (weight 0.1):
    Predict: 0.5
"""


def random_tree(random, depth):
    if depth == 0 or random.random() < 0.2:
        return Node(value=random.normal())
    feature = int(random.integers(3))
    split = Node(feature, goes_left=list(random.random(4) < 0.5)) if feature == 2 else Node(feature, random.integers(5))
    return split, random_tree(random, depth - 1), random_tree(random, depth - 1)


def preorder(tree):
    return [tree] if isinstance(tree, Node) else [tree[0], *preorder(tree[1]), *preorder(tree[2])]


def plain_walk(tree, row):
    while not isinstance(tree, Node):
        split, x = tree[0], row[tree[0].feature]
        left = split.goes_left[int(x) if x in (0, 1, 2) else -1] if split.goes_left else x <= split.threshold
        tree = tree[1 if left else 2]
    return tree.value


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 5, 300]), st.booleans())
def test_the_traversal_agrees_with_a_plain_walk(seed, rows, as_bytes):
    random = np.random.default_rng(seed)
    trees = [random_tree(random, 4) for _ in range(4)]
    forest = Forest.joined(Forest.from_nodes(preorder(tree)) for tree in trees)
    odd = random.choice([0, 1, 2, 3, 4, 2.5, -1, 9, np.nan, np.inf, -np.inf], (3, rows))
    inputs = random.integers(6, size=(3, rows), dtype=np.uint8) if as_bytes else odd
    expected = np.array([[plain_walk(tree, row) for row in inputs.T] for tree in trees])
    for kept in (np.ones(4, bool), np.array([False, True, False, True])):
        some = forest.select(kept)
        assert (some.values[some.leaves(inputs) + some.leaf_starts[:, None]] == expected[kept]).all()


def test_sparks_text_gives_log_odds_and_sparks_side_for_unknown_codes():
    forest = from_spark(SPARK_TEXT, {1: 4})
    assert forest.values.tolist() == [-1.0, 0.5, 2.0, 0.1]
    assert (forest.leaf_sizes.tolist(), forest.depth) == ([3, 1], 2)
    assert forest.leaves(np.array([[0, 1, 1, 1.0], [1, 2, 1, 7]]))[0].tolist() == [0, 1, 2, 1]


def test_xgboosts_trees_give_its_margins():
    xgboost = pytest.importorskip("xgboost")
    random = np.random.default_rng(0)
    inputs = random.integers(9, size=(2, 2000), dtype=np.uint8)
    rows = xgboost.DMatrix(inputs.T, (inputs[0] % 2) * (inputs[1] > 3), feature_types=["c", "q"])
    booster = xgboost.train({"objective": "binary:logistic", "base_score": 0.5, "max_depth": 3}, rows, 3)
    forest, _ = from_xgboost(booster.save_raw("json"))
    margins = forest.values[forest.leaves(inputs) + forest.leaf_starts[:, None]].sum(axis=0)
    np.testing.assert_allclose(margins, booster.predict(rows, output_margin=True), atol=1e-5)


def test_other_leaves_than_the_sources_stop_the_fit():
    with pytest.raises(RuntimeError, match="other leaves than Spark"):
        check_leaves(np.array([[0, 1]]), np.array([[0, 2]]), "Spark")


@pytest.mark.parametrize("depth", [1, 6, 9])
@pytest.mark.parametrize("rows", [1, 5000])
def test_bytes_and_floats_reach_every_leaf_whatever_the_size_of_the_trees(depth, rows):
    """A full tree in which each level splits on a feature of its own, so that its last leaf is reached too."""

    def full(level):
        return [Node(level - 1, 127.5), *full(level - 1), *full(level - 1)] if level else [Node()]

    forest = Forest.from_nodes(full(depth) + full(0) + full(1))
    inputs = np.random.default_rng(0).integers(256, size=(depth, rows), dtype=np.uint8)
    expected = [2 ** np.arange(depth) @ (inputs > 127), np.zeros(rows), inputs[0] > 127]
    np.testing.assert_array_equal(forest.leaves(inputs), expected)
    np.testing.assert_array_equal(forest.leaves(inputs.astype(float)), expected)


@pytest.mark.parametrize("size", [1, 31, 32, 33, 100, 256, 300])
@pytest.mark.parametrize("dtype", [np.uint8, float])
def test_a_category_may_have_any_number_of_levels(size, dtype):
    upper, lower = np.random.default_rng(size).random((2, size)) < 0.5
    forest = Forest.from_nodes([Node(0, goes_left=upper), Node(1, goes_left=lower), Node(), Node(), Node()])
    inputs = np.random.default_rng(0).integers(320, size=(2, 2000)).astype(dtype)
    first, second = inputs.astype(int).clip(max=size - 1)
    expected = np.where(upper[first], ~lower[second], 2)
    assert forest.leaves(inputs)[0].tolist() == expected.tolist()
    assert [forest.leaves(inputs[:, [row]]).item() for row in range(50)] == expected[:50].tolist()


def test_thresholds_beyond_the_range_of_bytes_send_all_one_way():
    for threshold, leaf in ((-0.5, 1), (255.0, 0), (1e9, 0)):
        forest = Forest.from_nodes([Node(0, threshold), Node(), Node()])
        assert forest.leaves(np.array([[0, 255]], np.uint8)).tolist() == [[leaf, leaf]]


def test_too_few_features_are_refused():
    with pytest.raises(ValueError, match="read 3 features, but got 2"):
        Forest.from_nodes([Node(2, 0.5), Node(), Node()]).leaves(np.zeros((2, 1)))
