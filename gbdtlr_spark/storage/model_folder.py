"""A model folder, or a saved pyspark.ml stage: its files, and the checksums that show it to be whole."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.storage.folder import Folder, ReadableFolder
from gbdtlr_spark.storage.format import ARRAYS, DESCRIPTION, FORMAT, json_bytes, model_from_files, model_to_files
from gbdtlr_spark.storage.writer import CHECKPOINT as CHECKPOINT
from gbdtlr_spark.storage.writer import Kind, Writer, read_result

MANIFEST, RUN, REPORT = "manifest.json", "run.json", "report.html"
PARAMS, STATE = "metadata/part-00000", "state.npz"  # what a pyspark.ml stage saves

_FILES = (DESCRIPTION, ARRAYS, RUN, REPORT)
_BY_CONTENT = "id_by_content"  # the id of a model whose manifest lacks this also follows from its record and report
_VERSION = re.compile(r".*/versions/(undated|\d{4}-\d\d-\d\d)-[0-9a-f]{10}")
_RESTORE = "Copy the whole model folder again, or train the model again."


def _proven(folder: Folder, names: set[str]) -> Iterator[str]:
    """The files that a manifest lists, and Params that name a class of this package."""
    unproven = suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError)
    with unproven:
        yield from names & {MANIFEST, *_checksums(folder, folder.read(MANIFEST))}
    with unproven:
        params = json.loads(folder.read(PARAMS))
        visible = [name for name in (folder / "metadata").names() if not name.startswith(".")]
        if params["class"].startswith("gbdtlr_spark.") and len(visible) == 1:
            yield from names & {"metadata", params.get("stateSha256") and STATE}


MODEL = Kind("a model folder", re.compile("|".join([*_FILES, MANIFEST, STATE, "metadata"])), MANIFEST, _proven)


def model_writer(folder: Folder, overwrite: bool, how_to_overwrite: str = "pass --overwrite") -> Writer:
    if version_name(folder):
        raise UserError(f"{str(folder)!r} is a registry's version, which never changes. Choose an output elsewhere.")
    return Writer(folder, MODEL, overwrite, how_to_overwrite)


def version_name(folder: ReadableFolder) -> str | None:
    """Its name, if the folder is a registry's version."""
    return str(folder).rpartition("/")[2] if _VERSION.fullmatch(str(folder)) else None


def is_model(folder: ReadableFolder) -> bool:
    return bool(read_result(folder, [MANIFEST]))


def model_files(model: Model, run: Mapping[str, Any], report: str | None = None) -> dict[str, bytes]:
    """Every file of a model folder, the manifest last."""
    files = model_to_files(model) | {RUN: json_bytes(run)} | ({REPORT: report.encode()} if report else {})
    checksums = {name: sha256(content).hexdigest() for name, content in files.items()}
    return files | {MANIFEST: json_bytes({"format": FORMAT, "sha256": checksums, _BY_CONTENT: True})}


def write_model(folder: Folder, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    model_writer(folder, overwrite).write(files)


def load_model(folder: ReadableFolder) -> Model:
    return model_from_files(checked_files(folder, DESCRIPTION, ARRAYS, RUN))


def read_run(folder: ReadableFolder) -> dict[str, Any]:
    return json.loads(checked_files(folder, RUN)[RUN])


def model_id(folder: ReadableFolder) -> str:
    """A short name that equal models share, whichever run made them, and no other model has."""
    return id_of_files(checked_files(folder, MANIFEST))


def id_of_files(files: Mapping[str, bytes]) -> str:
    """The `model_id` of files that have been checked."""
    manifest = json.loads(files[MANIFEST])
    checksums = manifest["sha256"]
    if manifest.get(_BY_CONTENT):
        checksums = {name: checksums[name] for name in (DESCRIPTION, ARRAYS)}
    return sha256(json_bytes(checksums)).hexdigest()[:16]


def checked_files(folder: ReadableFolder, *names: str) -> dict[str, bytes]:
    """These files, or all, and the manifest. No model needs its report, so a lost or edited one is left out."""
    names = names or _FILES
    files = read_result(folder, [MANIFEST, *names])
    if MANIFEST not in files:
        raise UserError(
            f"There is no model in {str(folder)!r}: it has no {MANIFEST}. Check the path; if a run was writing "
            "there, it did not finish, and must be run again."
        )
    checksums = _checksums(folder, files[MANIFEST])
    for name in (name for name in _FILES if name in names):
        if name not in files or sha256(files[name]).hexdigest() != checksums.get(name):
            state = "missing" if files.pop(name, None) is None else "truncated or altered"
            if name != REPORT:
                raise UserError(f"The model file {folder}/{name} is {state}. {_RESTORE}")
    return files


def _checksums(folder: ReadableFolder, content: bytes) -> dict[str, str]:
    damaged = UserError(f"The model file {folder}/{MANIFEST} is truncated or altered. {_RESTORE}")
    try:
        manifest = json.loads(content)
        newer = manifest["format"] > FORMAT
        checksums = {} if newer else dict(manifest["sha256"])
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if newer:
        raise UserError(
            f"{folder}/{MANIFEST} is of model format {manifest['format']}, but this release reads formats up "
            f"to {FORMAT}. Upgrade gbdtlr-spark."
        )
    if not {DESCRIPTION, ARRAYS, RUN} <= set(checksums) <= set(_FILES):
        raise damaged
    return checksums


def last_learned_day(run: Mapping[str, Any]) -> str | None:
    """By a run's record, as an ISO date."""
    return max(run["days"]) if run.get("days") else run.get("run_date")
