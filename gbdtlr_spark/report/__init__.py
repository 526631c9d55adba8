"""`report.html`, drawn from the record of a run."""
