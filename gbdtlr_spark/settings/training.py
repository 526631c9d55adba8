"""The settings that shape a model."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from gbdtlr_spark.settings.section import Names, Section

OptionalName = Annotated[str | None, AfterValidator(lambda name: name or None)]  # `--set KEY=` unsets it
Auto = Literal["auto"]
Strength = Annotated[float, Field(ge=0)]


class Data(Section):
    label: str | None = Field(None, description="The column to predict; `--label` overrides it.")
    positive: str | bool | None = Field(None, description="The positive label, where it is not obvious.")
    label_map: dict[str, str] = Field({}, description="Other spellings of labels, each with the one it means.")
    exclude: Names = Field((), description="Columns that are not features.")
    categorical: Names = Field((), description='Numeric columns that hold ids or codes; `"*"` means all.')
    time_column: OptionalName = Field(None, description="Validate on the latest rows by this column.")
    weight_column: OptionalName = Field(None, description="A column of row weights, zero or more; empty for none.")
    validation_share: float = Field(0.15, gt=0, le=0.5, description="The share of rows held out for choices.")


class Features(Section):
    crosses: int = Field(32, ge=0, le=256, description="The most crosses of columns to add.")
    hash_bits: Annotated[int, Field(ge=16, le=28)] | Auto = Field(
        "auto", description="Ids and crosses share 2^bits columns; `auto` is 24, or 22 if ids would fill that."
    )


class Trees(Section):
    backend: Literal["spark", "xgboost"] = Field("spark", description="What grows the trees.")
    count: Annotated[int, Field(ge=1, le=2000)] | Auto = Field(
        "auto", description="Trees for each class; `auto` is up to 150, by the rows, the classes and the gain."
    )
    depth: Annotated[int, Field(ge=1, le=12)] | Auto = Field(
        "auto", description="The depth of each tree; `auto` is 4 or 5, or 9 where they keep gaining."
    )
    step: float = Field(0.3, gt=0, le=1, description="Each tree's step, as a share of a Newton step.")


class Linear(Section):
    l1: Strength | Auto = Field(0.0, description="The L1 strength; `auto` finds the sparsest good model.")
    l2: Strength | Auto = Field("auto", description="The L2 strength; `auto` chooses one for each group.")
    tolerance: float = Field(5e-5, gt=0, lt=1, description="Stop this near the optimum, relative to it.")
    max_passes: int = Field(200, ge=1, description="The most passes over the data in one fit.")
    memory_gb: Annotated[float, Field(gt=0)] | Auto = Field(
        "auto", description="What the solver may use on the driver; `auto` is half of its memory."
    )


class Sampling(Section):
    negative_rate: float = Field(1.0, gt=0, le=1, description="The share of negative rows to train on.")
    rows: Annotated[int, Field(ge=1000, le=5_000_000)] | Auto = Field(
        "auto", description="Rows in the sample that trees and choices come from; `auto` is up to 300,000."
    )


class Refresh(Section):
    memory: float = Field(0.9, ge=0, le=1, description="The share of the old evidence that a refresh keeps.")
