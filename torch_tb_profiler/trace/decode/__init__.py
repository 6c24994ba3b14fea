"""Bytes to raw columns. `contract.py` says what any decoder must give."""
