"""Where the rows are, and how their files are read."""

from pydantic import Field

from gbdtlr_spark.settings.section import Section


class Input(Section):
    path: str | None = Field(None, description="The table to read; `--input` overrides it.")


class Window(Section):
    column: str | None = Field(None, description="The date column that the table is partitioned by.")
    days: int = Field(7, ge=1, description="How many days to read, ending on the run date (`--date`).")
