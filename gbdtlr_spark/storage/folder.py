"""A folder of files, wherever it lives."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from gbdtlr_spark.errors import UserError


class ReadableFolder(Protocol):
    """The few operations that local disks, HDFS and object stores all have. `str()` gives a path for Spark.

    A name may lead into a subfolder. A failure is a `UserError`, except where a method says otherwise.
    """

    def __truediv__(self, name: str) -> "ReadableFolder":
        """The folder of that name inside this one. It need not exist."""

    def exists(self) -> bool: ...

    def names(self) -> list[str]:
        """The sorted names of the files and folders in it; none if it does not exist."""

    def read(self, name: str) -> bytes:
        """A file's content. Raises FileNotFoundError."""


class Folder(ReadableFolder, Protocol):
    def __truediv__(self, name: str) -> "Folder": ...

    def write(self, name: str, content: bytes) -> None:
        """Create or replace a file, and the folders above it. Readers never see a part of it."""

    def move(self, name: str, target: str) -> None:
        """Rename to a free name. An object store copies and then deletes, also into a folder that does not exist."""

    def delete(self, name: str) -> None:
        """Remove a file or a folder with all it holds, if it is there."""

    def remove_if_empty(self) -> None: ...


def unfinished_name(name: str) -> str:
    """What a file is called while it is being written."""
    folder, slash, file = name.rpartition("/")
    return f"{folder}{slash}.{file}.{uuid.uuid4().hex}.unfinished"


def failure(action: str, place: object, cause: object) -> UserError:
    return UserError(
        f"Cannot {action} {str(place)!r}: {str(cause).rstrip('.')}. Check the path, its permissions and the free space."
    )


def local_path(path: str | os.PathLike[str]) -> Path | None:
    """What a plain path or a `file:` URI means on this machine. None for any other URI."""
    text = os.fspath(path)
    if not text.strip():
        raise UserError("A path is empty. Check the arguments, and any shell variables in them.")
    if not text.startswith("file:"):
        return None if ":/" in text and "/" not in text.partition(":/")[0] else Path(os.path.expanduser(text))
    text = text.removeprefix("file:")
    if text.startswith("//"):
        host, slash, rest = text[2:].partition("/")
        if host not in ("", "localhost"):
            raise UserError(f"{os.fspath(path)!r} names the host {host!r}. Write a local path as file:///a/b.")
        text = slash + rest
    return Path(text if os.path.lexists(text) else unquote(text))  # Hadoop's URIs are not escaped; others' are


@dataclass(frozen=True)
class LocalFolder:
    """A folder on this machine's disk."""

    path: Path
    scheme: str = ""  # "file:" where Spark would take a plain path for one on HDFS

    def __str__(self) -> str:
        return f"{self.scheme}{self.path}"

    def __truediv__(self, name: str) -> "LocalFolder":
        return type(self)(self.path / name, self.scheme)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def names(self) -> list[str]:
        with self._explained("list"), suppress(FileNotFoundError):
            return sorted(os.listdir(self.path))
        return []

    def read(self, name: str) -> bytes:
        with self._explained("read", name), suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return (self.path / name).read_bytes()
        raise FileNotFoundError(f"{self}/{name}")

    def write(self, name: str, content: bytes) -> None:
        target, unfinished = self.path / name, self.path / unfinished_name(name)
        with self._explained("write", name):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with unfinished.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())  # or a power cut could keep the rename and lose the content
                unfinished.replace(target)
            finally:
                unfinished.unlink(missing_ok=True)

    def move(self, name: str, target: str) -> None:
        with self._explained("move", name):
            (self.path / name).rename(self.path / target)

    def delete(self, name: str) -> None:
        target = self.path / name
        with self._explained("delete", name):
            while target.is_dir() and not target.is_symlink():
                try:
                    shutil.rmtree(target)
                except OSError as error:
                    if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):  # another job is still at work in it
                        raise
            with suppress(FileNotFoundError, IsADirectoryError):  # that job may have made the folder anew
                target.unlink()

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()

    @contextmanager
    def _explained(self, action: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise failure(action, self.path / name, error.strerror or error) from error


def local_folder(path: str | os.PathLike[str]) -> LocalFolder:
    """A path as it is meant without Spark, with its links resolved."""
    if (local := local_path(path)) is None:
        raise UserError(f"Without Spark, only the local disk is read, not {os.fspath(path)!r}. Copy it here first.")
    return LocalFolder(Path(os.path.realpath(local)))
