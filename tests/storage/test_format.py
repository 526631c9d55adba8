"""Models that users already have must keep their answers."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from gbdtlr_spark import Scorer, UserError
from gbdtlr_spark.export.onnx_inputs import Signature
from gbdtlr_spark.features.statistics import OF_LABEL
from gbdtlr_spark.model.stability import GroupCounts, stability_of
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.storage.format import model_from_files, model_to_files, pack_arrays, unpack_arrays
from tests.conftest import ROOT

FIXTURE = ROOT / "tests" / "fixtures" / "format_1"
ROWS = [json.loads(line) for line in (FIXTURE / "predictions.jsonl").read_text("utf-8").splitlines()]
EXPECTED = pytest.approx([row["probability"] for row in ROWS], abs=1e-12)


def test_a_model_of_format_1_gives_its_recorded_predictions():
    scorer = Scorer.load(FIXTURE / "model")
    assert scorer.predict_proba(ROWS)[:, 1].tolist() == EXPECTED
    assert scorer.predict(ROWS).tolist() == [row["prediction"] for row in ROWS]


def test_its_onnx_graph_gives_them_too():
    onnx_files = pytest.importorskip("gbdtlr_spark.export.onnx_files", reason="needs the extra [onnx]")
    model = Scorer.load(FIXTURE / "model").model
    feeds = Signature(model.converter).feeds(RowReader(model.converter).converted(ROWS))
    [found] = onnx_files.open_graph(onnx_files.graph_of(model).SerializeToString()).run(None, feeds)
    assert found[:, 1].tolist() == EXPECTED


def test_a_newer_format_is_refused_by_name(tmp_path):
    shutil.copytree(FIXTURE / "model", tmp_path / "model")
    (tmp_path / "model" / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match=r"manifest.json is of model format 99.*Upgrade"):
        Scorer.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("weights.coefficients", lambda array: array * np.nan),
        ("weights.coefficients", lambda array: array[1:]),
        ("weights.columns", lambda array: array[::-1]),
        ("slots.sizes", lambda array: array + 2**50),
        ("slots.parts", lambda array: array + 99),
        ("forest.feature", lambda array: array[:-1]),
        ("forest.feature", lambda array: np.where(array < 0, array, 999)),
        ("bins.bands", lambda array: array[:, :5]),
    ],
)
def test_arrays_that_make_no_sound_model_are_refused_whatever_their_checksums(name, change):
    files = model_to_files(Scorer.load(FIXTURE / "model").model)
    arrays = unpack_arrays(files["arrays.npz"])
    model_from_files(files)
    with pytest.raises(UserError, match="are damaged"):
        model_from_files(files | {"arrays.npz": pack_arrays(arrays | {name: change(arrays[name])})})


def test_a_model_of_format_2_with_lists_fine_bins_and_target_statistics_gives_its_recorded_predictions():
    folder = FIXTURE.with_name("format_2")
    rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_text("utf-8").splitlines()]
    scorer = Scorer.load(folder / "model")
    encoder = scorer.model.layout.encoder
    assert len(encoder.statistics) and len(encoder.listed) and encoder.hashed.fields.max() >= encoder.lists.stop
    assert scorer.predict_proba(rows)[:, 1].tolist() == pytest.approx([row["probability"] for row in rows], abs=1e-12)


def test_a_model_of_format_3_with_deviations_and_monotone_trees_gives_its_recorded_predictions():
    folder = FIXTURE.with_name("format_3")
    rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_text("utf-8").splitlines()]
    scorer = Scorer.load(folder / "model")
    model, encoder = scorer.model, scorer.model.layout.encoder
    assert {number == OF_LABEL for number in encoder.statistics.numbers} == {True, False}
    assert model.ordering.pairs.size and model.learning.time_column == "time"
    assert scorer.predict_proba(rows)[:, 1].tolist() == pytest.approx([row["probability"] for row in rows], abs=1e-12)


def test_a_model_of_format_3_keeps_what_monitoring_needs():
    folder = FIXTURE.with_name("format_3_monitored")
    rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_text("utf-8").splitlines()]
    scorer = Scorer.load(folder / "model")
    model = scorer.model
    assert scorer.predict_proba(rows)[:, 1].tolist() == pytest.approx([row["probability"] for row in rows], abs=1e-12)

    def broken(**changes):
        converted = model.converter.converted(pa.Table.from_pylist([row | changes for row in rows * 25]))
        counts = GroupCounts.of(model.distributions, model.converter.rows(converted))
        return [each.name for each in stability_of(model, counts) if each.broken]

    assert (broken(), broken(hour_of_day=900)) == ([], ["hour_of_day"])
    assert [0, 23] in model.distributions.ranges.tolist()
    assert len(model.distributions.daily_correlation) == len(model.distributions.shares)
