"""Turns results into tables and typed replies. Rounding and units happen only here."""
