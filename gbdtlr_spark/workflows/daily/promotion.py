"""Promoting a candidate that has passed the gate, in a way that a rerun can finish."""

import json
from typing import Any

from gbdtlr_spark.progress import log
from gbdtlr_spark.storage.format import json_bytes
from gbdtlr_spark.storage.model_folder import is_model, model_id
from gbdtlr_spark.workflows.daily.run import Run

APPROVED = "refresh"  # the folder of the candidate that has passed, once it has learned the gate's day too

_APPROVAL = "approved.json"


def approve(run: Run, evidence: dict[str, Any]) -> None:
    approval = {"model": model_id(run.folder / APPROVED), "evidence": evidence}
    run.folder.write(_APPROVAL, json_bytes(approval))


def promote_approved(run: Run) -> dict[str, Any] | None:
    """Admit the date's approved candidate, if there is one, and return its evidence.

    An approval lapses once the model that the candidate beat is no longer current, as after a rollback.
    """
    if _APPROVAL not in run.folder.names():
        return None
    approval = json.loads(run.folder.read(_APPROVAL))
    evidence, current = approval["evidence"], run.registry.gated()
    candidate = run.folder / APPROVED
    stands = (
        evidence["replaces"] == (current and current.name)
        and is_model(candidate)
        and model_id(candidate) == approval["model"]
    )
    if stands:
        log.info("promote: copying the candidate into the registry")
        run.registry.admit(candidate, evidence)
        run.folder.delete(APPROVED)
        if current:  # a first model's candidate stays: no version has yet to see the day, so it scores that day
            run.folder.delete(evidence["method"])
    run.folder.delete(_APPROVAL)
    return {key: value for key, value in evidence.items() if key != "data"} if stands else None
