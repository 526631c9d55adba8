import numpy as np
import pytest

from gbdtlr_spark.scoring.evaluate import compare_table
from gbdtlr_spark.settings.config import Config
from tests.in_memory import table_of


def test_a_log_summed_to_counts_has_the_intervals_of_its_single_rows():
    random = np.random.default_rng(0)
    rates, showings = random.uniform(0.02, 0.2, 100), random.integers(100, 2000, 100)
    clicks = random.binomial(showings, rates)
    summed = {"p": np.tile(rates, 2), "y": np.repeat([1, 0], 100), "w": np.append(clicks, showings - clicks)}
    single = {name: summed[name].repeat(summed["w"]) for name in ("p", "y")}

    def width(rows, settings):
        [metrics] = compare_table(table_of(rows), ["p"], Config().updated({"data.label": "y"} | settings))["models"]
        return np.ptp(metrics["intervals"]["normalized_entropy"])

    assert width(summed, {"data.weight_column": "w", "data.weights": "counts"}) == pytest.approx(
        width(single, {}), rel=0.5
    )
