"""What is allocated, when, and by whom."""
