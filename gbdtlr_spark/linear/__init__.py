"""Logistic regression: sums over a block of rows, penalties, curvature and the solver."""
