"""What the commands do, from paths to paths."""
