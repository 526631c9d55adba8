"""A folder of immutable model versions, one of which is current.

    versions/2026-03-01-9f2c41d07a/                        a model folder, never changed once it is listed
    events/000007.promoted.2026-03-01-9f2c41d07a.<random>.json

Nothing is locked. A version exists once an event names it, and that event is written
only after the whole model is there, so a writer can die at any moment without harming a reader.
"""

from gbdtlr_spark.storage.registry.history import resolve_model
from gbdtlr_spark.storage.registry.versions import Registry, Version

__all__ = ["Registry", "Version", "resolve_model"]
