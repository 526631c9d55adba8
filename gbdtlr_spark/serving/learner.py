"""Learning from raw rows inside any Python process, without Spark."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_spark.learning.labelled import Labelled, Targets
from gbdtlr_spark.learning.online import OnlineModel
from gbdtlr_spark.learning.record import continued_run
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.serving.loading import StoredModel, find_model, folder_at
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.serving.sources import ColumnFinder, as_rows, names_of
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.storage.model_folder import RUN, id_of_files, is_model, model_files, model_id, model_writer
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.rows import Rows


class Learner:
    """Updates a model's weights batch by batch, without Spark. Get one from `load`. Threads may share it.

    Args:
        model: A model that is already in memory.

    >>> learner = Learner.load(model_path)
    >>> before = learner.predict_proba(row)[0, 1]
    >>> bool(learner.partial_fit([row | {"label": 1}] * 50).predict_proba(row)[0, 1] > before)
    True
    """

    def __init__(self, model: Model) -> None:
        self._online = online = OnlineModel(model)
        self._scoring, self._learning = RowReader(model.converter), RowReader(online.trained.converter)
        self._drift = DriftCounter(online.trained)
        self._lock = Lock()
        self._parent: tuple[dict[str, Any], str | None] = ({}, None)  # its run, and its id
        self._saved: dict[str, str] = {}  # by path: the id of what this learner saved there
        self._rows = 0
        self._found_targets: tuple[tuple[str, ...], Targets] | None = None  # for the last batch's columns

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Learner":
        """Return a learner that starts from a stored model, which it does not change.

        Args:
            path: A model folder, a registry or a saved Pipeline, as for `Scorer.load`.

        >>> learner = Learner.load(model_path)
        """
        files = StoredModel.read(find_model(folder_at(path))).files
        learner = cls(model_from_files(files))
        learner._parent = json.loads(files[RUN]), id_of_files(files)
        return learner

    def partial_fit(self, rows: Any) -> "Learner":
        """Learn these rows, and return the learner. If any row is bad, it raises `UserError` and learns none.

        Rows that the model recognises as learned are left out, with a warning.

        Args:
            rows: As for `Scorer`, with the label, and with the model's columns of weights and of times if it has any.

        >>> learner = Learner.load(model_path).partial_fit(row | {"label": 0})
        """
        examples, online = self._examples(as_rows(rows)), self._online
        if not len(examples):
            return self
        with self._lock:
            plan = online.plan(examples)
            new = len(examples) - int(plan.is_seen(examples).sum())
            if new < len(examples):
                log.warning("%d of these %d rows have been learned already.", len(examples) - new, len(examples))
            margins = online.margins(examples.rows) if plan.delays else None
            online.learn(plan.to_learn(examples, margins), plan, new)
            self._rows += new
        return self

    def predict_proba(self, rows: Any, shared: Mapping[str, Any] | None = None) -> np.ndarray:
        """Return the probability of each class by the weights as they are now, as an array of shape (rows, classes).

        Args:
            rows: As for `Scorer`.
            shared: The columns that all rows have in common, with their values. The rows must not have them too.

        >>> Learner.load(model_path).predict_proba(row).shape
        (1, 2)
        """
        read = self._read(self._scoring, rows, shared)
        with self._lock:
            margins = self._online.margins(read)
        return class_probabilities(margins + (self._online.stored.intercept_shift or 0.0))

    @property
    def model(self) -> Model:
        """The model as it is now. It is a copy, so its cost grows with the number of weights.

        >>> Scorer(Learner.load(model_path).model).classes
        [0, 1]
        """
        with self._lock:
            return self._online.model()

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model as it is now to a model folder, which every command and `Scorer` can read.

        Args:
            path: A local path, or any URI that pyarrow opens.
            overwrite: Whether to replace a model that is there. One that this learner saved is always replaced.

        >>> Learner.load(model_path).save(f"{folder}/learned")
        """
        model, target = self.model, folder_at(path)
        files = model_files(model, continued_run(*self._parent, model, command="learner", rows=self._rows))
        is_own = is_model(target) and self._saved.get(str(target)) == model_id(target)
        model_writer(target, overwrite or is_own, "pass overwrite=True").write(files)
        self._saved[str(target)] = id_of_files(files)

    def _read(self, reader: RowReader, rows: Any, shared: Mapping[str, Any] | None = None) -> Rows:
        read, texts = reader.read(rows, shared)
        if texts:
            self._drift.refuse_respelt(read, texts)
        return read

    def _targets(self, present: tuple[str, ...]) -> Targets:
        found = self._found_targets
        if found is None or found[0] != present:
            found = self._found_targets = present, Targets.find(self._online.trained, present)
        return found[1]

    def _examples(self, rows: Any) -> Labelled:
        read = self._read(self._learning, rows)
        if not len(read):
            return Labelled(read, *np.zeros((4, 0)))
        targets = self._targets(tuple(names_of(rows)))
        if isinstance(rows, pa.Table | pa.RecordBatch):
            rows = rows.select(targets.names)
        columns = _finder(tuple(targets.names)).columns(rows)
        examples, counts = targets.examples(read, pa.record_batch(list(map(_as_array, columns)), targets.names))
        targets.check(counts)
        return examples


@lru_cache(maxsize=64)
def _finder(names: tuple[str, ...]) -> ColumnFinder:
    return ColumnFinder(Converter(tuple(Column(name, "category") for name in names)))


def _as_array(values: Any) -> pa.Array:
    """Values of mixed types become text, which every reader of labels, weights and times accepts."""
    if isinstance(values, pa.ChunkedArray):
        return values.combine_chunks()
    try:
        return values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if each is None else str(each) for each in values])
