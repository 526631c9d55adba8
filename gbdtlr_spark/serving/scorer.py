"""Scoring raw rows inside any Python process, without Spark."""

import os
from collections.abc import Mapping
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.explain.contributions import Explainer, Explanation
from gbdtlr_spark.learning.uncertainty import Uncertainty
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.serving.loading import StoredModel, find_model, folder_at, version_of
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.storage.folder import ReadableFolder, local_path
from gbdtlr_spark.storage.format import model_from_files

Shared = Mapping[str, Any] | None


class _Loaded:
    """All that belongs to one version. A call takes it once, so that a reload cannot show it parts of two."""

    def __init__(self, model: Model, version: str | None = None) -> None:
        self.model, self.version = model, version
        self.reader, self.predictor, self.drift = RowReader(model.converter), Predictor(model), DriftCounter(model)

    @classmethod
    def read(cls, folder: ReadableFolder) -> "_Loaded":
        stored = StoredModel.read(folder)
        loaded = cls(model_from_files(stored.files), stored.version)
        loaded.margins(dict.fromkeys(column.name for column in loaded.model.columns), None)  # builds the lookup tables
        return loaded

    def margins(self, rows: Any, shared: Shared) -> np.ndarray:
        numeric, texts = self.reader.read(rows, shared)
        if texts:
            self.drift.refuse_respelt(numeric, texts)
        return self.predictor.margins(numeric)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.model)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.model)

    @cached_property
    def as_trained(self) -> "_Loaded":
        return _Loaded(as_trained(self.model), self.version)


class Scorer:
    """Scores raw rows without Spark. Get one from `load`. One scorer may serve any number of threads.

    Args:
        model: A model that is already in memory.

    >>> Scorer.load(model_path).predict({"city": "OSLO", "user_id": 4, "price": 12.0}).tolist()
    [0]
    """

    def __init__(self, model: Model) -> None:
        self._start(_Loaded(model), None)

    def _start(self, loaded: _Loaded, path: str | None) -> "Scorer":
        self._loaded, self._path = loaded, path
        self._reloading: dict[int, Lock] = {}  # by process, since a forked child may inherit a lock that is held
        return self

    def _in_use(self, use_training_only: bool) -> _Loaded:
        return self._loaded.as_trained if use_training_only else self._loaded

    def __getstate__(self) -> tuple[_Loaded, str | None]:
        return self._loaded, self._path

    def __setstate__(self, state: tuple[_Loaded, str | None]) -> None:
        self._start(*state)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Scorer":
        """Return a scorer for a stored model.

        Args:
            path: A model folder, a registry for its current version, or a saved Pipeline that has one such model.
                It is a local path, or any URI that pyarrow opens, such as `s3://bucket/registry`.

        >>> scorer = Scorer.load(model_path)
        """
        local = local_path(path)
        place = str(local.absolute()) if local else os.fspath(path)  # links are followed anew at each reload
        return cls.__new__(cls)._start(_Loaded.read(find_model(folder_at(place))), place)

    def reload(self) -> bool:
        """Switch to the model that is now at the path given to `load`, and return whether that is another one.

        Other threads may go on scoring, and each call uses one model throughout. If the new model is damaged or
        cannot be reached, this raises `UserError`, and the scorer keeps the model that it has.

        >>> scorer.reload()
        False
        """
        if self._path is None:
            raise UserError("This scorer was given its model in memory, so it cannot reload. Use Scorer.load.")
        with self._reloading.setdefault(os.getpid(), Lock()):
            folder = find_model(folder_at(self._path))
            if version_of(folder) == self.version:
                return False
            self._loaded = _Loaded.read(folder)
            return True

    @property
    def version(self) -> str | None:
        """The model's name in its registry, or else an id that its copies share. None unless it came from `load`.

        >>> scorer.version
        '2026-03-03-de3cb890c9'
        """
        return self._loaded.version

    @property
    def model(self) -> Model:
        """The model in use.

        >>> Scorer(scorer.model).classes
        [0, 1]
        """
        return self._loaded.model

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the model reads. A frame or a table must have them all.

        >>> scorer.columns
        ['city', 'price', 'user_id']
        """
        return [column.name for column in self.model.converter.needed]

    @property
    def classes(self) -> list[str | bool | int | float]:
        """The labels, in the order of `predict_proba`'s columns: [negative, positive], or sorted if there are more.

        >>> scorer.classes
        [0, 1]
        """
        return list(self.model.labels.classes)

    def margins(self, rows: Any, shared: Shared = None, use_training_only: bool = False) -> np.ndarray:
        """Return the positive class's log-odds, (rows, 1), or with more classes the softmax's inputs, (rows, classes).

        Args:
            rows: A dict, a list of dicts, a pandas DataFrame or an Arrow table.
            shared: The columns that all rows have in common, with their values. The rows must not have them too.
            use_training_only: Whether to read the training-only columns, such as a position, which rows must then have.

        >>> scorer.margins([row, row]).shape
        (2, 1)
        """
        return self._in_use(use_training_only).margins(rows, shared)

    def margin_std(self, rows: Any, shared: Shared = None) -> np.ndarray:
        """Return the standard deviation of each of `margins`, in the same shape. It is largest for new ids.

        Args:
            rows: A dict, a list of dicts, a pandas DataFrame or an Arrow table.
            shared: The columns that all rows have in common, with their values. The rows must not have them too.

        >>> known, new = scorer.margin_std([row, row | {"user_id": 999}])[:, 0]
        >>> bool(known < new)
        True
        """
        loaded = self._loaded
        return loaded.uncertainty.margin_std(loaded.reader.read(rows, shared)[0])

    def predict_proba(self, rows: Any, shared: Shared = None, use_training_only: bool = False) -> np.ndarray:
        """Return the probability of each class, as an array of shape (rows, classes).

        Args:
            rows: A dict, a list of dicts, a pandas DataFrame or an Arrow table.
            shared: The columns that all rows have in common, with their values. The rows must not have them too.
            use_training_only: Whether to read the training-only columns, such as a position, which rows must then have.

        >>> scorer.predict_proba(row).round(2).tolist()
        [[0.86, 0.14]]
        >>> scorer.predict_proba([{"price": 12.0}, {"price": 3.0}], shared={"city": "OSLO", "user_id": 4}).shape
        (2, 2)
        """
        return class_probabilities(self._in_use(use_training_only).margins(rows, shared))

    def predict(self, rows: Any, shared: Shared = None, use_training_only: bool = False) -> np.ndarray:
        """Return each row's most probable label, as an array of shape (rows,).

        Args:
            rows: A dict, a list of dicts, a pandas DataFrame or an Arrow table.
            shared: The columns that all rows have in common, with their values. The rows must not have them too.
            use_training_only: Whether to read the training-only columns, such as a position, which rows must then have.

        >>> scorer.predict([row, row]).tolist()
        [0, 0]
        """
        loaded = self._in_use(use_training_only)
        best = class_probabilities(loaded.margins(rows, shared)).argmax(axis=1)
        return np.array(loaded.model.labels.classes).take(best)

    def explain(self, rows: Any, label: str | bool | int | float | None = None) -> Any:
        """Split each row's log-odds into contributions, by column and by condition.

        Args:
            rows: A dict, a list of dicts, a pandas DataFrame or an Arrow table.
            label: The class to explain; by default the positive one or, with more than two, the most probable.

        Returns:
            An `Explanation` for a dict, and a list of them for any other rows.

        >>> why = scorer.explain(row)
        >>> abs(why.baseline + sum(why.by_column.values()) - why.log_odds) < 1e-9
        True
        """
        loaded = self._loaded
        converted = loaded.reader.converted(rows)
        explanations: list[Explanation] = loaded.explainer.explain(
            loaded.model.converter.rows(converted), converted, label
        )
        return explanations[0] if isinstance(rows, Mapping) else explanations
