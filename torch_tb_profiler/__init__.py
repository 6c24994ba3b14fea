"""Analyse PyTorch Profiler traces. The subpackages are internal."""

__version__ = "1.0.0.dev0"
