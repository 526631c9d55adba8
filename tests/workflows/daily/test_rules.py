"""The loop's decisions, which need no Spark session: guards, gate and plan."""

import json
from dataclasses import replace

import pytest

from gbdtlr_spark.readers.health import Health
from gbdtlr_spark.settings.config import Config, load_config
from gbdtlr_spark.settings.pipeline import Gate, Guards
from gbdtlr_spark.storage.registry import Version
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.workflows.daily.gate import blames_the_day, gate_failures
from gbdtlr_spark.workflows.daily.guards import guard_failures, late_labels, usual_day
from gbdtlr_spark.workflows.daily.plan import plans_for, plans_to_relearn
from gbdtlr_spark.workflows.daily.restatements import fingerprint, last_before, restated_days
from gbdtlr_spark.workflows.daily.schema import before_arrival, too_new
from tests.conftest import ROOT
from tests.workflows.daily.click_log import day

USUAL = Health(100_000, 0, {"0": 0.98, "1": 0.02}, {"price": 0.05})
STALLED = replace(USUAL, label_shares={"0": 1.0})


@pytest.mark.parametrize(
    ("health", "reason"),
    [
        (None, "no rows"),
        (STALLED, "every label is '0'"),
        (replace(USUAL, unlabelled=7), "7 of the 100,000 rows have no label"),
        (replace(USUAL, rows=20_000), "min_volume"),
        (replace(USUAL, label_shares={"0": 0.995, "1": 0.005}), "0.50% of the labels are '1'"),
        (replace(USUAL, label_shares={"0": 0.9, "1": 0.1}), "10.00% of the labels are '1'"),
        (replace(USUAL, missing_shares={"price": 0.6}), "60% of 'price' is missing"),
    ],
)
def test_a_collapsed_day_fails_one_guard(health, reason):
    [failure] = guard_failures(health, USUAL, Guards())
    assert reason in failure


def test_a_quiet_day_with_a_new_column_passes():
    quiet = Health(40_000, 0, {"0": 0.987, "1": 0.013}, {"price": 0.2, "new": 0.9})
    assert guard_failures(quiet, USUAL, Guards()) == []


def test_a_handful_of_positives_may_vary_by_luck():
    usual = Health(1000, 0, {"0": 0.995, "1": 0.005}, {})
    assert guard_failures(replace(usual, label_shares={"0": 0.998, "1": 0.002}), usual, Guards()) == []


def test_a_long_stall_never_becomes_usual():
    assert usual_day([STALLED] * 6 + [USUAL]) == USUAL
    assert usual_day([STALLED]) is None
    assert guard_failures(STALLED, None, Guards())


def metrics(entropy, calibration=1.0):
    return {"normalized_entropy": entropy, "calibration": calibration}


@pytest.mark.parametrize(
    ("candidate", "current", "reason"),
    [
        (metrics(0.801), metrics(0.8), "worse than the current model's"),
        (metrics(0.7, 1.3), metrics(0.8), "calibration is 1.300"),
        (metrics(0.7, 0.7), None, "calibration is 0.700"),
        (metrics(1.01), None, "no better than a constant"),
        (metrics(float("nan")), None, "no better than a constant"),
        (metrics(None), metrics(None), "undefined"),
    ],
)
def test_the_gate_gives_its_reason(candidate, current, reason):
    [failure] = gate_failures(candidate, current, Gate())
    assert reason in failure


def test_the_gate_passes_a_tie_and_what_is_within_the_tolerance():
    assert gate_failures(metrics(0.8), metrics(0.8), Gate()) == []
    assert gate_failures(metrics(0.801), metrics(0.8), Gate(ne_tolerance=0.01)) == []


@pytest.mark.parametrize(
    ("last_day", "trees_day", "expected"),
    [
        (day(19), day(14), {"refresh": []}),
        (day(16), day(14), {"refresh": [17, 18, 19]}),
        (day(18), day(13), {"retrain": range(13, 20), "refresh": [19]}),
        (day(18), None, {"retrain": range(13, 20), "refresh": [19]}),
        (None, None, {"retrain": range(13, 20)}),
        (day(20), day(0), {}),
        (day(25), day(25), {}),
    ],
)
def test_plans_learn_only_from_days_before_the_gate(last_day, trees_day, expected):
    current = Version("name", "current", "", last_day, trees_day, None, {})
    plans = [(plan.method, plan.days) for plan in plans_for(day(20), current, Config())]
    assert plans == [(method, [day(number) for number in numbers]) for method, numbers in expected.items()]


def test_a_streams_version_that_was_promoted_by_hand_is_not_refreshed_on_rows_that_it_has_learned():
    current = Version("name", "current", "", day(18), day(17), "base", {}, base="base")
    assert [plan.method for plan in plans_for(day(20), current, Config())] == ["retrain"]


def test_the_example_config_shows_the_real_defaults(tmp_path):
    example = ROOT / "conf" / "daily.toml"
    lines = [line.removeprefix("# ") if " = " in line else line for line in example.read_text().splitlines()]
    (tmp_path / "uncommented.toml").write_text("\n".join(lines))
    assert load_config(tmp_path / "uncommented.toml").model_dump() == load_config(example).model_dump()


def judged(entropy, ends, calibration=(0.9, 1.1)):
    return metrics(entropy, sum(calibration) / 2) | {
        "intervals": {"normalized_entropy": ends, "calibration": calibration}
    }


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ([-0.002, 0.004], None),
        ([0.0005, 0.0015], "worse than the current model's"),
        ([-0.05, 0.03], "too few to rule out"),
    ],
    ids=["noise does not block", "a small sure loss does", "noise does not promote"],
)
def test_the_gate_goes_by_the_paired_interval(difference, reason):
    candidate, paired = judged(0.8 + sum(difference) / 2, [0.7, 0.9]), {"normalized_entropy": {"interval": difference}}
    failures = gate_failures(candidate, judged(0.8, [0.7, 0.9]), Gate(), paired)
    assert [reason in failure for failure in failures] == ([True] if reason else [])


def test_a_first_model_must_beat_a_constant_beyond_luck_but_luck_may_excuse_its_calibration():
    [failure] = gate_failures(judged(0.99, [0.97, 1.01], calibration=(1.1, 1.5)), None, Gate())
    assert "may be luck" in failure


def test_the_day_is_blamed_only_if_both_models_fail_on_it():
    off, sound = judged(0.9, [0.8, 0.95], calibration=(1.4, 1.6)), judged(0.8, [0.7, 0.9])
    assert [blames_the_day(off, current, Gate()) for current in (off, sound, None)] == [True, False, False]


def test_a_quarter_of_the_positives_missing_is_named_though_it_passes_the_guards():
    short = replace(USUAL, label_shares={"0": 0.985, "1": 0.015})
    assert guard_failures(short, USUAL, Guards()) == []
    assert ["label_delay_days" in doubt for doubt in late_labels(short, USUAL)] == [True]
    assert list(late_labels(replace(short, rows=1000), USUAL)) == list(late_labels(USUAL, USUAL)) == []


def test_a_new_column_fails_no_earlier_day_and_waits_for_the_whole_window():
    shares = [{"price": 1.0, "new": 1.0}, {"price": 0.0, "new": 1.0}, {"price": 0.0, "new": 0.0}]
    days = {day(number): replace(USUAL, missing_shares=each) for number, each in enumerate(shares)}
    health = before_arrival(days, [Column("Price", "number")])
    failures = [guard_failures(each, usual_day(health.values()), Guards()) for each in health.values()]
    assert [len(each) for each in failures] == [1, 0, 0]  # a column that the model knows is missing, not new
    assert (too_new(health, day(1)), too_new(health, day(2))) == (["new"], [])


def test_a_restated_day_is_relearned_from_the_last_version_before_it():
    was = replace(USUAL, checksums={"ad": ("typed", "1"), "price": ("typed", "2")})
    data = [{str(day(3)): None, str(day(4)): fingerprint(was)}, {str(day(2)): fingerprint(was)}]
    child = Version("child", "current", "", day(4), day(2), "root", {"data": json.loads(json.dumps(data[0]))})
    root = Version("root", "previous", "", day(2), day(2), None, {"data": data[1]})
    retyped = replace(was, checksums={"ad": ("text", "9"), "price": ("typed", "2"), "new": ("text", "3")})
    repriced = replace(was, checksums={"price": ("typed", "7")})
    found = restated_days([child, root], {day(2): retyped, day(3): was, day(4): repriced, day(5): was})
    assert list(found) == [day(3), day(4)] and "left out" in found[day(3)] and "'price'" in found[day(4)]

    def plans(restated):
        found = plans_to_relearn(day(6), last_before([child, root], day(restated)), child, Config())
        return [(plan.base, len(plan.days)) for plan in found]

    assert (plans(3), plans(2)) == ([("root", 3), ("child", 1)], [(None, 7), ("child", 1)])
