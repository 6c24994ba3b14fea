"""What a step waits for, and what it would take if some of its work were faster."""
