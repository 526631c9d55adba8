"""The settings of training."""

from typing import Annotated, Literal

from pydantic import Field

from gbdtlr_spark.settings.section import Names, OptionalName, Section

Auto = Literal["auto"]
NonNegative = Annotated[float, Field(ge=0)]


class Data(Section):
    label: str | None = Field(None, description="The column to predict; `--label` overrides it.")
    positive: str | bool | None = Field(None, description="The positive label, where it is not obvious.")
    label_map: dict[str, str] = Field({}, description="Maps other spellings of labels to the labels that they mean.")
    exclude: Names = Field((), description="Columns that are not features.")
    categorical: Names = Field((), description='Numeric columns that hold ids or codes; `"*"` means all.')
    numeric: Names = Field((), description="Columns that are quantities, whatever their name or type suggests.")
    lists: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        {},
        description='Text columns that hold lists, each with the separator of its items, such as `"|"`, or `"json"`.',
    )
    increasing: Names = Field((), description="Numbers, such as a bid, whose rise never lowers the probability.")
    decreasing: Names = Field((), description="Numbers, such as a price, whose rise never raises the probability.")
    training_only: Names = Field(
        (), description="Columns such as a position, which explain the label in training and are not needed to score."
    )
    group_column: OptionalName = Field(None, description="Rows that share this column's value are held out together.")
    validation_column: OptionalName = Field(
        None, description="A boolean column that marks your own validation rows, which are never trained on."
    )
    split: Literal["auto", "latest", "random"] = Field(
        "auto", description="Which rows are held out; `auto` is the latest, or whole groups of rows that repeat."
    )
    time_column: OptionalName = Field(None, description="The event's time, which puts rows in order; found if unset.")
    conversion_time_column: OptionalName = Field(
        None, description="When each positive became known. Training then allows for conversions still to come."
    )
    weight_column: OptionalName = Field(None, description="A column of row weights, zero or more; empty for none.")
    weights: Literal["auto", "counts", "importance"] = Field(
        "auto",
        description="`counts` if a weight counts identical rows; `importance` if it says how much a row matters.",
    )
    validation_share: float = Field(
        0.15, gt=0, le=0.5, description="The fraction of rows held out for tuning and validation."
    )


class Features(Section):
    bins: Annotated[int, Field(ge=2, le=254)] | Auto = Field(
        "auto", description="The most bins for a number; `auto` is 64, or one for each of up to 128 values."
    )
    crosses: Annotated[int, Field(ge=0, le=256)] | Auto = Field(
        "auto",
        description="The maximum number of feature crosses; `auto` is 32, or one small one if `trees.count` is 0.",
    )
    target_statistics: bool = Field(True, description="Whether trees see each id's rate and count in earlier rows.")
    hash_bits: Annotated[int, Field(ge=16, le=28)] | Auto = Field(
        "auto", description="Ids and crosses are hashed into 2^bits buckets; `auto` is 24, or 22 for very many ids."
    )


class Trees(Section):
    backend: Literal["spark", "xgboost"] = Field(
        "spark", description="`spark` for `GBTClassifier`, or `xgboost`, which needs the extra of that name."
    )
    count: Annotated[int, Field(ge=0, le=2000)] | Auto = Field(
        "auto",
        description="The number of trees for each class; `auto` grows them while the held-out loss falls.",
    )
    depth: Annotated[int, Field(ge=1, le=12)] | Auto = Field(
        "auto",
        description="The maximum tree depth; `auto` is deeper where the label is predictable and the rows are many.",
    )
    step: Annotated[float, Field(gt=0, le=1)] | Auto = Field(
        "auto", description="The learning rate of boosting; `auto` rises with the rows outside the majority class."
    )


class Linear(Section):
    l1: NonNegative | Auto = Field(
        0.0, description="The L1 penalty; `auto` picks the sparsest model within 0.1% of the best validation loss."
    )
    l2: NonNegative | Auto = Field("auto", description="The L2 penalty; `auto` tunes one for each group of features.")
    tolerance: float = Field(
        5e-5, gt=0, lt=1, description="Stop when a step's predicted relative decrease of the objective is below this."
    )
    max_passes: int = Field(200, ge=1, description="The maximum number of passes over the data in one fit.")
    memory_gb: Annotated[float, Field(gt=0)] | Auto = Field(
        "auto",
        description="The solver's limit in GB; `auto` is half of the machine's, or a cluster-mode driver's overhead.",
    )


class Sampling(Section):
    negative_rate: float = Field(1.0, gt=0, le=1, description="The fraction of negative rows to train on.")
    rows: Annotated[int, Field(ge=1000, le=5_000_000)] | Auto = Field(
        "auto", description="The size of the driver's sample, for bins, crosses and tuning; `auto` is up to 300,000."
    )
