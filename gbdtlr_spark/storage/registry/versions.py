"""Adding, listing, promoting and rolling back a registry's versions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from gbdtlr_spark.errors import UserError, listing, suggestion
from gbdtlr_spark.storage.folder import Folder, ReadableFolder
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.storage.model_folder import RUN, checked_files, id_of_files, last_learned_day
from gbdtlr_spark.storage.registry import pruning
from gbdtlr_spark.storage.registry.files import VersionFiles
from gbdtlr_spark.storage.registry.history import UNDATED, Action, Event, History, last_day_of

_ID_LENGTH = 10
_OWN_FOLDERS = {"events", "versions", "runs"}

Status = Literal["current", "previous", "withdrawn", "unused", "pruned", "published"]


@dataclass(frozen=True)
class Version:
    name: str
    status: Status
    added: str
    last_day: date | None  # the last day that the weights learned from
    trees_day: date | None  # the last day that the trees learned from
    parent: str | None  # the version that it was refreshed from, or that model's id if it is not listed
    evidence: dict[str, Any]  # what the daily loop measured before it let the version in
    base: str | None = None  # of a stream's version: the gated one that it built on


@dataclass(frozen=True)
class Registry:
    folder: Folder

    def __post_init__(self) -> None:
        names = {name for name in self.folder.names() if not name.startswith((".", "_"))}
        if names and not names & _OWN_FOLDERS:
            raise UserError(
                f"{str(self.folder)!r} is not a registry: it holds {listing(sorted(names), 4)}. "
                "Give a registry, or a new folder to start one in."
            )

    def model_folder(self, name: str) -> Folder:
        return VersionFiles(self.folder, name).folder

    def names(self) -> list[str]:
        """Every version that is still there, in the order of arrival."""
        return History.read(self.folder).kept()

    def versions(self) -> list[Version]:
        history = History.read(self.folder)
        return [_describe(history, event) for event in history.listings().values()]

    def current(self) -> Version | None:
        """The version that readers get."""
        history = History.read(self.folder)
        name = history.current()
        return _describe(history, history.listings()[name]) if name else None

    def gated(self) -> Version | None:
        """The last version that the gate or a person made current. A stream's versions build on it."""
        history = History.read(self.folder)
        name = history.gated()
        return _describe(history, history.listings()[name]) if name else None

    def published(self, base: str | None = None) -> list[str]:
        """A stream's versions that are still there, oldest first: all, or those that build on `base`."""
        history = History.read(self.folder)
        listings = history.listings()
        return [name for name in history.kept() if listings[name].base and base in (None, listings[name].base)]

    def lineage(self, name: str) -> list[Version]:
        """That version, the one that it was refreshed from, and so on back to the one that grew the trees."""
        history = History.read(self.folder)
        events, lineage = history.listings(), list[Version]()
        while name in events:
            lineage.append(_describe(history, events.pop(name)))
            name = lineage[-1].parent or ""
        return lineage

    def served_before(self, day: date) -> str | None:
        """The version served last, of those that learned only from earlier days."""
        served = reversed(History.read(self.folder).served())
        return next((name for name in served if (last_day_of(name) or date.min) < day), None)

    def admitted_on(self, day: date, within_days: int) -> str | None:
        """The last version to pass the gate on that day. Only those whose last day is that near are opened."""
        history = History.read(self.folder)
        for event in reversed(history.events):
            last_day = last_day_of(event.version) or date.min
            could_be = event.action is Action.PASSED and 0 <= (day - last_day).days <= within_days
            evidence = history.details(event).get("evidence", {}) if could_be else {}
            if evidence.get("gate_day", evidence.get("date")) == day.isoformat():
                return event.version
        return None

    def add(self, model: ReadableFolder) -> str:
        """List a copy of a model without serving it. Equal models of one day get the same name."""
        return self._list(_sound_files(model), Action.ADDED, {})

    def admit(self, model: ReadableFolder, evidence: Mapping[str, Any]) -> str:
        """List a model and serve it, in one step, unless the gated one learned from later days.

        Readers apply that rule, not writers, so it also holds between two writers that overlap. A version that was
        rolled back stays withdrawn.
        """
        return self._list(_sound_files(model), Action.PASSED, evidence)

    def publish(self, files: Mapping[str, bytes], base: str, evidence: Mapping[str, Any]) -> str | None:
        """List and serve a stream's model, which has learned on from the gated version `base`.

        Returns None if another version is gated by now, or if the stream's versions were rolled back.
        """
        if not History.read(self.folder).is_open_to_stream(base):
            return None
        model_from_files(files)
        return self._list(files, Action.PUBLISHED, evidence, base)

    def promote(self, name: str) -> None:
        """Serve a listed version, however old it is."""
        self._history_with(name)
        files = _sound_files(self.model_folder(name))
        history = self._history_with(name)  # again, since reading a model takes long enough for a prune
        if history.current() != name or not history.is_open_to_stream(name):
            history.append(self.folder, Action.PROMOTED, name)
        VersionFiles(self.folder, name).restore(files)

    def roll_back(self) -> str:
        """Withdraw the current version, and return the one that is served in its place.

        A stream's versions go together, back to the one that they build on.
        """
        history = History.read(self.folder)
        current, gated = history.current(), history.gated()
        earlier = [name for name in history.served() if name != current]
        if current is None or not earlier:
            raise UserError(
                f"The registry {str(self.folder)!r} has no earlier version to go back to. "
                "Choose one with `gbdtlr registry promote`."
            )
        files = _sound_files(self.model_folder(earlier[-1]))
        history.append(self.folder, Action.WITHDRAWN, current, base=None if current == gated else gated)
        VersionFiles(self.folder, earlier[-1]).restore(files)
        return earlier[-1]

    def prune(self, keep: int, dry_run: bool = False) -> list[str]:
        """Delete all but the last `keep` versions that were added, served and published, and the one a rollback needs.

        Rejected candidates go too, up to the oldest day that is kept. The dates' records stay.
        """
        history = History.read(self.folder)
        old = pruning.old_gated(history, keep) + pruning.old_published(history, keep)
        if dry_run:
            return old
        pruning.delete_candidates(self.folder, [name for name in history.kept() if name not in old])
        return pruning.delete_versions(self.folder, history, old)

    def prune_published(self, keep: int) -> list[str]:
        """Delete all but the last `keep` of a stream's versions."""
        history = History.read(self.folder)
        return pruning.delete_versions(self.folder, history, pruning.old_published(history, keep))

    def _history_with(self, name: str) -> History:
        history = History.read(self.folder)
        if name not in history.kept():
            raise UserError(
                f"The registry {str(self.folder)!r} has no version {name!r}.{suggestion(name, history.kept())} "
                "`gbdtlr registry list` shows the versions, and `gbdtlr registry add` adds a model."
            )
        return history

    def _list(
        self, files: Mapping[str, bytes], action: Action, evidence: Mapping[str, Any], base: str | None = None
    ) -> str:
        run = json.loads(files[RUN])
        day = run.get("run_date") or last_learned_day(run) or (base and last_day_of(base))
        name = f"{day or UNDATED}-{id_of_files(files)[:_ID_LENGTH]}"
        version = VersionFiles(self.folder, name)
        if name in self.names():
            version.restore(files)
        else:
            version.write(files)
        history = History.read(self.folder)
        is_served_anew = action is not Action.ADDED and name != history.current() and name != history.gated()
        if name not in history.kept() or (is_served_anew and not history.is_withdrawn(name)):
            lineage = _lineage(history, base or run.get("parent"), str(day) if day else None)
            history.append(self.folder, action, name, {**lineage, "evidence": dict(evidence)}, base)
        version.restore(files)
        return name


def _sound_files(model: ReadableFolder) -> dict[str, bytes]:
    """Refuses a damaged model before anyone is served it."""
    files = checked_files(model)
    model_from_files(files)
    return files


def _lineage(history: History, parent: str | None, day: str | None) -> dict[str, Any]:
    """`parent` is a version's name, or a model's id."""
    if parent is None:
        return {"parent": None, "trees_day": day}
    for name, event in reversed(history.listings().items()):
        if name == parent or name.endswith(parent[:_ID_LENGTH]):
            return {"parent": name, "trees_day": history.details(event).get("trees_day")}
    return {"parent": parent, "trees_day": None}


def _describe(history: History, listed: Event) -> Version:
    details = history.details(listed)
    return Version(
        name=listed.version,
        status=_status(history, listed),
        added=details.get("time", ""),
        last_day=last_day_of(listed.version),
        trees_day=date.fromisoformat(details["trees_day"]) if details.get("trees_day") else None,
        parent=details.get("parent"),
        evidence=details.get("evidence", {}),
        base=listed.base,
    )


def _status(history: History, listed: Event) -> Status:
    name = listed.version
    if name == history.current():
        return "current"
    if name in history.served():
        return "previous"
    if name in history.pruned():
        return "pruned"
    if history.is_withdrawn(name):
        return "withdrawn"
    return "published" if listed.base else "unused"
