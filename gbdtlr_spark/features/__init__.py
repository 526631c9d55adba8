"""Raw columns to codes and keys, in numpy, for Spark batches and the scorer alike."""
