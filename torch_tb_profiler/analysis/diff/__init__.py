"""The comparison of two profiles."""
