"""The one writer of results: models, saved stages, scores and backtests. It stages, then commits.

    _staging-000002-9f2c…/                   a job's new files, which Parquet readers skip
    INCOMPLETE-RESULT-000002-9f2c….json      its commit marker, moved out of that folder once they are all there

Only then do old files leave and new ones move in, one at a time. Until the marker is gone again, `read_result` takes
the new files from both places, and a Parquet reader stops at the marker, so that nobody reads a mixture.

There is no lock for a dead job to hold. Of two markers, the later job's counts, and that job first deletes the earlier
one's staging folder, which stops the earlier job at its next step. On an object store, a step that is under way still
takes effect, and may remove or replace a file of the later job. So a job that is displaced in mid-commit gives up only
if the later one has installed nothing yet. Otherwise it writes its own result again.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.storage.folder import Folder, ReadableFolder

CHECKPOINT = "_gbdtlr-trees.checkpoint"  # the finished trees of a run that has not written its model yet
MARKER = re.compile(r"INCOMPLETE-RESULT-(\d{6}-[0-9a-f]{32})\.json")

_STAGING = re.compile(r"_staging-(\d{6}-[0-9a-f]{32})")
_LEFTOVER = re.compile(rf"{re.escape(CHECKPOINT)}|\..+\.[0-9a-f]{{32}}\.unfinished|_staging-[0-9a-f]{{32}}")
_STANDING = "_standing"  # in a staging folder, until a later job deletes that
_WAITING = "_waiting"  # in a staging folder, until its job begins to install its files
_NOTE = "A job is committing this folder's files, or died while it did. In that case, run it again."

# Puts more files into the staging folder, and returns their paths there by their final names. It may be called again.
Add = Callable[[Folder], dict[str, str]]


@dataclass(frozen=True)
class Kind:
    noun: str
    names: re.Pattern[str]  # what such a result's files are called
    seal: str  # the file that says that the result is whole: the first to leave and the last to arrive
    proven: Callable[[Folder, set[str]], Iterable[str]]  # which of a folder's names this package plainly wrote


@dataclass(frozen=True)
class Writer:
    """Refuses at once a place that must not be written to."""

    folder: Folder
    kind: Kind
    overwrite: bool = False
    how_to_overwrite: str = "pass --overwrite"
    is_ours: bool = False  # files with the kind's names need no proof

    def __post_init__(self) -> None:
        self._replaceable(self.folder.names())

    def write(self, files: Mapping[str, bytes], add: Add | None = None) -> None:
        job, paths, names = self._stage(files, add)
        try:
            with self._unless_displaced(job):
                names = self._commit(job, paths, [other for other in _jobs(names, _STAGING, MARKER) if other < job])
        except UserError:
            if self._stands(job):
                raise
            self._withdraw(job, filter(_is_unique, paths))
            if not self.overwrite or self._is_another_waiting():
                raise
            replace(self, is_ours=True).write(files, add)  # the file that proved the folder ours may be the lost one
        else:
            for name in [*map(_marker, _jobs(names, MARKER)), _staging(job), *filter(_LEFTOVER.fullmatch, names)]:
                self.folder.delete(name)

    def _stage(self, files: Mapping[str, bytes], add: Add | None) -> tuple[str, dict[str, str], list[str]]:
        """Returns the job, its files' paths by their final names, and the folder's names once its marker was there."""
        existed, jobs = self.folder.exists(), _jobs(self.folder.names(), _STAGING, MARKER)
        job = f"{int(jobs[-1][:6]) + 1 if jobs else 1:06d}-{uuid.uuid4().hex}"
        staging, marker = self.folder / _staging(job), _marker(job)
        try:
            staging.write(_STANDING, b"")  # first, so that while it is there, nobody has deleted the folder
            with self._unless_displaced(job):
                staging.write(_WAITING, b"")
                staging.write(marker, json.dumps({"note": _NOTE, "files": list(files)}).encode())
                for name, content in files.items():
                    staging.write(name, content)
                paths = {top: top for top in (name.partition("/")[0] for name in files)} | (add(staging) if add else {})
                self._check_stands(job)
                self.folder.move(f"{_staging(job)}/{marker}", marker)
                names = self._listed_as_latest(job)
                self._replaceable([name for name in names if name != marker])
                self._check_stands(job)
        except BaseException:
            with suppress(UserError):  # the first failure is the one to report
                self._withdraw(job)
                if not existed:
                    self.folder.remove_if_empty()
            raise
        return job, paths, names

    def _commit(self, job: str, paths: Mapping[str, str], earlier: list[str]) -> list[str]:
        """A failure from here on leaves the marker, as a kill does, since the old files may be gone."""
        folder, staging, seal = self.folder, _staging(job), {self.kind.seal}
        for other in earlier:
            folder.delete(_staging(other))
        names = self._listed_as_latest(job)

        def retire(name: str) -> None:
            if _is_unique(name):
                folder.delete(name)
                return
            self._check_stands(job)
            try:
                folder.move(name, f"{staging}/old-{name}")  # on a file system, this fails once the job is displaced
            except UserError:
                if (folder / name).exists():  # or else the last step of a displaced job took it
                    raise

        def install(name: str) -> None:
            folder.move(f"{staging}/{paths[name]}", name)

        old, new = self._owned(names), set(paths)
        _in_threads(retire, old & seal)
        _in_threads(retire, old - seal)
        folder.delete(f"{staging}/{_WAITING}")
        _in_threads(install, new - seal)
        _in_threads(install, new & seal)
        self._check_stands(job)
        return names

    def _withdraw(self, job: str, installed: Iterable[str] = ()) -> None:
        for name in [*installed, _marker(job), _staging(job)]:
            self.folder.delete(name)

    def _stands(self, job: str) -> bool:
        return (self.folder / _staging(job) / _STANDING).exists()

    def _check_stands(self, job: str) -> None:
        if not self._stands(job):
            raise self._displaced()

    def _is_another_waiting(self) -> bool:
        return any((self.folder / _staging(job) / _WAITING).exists() for job in _jobs(self.folder.names(), MARKER)[-1:])

    @contextmanager
    def _unless_displaced(self, job: str) -> Iterator[None]:
        """A step that fails because a later job is deleting this one's files is reported as that."""
        try:
            yield
        except Exception as error:
            if not self._stands(job) or any(other > job for other in _jobs(self.folder.names(), MARKER)):
                raise self._displaced() from error
            raise

    def _listed_as_latest(self, job: str) -> list[str]:
        names = self.folder.names()
        if _jobs(names, MARKER)[-1:] != [job]:
            raise self._displaced()
        return names

    def _displaced(self) -> UserError:
        return UserError(
            f"Another job wrote to {str(self.folder)!r} at the same time, and its result stands. "
            "Give each job an output of its own, or run this one again."
        )

    def _owned(self, names: list[str]) -> set[str]:
        """A marker shows that the folder passed this test, though the files that proved it may have left since."""
        marked = set(filter(self.kind.names.fullmatch, names)) if self.is_ours or _jobs(names, MARKER) else set()
        return marked.union(self.kind.proven(self.folder, set(names)))

    def _replaceable(self, names: list[str]) -> None:
        """Hidden files, such as `.gitkeep`, are neither an obstacle nor ever touched."""
        owned, place = self._owned(names), str(self.folder)
        others = [name for name in names if name not in owned and not name.startswith(".")]
        if foreign := [name for name in others if not any(p.fullmatch(name) for p in (_STAGING, MARKER, _LEFTOVER))]:
            if not set(foreign) <= set(self.folder.names()):  # they were another job's, in mid-commit
                raise self._displaced()
            raise UserError(
                f"The output {place!r} holds {listing(foreign, 3)}, so it is not {self.kind.noun}, and it was left "
                "alone. Choose a new or empty folder."
            )
        pending = _pending(self.folder, names)
        if not self.overwrite and (pending[1] if pending else owned):
            raise UserError(f"The output {place!r} already exists. Choose another, or {self.how_to_overwrite}.")


def _is_unique(name: str) -> bool:
    """No other job's file has the name of a Parquet part."""
    return name.endswith(".parquet")


def _in_threads(step: Callable[[str], None], names: set[str]) -> None:
    with ThreadPoolExecutor(min(16, len(names) // 16 + 1)) as pool:  # an object store copies each file
        list(pool.map(step, sorted(names)))


def read_result(folder: ReadableFolder, wanted: Iterable[str]) -> dict[str, bytes]:
    """Those of the wanted files that the committed result has.

    They are read again if a commit began or ended meanwhile. The first of them must differ from result to result.
    """
    first, *others = wanted
    while True:
        pending = _pending(folder, folder.names())
        files = _read(folder, pending, [first, *others])
        if _pending(folder, folder.names()) == pending and _read(folder, pending, [first]).get(first) == files.get(
            first
        ):
            return files


def _read(folder: ReadableFolder, pending: tuple[str, list[str]] | None, names: list[str]) -> dict[str, bytes]:
    files = {}
    for name in names:
        places = [name] if pending is None else [f"{_staging(pending[0])}/{name}", name] * (name in pending[1])
        for place in places:
            with suppress(FileNotFoundError):
                files[name] = folder.read(place)
                break
    return files


def _pending(folder: ReadableFolder, names: list[str]) -> tuple[str, list[str]] | None:
    """The job whose commit is under way, and the names of its files."""
    for job in reversed(_jobs(names, MARKER)):
        with suppress(FileNotFoundError, ValueError):
            return job, json.loads(folder.read(_marker(job)))["files"]
    return None


def _jobs(names: list[str], *patterns: re.Pattern[str]) -> list[str]:
    """From the earliest to the latest. Each job takes a number above all that it sees, so no clock is trusted."""
    return sorted({match[1] for pattern in patterns for match in map(pattern.fullmatch, names) if match})


def _staging(job: str) -> str:
    return f"_staging-{job}"


def _marker(job: str) -> str:
    return f"INCOMPLETE-RESULT-{job}.json"
