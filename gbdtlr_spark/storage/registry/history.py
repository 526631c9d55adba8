"""The registry's log of events, and the current version that follows from it."""

import json
import re
import uuid
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from enum import Enum
from functools import cached_property
from typing import Any

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.storage.folder import Folder, ReadableFolder
from gbdtlr_spark.storage.model_folder import is_model

UNDATED = "undated"


class Action(str, Enum):
    ADDED = "added"  # listed, but not served
    PASSED = "passed"  # listed, and served unless the current version learned from later days
    PROMOTED = "promoted"  # served, whatever its age
    WITHDRAWN = "withdrawn"  # no longer served; the version before it is
    PRUNED = "pruned"  # its files are deleted, unless it had meanwhile become current
    PUBLISHED = "published"  # listed by a stream, and served as long as the version that it builds on is the gated one


_LISTING = (Action.ADDED, Action.PASSED, Action.PUBLISHED)
_EVENT_NAME = re.compile(rf"(\d+)\.({'|'.join(Action)})\.([\w-]+)(?:\.on-([\w-]+))?\.[0-9a-f]+\.json")


@dataclass(frozen=True, order=True)
class Event:
    """All that decides the current version is in the file's name, so one listing finds it."""

    number: int
    file_name: str
    action: Action
    version: str
    base: str | None  # in a stream's events: the gated version that it builds on


@dataclass
class _State:
    served: list[str] = field(default_factory=list)  # by the gate or a person
    pruned: set[str] = field(default_factory=set)
    streamed: str | None = None  # the published version that is served in place of the last of those
    is_stream_withdrawn: bool = False

    def apply(self, event: Event) -> None:
        name, gated = event.version, self.served[-1] if self.served else None
        others = [each for each in self.served if each != name]
        if event.action is Action.PRUNED:
            if name not in (gated, self.streamed):
                self.served = others
                self.pruned.add(name)
        elif event.action is Action.WITHDRAWN and event.base:
            if event.base == gated:
                self.streamed, self.is_stream_withdrawn = None, True
        elif event.action is Action.WITHDRAWN:
            self.served = others or self.served
            if name == gated:
                self.streamed, self.is_stream_withdrawn = None, False
        else:
            self.pruned.discard(name)
            if event.action is Action.PUBLISHED and event.base == gated and not self.is_stream_withdrawn:
                self.streamed = name
            elif event.action is Action.PROMOTED or (event.action is Action.PASSED and not _is_older(name, gated)):
                self.served = [*others, name]
                self.streamed, self.is_stream_withdrawn = None, False


def last_day_of(version: str) -> date | None:
    """The last day that a version learned from, if its training had a run date."""
    return None if version.startswith(UNDATED) else date.fromisoformat(version[:10])


@dataclass(frozen=True)
class History:
    """The events that were in a registry when it was listed, oldest first."""

    folder: ReadableFolder
    events: list[Event]

    @classmethod
    def read(cls, registry: ReadableFolder) -> "History":
        folder = registry / "events"
        matches = filter(None, map(_EVENT_NAME.fullmatch, folder.names()))
        return cls(folder, sorted(Event(int(m[1]), m[0], Action(m[2]), m[3], m[4]) for m in matches))

    def append(
        self,
        registry: Folder,
        action: Action,
        version: str,
        details: dict[str, Any] | None = None,
        base: str | None = None,
    ) -> None:
        """Numbers order events without trusting clocks. Two writers may pick one number, never one name."""
        number = self.events[-1].number + 1 if self.events else 1
        subject = f"{version}.on-{base}" if base else version
        name = f"{number:06d}.{action.value}.{subject}.{uuid.uuid4().hex[:16]}.json"
        content = {"time": datetime.now(timezone.utc).isoformat(timespec="seconds"), **(details or {})}
        # An empty file takes no block, so that a full disk can be pruned.
        (registry / "events").write(name, b"" if action is Action.PRUNED else json.dumps(content, indent=2).encode())

    def details(self, event: Event) -> dict[str, Any]:
        try:
            return json.loads(self.folder.read(event.file_name) if event.action is not Action.PRUNED else b"{}")
        except FileNotFoundError:  # a stream has pruned the version since the events were listed
            return {}
        except ValueError:
            raise UserError(
                f"The registry's event {self.folder}/{event.file_name} is damaged. Restore it from a backup."
            ) from None

    def listings(self) -> dict[str, Event]:
        """Each version, with the last event that listed it, in the order of those events."""
        found: dict[str, Event] = {}
        for event in self.events:
            if event.action in _LISTING or event.version not in found:
                found.pop(event.version, None)
                found[event.version] = event
        return found

    def served(self) -> list[str]:
        """The versions that the gate or a person had served, and that were not withdrawn. A rollback steps back one."""
        return list(self._state.served)

    def gated(self) -> str | None:
        return self._state.served[-1] if self._state.served else None

    def current(self) -> str | None:
        return self._state.streamed or self.gated()

    def is_open_to_stream(self, base: str) -> bool:
        return base == self.gated() and not self._state.is_stream_withdrawn

    def is_withdrawn(self, version: str) -> bool:
        return version in self._withdrawn and version not in self._state.served

    def pruned(self) -> set[str]:
        return set(self._state.pruned)

    def kept(self) -> list[str]:
        """The versions that were not pruned, in the order of arrival."""
        return [name for name in self.listings() if name not in self._state.pruned]

    def stream_events(self) -> dict[str, list[Event]]:
        """The events of each version that only a stream has listed, and that no person has promoted."""
        events: dict[str, list[Event]] = {}
        for event in self.events:
            events.setdefault(event.version, []).append(event)
        gating = (Action.ADDED, Action.PASSED, Action.PROMOTED)
        return {name: own for name, own in events.items() if not any(each.action in gating for each in own)}

    @cached_property
    def _withdrawn(self) -> set[str]:
        return {event.version for event in self.events if event.action is Action.WITHDRAWN}

    @cached_property
    def _state(self) -> _State:
        state = _State()
        for event in self.events:
            state.apply(event)
        return state


def _is_older(version: str, other: str | None) -> bool:
    return other is not None and (last_day_of(version) or date.min) < (last_day_of(other) or date.min)


def resolve_model(folder: ReadableFolder) -> ReadableFolder:
    """The model that a path means: a model folder itself, or a registry's current version."""
    if is_model(folder):
        return folder
    names, history = folder.names(), History.read(folder)
    if current := history.current():
        return folder / "versions" / current
    if history.events or "runs" in names:
        raise UserError(
            f"The registry {str(folder)!r} has no current version. Promote one with `gbdtlr registry "
            "promote`, or run `gbdtlr daily update` until a model passes the gate."
        )
    if not names:
        raise UserError(
            f"There is no model at {str(folder)!r}: it is not a folder, or is empty. "
            "Give the folder that `gbdtlr train` wrote, or a registry."
        )
    raise UserError(
        f"{str(folder)!r} has no manifest.json, so it is not a model, or the job that wrote it did not "
        "finish. Give the folder that `gbdtlr train` wrote, or a registry, or run that job again."
    )
