"""The daily loop: guard the data, make a candidate, gate it, promote it, and score.

A run for day D learns from the days before D and judges on D, so neither model has seen the gate's rows. A candidate
that passes then learns D too, and is served. Where labels come late, D is the latest day whose labels are complete.
"""

from gbdtlr_spark.workflows.daily.score import score_day
from gbdtlr_spark.workflows.daily.update import update

__all__ = ["score_day", "update"]
