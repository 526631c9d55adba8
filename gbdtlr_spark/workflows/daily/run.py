"""What the steps of one date's run share."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from pyspark.sql import SparkSession
from typing_extensions import Self

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.format import json_bytes
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.inputs import Opened, check_apart


@dataclass(frozen=True)
class Run:
    spark: SparkSession
    config: Config
    day: date
    source: str
    registry: Registry

    @classmethod
    def open(cls, spark: SparkSession, config: Config, day: date) -> Self:
        needed = {
            "input.path": config.input.path,
            "window.column": config.window.column,
            "data.label": config.data.label,
            "pipeline.registry": config.pipeline.registry,
        }
        if unset := [key for key, value in needed.items() if not value]:
            raise UserError(f"The daily loop needs {listing(unset)} in its config. See conf/daily.toml.")
        source, registry = str(config.input.path), str(config.pipeline.registry)
        check_apart(spark, registry, "input", source)
        return cls(spark, config, day, source, Registry(open_output(spark, registry)))

    @property
    def folder(self) -> Folder:
        """Where this date's candidates and records go."""
        return self.registry.folder / "runs" / self.day.isoformat()

    @property
    def labelled_day(self) -> date:
        """The latest day whose labels should be complete."""
        return self.day - timedelta(self.config.pipeline.label_delay_days)

    @property
    def has_final_labels(self) -> bool:
        """Otherwise the models allow for conversions still to come, and a day's labels are meant to change."""
        return self.config.data.conversion_time_column is None

    def opened(self, model: Folder) -> Opened:
        return Opened.at(self.spark, str(model), self.changes())

    def changes(self) -> dict[str, Any]:
        """The settings in which today's config overrules what an older model remembers."""
        sections = self.config.model_dump(include={"input", "window", "refresh"})
        sections["sampling.negative_rate"] = self.config.sampling.negative_rate
        data = self.config.data.model_dump(
            include={"label", "label_map", "weight_column", "weights", "validation_column"}
        )
        return sections | {f"data.{key}": value for key, value in data.items()}

    def record(self, step: str, attempt: str | None, facts: dict[str, Any]) -> dict[str, Any]:
        """A step's last act. A scheduler knows by its own `attempt` in the file that the step really ended."""
        record = {"date": self.day.isoformat(), **facts, "attempt": attempt}
        self.folder.write(f"{step}.json", json_bytes(record))
        return record
