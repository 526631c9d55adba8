"""`GBDTLRClassifier` and `GBDTLRModel`: the whole method over raw columns, as pyspark.ml stages."""

import json
import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from typing_extensions import Self

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.ml.params import ClassifierParams, param
from gbdtlr_spark.ml.ranking import RankingMethods
from gbdtlr_spark.ml.saving import Saved
from gbdtlr_spark.ml.setting_params import SETTINGS, naming_params
from gbdtlr_spark.model.value import Model as ModelValue
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.scoring.transform import label_of, transform
from gbdtlr_spark.settings.config import Config, described_keys, parse_config
from gbdtlr_spark.spark.connect_files import is_connect
from gbdtlr_spark.spark.frames import quoted
from gbdtlr_spark.storage import model_folder as files
from gbdtlr_spark.storage.folder import ReadableFolder
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.storage.registry import resolve_model
from gbdtlr_spark.storage.writer import read_result
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.training.refresh import NothingNew, refresh_model
from gbdtlr_spark.values.columns import match_names

_FOLD_CHECK = re.compile(r"checker\((.+?)#\d|Fold number must be in range .*?%s, (.+?)#\d")
_FOLD_COLUMNS: dict[str, set[str]] = {}  # by the uid of an estimator, which its copies share
_TUNER_COLUMN = re.compile(r"(CrossValidator|TrainValidationSplit)_[0-9a-f]+_rand")


def _plain(value: Any) -> Any:
    """The value as it will come back from a save. The settings check it."""
    return json.loads(json.dumps(value, default=lambda each: each.tolist() if hasattr(each, "tolist") else list(each)))


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError('Give a dict, such as {"features.crosses": 0}.')
    return _plain(dict(value))


def _setting(name: str) -> Param:
    return param(name, f"{dict(described_keys())[SETTINGS[name]].description} (The setting {SETTINGS[name]}.)", _plain)


def _as_params(config: Config) -> dict[str, Any]:
    values = {name: reduce(getattr, key.split("."), config) for name, key in SETTINGS.items()}
    return {name: value for name, value in values.items() if value is not None}


class _Params(ClassifierParams):
    timeCol = _setting("timeCol")
    groupCol = _setting("groupCol")
    validationIndicatorCol = _setting("validationIndicatorCol")
    numericCols = _setting("numericCols")
    increasingCols = _setting("increasingCols")
    decreasingCols = _setting("decreasingCols")
    trainingOnlyCols = _setting("trainingOnlyCols")
    positiveLabel = _setting("positiveLabel")
    excludeCols = _setting("excludeCols")
    categoricalCols = _setting("categoricalCols")
    backend = _setting("backend")
    maxIter = _setting("maxIter")
    maxDepth = _setting("maxDepth")
    stepSize = _setting("stepSize")
    l1 = _setting("l1")
    l2 = _setting("l2")
    tol = _setting("tol")
    maxPasses = _setting("maxPasses")
    negativeRate = _setting("negativeRate")
    seed = _setting("seed")
    inputCols = param("inputCols", "The feature columns; if unset, all others.", TypeConverters.toListString)
    settings = param("settings", "Any settings, by dotted key. A Param that is set takes precedence.", _mapping)
    predictedLabelCol = param(
        "predictedLabelCol",
        "If set, a column for the predicted class as an original label value.",
        TypeConverters.toString,
    )

    def _defaults(self) -> dict[str, Any]:
        return super()._defaults() | _as_params(Config()) | {"settings": {}}

    def _changes(self) -> dict[str, Any]:
        return {key: self._optional(name) for name, key in SETTINGS.items() if self.isSet(name)}


class GBDTLRClassifier(_Params, Saved, Estimator):
    """Boosted trees feeding a logistic regression, over raw columns: no indexer or assembler is needed.

    `fit(dataset)` returns a `GBDTLRModel`.

    Args:
        **params: Params, such as `labelCol`, `maxIter` (the number of trees) and `settings`.
            `explainParams()` lists them all.

    >>> GBDTLRClassifier(labelCol="label", inputCols=["city", "price"], maxIter=1, maxDepth=1).fit(clicks).featureCols
    ['city', 'price']
    """

    def _fit(self, dataset: DataFrame) -> "GBDTLRModel":
        dataset = _spark_frame(dataset, "fit")
        with naming_params():
            config = Config().updated({"data.label": self.getLabelCol()} | self.getSettings() | self._changes())
            frame = dataset.drop(*_fold_columns(dataset, _FOLD_COLUMNS.setdefault(self.uid, set())))
            if self.isSet("inputCols"):
                frame, config = _only(frame, self.getInputCols(), config)
            fitted = fit_model(Table.of(frame), config)
            return self._copyValues(GBDTLRModel._of(fitted.model, fitted.files())._resetUid(self.uid))


def _spark_frame(dataset: Any, method: str) -> DataFrame:
    if not hasattr(dataset, "sparkSession"):
        library = type(dataset).__module__.partition(".")[0]
        raise UserError(
            f"{method} takes a Spark DataFrame, but got a {library} {type(dataset).__name__}. Pass "
            "spark.createDataFrame(rows), or use Scorer and Learner, which need no Spark."
        )
    return dataset


def _fold_columns(dataset: DataFrame, checked: set[str]) -> list[str]:
    """Spark's tuners leave the column that they split by in the rows, and do not tell the estimator of it.

    Their own has a known name. A `foldCol` shows only in the plan, where its range is checked. The last
    fit, on all rows, has no such check, so `checked` carries the name over from the folds.
    """
    frame: Any = dataset
    plan = frame._explain_string(True) if is_connect(frame) else frame._jdf.queryExecution().analyzed().toString()
    checked |= {name for found in _FOLD_CHECK.findall(plan) for name in found}
    return [name for name in dataset.columns if name in checked or _TUNER_COLUMN.fullmatch(name)]


def _only(frame: DataFrame, features: list[str], config: Config) -> tuple[DataFrame, Config]:
    """Narrow the frame to the features, and to the columns that settings name, which stay out of the model."""
    data, wanted = config.data, match_names(features, frame.columns, "inputCols names")
    roles = match_names(
        filter(None, [data.label, data.weight_column, data.validation_column]),
        frame.columns,
        "labelCol or weightCol names",
    )
    listed = [
        data.time_column,
        data.conversion_time_column,
        data.group_column,
        *data.numeric,
        config.window.column,
        *data.exclude,
        *set(data.categorical) - {"*"},
    ]
    others = match_names(filter(None, listed), frame.columns, "timeCol, excludeCols or categoricalCols names")
    extra = sorted(set(others) - set(wanted))
    narrow = frame.select(*(F.col(quoted(name)) for name in dict.fromkeys([*wanted, *roles, *extra])))
    return narrow, config.updated({"data.exclude": list(dict.fromkeys([*data.exclude, *extra]))})


class GBDTLRModel(_Params, RankingMethods, Saved, Model):
    """A fitted `GBDTLRClassifier`. Get one from `fit`, or from `load`, which opens any model folder or registry.

    `transform(dataset)` adds `rawPrediction` and `probability`, Vectors in the order of `classes`, and `prediction`,
    a double: the label itself if labels are numbers, and otherwise its index in `classes`.

    >>> model.transform(clicks).columns
    ['city', 'user_id', 'price', 'label', 'rawPrediction', 'probability', 'prediction']
    """

    @classmethod
    def _of(cls, fitted: ModelValue, content: dict[str, bytes]) -> Self:
        model, defaults = cls(), _as_params(Config())
        model._model, model._content = fitted, content
        trained_with = _as_params(parse_config(fitted.settings))
        return model._set(**{name: value for name, value in trained_with.items() if value != defaults.get(name)})

    @property
    def classes(self) -> list[str | bool | int | float]:
        """The labels: [negative, positive] if there are two, and otherwise sorted.

        >>> model.classes
        [0, 1]
        """
        return list(self._model.labels.classes)

    @property
    def numClasses(self) -> int:
        """The number of classes.

        >>> model.numClasses
        2
        """
        return len(self._model.labels)

    @property
    def featureCols(self) -> list[str]:
        """The names of the columns that `transform` needs.

        >>> model.featureCols
        ['city', 'price', 'user_id']
        """
        return [column.name for column in self._model.converter.needed]

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `run.json`: held-out `metrics`, `penalties`, `passes`, `solver`, `stages` and more.

        >>> round(model.summary["metrics"]["auc"], 2)
        0.78
        """
        return json.loads(self._content[files.RUN])

    def refresh(self, dataset: DataFrame) -> "GBDTLRModel":
        """Return a new model whose weights have also learned these rows. It has this one's trees and Params.

        Rows that the model has learned are left out. If there are no others, as in a `foreachBatch` that is run again
        or is empty, this model is returned.

        Args:
            dataset: New rows with the model's columns, its label, and its weights and times if it has any.

        >>> model.refresh(clicks.withColumn("price", clicks.price + 1)).summary["command"]
        'refresh'
        """
        with naming_params():
            config = parse_config(self._model.settings).updated(self._refresh_changes())
            try:
                refreshed = refresh_model(Table.of(_spark_frame(dataset, "refresh")), self._model, config)
            except NothingNew as reason:
                log.warning("%s", reason)
                return self
        run = refreshed.run(self.summary, files.id_of_files(self._content))
        new = self.copy()
        new._model, new._content = refreshed.model, refreshed.files(run)
        return new

    def _refresh_changes(self) -> dict[str, Any]:
        """Params that were changed since the fit, and that a refresh can apply."""
        given = self.getSettings() | self._changes()
        applied = ("refresh.", "data.label", "data.weight_column", "data.time_column", "sampling.negative_rate")
        return {key: value for key, value in given.items() if key.startswith(applied)}

    def _transform(self, dataset: DataFrame) -> DataFrame:
        scores = transform(_spark_frame(dataset, "transform"), self._model)
        margins, number = scores.margins, self._predicted(scores.probabilities, scores.best)
        is_numeric = np.array(self.classes).dtype.kind in "if"
        columns = self._named(
            rawPredictionCol=array_to_vector(F.array(*([-margins[0], margins[0]] if len(margins) == 1 else margins))),
            probabilityCol=array_to_vector(F.array(*scores.probabilities)),
            predictionCol=(label_of(self._model, number) if is_numeric else number).cast("double"),
            predictedLabelCol=label_of(self._model, number),
        )
        return scores.select(columns, "Set rawPredictionCol, probabilityCol or predictionCol to other names.")

    def _files(self) -> dict[str, bytes]:
        return self._content

    @classmethod
    def _open(cls, folder: ReadableFolder) -> Self:
        if params := read_result(folder, [files.PARAMS]).get(files.PARAMS):
            cls()._read_params(folder, params)  # says what kind of stage it is, if it is another
        content = files.checked_files(resolve_model(folder))
        model = cls._of(model_from_files(content), content)
        if params:
            model._paramMap.clear()
            model._read_params(folder, params)
        return model
