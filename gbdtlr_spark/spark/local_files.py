"""One partition's values as files on an executor's own disk, from which arrays are mapped instead of copied.

A partition is a folder. It has an index of pickles, a file of their arrays' bytes, and a hard link to each file of
another partition that already held some of those arrays. So a derived cache costs only what it adds, and either cache
may be removed first. The folders lie within the executor's block manager's, which Spark removes in the end.
"""

import errno
import mmap
import os
import pickle
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from uuid import uuid4
from weakref import WeakSet

import numpy as np
from pyspark import TaskContext

from gbdtlr_spark.errors import UserError

_INDEX = "index"
_ALIGNMENT = 64  # bytes, as Arrow asks


class _Extent(NamedTuple):
    file: str
    start: int
    size: int


class _Mapping(mmap.mmap):
    path: Path
    address: int


_MAPPINGS: WeakSet[_Mapping] = WeakSet()  # those that an array of this process still points into


def disks() -> list[Path]:
    """This executor's folders for caches, one on each of its disks."""
    return [Path(each, "gbdtlr") for each in os.environ["SPARK_LOCAL_DIRS"].split(",")]


def write(cache: str, values: Iterable[Any]) -> list[str]:
    """Returns the new folder, whose name no other attempt shares."""
    number = TaskContext.get().partitionId()  # type: ignore[union-attr]
    disk = disks()[number % len(disks())]  # the same as its parent's, since links cannot cross disks
    folder = disk / cache / uuid4().hex
    try:
        disk.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(parents=True)
        with open(folder / _INDEX, "wb") as index, open(folder / folder.name, "wb") as data:
            data.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
            for value in values:
                pickle.dump(_stored(value, data), index)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"An executor's disk is full, at {disk.parent}, where it keeps its rows between passes. Point "
                "spark.local.dir at a larger disk, or use more executors."
            ) from error
        raise
    return [str(folder)]


def read(folders: Iterable[str]) -> Iterator[Any]:
    """The values of these partitions. Their arrays are read-only."""
    # All folders are taken at once, since Spark replaces a worker that leaves some of its input unread.
    return (value for folder in list(folders) for value in _values(Path(folder)))


def find(cache: str, partition: int) -> Path | None:
    """The folder that `adopt` has given this partition on this executor, if any."""
    return next((folder for disk in disks() if (folder := disk / cache / str(partition)).exists()), None)


def adopt(cache: str, partition: int, written: Iterable[str]) -> list[str]:
    """Name a newly `written` folder, if there is one, after its partition. Returns the partition's folder."""
    for folder in map(Path, written):
        with suppress(OSError):  # another task was first
            folder.rename(folder.with_name(str(partition)))
        shutil.rmtree(folder, ignore_errors=True)
    return [str(find(cache, partition))]


def remove(caches: Collection[str]) -> None:
    for disk in disks():
        for folder in disk.glob("*"):
            if folder.name in caches:
                shutil.rmtree(folder, ignore_errors=True)


def size_of(value: Any) -> int:
    """The bytes of its arrays, found without reading them; and 1 for the value itself."""
    buffers: list[pickle.PickleBuffer] = []
    pickle.dumps(value, 5, buffer_callback=buffers.append)
    return 1 + sum(each.raw().nbytes for each in buffers)


def _stored(value: Any, data: BinaryIO) -> tuple[bytes, list[_Extent]]:
    buffers: list[pickle.PickleBuffer] = []
    content = pickle.dumps(value, 5, buffer_callback=buffers.append)
    folder = Path(data.name).parent
    return content, [_linked(each.raw(), folder) or _appended(each.raw(), data) for each in buffers]


def _linked(buffer: memoryview, folder: Path) -> _Extent | None:
    address = _address(buffer)
    for mapping in _MAPPINGS:
        if mapping.address <= address < mapping.address + len(mapping):
            link = folder / mapping.path.name
            with suppress(OSError):  # it exists already, or this disk cannot link to that one
                link.hardlink_to(mapping.path)
            return _Extent(link.name, address - mapping.address, len(buffer)) if link.exists() else None
    return None


def _appended(buffer: memoryview, data: BinaryIO) -> _Extent:
    extent = _Extent(Path(data.name).name, data.tell(), len(buffer))
    data.write(buffer)
    data.write(bytes(-len(buffer) % _ALIGNMENT))
    return extent


def _values(folder: Path) -> Iterator[Any]:
    mappings = {path.name: _mapped(path) for path in folder.iterdir() if path.name != _INDEX}
    with open(folder / _INDEX, "rb") as index:
        while index.peek(1):
            content, extents = pickle.load(index)
            buffers = [memoryview(mappings[file])[start : start + size] for file, start, size in extents]
            yield pickle.loads(content, buffers=buffers)
            for mapping in mappings.values():
                mapping.madvise(mmap.MADV_DONTNEED)  # or YARN would count the whole partition as this worker's memory


def _mapped(path: Path) -> _Mapping:
    with open(path, "rb") as file:
        mapping = _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapping.path = path
    mapping.address = _address(mapping)
    _MAPPINGS.add(mapping)
    return mapping


def _address(buffer: Any) -> int:
    return np.frombuffer(buffer, np.uint8).ctypes.data
