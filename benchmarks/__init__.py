"""Measures the figures of docs/performance.md. Run it as `python -m benchmarks`."""
