"""The settings of learning from new rows."""

from typing import Annotated, Literal

from pydantic import Field

from gbdtlr_spark.settings.section import Section


class Refresh(Section):
    memory: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        "auto",
        description="What a weight keeps of its certainty over the held-out rows' length; `auto` is tuned on them.",
    )
    max_weights: Annotated[int, Field(ge=1000)] | Literal["auto"] = Field(
        "auto", description="The most weights of ids and crosses to keep; `auto` is twice training's, or 200,000."
    )
    skip_learned: bool = Field(True, description="Whether to leave out rows that the model has already learned.")
