"""Metrics that partitions add up, their intervals, and metrics of ranking within groups."""
