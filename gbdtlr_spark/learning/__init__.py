"""Learning from new rows, without Spark: the one update behind `refresh`, the daily loop, streams and `Learner`."""
