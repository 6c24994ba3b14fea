"""Rules that turn analyses into advice, one module a family."""
