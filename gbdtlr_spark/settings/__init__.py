"""Every setting, with its default and its limits, declared once."""
