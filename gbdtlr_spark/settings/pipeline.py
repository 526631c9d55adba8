"""The settings of the daily pipeline."""

from typing import Annotated, Literal

from pydantic import Field

from gbdtlr_spark.settings.section import Names, OptionalName, Section


class Gate(Section):
    """What a candidate must achieve on the run date's rows."""

    ne_tolerance: float = Field(
        0.0, ge=0, description="The fraction by which a new model's normalized entropy may exceed the current one's."
    )
    ne_risk: float = Field(
        0.02, ge=0, description="The fraction beyond that tolerance that the gate's 95% interval must rule out."
    )
    calibration_factor: float = Field(
        1.25, gt=1, description="The ratio of predicted to observed positives must lie within this factor of 1."
    )


class Guards(Section):
    """Data checks: how far a day may differ from a typical day before its rows are refused."""

    min_volume: float = Field(0.25, ge=0, le=1, description="The minimum row count, as a fraction of a typical day's.")
    rate_factor: float = Field(
        2.0, gt=1, description="The rate of each label must lie within this factor of a typical day's."
    )
    max_missing_rise: float = Field(
        0.2, ge=0, le=1, description="The largest allowed increase in a column's fraction of missing values."
    )
    broken_columns: bool = Field(
        True, description="Whether to refuse a day on which a column that matters is stuck, or has left its range."
    )


class Score(Section):
    """What `gbdtlr daily score` writes, as the options of `gbdtlr score` say it."""

    keep: Names | None = Field(None, description="The only input columns to write with the scores; if unset, all.")
    reasons: int = Field(0, ge=0, description="How many of each row's strongest reasons to write.")
    adverse: bool = Field(
        False, description="Whether the reasons are only those that raise the probability, each with its value."
    )
    threshold: Annotated[float, Field(ge=0, le=1)] | Literal["f1"] | None = Field(
        None, description="Predict the positive class above this probability; `f1` takes the best in validation."
    )
    version_column: OptionalName = Field(None, description="A column to write the model's version into.")


class Airflow(Section):
    """Read by the DAG alone."""

    connection: str | None = Field(None, description="The Airflow connection that names the Spark master.")
    schedule: str | None = Field(None, description="A daily cron line in UTC. A run takes the day before.")
    ready: str | None = Field(
        None, description="The file that marks a day complete, with `{date}` or `{yyyymmdd}` in its path; unset, none."
    )
    wait_hours: float | None = Field(None, gt=0, description="How long to wait for that file.")


class Pipeline(Section):
    registry: str | None = Field(None, description="The folder of model versions that the daily pipeline maintains.")
    retrain_days: int = Field(7, ge=1, description="Retrain once the trees are this many days old.")
    label_delay_days: int = Field(
        0, ge=0, le=365, description="How many days a day's labels take to become complete; learning waits that long."
    )
    max_age_days: int = Field(
        3, ge=1, description="The current model is stale if its data ends more days than this before the labels do."
    )
    scores: str | None = Field(None, description="Where each run date's scores go; if unset, none are written.")
    score_input: str | None = Field(None, description="The table to score, if it is not `input.path`.")
    score: Score = Score()
    gate: Gate = Gate()
    guards: Guards = Guards()
    airflow: Airflow = Airflow()
