"""What a model needs in order to go on learning, besides its weights and their precisions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LearningState:
    """Each field is an array or a JSON value, and its default is what a model of an older format gets."""

    time_column: str | None = None  # the input column that put the training rows in order, if a time did
    learned_until: float | None = None  # the latest time learned, as `read_order` gives it
    rows: float = 0.0  # the observations learned
