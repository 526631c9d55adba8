"""A class-data archive in the user's cache folder, which takes seconds off the start of a local JVM.

Each JVM lists the classes that it loads. If many are not in the archive, a process that outlives the command makes a
new one. The JVM checks an archive before it uses it, and starts without one that is stale or damaged.
"""

import atexit
import os
import subprocess
import sys
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_WORTH_REMAKING = 1_000  # classes
_UNUSED_SECONDS = 14 * 86_400


class ClassArchive:
    def __init__(self, *identity: object) -> None:
        """`identity` is all that an archive depends on."""
        self.folder = user_cache_path("gbdtlr") / sha256(repr(identity).encode()).hexdigest()[:16]
        self.loaded = self.folder / f"loaded-{os.getpid()}.txt"
        self._java: tuple[str, ...] = ()  # the command that would start the same JVM

    def options(self) -> list[str]:
        """For the JVM. There are none if the cache folder cannot be written."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self.loaded.touch()
        except OSError:
            return []
        atexit.register(self._at_exit)
        archive = self.folder / "classes.jsa"
        using = ["-XX:+VerifySharedSpaces", f'"-XX:SharedArchiveFile={archive}"'] if archive.exists() else []
        return [f'"-XX:DumpLoadedClassList={self.loaded}"', *using]

    def started(self, jvm: Any, heap_options: list[str]) -> None:
        home, path, mode = map(jvm.System.getProperty, ("java.home", "java.class.path", "java.vm.info"))
        self._java = (f"{home}/bin/java", *heap_options, "-cp", path)
        if "sharing" not in mode and (self.folder / "classes.jsa").exists():
            with suppress(OSError):
                (self.folder / "classes.jsa").unlink()
                (self.folder / "classes.txt").unlink()

    def _at_exit(self) -> None:
        with suppress(OSError):
            if (
                self._java
                and len(_classes(self.loaded).keys() - _classes(self.folder / "classes.txt")) > _WORTH_REMAKING
            ):
                quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                subprocess.Popen(
                    [sys.executable, "-m", __name__, self.loaded, *self._java], start_new_session=True, **quiet
                )
            else:
                self.loaded.unlink()


def _classes(path: Path) -> dict[str, None]:
    """Those of the JVM's own class loaders, in order and without their numbers, so that lists can be joined."""
    lines = path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []
    return dict.fromkeys(line.partition(" id: ")[0] for line in lines if " source: " not in line)


def _remake(loaded: Path, java: list[str]) -> None:
    import fcntl

    folder, new = loaded.parent, _classes(loaded)
    loaded.unlink()
    os.nice(19)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        listed, archive = folder / "new.txt", folder / "new.jsa"
        listed.write_text("\n".join([*(_classes(folder / "classes.txt") | new), ""]))
        dump = ["-Xshare:dump", f"-XX:SharedClassListFile={listed}", f"-XX:SharedArchiveFile={archive}"]
        if subprocess.run([*java, *dump], check=False, cwd=folder).returncode == 0:
            archive.replace(folder / "classes.jsa")
        archive.unlink(missing_ok=True)
        listed.replace(folder / "classes.txt")  # also after a failure, which would only happen again
    for file in folder.parent.glob("*/*"):  # every start touches its folder
        if (file if file.name.startswith("loaded") else file.parent).stat().st_mtime < time.time() - _UNUSED_SECONDS:
            file.unlink()


if __name__ == "__main__":
    _remake(Path(sys.argv[1]), sys.argv[2:])
