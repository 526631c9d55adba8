"""What MLflow loads. Exported models name this module, and carry a copy of it."""

import sys

import pandas as pd
from dateutil import tz
from mlflow import MlflowException

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.serving.scorer import Scorer


class FrameScorer:
    """Gives the two columns that `gbdtlr score` adds."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def predict(self, model_input: pd.DataFrame, params: object = None) -> pd.DataFrame:
        try:
            probabilities = self.scorer.predict_proba(self._with_zones(model_input))
        except UserError as error:  # the server passes on only the messages of MLflow's own errors
            raise MlflowException.invalid_parameter_value(str(error)) from error
        classes = self.scorer.classes
        columns = {
            "probability": probabilities[:, 1] if len(classes) == 2 else probabilities.tolist(),
            "prediction": pd.Index(classes).take(probabilities.argmax(axis=1)),
        }
        return pd.DataFrame(columns, index=model_input.index)

    def _with_zones(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Spark gives a UDF its timestamps in the session's zone, but without it, as if they were TIMESTAMP_NTZ.

        Those are told apart by their type in training. An hour that comes twice in autumn is taken for the first.
        """
        context = getattr(sys.modules.get("pyspark"), "TaskContext", None)
        if context is None or (task := context.get()) is None:
            return frame
        zone = task.getLocalProperty("spark.sql.session.timeZone") or tz.gettz()  # unless set, it is the machine's
        frame = frame.copy(deep=False)
        for name in (column.name for column in self.scorer.model.converter.needed if column.has_zone):
            if name in frame and pd.api.types.is_datetime64_dtype(frame[name]):
                is_first = [True] * len(frame)
                frame[name] = frame[name].dt.tz_localize(zone, ambiguous=is_first).dt.tz_convert("UTC")
        return frame


def _load_pyfunc(path: str) -> FrameScorer:
    return FrameScorer(Scorer.load(path))
