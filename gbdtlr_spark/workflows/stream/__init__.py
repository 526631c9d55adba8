"""`gbdtlr stream`: learn from Spark's Structured Streaming, and publish versions to a registry.

Progress is stored in each published model, and nowhere else. So a restart goes on from the last published model, and
learns exactly the rows that it lacks.
"""

from gbdtlr_spark.workflows.stream.loop import stream

__all__ = ["stream"]
