"""The settings of learning from new rows."""

from pydantic import Field

from gbdtlr_spark.settings.section import Section


class Refresh(Section):
    memory: float = Field(
        0.9,
        ge=0,
        le=1,
        description="The decay factor of the prior's precision in a refresh; lower forgets old data faster.",
    )
