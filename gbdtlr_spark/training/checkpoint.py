"""Finished trees, kept until the model is written, so that a rerun after a crash need not grow them again."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from zipfile import BadZipFile

import numpy as np

from gbdtlr_spark import __version__
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.progress import log
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.format import json_bytes, pack_arrays, unpack_arrays
from gbdtlr_spark.storage.model_folder import CHECKPOINT
from gbdtlr_spark.training.boosting.rounds import Boosted
from gbdtlr_spark.trees.forest import Forest


def resumed_or_grown(
    folder: Folder | None, config: Config, checksum: int, sample: Sample, grow: Callable[[], Boosted]
) -> Boosted:
    """An earlier run's trees serve if it had the same settings and rows, and its sample the same order."""
    if folder is None:
        return grow()
    digest = sha256(json_bytes([__version__, config.remembered(), repr(sample.columns), checksum]))
    for array in (sample.all.rows.numbers, sample.all.rows.keys, sample.observations.places):
        digest.update(np.ascontiguousarray(array).data)
    fingerprint = np.frombuffer(digest.digest(), np.uint8)
    with suppress(FileNotFoundError, BadZipFile, ValueError, EOFError, KeyError):
        arrays = unpack_arrays(folder.read(CHECKPOINT))
        if np.array_equal(arrays.pop("fingerprint"), fingerprint):
            log.info("  reusing the trees of an unfinished run with the same rows and settings")
            outputs, (step, share) = arrays.pop("outputs"), arrays.pop("step_and_share")
            return Boosted(Forest(**arrays), outputs, float(step), float(share), resumed=True)
    trees = grow()
    own = {"outputs": trees.outputs, "step_and_share": np.array([trees.step, trees.share]), "fingerprint": fingerprint}
    folder.write(CHECKPOINT, pack_arrays(trees.forest.arrays() | own))
    return trees
