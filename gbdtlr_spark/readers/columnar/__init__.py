"""Parquet and ORC. The driver reads only the footers; pyarrow decodes the rows where it can, and otherwise Spark."""
