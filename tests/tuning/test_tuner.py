"""What is chosen on the sample: bins, crosses, statistics and the regression's hyperparameters."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer
from gbdtlr_spark.holdout.observations import Fading
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.training.dataset import scan
from gbdtlr_spark.training.sampling import hold_out
from gbdtlr_spark.tuning import search
from gbdtlr_spark.tuning.encoding import choose_bins
from gbdtlr_spark.tuning.regression import SampleRegression
from tests.in_memory import table_of
from tests.truth.worlds import World, fit_rows

DEFAULTS = World().settings


def sample_of(values, config=DEFAULTS):
    return hold_out(scan(table_of(values), config, ExitStack()), {}, config)[1]


def loss(model, table):
    return log_loss(table["y"], Scorer(model).predict_proba(table.drop(["y"]))[:, 1])


@pytest.fixture(scope="module")
def planted():
    random = np.random.default_rng(0)
    ad, site, user, noise = (random.integers(count, size=12_000) for count in (12, 12, 300, 300))
    x, z = random.normal(size=(2, 12_000))
    margins = random.normal(size=(12, 12))[ad, site] + random.normal(size=300)[user] + 2 * ((x > 0.3) & (z < 0)) - 1
    ids = {name: codes.astype(str) for name, codes in {"ad": ad, "site": site, "user": user, "noise": noise}.items()}
    tags = [[f"t{each}", f"u{each % 7}"] for each in random.integers(50, size=12_000)]
    values = ids | {"x": x, "z": z, "tags": tags, "y": (random.random(12_000) < expit(margins)) * 1}
    return values, fit_rows(values, DEFAULTS.updated({"trees.count": 12}))


def test_the_planted_cross_is_taken_first_and_noise_is_never_crossed(planted):
    crosses = planted[1].record.crosses
    assert set(crosses[0]) == {"ad", "site"}
    assert not any("noise" in cross for cross in crosses)


def test_a_useless_id_is_held_back_harder_than_a_useful_one(planted):
    _, noise, _, user = planted[1].model.regularization.hashed[:4]
    assert 0.3 < user < 4  # its effects were drawn with a precision of 1
    assert noise > 10 * user


def test_the_hybrid_is_not_clearly_worse_than_either_part(planted):
    parts = planted[1].record.parts
    assert parts["hybrid"]["log_loss"] < parts["trees"]["log_loss"] < parts["constant"]["log_loss"]
    assert parts["linear"]["excess_interval"][1] > 0


@pytest.mark.parametrize("name", search.Move._fields)
def test_the_search_follows_the_held_out_losss_real_slope(planted, name):
    values, fitted = planted
    layout = fitted.model.layout
    fit = SampleRegression(sample_of(values), layout, layout.forest.values[:, None])
    start = replace(search.default_hyperparameters(layout), fading_rate=2.0)
    fit.solve(start, tolerance=1e-12, max_passes=200)
    slope = getattr(search.hypergradient(fit, start, fit.held(fit.coefficients, False).gradient, True), name)
    losses = []
    for length in (-0.01, 0.01):
        move = search.Move(*[0.0] * len(search.Move._fields))._replace(**{name: length})
        fit.solve(search.moved(fit, start, move), tolerance=1e-12, max_passes=200)
        losses.append(fit.held(fit.coefficients, False).loss)
    assert slope == pytest.approx((losses[1] - losses[0]) / 0.02, rel=0.3, abs=0.3)


def test_faded_weights_add_up_to_the_effective_number_of_rows():
    weights = Fading(6.0)(np.linspace(0, 1, 10_000))
    assert weights.sum() == pytest.approx(weights.sum() ** 2 / (weights @ weights), rel=1e-3)


def test_edges_are_round_and_keep_every_few_valued_number_apart():
    values = {"count": [17.0, 18, 17, 18, 30], "none": [np.nan] * 5, "price": [0.123, 0.289, np.nan, np.inf, -np.inf]}
    rows = {name: each * 2 for name, each in values.items()} | {"y": [0, 1] * 5}
    sample = sample_of(rows)
    bins = choose_bins(sample, None, (), ())
    assert bins.edges[0].tolist() == [17, 24]
    assert bins.codes(sample.all.rows.numbers[:, :5]).tolist() == [[1, 2, 1, 2, 3], [1] * 5, [2, 3, 0, 4, 1]]


def test_no_trees_and_few_bins_give_a_small_model():
    model = (
        World()
        .fit(changes={"trees.count": 0, "features.bins": 5, "features.crosses": 0, "data.exclude": "ad_id"})
        .model
    )
    assert (len(model.layout.forest), len(model.weights.columns)) == (0, 1 + 3 * 5 + 8)


@pytest.mark.parametrize(("rows", "columns", "rate"), [(100, 20, 0.3), (300, 30, 0.1), (10_000, 2, 0.0012)])
def test_little_evidence_of_nothing_gives_all_but_a_constant(rows, columns, rate):
    random = np.random.default_rng(1)
    values = {f"x{n}": random.normal(size=rows) for n in range(columns)}
    model = fit_rows(values | {"y": random.permutation(rows) < rate * rows}, DEFAULTS).model
    fresh = Scorer(model).predict_proba(pa.table({name: random.normal(size=1000) for name in values}))
    assert np.log(fresh[:, 1] / fresh[:, 0]).std() < 0.15


def test_a_small_sample_finds_fine_cells_that_only_all_rows_can_fill():
    def flights(rows, seed):
        random = np.random.default_rng(seed)
        route, minute = random.integers(150, size=rows), random.integers(1024, size=rows)
        p = expit(np.random.default_rng(9).normal(0, 0.8, (150, 64))[route, minute // 16] - 1)
        return pa.table({"route": route.astype(str), "minute": minute, "y": (random.random(rows) < p) * 1})

    test = flights(20_000, 1)
    fitted = fit_rows(flights(300_000, 0), DEFAULTS.updated({"sampling.rows": 10_000, "trees.count": 3}))
    assert fitted.record.sample_rows < 11_000
    assert loss(fitted.model, test) < 0.96 * log_loss(test["y"], np.full(20_000, np.mean(test["y"])))


def test_trees_see_ids_through_their_statistics_and_the_stored_model_keeps_them():
    def access(rows, seed):
        effects, random = np.random.default_rng(9).normal(size=(3, 200)), np.random.default_rng(seed)
        a, b, c = (200 * random.random((3, rows)) ** 2).astype(int)
        margins = 1.5 * effects[0, a] + 1.5 * effects[1, b] + 4 * ((effects[0, a] > 0) == (effects[1, b] > 0)) - 2
        return pa.table({"a_id": a, "b_id": b, "c_id": c, "y": (random.random(rows) < expit(margins)) * 1})

    train, test = access(12_000, 0), access(6000, 1)
    fitted, without = (fit_rows(train, DEFAULTS.updated({"features.target_statistics": on})) for on in (True, False))
    assert ["a_id"] in fitted.record.target_statistics and not without.record.target_statistics
    assert loss(model_from_files(fitted.files()), test) == loss(fitted.model, test) < 0.97 * loss(without.model, test)


def test_an_amount_is_set_against_its_ids_usual_one():
    def payments(rows, seed):
        random = np.random.default_rng(seed)
        card, excess = random.integers(1000, size=rows), random.normal(size=rows)
        amount = np.exp(np.random.default_rng(9).normal(0, 3, 1000)[card] + excess)
        return pa.table(
            {"card_id": card, "amount": amount, "y": (random.random(rows) < expit(4 * np.abs(excess) - 7)) * 1}
        )

    fitted, test = fit_rows(payments(15_000, 0), DEFAULTS), payments(5000, 1)
    assert ["amount", "card_id"] in fitted.record.target_statistics
    assert loss(fitted.model, test) < 0.7 * log_loss(test["y"], np.full(5000, np.mean(test["y"])))
    assert "bins_above_mean(amount by card_id)" in str(Scorer(fitted.model).explain({"card_id": 3, "amount": 1e6}))
