import errno
import itertools
import json
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import pytest
from click.testing import CliRunner

from gbdtlr_spark.cli.registry import command
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import load_model, model_files, model_id, read_run, write_model
from gbdtlr_spark.storage.registry import Registry, resolve_model
from tests.storage.overlaps import Killed, Watched, at_step, dying_at
from tests.storage.test_stored import STORED
from tests.workflows.daily.click_log import day


@pytest.fixture(scope="module")
def files_of():
    """The files of a model whose weights differ by its number, with these facts in its record."""
    stored = min((STORED / "registry" / "versions").iterdir())
    model, run = load_model(LocalFolder(stored)), read_run(LocalFolder(stored)) | {"days": [], "run_date": None}

    def files(number, **facts):
        weights = replace(model.weights, coefficients=model.weights.coefficients * (1 + number / 1000))
        return model_files(replace(model, weights=weights), run | facts, "<p>A report</p>")

    return files


@pytest.fixture
def model(files_of, tmp_path):
    """Writes a model whose last day has that number."""

    def write(number, parent=None, **facts):
        folder = LocalFolder(Path(mkdtemp(dir=tmp_path)))
        lineage = {"run_date": None if number is None else str(day(number)), "parent": parent and model_id(parent)}
        write_model(folder, files_of(number or 0, **lineage, **facts))
        return folder

    return write


@pytest.fixture
def registry(tmp_path):
    return Registry(LocalFolder(tmp_path / "registry"))


def served(registry):
    folder = resolve_model(registry.folder)
    load_model(folder)
    return model_id(folder)


def test_a_path_means_a_model_or_a_current_version(model, registry, tmp_path):
    first = model(1)
    assert resolve_model(first) == first
    with pytest.raises(UserError, match="not a folder, or is empty"):
        resolve_model(registry.folder)
    with pytest.raises(UserError, match=r"no manifest\.json"):
        resolve_model(LocalFolder(tmp_path))
    name = registry.add(first)
    with pytest.raises(UserError, match="no current version"):
        resolve_model(registry.folder)
    registry.promote(name)
    assert served(registry) == model_id(first)


def test_one_model_is_one_version(model, registry):
    undated = model(None)
    assert registry.add(undated) == registry.add(undated)
    assert [(version.last_day, version.status) for version in registry.versions()] == [(None, "unused")]
    registry.admit(undated, {"passed": True})
    assert [(version.evidence, version.status) for version in registry.versions()] == [({"passed": True}, "current")]


def test_equal_weights_get_one_id_whichever_run_made_them(model, registry):
    first, rerun = model(1, seconds=3), model(1, seconds=4)
    assert model_id(first) == model_id(rerun) != model_id(model(2))
    name = registry.add(first)
    assert (registry.add(rerun), read_run(registry.model_folder(name))["seconds"]) == (name, 3)


def test_the_gate_does_not_serve_again_what_a_person_rolled_back(model, registry):
    first, second = (registry.admit(model(number), {}) for number in (1, 2))
    registry.roll_back()
    assert (registry.admit(model(2), {}), registry.current().name) == (second, first)


def test_lineage_leads_back_to_the_trees(model, registry):
    first = model(1)
    second = model(2, parent=first)
    names = [registry.admit(each, {}) for each in (first, second, model(3, parent=second))]
    lineage = [(version.parent, version.trees_day) for version in registry.versions()]
    assert lineage == [(None, day(1)), (names[0], day(1)), (names[1], day(1))]


def test_only_a_person_can_serve_an_older_model(model, registry):
    newer, older = registry.admit(model(5), {}), registry.admit(model(4), {})
    assert registry.current().name == newer
    registry.promote(older)
    assert registry.current().name == older


def test_rollbacks_step_back_until_one_version_is_left(model, registry):
    names = [registry.admit(model(number), {}) for number in range(3)]
    assert [registry.roll_back(), registry.roll_back()] == [names[1], names[0]]
    with pytest.raises(UserError, match="no earlier version"):
        registry.roll_back()
    registry.promote(names[2])
    assert [version.status for version in registry.versions()] == ["previous", "withdrawn", "current"]


def test_a_damaged_version_is_never_made_current(model, registry):
    older, newer = (registry.admit(model(number), {}) for number in range(2))
    registry.model_folder(older).write("arrays.npz", b"cut short")
    for step in (registry.roll_back, lambda: registry.promote(older)):
        with pytest.raises(UserError, match=r"arrays\.npz is truncated or altered"):
            step()
    assert registry.current().name == newer


@pytest.mark.parametrize("lost", ["", "/arrays.npz"])
def test_adding_a_version_again_restores_what_it_has_lost(model, registry, lost):
    name = registry.admit(first := model(1), {})
    registry.folder.delete(f"versions/{name}{lost}")
    assert registry.add(first) == name
    assert (served(registry), registry.names()) == (model_id(first), [name])
    with pytest.raises(UserError, match="never changes"):
        write_model(registry.model_folder(name), model_files(load_model(first), {}), overwrite=True)


def test_other_folders_and_unknown_versions_are_refused(model, registry):
    first = model(1)
    with pytest.raises(UserError, match="is not a registry"):
        Registry(first)
    name = registry.add(first)
    with pytest.raises(UserError, match=f"Did you mean '{name}'"):
        registry.promote(name[:-1])


def copies_of(registry):
    """For each step, a registry as this one is now."""
    for step in itertools.count():
        yield step, Registry(LocalFolder(shutil.copytree(registry.folder.path, Path(f"{registry.folder}-{step}"))))


def assert_whole(registry):
    assert served(registry).startswith(registry.current().name[-10:])
    for name in registry.names():
        assert model_id(registry.model_folder(name)).startswith(name[-10:]) and load_model(registry.model_folder(name))


def test_a_kill_at_any_step_leaves_a_whole_model_and_the_rerun_finishes(model, registry):
    old, new = model(1), model(2)
    registry.admit(old, {})
    for step, copy in copies_of(registry):
        with suppress(Killed):
            Registry(dying_at(step, copy.folder)).admit(new, {})
            break
        assert_whole(copy)
        name = copy.admit(new, {})
        assert (served(copy), len(copy.names()), copy.model_folder(name).names()) == (model_id(new), 2, new.names())
    assert step > 20 and served(copy) == model_id(new)


def overlapping(registry, first, second):
    """The registry after each way in which `second` can run whole in the middle of `first`, and the refused jobs."""
    for step, copy in copies_of(registry):
        refused = []

        def attempt(job, registry, refused=refused):
            try:
                job(registry)
            except UserError:
                refused.append(job)

        before, count = at_step(step, partial(attempt, second, copy))
        attempt(first, Registry(Watched(copy.folder, before)))
        if next(count) <= step:
            return
        assert_whole(copy)
        yield copy, refused


@pytest.mark.parametrize("days", [(2, 3), (3, 2), (3, 3)])
def test_promotions_at_once_lose_no_version_and_the_newest_wins(model, registry, days):
    registry.admit(model(1), {})
    jobs = [partial(Registry.admit, model=model(number, seconds=at), evidence={}) for at, number in enumerate(days)]
    for after, refused in overlapping(registry, *jobs):
        assert not refused and after.current().last_day == day(3) and len(after.names()) == len({1, *days})


@pytest.mark.parametrize("prune_is_first", [True, False])
@pytest.mark.parametrize("step", ["promote", "add", "roll_back"])
def test_a_prune_beside_any_other_job_leaves_every_listed_version_whole(model, registry, step, prune_is_first):
    models = [model(number) for number in range(3)]
    oldest, *_ = [registry.admit(each, {}) for each in models]
    jobs = {
        "promote": lambda registry: registry.promote(oldest),
        "add": lambda registry: registry.promote(registry.add(models[0])),
        "roll_back": lambda registry: [registry.roll_back(), registry.roll_back()],
    }
    both, outcomes = [partial(Registry.prune, keep=1), jobs[step]], set()
    for after, refused in overlapping(registry, *(both if prune_is_first else both[::-1])):
        assert refused in ([], [jobs[step]])
        if not refused and step != "roll_back":  # a second rollback may find that the prune came first after all
            assert after.current().name == oldest
        outcomes.add(after.current().name == oldest)
    assert True in outcomes


def test_a_pruned_model_that_is_added_again_is_new(model, registry):
    names = [registry.add(model(number)) for number in range(3)]
    assert registry.prune(2) == names[:1]
    assert (registry.add(model(0)), registry.prune(2)) == (names[0], names[1:2])
    assert_whole(registry.promote(names[0]) or registry)


def test_prune_frees_a_full_disk(model, registry, monkeypatch):
    names = [registry.admit(model(number), {}) for number in range(4)]

    def used():
        files = [path for path in registry.folder.path.rglob("*") if path.is_file()]
        return len(files), sum(path.stat().st_size for path in files)

    def fsync(file, room=used()):  # noqa: B008
        if any(now > limit for now, limit in zip(used(), room, strict=True)):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert (registry.prune(1), (registry.folder / "versions").names()) == (names[:2], names[2:])


def test_a_streams_versions_are_served_only_while_their_base_is_gated(model, files_of, registry):
    base = registry.admit(model(1), {})
    streamed = registry.publish(files_of(100), base, {"rows": 5})
    current = registry.current()
    assert (current.name, current.parent, current.last_day, current.trees_day) == (streamed, base, day(1), day(1))
    assert (registry.gated().name, registry.served_before(day(9)), registry.published(base)) == (base, base, [streamed])
    jobs = [lambda each: each.publish(files_of(101), base, {}), partial(Registry.admit, model=model(2), evidence={})]
    for after, refused in overlapping(registry, *jobs):
        assert not refused and after.current() == after.gated() and after.current().last_day == day(2)


def test_a_rollback_withdraws_a_streams_versions_until_the_next_promotion(model, files_of, registry):
    first, base = (registry.admit(model(number), {}) for number in (1, 2))
    for number in (100, 101):
        registry.publish(files_of(number), base, {})
    assert (registry.roll_back(), registry.publish(files_of(102), base, {})) == (base, None)
    registry.prune_published(1)
    assert registry.current().name == base
    registry.promote(base)
    assert registry.publish(files_of(103), base, {}) == registry.current().name != base
    assert [registry.roll_back(), registry.roll_back()] == [base, first]


def test_a_stream_prunes_only_its_own_versions_and_its_log_stays_short(model, files_of, registry):
    gated = [registry.admit(model(number), {}) for number in range(3)]
    pinned = registry.publish(files_of(99), gated[-1], {})
    registry.promote(pinned)
    for number in range(100, 110):
        last = registry.publish(files_of(number), pinned, {})
        registry.prune_published(2)
    assert registry.names()[:4] == [*gated, pinned] and registry.current().name == last
    assert (len((registry.folder / "versions").names()), len((registry.folder / "events").names())) == (6, 7)
    assert registry.prune(3) == gated[:1]
    assert_whole(registry)


@pytest.mark.parametrize("scheme", ["", "file://"], ids=["path", "URI"])
def test_the_command_adds_promotes_lists_and_rolls_back(model, registry, scheme):
    def run(step, *arguments):
        path = f"{scheme}{registry.folder}"
        return CliRunner().invoke(command, [step, path, *arguments], catch_exceptions=False).stdout.strip()

    first, second = run("add", "--model", str(model(1)), "--promote"), run("add", "--model", str(model(2)))
    run("promote", second)
    lines = [line.split()[:2] for line in run("list").splitlines()[1:]]
    assert lines == [[first, "previous"], [second, "current"]]
    assert run("rollback") == first
    assert date.fromisoformat(json.loads(run("list", "--json"))[0]["last_day"]) == day(1)


def test_prune_keeps_the_latest_the_current_one_and_its_rollback(model, registry):
    names = [registry.admit(model(number), {}) for number in range(1, 7)]
    for name in names[1:3]:
        registry.promote(name)
    for date_, candidate in [(day(1), "retrain"), (day(7), "refresh")]:
        (registry.folder / "runs" / str(date_)).write(f"{candidate}/model.json", b"{}")
        (registry.folder / "runs" / str(date_)).write("update.json", b"{}")

    def prune(*arguments):
        return CliRunner().invoke(command, ["prune", str(registry.folder), "--keep", "1", *arguments]).stdout.split()

    old, kept = [names[0], *names[3:5]], [*names[1:3], names[5]]
    assert (prune("--dry-run"), (registry.folder / "versions").names()) == (old, names)
    assert (prune(), prune()) == (old, [])
    assert (registry.folder / "versions").names() == registry.names() == kept
    assert (registry.folder / "runs" / str(day(1))).names() == ["update.json"]
    assert (registry.folder / "runs" / str(day(7))).names() == ["refresh", "update.json"]
    assert [version.name for version in registry.versions() if version.status == "pruned"] == old
    assert [registry.roll_back(), registry.roll_back()] == [names[1], names[5]]
    with pytest.raises(UserError, match="has no version"):
        registry.promote(names[0])
