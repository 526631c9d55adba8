"""Arguments, the Spark session, logging and exit codes."""
