"""What all analyses stand on: selections, steps, sets of time, roles and memoising."""
