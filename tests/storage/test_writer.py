"""The writer, failed at each of its file operations in turn, and overtaken at each by a second job."""

import errno
import gc
import itertools
import os
import shutil
import signal
import sys
from contextlib import suppress

import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import checked_files
from tests.storage.overlaps import (
    Killed,
    Models,
    ObjectStore,
    Scores,
    Watched,
    at_step,
    dying_at,
    overtake_at_every_moment,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

OPERATIONS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}


@pytest.fixture(params=[Models, Scores])
def results(request):
    return request.param()


def in_a_child(write, fatal, fate):
    """Run `write` in a process whose Nth call to the file system meets that fate. Gives whether it got that far."""
    if (child := os.fork()) == 0:
        gc.disable()  # the parent's objects include handles to its JVM
        count, code = itertools.count(), 1

        def hook(event, _):
            if event in OPERATIONS and (number := next(count)) >= fatal:
                if fate == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                if fate == "lasting error" or number == fatal:
                    raise OSError(errno.ENOSPC, "No space left on device")

        try:
            sys.addaudithook(hook)
            with suppress(UserError):
                write()
            code = 2 if next(count) > fatal else 0
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code != 1, "The failure was no UserError."
    return code != 0


@pytest.mark.parametrize(
    "fate", ["kill", *(pytest.param(each, marks=pytest.mark.slow) for each in ("one error", "lasting error"))]
)
@pytest.mark.parametrize("before", ["old", None])
def test_a_failure_at_any_file_operation_leaves_a_whole_result_and_the_rerun_tidies_up(results, before, fate, tmp_path):
    results.write(LocalFolder(tmp_path / "old"), "old")  # also loads all that is imported on first use
    found = []
    for fatal in itertools.count():
        folder = LocalFolder(tmp_path / str(fatal))
        if before:
            shutil.copytree(tmp_path / "old", folder.path)
        failed = in_a_child(lambda: results.write(folder, "new"), fatal, fate)  # noqa: B023
        found.append(results.read(folder))
        if not failed:
            break
        results.write(folder, "again")
        assert (results.read(folder), folder.names()) == ("again", results.names("again"))
    assert fatal > 20 and (found[0], found[-1]) == (before, "new")
    assert set(found) == {before, "new", *([None] if results.may_vanish else [])}


def on_an_object_store(folder, before):
    return Watched(ObjectStore(folder.path, between=before), before)


@pytest.mark.parametrize("watch", [Watched, on_an_object_store])
def test_a_second_job_at_any_moment_leaves_one_whole_result(results, watch, tmp_path):
    assert overtake_at_every_moment(results, LocalFolder(tmp_path), watch) > 5


@pytest.mark.parametrize("watch", [Watched, on_an_object_store])
def test_no_model_is_lost_when_the_second_job_dies_too(watch, tmp_path):
    models, found = Models(), set()
    for step, fatal in itertools.product(range(0, 80, 5), range(12, 64, 6)):
        folder = LocalFolder(tmp_path / f"{step}-{fatal}")
        models.write(folder, "old")

        def second(folder=folder, fatal=fatal):
            with suppress(Killed):
                models.write(dying_at(fatal, folder), "second")

        with suppress(UserError):
            models.write(watch(folder, at_step(step, second)[0]), "first")
        found.add(models.read(folder))
    assert found == {"first", "second"}


def test_a_reader_that_a_commit_overtakes_gets_one_whole_model(tmp_path):
    models, found = Models(), set()
    for step in range(12):
        models.write(folder := LocalFolder(tmp_path), "old")
        before, _ = at_step(step, lambda: models.write(folder, "new"))
        files = checked_files(Watched(folder, before))
        found.add(tuple(content for name, content in files.items() if name != "manifest.json"))
    assert found == {(b"old",) * 4, (b"new",) * 4}


@pytest.mark.parametrize(
    "names",
    [
        ["model.json", "report.html", "metadata/notes.txt"],
        ["manifest.json"],
        ["run.json"],
        ["state.npz"],
        ["trees.checkpoint"],
        ["metadata/part-00000"],
        ["metadata/v1.metadata.json", "data/a.parquet"],
        ["part-00000.snappy.parquet", "_SUCCESS"],
        ["_staging-mine/a"],
    ],
)
def test_other_peoples_files_are_refused_whatever_their_names(results, names, tmp_path):
    folder, content = LocalFolder(tmp_path), b'{"format": 1, "class": "org.apache.spark.ml.Pipeline"}'
    for name in names:
        folder.write(name, content)
    with pytest.raises(UserError, match="left alone"):
        results.write(folder, "new")
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [content] * len(names)


def test_a_file_added_to_a_result_is_never_deleted(results, tmp_path):
    results.write(folder := LocalFolder(tmp_path), "old")
    folder.write(".keep", b"")
    results.write(folder, "new")
    folder.write("notes.txt", b"mine")
    with pytest.raises(UserError, match=r"'notes\.txt'"):
        results.write(folder, "newer")
    assert folder.names() == sorted([".keep", "notes.txt", *results.names("new")])


@pytest.mark.parametrize("name", ["model.json", "arrays.npz", "run.json", "manifest.json"])
def test_a_damaged_file_is_refused_by_name(name, tmp_path):
    Models().write(folder := LocalFolder(tmp_path), "new")
    folder.write(name, b"cut")
    with pytest.raises(UserError, match=f"{name} is truncated or altered"):
        checked_files(folder)
    folder.delete(name)
    (tmp_path / name).mkdir()
    with pytest.raises(UserError, match=f"{name} is missing|has no {name}"):
        checked_files(folder)


def test_a_model_needs_no_report(tmp_path):
    Models().write(folder := LocalFolder(tmp_path), "new")
    for change in (lambda: folder.write("report.html", b"edited"), lambda: folder.delete("report.html")):
        change()
        assert set(checked_files(folder)) == {"manifest.json", "model.json", "arrays.npz", "run.json"}
