"""The model as one immutable value, and its predictions."""
