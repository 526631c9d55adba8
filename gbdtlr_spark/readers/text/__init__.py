"""Delimited text, JSON Lines and LIBSVM. Spark decompresses and splits the files, and Arrow parses their lines."""
