"""Choices made on the driver, from a bounded sample: bins, crosses, tree shape and penalties."""
