"""Boosting in rounds: hard rows are drawn from the cluster, and a backend grows a few dozen trees on them."""
