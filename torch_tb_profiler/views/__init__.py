"""Turns results into tables and route payloads. Rounding and units happen only here."""
