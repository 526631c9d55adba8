"""How the training rows' columns and scores were distributed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Distributions:
    """Each field is an array or a JSON value, and its default is what a model of an older format gets."""
