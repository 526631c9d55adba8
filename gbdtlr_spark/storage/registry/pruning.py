"""Deleting old versions, also on a full disk, and beside jobs that add or promote them."""

import re
from datetime import date

from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.model_folder import REPORT
from gbdtlr_spark.storage.registry.files import VersionFiles
from gbdtlr_spark.storage.registry.history import Action, History, last_day_of

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def old_gated(history: History, keep: int) -> list[str]:
    streamed = history.stream_events()
    listed = [name for name in history.kept() if name not in streamed]
    kept = {*listed[-keep:], *history.served()[-max(keep, 2) :], history.current()}
    return [name for name in listed if name not in kept]


def old_published(history: History, keep: int) -> list[str]:
    streamed = history.stream_events()
    listed = [name for name in history.kept() if name in streamed]
    return [name for name in listed[:-keep] if name != history.current()]


def delete_candidates(registry: Folder, kept: list[str]) -> None:
    """The rejected ones, from before the oldest day of the versions that are kept."""
    oldest = min(filter(None, map(last_day_of, kept)), default=date.min).isoformat()
    for day in (registry / "runs").names():
        if _DAY.fullmatch(day) and day < oldest:
            for candidate in ("retrain", "refresh"):
                (registry / "runs" / day).delete(candidate)


def delete_versions(registry: Folder, planned: History, names: list[str]) -> list[str]:
    """`names` are old by the history `planned`. Returns those that are gone. Also finishes what a killed run left."""
    for name in [*planned.pruned().intersection((registry / "versions").names()), *names]:
        _delete(VersionFiles(registry, name), planned)
    history = History.read(registry)
    _forget_published(registry, history)
    return [name for name in names if name in history.pruned()]


def _delete(version: VersionFiles, planned: History) -> None:
    registry, name, files = version.registry, version.name, version.read()
    history = History.read(registry)
    if any(event.version == name for event in set(history.events) - set(planned.events)):
        return  # another job has used it since
    if name not in history.pruned():
        version.folder.delete(REPORT)  # no model needs it, and it makes room for the event
        history.append(registry, Action.PRUNED, name)  # first, so that no reader is sent to a folder that is going
    if name in History.read(registry).pruned():
        version.delete()
    if name not in History.read(registry).pruned():
        version.restore(files)


def _forget_published(registry: Folder, history: History) -> None:
    """A stream's events go with its versions, or the log would grow by thousands a day. A rollback's event stays."""
    gone = history.pruned().difference((registry / "versions").names())
    for name, events in history.stream_events().items():
        if name in gone and not history.is_withdrawn(name):
            for event in events:  # the listing first, so that a kill leaves the version pruned
                (registry / "events").delete(event.file_name)
