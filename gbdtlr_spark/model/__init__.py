"""The trained model as one value: its files, its metrics, and scoring without Spark."""
