"""One module a rule: its thresholds, its cause, how to find that, and how to say it."""
