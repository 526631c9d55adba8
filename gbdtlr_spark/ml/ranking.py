"""The methods of `GBDTLRModel` that judge it and hand its scores on, as the commands of the same names do."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.ml.params import ClassifierParams
from gbdtlr_spark.ml.setting_params import naming_params
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.report.notebook import Page
from gbdtlr_spark.scoring.evaluate import compare_table, evaluate_table, with_training_only, with_weights_if_present
from gbdtlr_spark.scoring.measure import Judged
from gbdtlr_spark.scoring.monitor import monitor_table
from gbdtlr_spark.scoring.scored_table import Outputs, ScoredTable
from gbdtlr_spark.settings.config import Config, parse_config
from gbdtlr_spark.storage.model_folder import REPORT, id_of_files


class RankingMethods(ClassifierParams):
    _model: Model
    _content: dict[str, bytes]  # the model folder's, so that a saved copy keeps the model's id and its report

    def evaluate(
        self,
        dataset: DataFrame,
        by: str | Sequence[str] | None = None,
        group: str | None = None,
        thresholds: bool = False,
        useTrainingOnly: bool = False,
    ) -> dict[str, Any]:
        """Measure the model on labelled rows.

        Args:
            dataset: Rows with the features and the label.
            by: A column, or several, for each of whose values the metrics are also computed, as `segments`.
            group: A column, such as a user's id, within whose groups `group_auc` and `ndcg` are computed.
            thresholds: Whether to add `thresholds`, a table of precision and recall.
            useTrainingOnly: Whether the model reads its training-only columns, such as a logged position.

        Returns:
            What `gbdtlr evaluate` prints: `log_loss`, `normalized_entropy`, `auc`, `calibration` and more.

        >>> metrics = model.evaluate(clicks, group="user_id")
        >>> metrics["rows"], 0.5 < metrics["group_auc"] <= 1
        (40, True)
        """
        with naming_params():
            table = Table.of(dataset)
            [model] = with_training_only([self._model]) if useTrainingOnly else [self._model]
            return evaluate_table(table, model, with_weights_if_present(self._config(), table), by, group, thresholds)

    def compare(
        self,
        other: "RankingMethods | str",
        dataset: DataFrame,
        group: str | None = None,
        by: str | Sequence[str] | None = None,
        useTrainingOnly: bool = False,
    ) -> dict[str, Any]:
        """Measure this model and another on the same labelled rows.

        Args:
            other: A `GBDTLRModel` with the same classes, or the name of a column of probabilities.
            dataset: Rows with both models' features, and this model's label.
            group: A column whose groups are resampled in place of rows. It also adds `group_auc` and `ndcg`.
            by: A column, or several, for each of whose values the two are also compared, as `segments`.
            useTrainingOnly: Whether the models read their training-only columns.

        Returns:
            What `gbdtlr compare` prints. `differences` has the other model's metrics minus this one's.

        >>> model.compare(model, clicks)["differences"]["log_loss"]
        {'difference': 0.0, 'interval': [0.0, 0.0]}
        """
        if not isinstance(other, RankingMethods | str):
            raise UserError(
                f"compare takes a GBDTLRModel or a column's name, then the rows, but got a {type(other).__name__}."
            )
        with naming_params():
            table = Table.of(dataset)
            judged: list[Judged] = [self._model, other if isinstance(other, str) else other._model]
            config = with_weights_if_present(self._config(), table)
            return compare_table(table, with_training_only(judged) if useTrainingOnly else judged, config, group, by=by)

    def score(
        self,
        dataset: DataFrame,
        keep: str | Sequence[str] | None = None,
        reasons: int = 0,
        prefix: str = "",
        adverse: bool = False,
    ) -> DataFrame:
        """Return the rows as `gbdtlr score` writes them: with a plain `probability`, and a `prediction` by `threshold`.

        Args:
            dataset: Rows with the features.
            keep: The only input columns to return; by default, all.
            reasons: How many of each row's strongest reasons to return, as the column `reasons`.
            prefix: Text to put before the names of the new columns.
            adverse: Whether the reasons are only those that raise the probability, each with the row's value.

        >>> model.score(clicks, keep=["user_id"], reasons=2).columns
        ['user_id', 'probability', 'prediction', 'reasons']
        """
        threshold = None if self.getThreshold() == 0.5 else self.getThreshold()
        with naming_params():
            outputs = Outputs(keep, reasons, threshold, id_of_files(self._content), adverse=adverse)
            return ScoredTable(Table.of(dataset), self._model, prefix, outputs).frame

    def monitor(self, dataset: DataFrame, by: str | None = None) -> dict[str, Any]:
        """Tell whether rows still look like those that the model was trained on. It needs no labels.

        Args:
            dataset: Rows with the features.
            by: `hour`, `day` or `month`, or a column, for each of whose periods the rows are also judged.

        Returns:
            What `gbdtlr monitor` prints: `psi` by column, the names that have `drifted`, and more.

        >>> GBDTLRClassifier(labelCol="label", maxIter=1, maxDepth=1).fit(clicks).monitor(clicks)["drifted"]
        []
        """
        with naming_params():
            return monitor_table(Table.of(dataset), self._model, self._config(), by)

    @property
    def report(self) -> Page:
        """The training report, which a notebook shows inline. Its `html` is the content of `report.html`.

        >>> "normalized entropy" in model.report.html.lower()
        True
        """
        if REPORT not in self._content:
            raise UserError(f"This model's {REPORT} has been deleted or edited. Copy the whole model folder again.")
        return Page(self._content[REPORT].decode())

    def _repr_html_(self) -> str | None:
        return self.report._repr_html_() if REPORT in self._content else None

    def _config(self) -> Config:
        columns = {"data.label": self.getLabelCol(), "data.weight_column": self._optional("weightCol")}
        return parse_config(self._model.settings).updated(columns)
