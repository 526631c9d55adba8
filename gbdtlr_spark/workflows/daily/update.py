"""`gbdtlr daily update`: bring a registry's current model up to a date, if that is safe."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from typing import Any, Literal

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import listing
from gbdtlr_spark.progress import log
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.registry import Version
from gbdtlr_spark.workflows.daily.candidates import Candidates
from gbdtlr_spark.workflows.daily.days import Days
from gbdtlr_spark.workflows.daily.gate import blames_the_day, gate_failures
from gbdtlr_spark.workflows.daily.guards import late_labels
from gbdtlr_spark.workflows.daily.plan import Plan, plans_for, plans_to_relearn
from gbdtlr_spark.workflows.daily.promotion import approve, promote_approved
from gbdtlr_spark.workflows.daily.restatements import fingerprint, last_before, restated_days
from gbdtlr_spark.workflows.daily.run import Run
from gbdtlr_spark.workflows.daily.schema import rules_broken
from gbdtlr_spark.workflows.inputs import Opened


@dataclass(frozen=True)
class Decision:
    outcome: Literal["promoted", "rejected", "unchanged"]
    reasons: list[str] = field(default_factory=list)  # after a promotion: what was noticed or left out on the way
    evidence: dict[str, Any] | None = None  # of the last candidate that reached the gate
    pending: dict[str, int] = field(default_factory=dict)  # by day: the rows that have no label yet


def update(spark: SparkSession, config: Config, day: date, *, attempt: str | None = None) -> dict[str, Any]:
    """Returns the date's record. A rejection is a result, not an exception."""
    run = Run.open(spark, config, day)
    with ExitStack() as caches:
        decision = _decide(run, caches)
    for reason in decision.reasons:
        (log.info if decision.outcome == "unchanged" else log.warning)("%s", reason)
    current = run.registry.gated()
    last_day = current.last_day if current else None
    stale = last_day is None or (run.labelled_day - last_day).days > config.pipeline.max_age_days
    return run.record("update", attempt, asdict(decision) | {"current": current and current.name, "stale": stale})


def _decide(run: Run, caches: ExitStack) -> Decision:
    if evidence := promote_approved(run):
        return Decision("promoted", [], evidence)
    current = run.registry.gated()
    if current and current.last_day and current.last_day > run.labelled_day:
        return _nothing_newer(run, current)

    served = run.opened(run.registry.model_folder(current.name)) if current else None
    if served and (broken := rules_broken(served.stored, run.config)):
        log.warning("The current model breaks %s, so new trees replace it if they beat a constant.", listing(broken))
        served = None
    read = partial(Days.read, run, current=current, served=served, caches=caches)
    days = read(
        run.labelled_day, for_training=not served or _retrains(plans_for(run.labelled_day, current, run.config))
    )
    if pending := days.pending():
        days = read(min(pending) - timedelta(1), for_training=days.for_training)
    notes = [
        f"{rows:,} rows of {day} have no label yet, so that day is left for later." for day, rows in pending.items()
    ]

    decision, plans, noticed = _plan(run, days, current)
    if decision is None:
        plans = plans if served else plans_for(days.gate_day, None, run.config)
        if _retrains(plans) and not days.for_training:
            days = read(days.gate_day, for_training=True)
        decision = _try(plans, Candidates(days, served, served and _rival(run, days.gate_day)), current)
    counts = {day.isoformat(): rows for day, rows in pending.items()}
    return replace(decision, reasons=[*notes, *noticed, *decision.reasons], pending=counts)


def _rival(run: Run, gate_day: date) -> Opened | None:
    """The model to beat, which must not have seen the gate's rows."""
    name = run.registry.served_before(gate_day)
    return run.opened(run.registry.model_folder(name)) if name else None


def _nothing_newer(run: Run, current: Version) -> Decision:
    return Decision("unchanged", [f"Version {current.name} is as new as any that {run.day} could make."])


def _retrains(plans: list[Plan]) -> bool:
    return any(plan.method == "retrain" for plan in plans)


def _plan(run: Run, days: Days, current: Version | None) -> tuple[Decision | None, list[Plan], list[str]]:
    """A decision that needs no candidate; or else the candidates to try, and the restated days that call for them."""
    if current and current.last_day and current.last_day > days.gate_day:
        return _nothing_newer(run, current), [], []
    settled = [*days.window, days.gate_day] if run.has_final_labels else []
    sound = {day: days.health[day] for day in settled if not days.failures[day]}
    made = run.registry.admitted_on(days.gate_day, within_days=run.config.window.days)
    if made and not restated_days(run.registry.lineage(made), sound):  # also if it has since been rolled back
        return Decision("unchanged", [f"{days.gate_day} has already made version {made}."]), [], []

    lineage = run.registry.lineage(current.name) if current else []
    restated, plans = restated_days(lineage, sound), plans_for(days.gate_day, current, run.config)
    noticed = [f"The data of {day} has changed since it was read: {change}." for day, change in restated.items()]
    if current and restated:
        kept = [version for version in lineage if version.status != "pruned"]
        plans = plans_to_relearn(days.gate_day, last_before(kept, min(restated)), current, run.config)
    if current and not plans:
        return _nothing_newer(run, current), [], []
    if failures := days.failures[days.gate_day]:
        return Decision("rejected", [f"On {days.gate_day}, {failure}." for failure in failures]), [], noticed
    return None, plans, noticed


def _try(plans: list[Plan], candidates: Candidates, current: Version | None) -> Decision:
    days, run, gate = candidates.days, candidates.days.run, candidates.days.run.config.pipeline.gate
    reasons = [f"Left out {day}: {failure}." for day in plans[0].days for failure in days.failures[day]]
    for day in (day for day in [*plans[0].days, days.gate_day] if run.has_final_labels and not days.failures[day]):
        reasons += [f"On {day}, {doubt}." for doubt in late_labels(days.health[day], days.usual)]

    evidence = None
    for plan in plans:
        sound = [day for day in plan.days if not days.failures[day]]
        if not (sound or plan.base):
            reasons.append(f"There is no sound day before {days.gate_day} to retrain on.")
            continue
        candidate = candidates.make(replace(plan, days=sound))
        measured = candidates.measure(candidate)
        evidence = {
            "date": run.day.isoformat(),
            "gate_day": days.gate_day.isoformat(),
            "method": plan.method,
            "days": [day.isoformat() for day in sound],
            "replaces": current and current.name,
            **measured,
        }
        metrics, to_beat = measured["metrics"], measured["replaced_metrics"]
        if lost := gate_failures(metrics, to_beat, gate, measured["differences"]):
            reasons += [f"The candidate {candidate} failed: {failure}." for failure in lost]
            if blames_the_day(metrics, to_beat, gate):
                reasons.append(f"The current model fails on {days.gate_day} too, so suspect that day's data first.")
            continue
        candidates.finish(replace(plan, days=sound), candidate)
        approve(run, evidence | _for_later_runs(days, [*plan.days, days.gate_day]))
        if promoted := promote_approved(run):
            return Decision("promoted", reasons, promoted)
        reasons.append("The current version changed during the run. Run the date again.")
        break
    return Decision("rejected", reasons, evidence)


def _for_later_runs(days: Days, covered: list[date]) -> dict[str, Any]:
    """What they hold their days against: a usual day, and each day as this version found it."""
    usual = days.next_usual
    data = {day.isoformat(): None if days.failures[day] else fingerprint(days.health[day]) for day in covered}
    return {"usual_day": usual and asdict(usual), "data": data}
