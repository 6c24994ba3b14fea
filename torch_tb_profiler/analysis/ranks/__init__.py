"""Collectives, and the comparison of a job's ranks."""
