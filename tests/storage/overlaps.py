"""Two kinds of result, and folders in which a second job runs, or the first dies, at a chosen moment."""

import io
import itertools
import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import MODEL, PARAMS, checked_files
from gbdtlr_spark.storage.registry import resolve_model
from gbdtlr_spark.storage.writer import Writer, read_result
from gbdtlr_spark.workflows.outputs import SCORES

CHANGES = ("write", "move", "delete", "remove_if_empty")
OPERATIONS = ("exists", "names", "read", *CHANGES)


class Models:
    """Each result's files hold its name. The old one was saved as a stage, and has a file that the others lack."""

    may_vanish = False

    def write(self, folder, name):
        files = dict.fromkeys(["model.json", "arrays.npz", "run.json", "report.html"], name.encode())
        manifest = {"format": 1, "sha256": {file: sha256(content).hexdigest() for file, content in files.items()}}
        params = {PARAMS: b'{"class": "gbdtlr_spark.GBDTLRModel"}'} if name == "old" else {}
        Writer(folder, MODEL, overwrite=True).write(files | params | {"manifest.json": json.dumps(manifest).encode()})

    def read(self, folder):
        try:
            files = checked_files(resolve_model(folder))
        except UserError as error:
            assert "no model" in str(error) or "did not finish" in str(error)
            return None
        [name] = {content.decode() for file, content in files.items() if file != "manifest.json"}
        assert len(files) == 5 and bool(read_result(folder, [PARAMS])) == (name == "old")
        return name

    def names(self, name):
        return ["arrays.npz", "manifest.json", "model.json", "report.html", "run.json"]


class Scores:
    """Three parts and a seal, each of which holds the result's name."""

    may_vanish = True

    def write(self, folder, name):
        def add(staging):
            for file in self.names(name):
                pq.write_table(pa.table({"result": [name]}), content := io.BytesIO())
                staging.write(file, content.getvalue())
            return {file: file for file in self.names(name)}

        Writer(folder, SCORES, overwrite=True).write({}, add)

    def read(self, folder):
        """As pandas does through Arrow, on a copy."""
        with TemporaryDirectory() as copy:
            for name in folder.names():
                if not name.startswith("_staging"):
                    Path(copy, name).write_bytes(folder.read(name))
            try:
                rows = pq.read_table(copy, use_threads=False)
            except (pa.ArrowInvalid, OSError) as error:
                assert "INCOMPLETE-RESULT" in str(error)
                return None
        if not rows.num_rows:
            assert "_SUCCESS" not in folder.names()
            return None
        [name] = {*rows["result"].to_pylist(), *pq.read_table(io.BytesIO(folder.read("_SUCCESS")))[0].to_pylist()}
        assert len(rows) == 3
        return name

    def names(self, name):
        return ["_SUCCESS", *(f"part-{number}-{name}.gbdtlr.parquet" for number in range(3))]


class Watched:
    """A folder that calls `before` ahead of each of some operations."""

    def __init__(self, folder, before, operations=OPERATIONS):
        self.folder, self.before, self.operations = folder, before, operations

    def __str__(self):
        return str(self.folder)

    def __truediv__(self, name):
        return Watched(self.folder / name, self.before, self.operations)

    def __getattr__(self, name):
        if name in self.operations:
            self.before()
        return getattr(self.folder, name)


@dataclass(frozen=True)
class ObjectStore(LocalFolder):
    """It moves as S3 does: it reads, writes into any folder and deletes, and `between` happens in between."""

    between: object = None

    def __truediv__(self, name):
        return ObjectStore(self.path / name, between=self.between)

    def move(self, name, target):
        if (self.path / name).is_dir():
            for inner in (self / name).names():
                self.move(f"{name}/{inner}", f"{target}/{inner}")
        else:
            with self._explained("move", name):
                content = (self.path / name).read_bytes()
            self.between()
            self.write(target, content)
            self.between()
        self.delete(name)


def at_step(step, action):
    """A function that does `action` on its Nth call, and the counter of its calls."""
    count = itertools.count()
    return lambda: next(count) == step and action(), count


class Killed(BaseException):
    pass


def dying_at(step, folder):
    count = itertools.count()

    def before():
        if next(count) >= step:
            raise Killed

    return Watched(folder, before)


def overtake_at_every_moment(results, folder, watch=Watched):
    """A second job runs whole at each moment of a first one. Gives how often the first was refused."""
    refusals = 0
    results.write(folder, "old")
    for step in itertools.count():
        before, count = at_step(step, lambda: results.write(folder, f"second{step}"))  # noqa: B023
        winners = {f"first{step}", f"second{step}"}
        try:
            results.write(watch(folder, before), f"first{step}")
        except UserError as error:
            assert "Another job" in str(error)
            refusals, winners = refusals + 1, {f"second{step}"}
        winner = results.read(folder)
        assert winner in winners and folder.names() == results.names(winner), step
        if next(count) <= step:
            break
    return refusals
