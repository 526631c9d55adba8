"""The settings of learning from new rows."""

from typing import Annotated, Literal

from pydantic import Field

from gbdtlr_spark.settings.section import Section


class Refresh(Section):
    memory: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        "auto",
        description="How slowly weights forget, from 0 to 1 (never); `auto` is tuned on the held-out rows.",
    )
    max_weights: Annotated[int, Field(ge=1000)] | Literal["auto"] = Field(
        "auto",
        description="The most weights of ids and crosses to keep; `auto` is twice training's, and at least 200,000.",
    )
    skip_learned: bool = Field(True, description="Whether to leave out rows that the model has already learned.")


class Stream(Section):
    source: str | None = Field(
        None, description="A folder, a table or `kafka://HOST:PORT/TOPIC`; `--input` overrides it."
    )
    publish_seconds: float = Field(20, ge=0, description="The shortest time between two published versions.")
    keep: int = Field(5, ge=2, description="How many of the stream's versions stay in the registry.")
    batch_rows: int = Field(200_000, ge=1, description="The most records of a Kafka topic to learn in one batch.")
    guards: bool = Field(True, description="Whether to set aside batches whose columns or labels have plainly broken.")
    options: dict[str, str] = Field({}, description="Options for Spark's reader of the topic or the table.")
